/** What the API's enums are called on screen. A new variant fails the type check until it is named here. */
import type {
  Action,
  ActionOutcome,
  DiagnosedBy,
  FaultMode,
  Mode,
  Signal,
  State,
  Verdict,
} from "./api/types";

export type Tone = "good" | "warn" | "bad" | "busy" | "quiet";

export interface Label {
  text: string;
  tone: Tone;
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

export const OUTCOMES: Record<ActionOutcome, Label> = {
  proposed: { text: "Proposed", tone: "warn" },
  rejected: { text: "Rejected", tone: "quiet" },
  skipped: { text: "Skipped", tone: "quiet" },
  would_run: { text: "Would run", tone: "quiet" },
  running: { text: "Running", tone: "busy" },
  verifying: { text: "Verifying", tone: "busy" },
  succeeded: { text: "Succeeded", tone: "good" },
  contained: { text: "Contained", tone: "warn" },
  failed: { text: "Failed", tone: "bad" },
  done: { text: "Done", tone: "quiet" },
};

/** Each reads on with a service's name. */
export const ACTIONS: Record<Action, string> = {
  restart: "Restart",
  traffic_shift: "Shift traffic from",
  rate_limit: "Limit the rate to",
  alert: "Alert about",
  monitor: "Monitor",
};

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

export const SIGNALS: Record<Signal, string> = {
  latency: "Latency",
  errors: "Errors",
  waiting: "Waiting requests",
  surge: "Traffic surge",
  unreachable: "Unreachable",
  degraded: "Degraded replies",
  rule: "Rule",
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
