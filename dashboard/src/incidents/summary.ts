import type { Figure, Incident } from "../api/types";
import { unix } from "../format";
import { spaced } from "../words";

const CAUSES: Partial<Record<string, string>> = {
  crash: "has crashed",
  out_of_memory: "ran out of memory",
  frozen: "is frozen",
  hung: "hangs",
  cpu_saturated: "is busy on the CPU",
  cpu_throttled: "is short of CPU",
  disk_full: "has a full disk",
  disk_slow: "waits for a disk",
  dependency: "suffers from a dependency",
  maintenance: "is in maintenance",
  overload: "is overloaded",
  one_route: "fails on one route",
  one_client: "fails for one client",
};

/** What real requests met comes first, since a check also gives up on a service that is only slow. */
const SYMPTOMS: [signal: string, string][] = [
  ["errors", "returns errors"],
  ["degraded", "returns bad content"],
  ["latency", "is slow"],
  ["waiting", "leaves requests waiting"],
  ["unreachable", "fails its check"],
  ["rule", "breaks a rule"],
];

/** A person named another service, so the cause and the evidence are not about the root cause. */
function isReassigned({ corrected, suspects, root_cause }: Incident): boolean {
  return corrected && suspects[0]?.service !== root_cause;
}

export function titleOf(incident: Incident): string {
  const { root_cause, triggers, overloaded, cause } = incident;
  if (isReassigned(incident)) return `${root_cause} was named by a person`;
  const kind = overloaded ? "overload" : cause.kind;
  if (kind !== "unknown")
    return CAUSES[kind] ? `${root_cause} ${CAUSES[kind]}` : `${root_cause}: ${spaced(kind)}`;
  const own: string[] = triggers.filter(({ service }) => service === root_cause).map(({ signal }) => signal);
  const symptom = SYMPTOMS.find(([signal]) => own.includes(signal));
  if (symptom) return `${root_cause} ${symptom[1]}`;
  return own[0] ? `${root_cause}: ${spaced(own[0])}` : `${root_cause} is the likely cause`;
}

/** The cause in a sentence. An older record has only its evidence. */
export function causeOf(incident: Incident): string | undefined {
  const found = incident.cause.summary || incident.suspects[0]?.evidence[0];
  const overruled = isReassigned(incident) || incident.verdict === "false_positive";
  return found && `${overruled ? "The daemon had found" : "Cause"}: ${found}`;
}

/** Unknown while it is open. */
export function secondsOpen({ opened_at, closed_at }: Incident): Figure {
  return closed_at ? unix(closed_at) - unix(opened_at) : null;
}
