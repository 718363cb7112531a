import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { daemonNow } from "../api/live";
import { flawOf, reportQuery, type Span } from "../api/range";
import type { Report, ReportedCase } from "../api/types";
import { count, duration, number, period, unix } from "../format";
import { RangePicker, type Ranges, useSpan } from "../service/RangePicker";
import { Loaded } from "../ui/feedback";
import { Empty, Fact, Page, Panel } from "../ui/layout";
import { Table } from "../ui/Table";
import { ENDINGS } from "../words";
import { AVAILABILITY_COLUMNS, CASE_COLUMNS, RECORD_COLUMNS } from "./columns";

const WEEK: Span = { last: 604_800 };
const [EVENING_HOUR, MORNING_HOUR] = [18, 9];

/** From yesterday evening to this morning, in the browser's zone. */
function lastNight(): Span {
  const today = new Date(daemonNow() * 1000);
  const at = (days: number, hour: number): number =>
    new Date(today.getFullYear(), today.getMonth(), today.getDate() + days, hour).getTime() / 1000;
  return { from: at(-1, EVENING_HOUR), to: at(0, MORNING_HOUR) };
}

export function ReportPage(): ReactNode {
  const ranges: Ranges = {
    presets: {
      "Last night": lastNight(),
      "24 h": { last: 86_400 },
      "Last week": WEEK,
      "30 d": { last: 2_592_000 },
    },
    usual: WEEK,
  };
  const [span] = useSpan(ranges);
  const flaw = flawOf(span);
  const query = useQuery({ ...reportQuery(span), enabled: !flaw });
  return (
    <Page title="Report">
      <RangePicker ranges={ranges} />
      {flaw ? (
        <Empty>{flaw} Choose another range above.</Empty>
      ) : (
        <Loaded query={query}>
          {(report) => (
            <>
              <Findings {...report} />
              {report.availability.length > 0 && (
                <Panel title="Availability">
                  <Table
                    label="Availability"
                    columns={AVAILABILITY_COLUMNS}
                    rows={report.availability}
                    pageSize={15}
                  />
                </Panel>
              )}
            </>
          )}
        </Loaded>
      )}
    </Page>
  );
}

function Findings({ from, to, cases, remedies, suggestions }: Report): ReactNode {
  const shown = <span className="muted">{period(unix(from), unix(to))}</span>;
  if (cases.length === 0) return <Empty>No incident opened from {shown}.</Empty>;
  const observed = cases.filter((it) => it.remedies.some(({ outcome }) => outcome === "would_run")).length;
  return (
    <>
      <Panel title="In short" aside={shown}>
        <dl className="facts large">
          <Fact name="Incidents">{number(cases.length)}</Fact>
          {Object.entries(ENDINGS).map(([outcome, { text }]) => (
            <Fact key={outcome} name={text}>
              {number(cases.filter((it) => it.outcome === outcome).length)}
            </Fact>
          ))}
        </dl>
        <p className="muted">
          The longest lasted {duration(longestOf(cases))}.
          {observed > 0 &&
            ` In ${count(observed, "incident")} the daemon would have acted, but only observed.`}
        </p>
      </Panel>
      <Panel title="What happened">
        <Table
          label="Incidents"
          columns={CASE_COLUMNS}
          rows={cases.toReversed()}
          rowKey={({ id }) => id}
          pageSize={15}
        />
      </Panel>
      <Panel title="What has earned auto">
        {remedies.length === 0 ? (
          <Empty>No remedy ran, was proposed or would have run.</Empty>
        ) : (
          <>
            <p className="muted">
              A remedy earns it by working at least three times and nine times in ten, and never being
              needless: rejected, aimed at a false alarm, or overtaken by recovery. No mode changes by itself.
            </p>
            <Table
              label="Remedies"
              columns={RECORD_COLUMNS}
              rows={remedies}
              pageSize={15}
              initialOrder={{ title: "Worked", descending: true }}
            />
            {Object.entries(suggestions).map(([service, line]) => (
              <p key={service}>
                To let {service} run what has earned it, give it <code>{line}</code>
              </p>
            ))}
          </>
        )}
      </Panel>
    </>
  );
}

function longestOf(cases: ReportedCase[]): number | undefined {
  return cases.flatMap(({ seconds_open }) => seconds_open ?? []).sort((a, b) => b - a)[0];
}
