import { useQuery } from "@tanstack/react-query";
import copy from "copy-to-clipboard";
import { type ReactNode, useState } from "react";
import { useParams } from "react-router";

import { isRefusal } from "../api/client";
import { useOverview } from "../api/live";
import { incidentQuery } from "../api/queries";
import type { Incident } from "../api/types";
import { CorrectButton } from "../controls/CorrectButton";
import { Decision } from "../controls/Decision";
import { SilenceButton, Silences } from "../controls/silences";
import { LogTable } from "../service/logs";
import { NotFound } from "../shell/Shell";
import { Badge } from "../ui/Badge";
import { Loaded, Notice } from "../ui/feedback";
import { Page, Panel } from "../ui/layout";
import { ShownSpan } from "../ui/links";
import { stateOf, VERDICTS } from "../words";
import { Account, Suggestion } from "./Account";
import { Actions, Stages, Timeline } from "./course";
import { ImpactPanel, SimilarCases, Suspects, Triggers } from "./diagnosis";
import { ModelPanel } from "./ModelPanel";
import { Snapshots } from "./Snapshots";
import { Stacks } from "./Stacks";
import { spanOf, titleOf } from "./summary";
import { TimeAxis } from "./TimeAxis";

/** New log lines don't count as a change of the incident, so they are asked for. */
const LOGS_EVERY_MS = 3000;

export function IncidentPage(): ReactNode {
  const id = Number(useParams().id);
  const valid = Number.isSafeInteger(id) && id >= 0;
  // An open incident's evidence changes each second, and only the stream follows that.
  const open = useOverview(({ open_incidents }) => open_incidents.find((incident) => incident.id === id));
  const query = useQuery({
    ...incidentQuery(id),
    enabled: valid,
    refetchInterval: open ? LOGS_EVERY_MS : false,
  });
  if (!valid || isRefusal(query.error, 404)) return <NotFound what="incident" />;
  return (
    <Loaded query={query}>
      {(incident) => (
        <ShownSpan value={spanOf(incident)}>
          <Details
            key={id}
            incident={{ ...(open ?? incident), logs: incident.logs, logs_hint: incident.logs_hint }}
          />
        </ShownSpan>
      )}
    </Loaded>
  );
}

function Details({ incident }: { incident: Incident }): ReactNode {
  const { id, verdict, corrected, root_cause, closed_at, postmortem, logs = [] } = incident;
  const watched = useOverview(({ services }) => services.some(({ name }) => name === root_cause));
  return (
    <Page
      title={`#${id} ${titleOf(incident)}`}
      aside={
        <span className="badges">
          <Badge {...stateOf(incident)} />
          {verdict && <Badge tone="quiet" text={VERDICTS[verdict]} />}
          {corrected && <Badge tone="quiet" text="Corrected by a person" />}
        </span>
      }
    >
      <div className="row spread">
        <Account incident={incident} />
        <div className="row">
          <Decision incident={incident} />
          {watched && <SilenceButton service={root_cause} />}
          {closed_at && <CorrectButton incident={incident} />}
        </div>
      </div>
      <Suggestion incident={incident} />
      <Silences service={root_cause} />
      {incident.host_cause && (
        <Notice tone="warn">The machine may explain this fault: {incident.host_cause}</Notice>
      )}
      {incident.after_deploy && incident.cause.kind !== "bad_change" && (
        <Notice tone="warn">{root_cause} had just been deployed, which may be the cause.</Notice>
      )}
      {incident.load_fell && (
        <Notice tone="quiet">The load fell before the recovery, so no remedy gets the credit.</Notice>
      )}
      <Stages incident={incident} />
      <TimeAxis incident={incident} />
      <Stacks stacks={incident.stacks} />
      {incident.logs_hint && <Notice tone="quiet">{incident.logs_hint}</Notice>}
      {logs.length > 0 && (
        <Panel title="Log patterns that are new or rose">
          <LogTable patterns={logs} />
        </Panel>
      )}
      <Snapshots snapshots={incident.snapshots} />
      <div className="columns">
        <div className="stack">
          <Actions actions={incident.actions} />
          <Suspects incident={incident} />
          <ModelPanel incident={incident} />
        </div>
        <div className="stack">
          <Timeline incident={incident} />
          <ImpactPanel impact={incident.impact} />
          <SimilarCases ids={incident.similar_cases} />
        </div>
      </div>
      <Triggers triggers={incident.triggers} />
      {postmortem && <Postmortem markdown={postmortem} />}
    </Page>
  );
}

/** The Markdown source, as it will be pasted. It holds the model's words, so it is never rendered. */
function Postmortem({ markdown }: { markdown: string }): ReactNode {
  const [copied, setCopied] = useState<string>();
  // The library also works over plain HTTP, where browsers withhold the clipboard API.
  const copyAll = async (): Promise<void> => {
    if (await copy(markdown)) setCopied(markdown);
  };
  return (
    <Panel
      title="Postmortem"
      aside={
        <button aria-live="polite" onClick={() => void copyAll()}>
          {copied === markdown ? "Copied" : "Copy as Markdown"}
        </button>
      }
    >
      <pre className="scroll" tabIndex={0}>
        {markdown}
      </pre>
    </Panel>
  );
}
