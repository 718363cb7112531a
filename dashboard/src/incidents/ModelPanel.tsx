import type { ReactNode } from "react";

import type { Incident } from "../api/types";
import { Lookups } from "../ask/Lookups";
import { count, duration, percent } from "../format";
import { Badge } from "../ui/Badge";
import { Notice } from "../ui/feedback";
import { Panel } from "../ui/layout";
import { CAUSES, verbOf } from "../words";

export function ModelPanel({ incident }: { incident: Incident }): ReactNode {
  const { model, state, diagnosed_by } = incident;
  if (!model) {
    const decider = diagnosed_by === "memory" ? "A similar case decided." : "The evidence decided.";
    return (
      <Panel title="Model">
        <p className="muted">
          {state === "diagnosing" ? "No answer yet." : `No model had a say. ${decider}`}
        </p>
      </Panel>
    );
  }
  const { answer, error, followed, steps, tokens } = model;
  return (
    <Panel
      title="Model"
      aside={
        answer && <Badge tone={followed ? "good" : "warn"} text={followed ? "Followed" : "Not followed"} />
      }
    >
      {answer && (
        <>
          <p>
            It blamed <strong>{answer.root_cause}</strong> and chose to {verbOf(answer)} it, with a confidence
            of {percent(answer.confidence)}.
            {answer.cause &&
              answer.cause !== "unknown" &&
              ` In its view, ${answer.root_cause} ${CAUSES[answer.cause]}.`}
          </p>
          {answer.reasoning && <blockquote className="verbatim">{answer.reasoning}</blockquote>}
          {answer.claims?.map(({ text, step }, index) => (
            <p key={index}>
              {text} <span className="muted">(lookup {step})</span>
            </p>
          ))}
        </>
      )}
      {error && <Notice tone="warn">No usable answer: {error}</Notice>}
      <Lookups steps={steps} />
      <details>
        <summary>
          The exchange with {model.model}, which took {duration(model.seconds)}
          {tokens != null && ` and ${count(tokens, "token")}`}
        </summary>
        <pre>{model.prompt}</pre>
        {model.reply && <pre>{model.reply}</pre>}
      </details>
    </Panel>
  );
}
