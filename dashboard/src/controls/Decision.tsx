import type { ReactNode } from "react";

import { api, bodyOf } from "../api/client";
import { useLive, useOverview } from "../api/live";
import type { Incident } from "../api/types";
import { isApprovalHeld, verbOf } from "../words";
import { Control } from "./Control";

/** What the incident waits for from a person, if anything. `place` changes when it moves on the page. */
export function Decision({ incident, place = "" }: { incident: Incident; place?: string }): ReactNode {
  const { id, state, actions } = incident;
  const stillBroken = useOverview(({ still_broken }) => still_broken.includes(id));
  const disabled = useLive(({ connection }) => connection !== "live");
  const proposal = actions.findLast(({ outcome }) => outcome === "proposed");
  if (stillBroken) {
    const retry = (): Promise<unknown> =>
      bodyOf(api.POST("/incidents/{id}/retry", { params: { path: { id } } }));
    return (
      <Control className="primary" meaning={place} disabled={disabled} send={retry}>
        Try the remedies again
      </Control>
    );
  }
  if (state !== "awaiting_approval" || !proposal) return null;
  const { action, service } = proposal;
  const held = isApprovalHeld(incident);
  const meaning = [place, action, service, held].join();
  // The daemon refuses an answer to a proposal that it has since replaced.
  const params = { path: { id }, query: { action, service } };
  const answer = (verb: "approve" | "reject") => () =>
    bodyOf(api.POST(`/incidents/{id}/${verb}`, { params }));
  return (
    <>
      {!held && (
        <Control className="primary" meaning={meaning} disabled={disabled} send={answer("approve")}>
          Approve: {verbOf(action).toLowerCase()} {service}
        </Control>
      )}
      <Control meaning={meaning} disabled={disabled} send={answer("reject")}>
        Reject
      </Control>
    </>
  );
}
