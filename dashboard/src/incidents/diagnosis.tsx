/** Why the daemon blames what it blames. */
import { useQueries } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { useOverview } from "../api/live";
import { incidentQuery } from "../api/queries";
import type { Figure, Incident, Trigger } from "../api/types";
import { inUnit, number, percent, tenths, UNKNOWN } from "../format";
import { Badge } from "../ui/Badge";
import { Problem } from "../ui/feedback";
import { Empty, Panel } from "../ui/layout";
import { ServiceLink } from "../ui/links";
import { type Column, figureColumn, Table } from "../ui/Table";
import { nameOf, SCORED_SIGNALS } from "../words";
import { SIMILAR_COLUMNS } from "./columns";

export function Suspects({ incident }: { incident: Incident }): ReactNode {
  return (
    <Panel title="Suspects, likeliest first">
      <ol className="items">
        {incident.suspects.map(({ service, score, evidence, supported }, index) => (
          <li key={service}>
            <div className="row">
              <strong>
                {index + 1}. <ServiceLink name={service} />
              </strong>
              {service === incident.root_cause && <Badge tone="bad" text="Root cause" />}
              <span className="muted push">score {number(score)}</span>
            </div>
            <details open={index === 0 || supported}>
              <summary>{supported ? "Its own trouble" : "No trouble of its own shown"}</summary>
              <ul>
                {evidence.map((sentence, place) => (
                  <li key={place}>{sentence}</li>
                ))}
              </ul>
            </details>
          </li>
        ))}
      </ol>
    </Panel>
  );
}

export function SimilarCases({ ids }: { ids: number[] }): ReactNode {
  const cases = useQueries({ queries: ids.map(incidentQuery) });
  return (
    <Panel title="Similar cases">
      {ids.length === 0 ? (
        <p className="muted">No earlier incident looks like this one.</p>
      ) : (
        <Table label="Incidents" columns={SIMILAR_COLUMNS} rows={cases.flatMap(({ data }) => data ?? [])} />
      )}
      <Problem error={cases.find(({ error, data }) => error && !data)?.error ?? null} />
    </Panel>
  );
}

type Fired = Trigger & { label: string; show: (value: Figure) => string };

const TRIGGER_COLUMNS: Column<Fired>[] = [
  { title: "Service", cell: ({ service }) => <ServiceLink name={service} /> },
  { title: "Signal", cell: ({ label }) => nameOf(label) },
  { title: "Route or rule", cell: ({ route }) => (route ? <code>{route}</code> : UNKNOWN), prose: true },
  { title: "Value", cell: ({ show, value }) => show(value), numeric: true },
  { title: "Baseline", cell: ({ show, baseline }) => show(baseline), numeric: true },
  { title: "z-score", cell: ({ score }) => number(score), numeric: true },
  {
    title: "Threshold",
    cell: ({ show, score, threshold }) => (score == null ? show(threshold) : `k = ${tenths(threshold)}`),
    numeric: true,
  },
];

export function Triggers({ triggers }: { triggers: Trigger[] }): ReactNode {
  const readings = useOverview((overview) => overview.services).flatMap(({ signals }) => signals ?? []);
  const rows = triggers.map((trigger) => {
    const known = SCORED_SIGNALS[trigger.signal] ?? readings.find(({ signal }) => signal === trigger.signal);
    return { ...trigger, label: known?.label ?? trigger.signal, show: inUnit(known?.unit ?? "count") };
  });
  return (
    <Panel title="What fired">
      <Table label="Triggers" columns={TRIGGER_COLUMNS} rows={rows} pageSize={15} />
    </Panel>
  );
}

type Harm = Incident["impact"][string] & { service: string };

const IMPACT_COLUMNS: Column<Harm>[] = [
  { title: "Service", cell: ({ service }) => <ServiceLink name={service} /> },
  figureColumn("Requests", ({ requests }) => requests, number),
  figureColumn("Failed", ({ errors }) => errors, number),
  figureColumn("Share", ({ requests, errors }) => (requests > 0 ? errors / requests : null), percent),
  figureColumn("Slow", ({ slow }) => slow, number),
  figureColumn("Rate-limited", ({ shed }) => shed ?? 0, number),
  figureColumn("Client gave up", ({ abandoned }) => abandoned ?? 0, number),
];

export function ImpactPanel({ impact }: Pick<Incident, "impact">): ReactNode {
  const rows = Object.entries(impact).map(([service, harm]) => ({ service, ...harm }));
  return (
    <Panel title="Impact while open">
      {rows.length === 0 ? (
        <Empty>No request was counted.</Empty>
      ) : (
        <Table label="Impact" columns={IMPACT_COLUMNS} rows={rows} pageSize={10} />
      )}
    </Panel>
  );
}
