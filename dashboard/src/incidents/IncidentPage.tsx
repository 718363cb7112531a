import { useQuery } from "@tanstack/react-query";
import copy from "copy-to-clipboard";
import { type ReactNode, useState } from "react";
import { Link, useParams } from "react-router";

import { isRefusal } from "../api/client";
import { useOverview } from "../api/live";
import { incidentQuery } from "../api/queries";
import type { Incident } from "../api/types";
import { CorrectButton } from "../controls/CorrectButton";
import { Decision } from "../controls/Decision";
import { SilenceButton, Silences } from "../controls/silences";
import { unix } from "../format";
import { ServiceCharts } from "../service/ServiceCharts";
import { NotFound } from "../shell/Shell";
import { Badge } from "../ui/Badge";
import { Loaded, Notice } from "../ui/feedback";
import { named, Page, Panel, Select } from "../ui/layout";
import { servicePath } from "../ui/links";
import { stateOf, VERDICTS } from "../words";
import { Account } from "./Account";
import { Actions, Stages, Timeline } from "./course";
import { ImpactPanel, ModelPanel, SimilarCases, Suspects, Triggers } from "./diagnosis";
import { titleOf } from "./summary";

/** How much the charts show before the opening and after the close. */
const MARGIN_SECONDS = 60;

export function IncidentPage(): ReactNode {
  const id = Number(useParams().id);
  const valid = Number.isSafeInteger(id) && id >= 0;
  const query = useQuery({ ...incidentQuery(id), enabled: valid });
  // An open incident's evidence changes each second, and only the stream follows that.
  const open = useOverview(({ open_incidents }) => open_incidents.find((incident) => incident.id === id));
  if (!valid || isRefusal(query.error, 404)) return <NotFound what="incident" />;
  return <Loaded query={query}>{(incident) => <Details key={id} incident={open ?? incident} />}</Loaded>;
}

function Details({ incident }: { incident: Incident }): ReactNode {
  const { id, verdict, corrected, root_cause, closed_at, postmortem } = incident;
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
      <Silences service={root_cause} />
      {incident.host_cause && (
        <Notice tone="warn">The machine may explain this fault: {incident.host_cause}</Notice>
      )}
      {incident.after_deploy && (
        <Notice tone="warn">
          {root_cause} had just been started by someone else, so a deploy may be the cause.
        </Notice>
      )}
      {incident.load_fell && (
        <Notice tone="quiet">The load fell before the recovery, so no remedy gets the credit.</Notice>
      )}
      <Stages incident={incident} />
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
      <AroundTheFault incident={incident} />
      <Triggers triggers={incident.triggers} />
      {postmortem && <Postmortem markdown={postmortem} />}
    </Page>
  );
}

function AroundTheFault({ incident }: { incident: Incident }): ReactNode {
  const services = useOverview((overview) => overview.services);
  const [chosen, setChosen] = useState<string>();
  const concerned = [incident.root_cause, ...incident.affected].flatMap(
    (wanted) => services.find(({ name }) => name === wanted) ?? [],
  );
  const service = concerned.find(({ name }) => name === chosen) ?? concerned[0];
  if (!service) return null;
  const from = Math.floor(unix(incident.opened_at)) - MARGIN_SECONDS;
  const to = incident.closed_at ? Math.ceil(unix(incident.closed_at)) + MARGIN_SECONDS : undefined;
  return (
    <>
      <div className="row spread">
        <h2>Around the fault</h2>
        <div className="row fields">
          <Select
            label="Charts of"
            value={service.name}
            options={named(concerned.map(({ name }) => name))}
            onChange={setChosen}
          />
          <Link to={`${servicePath(service.name)}?from=${from}${to ? `&to=${to}` : ""}`}>
            Its routes at the time
          </Link>
        </div>
      </div>
      <ServiceCharts service={service} span={{ from, to }} />
    </>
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
