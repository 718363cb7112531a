import type { ReactNode } from "react";

import type { Incident } from "../api/types";
import { Badge } from "../ui/Badge";
import { IncidentLink } from "../ui/links";
import { holdOf } from "../words";
import { causeOf } from "./summary";

/** The cause, then what the daemon did or is waiting for, and why. */
export function Account({ incident }: { incident: Incident }): ReactNode {
  const { status, hold, closed_at, retry_of, retried_as } = incident;
  return (
    <div className="stack tight">
      <p className="lead" aria-live="off">
        {causeOf(incident)}
      </p>
      <p className="lead" role="status">
        <strong>{status}</strong>{" "}
        {hold && !closed_at && <Badge tone="quiet" text={`Held: ${holdOf(hold)}`} />}
      </p>
      {retry_of != null && (
        <p>
          A new try at <IncidentLink id={retry_of} />
        </p>
      )}
      {retried_as != null && (
        <p>
          Tried again as <IncidentLink id={retried_as} />
        </p>
      )}
    </div>
  );
}
