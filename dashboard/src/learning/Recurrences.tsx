import { type ReactNode, useState } from "react";

import type { Figure, Recurrence } from "../api/types";
import { Chart } from "../chart/Chart";
import type { Look } from "../chart/spec";
import { duration, number, percent, UNKNOWN } from "../format";
import { Badge } from "../ui/Badge";
import { Panel } from "../ui/layout";
import { IncidentLink } from "../ui/links";
import { type Column, figureColumn, Table } from "../ui/Table";
import { DIAGNOSERS, STATES } from "../words";

type Measure = "detect_seconds" | "recover_seconds";

/** The incidents with one root cause and one symptom, oldest first. */
interface Kind {
  name: string;
  all: Recurrence[];
  first: Recurrence;
  latest: Recurrence;
}

function kindsOf(recurrences: Recurrence[]): Kind[] {
  const groups = Map.groupBy(recurrences, ({ root_cause, symptom }) => `${root_cause}, ${symptom}`);
  return [...groups]
    .map(([name, all]) => ({ name, all, first: all[0] as Recurrence, latest: all.at(-1) as Recurrence }))
    .sort((a, b) => b.latest.recurrence - a.latest.recurrence || b.latest.id - a.latest.id);
}

function changeOf(first: Recurrence, later: Recurrence, measure: Measure): Figure {
  const [before, after] = [first[measure], later[measure]];
  return first === later || !before || after == null ? null : after / before - 1;
}

function signed(change: Figure): string {
  if (change == null) return UNKNOWN;
  const rounded = Math.round(change * 100) / 100;
  return rounded === 0 ? "same" : `${percent(Math.abs(rounded))} ${rounded < 0 ? "less" : "more"}`;
}

function measureColumns<Row>(
  title: string,
  measure: Measure,
  pair: (row: Row) => [first: Recurrence, later: Recurrence],
): Column<Row>[] {
  return [
    figureColumn(`To ${title}`, (row) => pair(row)[1][measure], duration),
    figureColumn(`Change to ${title}`, (row) => changeOf(...pair(row), measure), signed),
  ];
}

function timeColumns<Row>(pair: (row: Row) => [Recurrence, Recurrence]): Column<Row>[] {
  return [
    ...measureColumns("detect", "detect_seconds", pair),
    ...measureColumns("recover", "recover_seconds", pair),
  ];
}

const LOOK: Look = {
  unit: "seconds",
  counts: "Recurrence",
  lines: [
    { label: "Time to recover", colour: "series-1" },
    { label: "Time to detect", colour: "series-3", dash: "dashed" },
  ],
};

export function Recurrences({ recurrences }: { recurrences: Recurrence[] }): ReactNode {
  const [chosen, setChosen] = useState<string>();
  const kinds = kindsOf(recurrences);
  const kind = kinds.find(({ name }) => name === chosen) ?? kinds[0];
  if (!kind) return null;

  const kindColumns: Column<Kind>[] = [
    {
      title: "Fault",
      cell: ({ name }) => (
        <label>
          <input type="radio" name="kind" checked={name === kind.name} onChange={() => setChosen(name)} />{" "}
          {name}
        </label>
      ),
      sortBy: ({ name }) => name,
    },
    figureColumn("Times", ({ latest }) => latest.recurrence, number),
    ...timeColumns<Kind>(({ first, latest }) => [first, latest]),
  ];
  const recurrenceColumns: Column<Recurrence>[] = [
    figureColumn("Recurrence", ({ recurrence }) => recurrence, number),
    { title: "Incident", cell: ({ id }) => <IncidentLink id={id} /> },
    { title: "State", cell: ({ state }) => <Badge {...STATES[state]} /> },
    { title: "Diagnosed by", cell: ({ diagnosed_by }) => DIAGNOSERS[diagnosed_by] },
    ...timeColumns<Recurrence>((later) => [kind.first, later]),
  ];
  const cutShort = kinds.some(({ first }) => first.recurrence > 1);

  return (
    <>
      <Panel
        title="Faults, by cause and symptom"
        aside={
          <span className="muted">
            The latest time, against the first
            {cutShort && ` among the last ${number(recurrences.length)} incidents`}
          </span>
        }
      >
        <Table label="Faults" columns={kindColumns} rows={kinds} rowKey={({ name }) => name} pageSize={8} />
      </Panel>
      <Panel
        title={`Each recurrence of ${kind.name}`}
        aside={<span className="muted">Changes are against recurrence {kind.first.recurrence}</span>}
      >
        <Chart
          label="Time to detect and to recover, by recurrence"
          look={LOOK}
          content={{
            x: kind.all.map(({ recurrence }) => recurrence),
            y: [kind.all.map((each) => each.recover_seconds), kind.all.map((each) => each.detect_seconds)],
          }}
        />
        <Table
          key={kind.name}
          label="Recurrences"
          columns={recurrenceColumns}
          rows={kind.all.toReversed()}
          pageSize={8}
        />
      </Panel>
    </>
  );
}
