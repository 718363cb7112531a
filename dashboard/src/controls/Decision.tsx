import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { api, bodyOf } from "../api/client";
import { useLive, useOverview } from "../api/live";
import type { Incident } from "../api/types";
import { Problem } from "../ui/feedback";
import { isApprovalHeld, verbOf } from "../words";

/** What the incident waits for from a person, if anything. */
export function Decision({ incident }: { incident: Incident }): ReactNode {
  const { id, state, actions } = incident;
  const stillBroken = useOverview(({ still_broken }) => still_broken.includes(id));
  const proposal = actions.findLast(({ outcome }) => outcome === "proposed");
  // The daemon refuses an answer to a proposal that it has since replaced.
  const seen = proposal ? { action: proposal.action, service: proposal.service } : {};
  const decide = useMutation({
    mutationFn: (verb: "approve" | "reject" | "retry") =>
      bodyOf(
        verb === "retry"
          ? api.POST("/incidents/{id}/retry", { params: { path: { id } } })
          : api.POST(`/incidents/{id}/${verb}`, { params: { path: { id }, query: seen } }),
      ),
  });
  const blocked = useLive(({ connection }) => connection !== "live") || decide.isPending;
  return (
    <>
      {state === "awaiting_approval" && proposal && (
        <>
          {!isApprovalHeld(incident) && (
            <button className="primary" disabled={blocked} onClick={() => decide.mutate("approve")}>
              Approve: {verbOf(proposal.action).toLowerCase()} {proposal.service}
            </button>
          )}
          <button disabled={blocked} onClick={() => decide.mutate("reject")}>
            Reject
          </button>
        </>
      )}
      {stillBroken && (
        <button className="primary" disabled={blocked} onClick={() => decide.mutate("retry")}>
          Try the remedies again
        </button>
      )}
      <Problem error={decide.error} />
    </>
  );
}
