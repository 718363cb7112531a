import { Link } from "react-router";

import type { Incident } from "../api/types";
import { duration, UNKNOWN } from "../format";
import { Badge } from "../ui/Badge";
import { Time } from "../ui/links";
import type { Column } from "../ui/Table";
import { capitalised, verbOf, DIAGNOSERS, outcomeOf, stateOf } from "../words";
import { secondsOpen, titleOf } from "./summary";

function linkColumn(text: (incident: Incident) => string): Column<Incident> {
  return {
    title: "Incident",
    cell: (incident) => (
      <Link to={`/incidents/${incident.id}`}>
        #{incident.id} {text(incident)}
      </Link>
    ),
  };
}

const STATE: Column<Incident> = {
  title: "State",
  cell: (incident) => (
    <span className="badges">
      <Badge {...stateOf(incident)} />
      {incident.verdict === "false_positive" && <Badge tone="quiet" text="False alarm" />}
    </span>
  ),
};
const OPENED: Column<Incident> = { title: "Opened", cell: ({ opened_at }) => <Time at={opened_at} /> };

const LASTED: Column<Incident> = {
  title: "Lasted",
  cell: (incident) => duration(secondsOpen(incident)),
  numeric: true,
};

function lastAction({ actions }: Incident): string {
  const last = actions.at(-1);
  return last
    ? `${capitalised(verbOf(last))} ${last.service}: ${outcomeOf(last.outcome).text.toLowerCase()}`
    : UNKNOWN;
}

export const BRIEF_COLUMNS: Column<Incident>[] = [
  linkColumn(({ root_cause }) => root_cause),
  { ...STATE, cell: (incident) => <Badge {...stateOf(incident)} /> },
  OPENED,
];

export const SIMILAR_COLUMNS: Column<Incident>[] = [
  linkColumn(({ root_cause }) => root_cause),
  STATE,
  LASTED,
  { title: "Last action", cell: lastAction, prose: true },
];

export const FULL_COLUMNS: Column<Incident>[] = [
  { ...linkColumn(titleOf), prose: true },
  STATE,
  OPENED,
  { ...LASTED, minor: true },
  { title: "Affected", cell: ({ affected }) => affected.length, numeric: true, minor: true },
  {
    title: "Diagnosed by",
    cell: ({ diagnosed_by, state }) => (state === "diagnosing" ? UNKNOWN : DIAGNOSERS[diagnosed_by]),
    minor: true,
  },
  { title: "Last action", cell: lastAction, minor: true },
];
