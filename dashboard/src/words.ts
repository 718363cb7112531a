/** What the API's enums are called on screen. Those that grow with the daemon's tables fall back on the name. */
import type { DiagnosedBy, FaultMode, Incident, Mode, State, Verdict } from "./api/types";

export type Tone = "good" | "warn" | "bad" | "busy" | "quiet";

export interface Label {
  text: string;
  tone: Tone;
}

/** `lock_wait` as "lock wait". */
export function spaced(name: string): string {
  return name.replaceAll("_", " ");
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function nameOf(name: string): string {
  return capitalised(spaced(name));
}

export const STATES: Record<State, Label> = {
  diagnosing: { text: "Diagnosing", tone: "busy" },
  awaiting_approval: { text: "Needs approval", tone: "warn" },
  remediating: { text: "Remediating", tone: "busy" },
  verifying: { text: "Verifying", tone: "busy" },
  watching: { text: "Watching", tone: "warn" },
  resolved: { text: "Resolved", tone: "good" },
  unresolved: { text: "Unresolved", tone: "bad" },
};

/** A person has approved the proposal, and something else keeps it from running. */
export function isApprovalHeld({ state, hold }: Incident): boolean {
  return state === "awaiting_approval" && hold != null;
}

export function stateOf(incident: Incident): Label {
  return isApprovalHeld(incident) ? { text: "Approved, and held", tone: "warn" } : STATES[incident.state];
}

const OUTCOME_TONES: Partial<Record<string, Tone>> = {
  proposed: "warn",
  running: "busy",
  verifying: "busy",
  succeeded: "good",
  inconclusive: "warn",
  contained: "warn",
  failed: "bad",
};

export function outcomeOf(outcome: string): Label {
  return { text: nameOf(outcome), tone: OUTCOME_TONES[outcome] ?? "quiet" };
}

const VERBS: Partial<Record<string, string>> = {
  traffic_shift: "Shift traffic from",
  rate_limit: "Limit the rate to",
  alert: "Alert about",
};

/** Reads on with a service's name. */
export function verbOf(action: string): string {
  return VERBS[action] ?? nameOf(action);
}

const PROOFS: Partial<Record<string, string>> = {
  gone: "its process is gone",
  reversible: "it can be undone",
  precedent: "it cured this fault before",
  lasted: "steady, broad harm of its own has lasted",
};

export function proofOf(proof: string): string {
  return PROOFS[proof] ?? spaced(proof);
}

/** Most of the daemon's names for these are those of the question that is still open. */
const HOLDS: Partial<Record<string, string>> = {
  users_hurt: "no proof that users suffer",
  ever_well: "never seen well",
  broad: "narrow harm",
  own_doing: "no proof of its own fault",
  unintended: "refusals on purpose",
  stuck: "busy, not stuck",
  lasted: "too early to act",
  curable: "no fitting remedy",
  grace: "grace period",
  mode: "observe mode",
  model: "the model's advice",
  turn: "another action",
};

export function holdOf(hold: string): string {
  return HOLDS[hold] ?? spaced(hold);
}

export const DIAGNOSERS: Record<DiagnosedBy, string> = {
  llm: "Model",
  evidence: "Evidence",
  memory: "Memory",
};

export const MODES: Record<Mode, string> = {
  observe: "The daemon says what it would do, and does nothing",
  approve: "A person confirms each action",
  auto: "The daemon acts by itself",
};

export const VERDICTS: Record<Verdict, string> = {
  true_positive: "Real fault",
  false_positive: "False alarm",
};

export const FAULTS: Record<FaultMode, string> = {
  latency: "Slow replies",
  errors: "Errors",
  degraded: "Bad content",
  hang: "Hang",
  crash: "Crash",
};
