import type { ReactNode } from "react";
import { Link } from "react-router";

import type { ReportedCase, TrackRecord } from "../api/types";
import { duration, number } from "../format";
import { Badge } from "../ui/Badge";
import { ServiceLink, Time } from "../ui/links";
import { type Column, figureColumn } from "../ui/Table";
import { capitalised, CAUSES, nameOf, outcomeOf, STATES, verbOf } from "../words";

function doneIn({ remedies }: ReportedCase): string {
  const lines = remedies.map(({ action, runbook, outcome }) => {
    const result = outcome === "would_run" ? "would have run" : outcomeOf(outcome).text.toLowerCase();
    return `${runbook ?? nameOf(action)}: ${result}`;
  });
  return lines.join("\n") || "Nothing";
}

export const CASE_COLUMNS: Column<ReportedCase>[] = [
  {
    title: "Incident",
    cell: ({ id, root_cause, cause }) => (
      <>
        <Link to={`/incidents/${id}`}>
          #{id} {root_cause} {cause.kind !== "unknown" && CAUSES[cause.kind]}
        </Link>
        <p className="muted minor">{cause.summary}</p>
      </>
    ),
    prose: true,
  },
  { title: "Done", cell: doneIn, prose: true },
  {
    title: "Ending",
    cell: ({ state, verdict, passed_by_itself }) => (
      <span className="badges">
        <Badge {...STATES[state]} {...(passed_by_itself && { text: "Passed alone" })} />
        {verdict === "false_positive" && <Badge tone="quiet" text="False alarm" />}
      </span>
    ),
  },
  { title: "Opened", cell: ({ opened_at }) => <Time at={opened_at} /> },
  figureColumn("Lasted", ({ seconds_open }) => seconds_open, duration),
];

function standingOf({ earned_auto, mode, action }: TrackRecord): ReactNode {
  if (!earned_auto) return <Badge tone="quiet" text="Not yet" />;
  return (
    <>
      <Badge tone="good" text="Earned" /> {mode !== "auto" && <code>{`modes = { ${action} = "auto" }`}</code>}
    </>
  );
}

export const RECORD_COLUMNS: Column<TrackRecord>[] = [
  {
    title: "Remedy",
    cell: (record) => (
      <>
        {capitalised(verbOf(record))} <ServiceLink name={record.service} />
      </>
    ),
    sortBy: ({ service }) => service,
    prose: true,
  },
  { title: "Auto", cell: standingOf, sortBy: ({ earned_auto }) => Number(!earned_auto), prose: true },
  { title: "Mode now", cell: ({ mode }) => mode ?? "none" },
  figureColumn("Ran", ({ ran }) => ran, number),
  figureColumn("Worked", ({ worked }) => worked, number),
  figureColumn("Not run", ({ not_run }) => not_run, number),
  figureColumn("Needless", ({ needless }) => needless, number),
];
