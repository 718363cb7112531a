import type { Figure, Incident, Signal } from "../api/types";
import { unix } from "../format";

/** The gravest first. */
const SYMPTOMS: [Signal, string][] = [
  ["unreachable", "is unreachable"],
  ["errors", "returns errors"],
  ["degraded", "returns bad content"],
  ["latency", "is slow"],
  ["waiting", "leaves requests waiting"],
  ["rule", "breaks a rule"],
];

export function titleOf({ root_cause, triggers, overloaded }: Incident): string {
  if (overloaded) return `${root_cause} is overloaded`;
  const own = triggers.filter(({ service }) => service === root_cause);
  const symptom = SYMPTOMS.find(([wanted]) => own.some(({ signal }) => signal === wanted));
  return `${root_cause} ${symptom?.[1] ?? "is the likely cause"}`;
}

/** Unknown while it is open. */
export function secondsOpen({ opened_at, closed_at }: Incident): Figure {
  return closed_at ? unix(closed_at) - unix(opened_at) : null;
}
