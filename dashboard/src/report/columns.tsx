import { Link } from "react-router";

import type { Report, ReportedCase, TrackRecord } from "../api/types";
import { duration, millis, nines, number } from "../format";
import { Badge } from "../ui/Badge";
import { ServiceLink, Time } from "../ui/links";
import { type Column, figureColumn } from "../ui/Table";
import { capitalised, CAUSES, ENDINGS, outcomeOf, verbOf } from "../words";

function doneIn({ remedies }: ReportedCase): string {
  const lines = remedies.map(({ action, runbook, service, outcome }) => {
    const result = outcome === "would_run" ? "would have run" : outcomeOf(outcome).text.toLowerCase();
    return `${capitalised(verbOf({ action, runbook }))} ${service}: ${result}`;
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
  { title: "Ending", cell: ({ outcome }) => <Badge {...ENDINGS[outcome]} />, prose: true },
  { title: "Opened", cell: ({ opened_at }) => <Time at={opened_at} />, minor: true },
  { ...figureColumn("Lasted", ({ seconds_open }) => seconds_open, duration), minor: true },
];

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
  {
    title: "Auto",
    cell: ({ earned_auto }) =>
      earned_auto ? <Badge tone="good" text="Earned" /> : <Badge tone="quiet" text="Not yet" />,
    sortBy: ({ earned_auto }) => Number(!earned_auto),
  },
  { title: "Mode now", cell: ({ mode }) => mode ?? "none", minor: true },
  figureColumn("Tried", ({ tried }) => tried, number),
  figureColumn("Worked", ({ worked }) => worked, number),
  { ...figureColumn("Not run", ({ not_run }) => not_run, number), minor: true },
  { ...figureColumn("Needless", ({ needless }) => needless, number), minor: true },
];

export const AVAILABILITY_COLUMNS: Column<Report["availability"][number]>[] = [
  { title: "Service", cell: ({ service }) => <ServiceLink name={service} /> },
  figureColumn("Available", ({ availability }) => availability, nines),
  figureColumn("Requests", ({ requests }) => requests, number),
  figureColumn("Failed", ({ failed }) => failed, number),
  figureColumn("Down for", ({ down_seconds }) => down_seconds, duration),
  figureColumn("Seen for", ({ seen_seconds }) => seen_seconds, duration),
  figureColumn("p99", ({ p99_ms }) => p99_ms, millis),
];
