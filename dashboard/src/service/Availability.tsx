import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { serviceLevelQuery, type Span } from "../api/range";
import type { ServiceLevel, ServiceStatus } from "../api/types";
import { duration, millis, nines, number, percent, tenths } from "../format";
import { Loaded } from "../ui/feedback";
import { Fact, Panel } from "../ui/layout";
import { IncidentLink } from "../ui/links";
import { type Column, Table } from "../ui/Table";

const COSTS: Column<ServiceLevel["incidents"][number]>[] = [
  { title: "Incident", cell: ({ id }) => <IncidentLink id={id} /> },
  { title: "Failed requests", cell: ({ failed }) => number(failed), numeric: true },
  { title: "Of the budget", cell: ({ budget }) => percent(budget), numeric: true },
];

export function Availability({ name, span }: { name: string; span: Span }): ReactNode {
  const query = useQuery(serviceLevelQuery(name, span));
  return (
    <Panel title="Availability in this range">
      <Loaded query={query}>
        {(level) => (
          <dl className="facts large">
            <Fact name="Available">{nines(level.availability)}</Fact>
            <Fact name="Failed requests">{number(level.failed)}</Fact>
            <Fact name="Down for">{duration(level.down_seconds)}</Fact>
            <Fact name="Not seen for">{duration(level.unknown_seconds)}</Fact>
            <Fact name="Median">{millis(level.p50_ms)}</Fact>
            <Fact name="99% within">{millis(level.p99_ms)}</Fact>
          </dl>
        )}
      </Loaded>
    </Panel>
  );
}

export function Budget({ service: { name, slo } }: { service: ServiceStatus }): ReactNode {
  const query = useQuery({ ...serviceLevelQuery(name), enabled: slo != null });
  if (!slo) return null;
  return (
    <Panel
      title="Error budget"
      aside={<span className="muted">Over the last {slo.window.replace(/(\d)(?=[a-z])/g, "$1 ")}</span>}
    >
      <Loaded query={query}>
        {(level) => (
          <>
            <dl className="facts large">
              {slo.availability != null && (
                <Fact name={`Available, of ${nines(slo.availability)}`}>{nines(level.availability)}</Fact>
              )}
              {slo.latency != null && (
                <Fact name={`Within ${slo.latency}, of ${nines(slo.fast)}`}>{nines(level.fast)}</Fact>
              )}
              <Fact name="Budget left">
                {(level.budget_left ?? 0) < 0 ? "None" : percent(level.budget_left)}
              </Fact>
              <Fact name="Burn rate">{tenths(level.burn_rate)}</Fact>
            </dl>
            {level.incidents.length > 0 && (
              <Table label="What incidents cost" columns={COSTS} rows={level.incidents} pageSize={5} />
            )}
          </>
        )}
      </Loaded>
    </Panel>
  );
}
