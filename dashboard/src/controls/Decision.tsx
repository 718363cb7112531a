import type { ReactNode } from "react";

import { api, bodyOf } from "../api/client";
import { useLive, useOverview } from "../api/live";
import type { Incident } from "../api/types";
import { proposalOf } from "../incidents/summary";
import { isApprovalHeld, type Remedy, verbOf } from "../words";
import { Control } from "./Control";

/** What the incident waits for from a person, if anything. `place` changes when it moves on the page. */
export function Decision({ incident, place = "" }: { incident: Incident; place?: string }): ReactNode {
  const { id } = incident;
  const stillBroken = useOverview(({ still_broken }) => still_broken.includes(id));
  const disabled = useLive(({ connection }) => connection !== "live");
  const proposal = proposalOf(incident);
  if (stillBroken) {
    const retry = (): Promise<unknown> =>
      bodyOf(api.POST("/incidents/{id}/retry", { params: { path: { id } } }));
    return (
      <Control className="primary" meaning={place} disabled={disabled} send={retry}>
        Try the remedies again
      </Control>
    );
  }
  if (!proposal) return <Alternatives incident={incident} place={place} disabled={disabled} />;
  const { action, service, runbook } = proposal;
  const held = isApprovalHeld(incident);
  const meaning = [place, action, service, runbook, held].join();
  // The daemon refuses an answer to a proposal that it has since replaced.
  const params = { path: { id }, query: { action, service, runbook: runbook ?? undefined } };
  const answer = (verb: "approve" | "reject") => () =>
    bodyOf(api.POST(`/incidents/{id}/${verb}`, { params }));
  return (
    <>
      {!held && (
        <Control className="primary" meaning={meaning} disabled={disabled} send={answer("approve")}>
          Approve: {verbOf(proposal)} {service}
        </Control>
      )}
      <Control meaning={meaning} disabled={disabled} send={answer("reject")}>
        Reject
      </Control>
    </>
  );
}

interface AlternativesProps {
  incident: Incident;
  place: string;
  disabled: boolean;
}

/** The way on once the daemon has nothing more to propose: any of the service's remedies, rejected or not. */
function Alternatives({ incident, place, disabled }: AlternativesProps): ReactNode {
  const { id, state, actions, root_cause } = incident;
  const service = useOverview(({ services }) => services.find(({ name }) => name === root_cause));
  if (!service || state !== "watching") return null;
  const wasRejected = actions.some(({ outcome }) => outcome === "rejected");
  const needsPerson = service.mode !== "observe" && actions.some(({ action }) => action === "alert");
  if (!wasRejected && !needsPerson) return null;
  const remedies: Remedy[] = [
    ...(service.remedies ?? []).filter((action) => action !== "runbook").map((action) => ({ action })),
    ...(service.runbooks ?? []).map((runbook) => ({ action: "runbook" as const, runbook })),
  ];
  const meaning = [place, root_cause, ...remedies.map(verbOf)].join();
  return remedies.map((body) => (
    <Control
      key={verbOf(body)}
      meaning={meaning}
      disabled={disabled}
      send={() => bodyOf(api.POST("/incidents/{id}/propose", { params: { path: { id } }, body }))}
    >
      Propose: {verbOf(body)} {root_cause}
    </Control>
  ));
}
