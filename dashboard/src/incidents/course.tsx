/** What happened in an incident, and when. */
import type { ReactNode } from "react";

import type { Attempt, Incident, Stage, State } from "../api/types";
import { duration, unix } from "../format";
import { Badge, Shape } from "../ui/Badge";
import { Empty, Panel } from "../ui/layout";
import { ServiceLink, Time } from "../ui/links";
import { ACTIONS, DIAGNOSERS, OUTCOMES, STATES, type Tone } from "../words";

/** The stage that an open incident is working toward. */
const NEXT_STAGE: Partial<Record<State, Stage>> = {
  diagnosing: "diagnosed",
  awaiting_approval: "action",
  remediating: "action",
  verifying: "verified",
  watching: "closed",
};

function sinceOpening(at: string, { opened_at }: Incident): string {
  const seconds = unix(at) - unix(opened_at);
  return `${seconds < 0 ? "−" : "+"}${duration(Math.abs(seconds))}`;
}

export function Stages({ incident }: { incident: Incident }): ReactNode {
  const { timeline, state, closed_at, detect_seconds, diagnosed_by } = incident;
  const reached = (wanted: Stage): string | undefined => timeline.find(({ stage }) => stage === wanted)?.at;
  const ran = incident.actions.filter(({ outcome }) =>
    ["running", "verifying", "succeeded", "contained", "failed"].includes(outcome),
  );
  // A later note, such as that an unresolved fault has cleared, is no stage of the incident.
  const verified = timeline.findLast(
    ({ stage, at }) => stage === "verified" && (!closed_at || unix(at) <= unix(closed_at)),
  );
  const steps: { stage: Stage; name: string; at?: string | null; note?: string; tone?: Tone }[] = [
    {
      stage: "detected",
      name: "Detected",
      at: incident.opened_at,
      note: detect_seconds == null ? "" : `${duration(detect_seconds)} after the first sign`,
    },
    {
      stage: "diagnosed",
      name: reached("diagnosed") ? `Diagnosed by ${DIAGNOSERS[diagnosed_by].toLowerCase()}` : "Diagnosis",
      at: reached("diagnosed"),
    },
    { stage: "action", name: ran[0] ? "Acted" : "Action", at: ran[0]?.at },
    {
      stage: "verified",
      name: verified ? "Verified" : "Verification",
      at: verified?.at,
    },
    {
      stage: "closed",
      name: closed_at ? STATES[state].text : "Resolution",
      at: closed_at,
      tone: STATES[state].tone,
    },
  ];
  return (
    <ol className="stages" aria-label="Stages">
      {steps.map(({ stage, name, at, note, tone = "good" }) => {
        const current = NEXT_STAGE[state] === stage;
        const shown = current ? STATES[state].tone : at ? tone : "quiet";
        return (
          <li key={stage} className={shown} aria-current={current ? "step" : undefined}>
            <strong>
              <Shape tone={shown} /> {name}
            </strong>
            {at && !current ? (
              <span>
                <Time at={at} /> <span className="muted">{note ?? sinceOpening(at, incident)}</span>
              </span>
            ) : (
              <span className="muted">
                {current ? STATES[state].text : closed_at ? "Skipped" : "Not yet"}
              </span>
            )}
          </li>
        );
      })}
    </ol>
  );
}

export function Actions({ actions }: { actions: Attempt[] }): ReactNode {
  return (
    <Panel title="Actions">
      {actions.length === 0 && <Empty>No action. The timeline says why.</Empty>}
      <ol className="items">
        {actions.map(({ action, service, outcome, at, detail }, index) => (
          <li key={index}>
            <div className="row">
              <strong>
                {ACTIONS[action]} <ServiceLink name={service} />
              </strong>
              <Badge {...OUTCOMES[outcome]} />
              <span className="muted push">
                <Time at={at} />
              </span>
            </div>
            {detail && <p className="muted verbatim">{detail}</p>}
          </li>
        ))}
      </ol>
    </Panel>
  );
}

export function Timeline({ incident }: { incident: Incident }): ReactNode {
  return (
    <Panel title="Timeline">
      <ol className="timeline">
        {incident.timeline.map(({ at, stage, text }, index) => (
          <li key={index}>
            <span className="muted" title={sinceOpening(at, incident)}>
              <Time at={at} />
            </span>
            <span className="stage">{stage}</span>
            <span>{text.replace(/^Detected: /, "")}</span>
          </li>
        ))}
      </ol>
    </Panel>
  );
}
