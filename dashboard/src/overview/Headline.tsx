import type { ReactNode } from "react";
import { Link } from "react-router";

import { useLive, useOverview } from "../api/live";
import type { Health, Incident, ServiceStatus } from "../api/types";
import { Decision } from "../controls/Decision";
import { count, duration, names, unix } from "../format";
import { Account } from "../incidents/Account";
import { titleOf } from "../incidents/summary";
import { Badge, Shape } from "../ui/Badge";
import { type Label, stateOf } from "../words";

const MOST_INCIDENTS = 3;

interface HeadlineProps {
  services: ServiceStatus[];
  active: Incident[];
}

/** Whether something is broken, where, and what is being done. */
export function Headline({ services, active }: HeadlineProps): ReactNode {
  const stale = useLive(({ connection }) => connection === "stale");
  const waitsForPerson = ({ state }: Incident): number => Number(state === "awaiting_approval");
  const shown = active.toSorted((a, b) => waitsForPerson(b) - waitsForPerson(a)).slice(0, MOST_INCIDENTS);
  const place = shown.map(({ id }) => id).join();
  const { text, tone, detail } = calmSummary(services);
  return (
    <section className="stack" aria-label="Right now" aria-live="polite">
      {shown.map((incident) => (
        <ActiveIncident key={incident.id} incident={incident} place={place} />
      ))}
      {active.length > shown.length && (
        <Link to="/incidents?state=open">
          {count(active.length - shown.length, "more incident")} in progress
        </Link>
      )}
      {active.length === 0 && (
        <div className={`headline ${stale ? "quiet" : tone}`}>
          <Shape tone={stale ? "quiet" : tone} />
          <div>
            <h2>{stale ? "The present state is unknown" : text}</h2>
            <p>{stale ? `Last known: ${text}.` : detail}</p>
          </div>
        </div>
      )}
    </section>
  );
}

function calmSummary(services: ServiceStatus[]): Label & { detail: string } {
  const inState = (wanted: Health): string[] =>
    services.filter(({ state }) => state === wanted).map(({ name }) => name);
  const [failing, suspected, unknown] = [inState("failing"), inState("suspected"), inState("unknown")];
  if (services.length === 0) {
    return {
      tone: "quiet",
      text: "No service is watched",
      detail: "Add a [[service]] to the configuration, or write one with sre-daemon init.",
    };
  }
  if (failing.length > 0) {
    return {
      tone: "bad",
      text: `Failing: ${names(failing)}`,
      detail: "No incident is open for this. Open the service to see its figures.",
    };
  }
  if (suspected.length > 0) {
    return {
      tone: "warn",
      text: `Suspected: ${names(suspected)}`,
      detail: "One bad evaluation. A second in a row opens an incident.",
    };
  }
  const stopped = inState("stopped");
  if (stopped.length > 0) {
    return {
      tone: "quiet",
      text: `Stopped on purpose: ${names(stopped)}`,
      detail: "The daemon leaves alone what someone has stopped or paused.",
    };
  }
  if (unknown.length > 0) {
    const healthy = services.length - unknown.length;
    return {
      tone: healthy > 0 ? "good" : "quiet",
      text: healthy > 0 ? `${healthy} of ${services.length} services are healthy` : "No data yet",
      detail: `Nothing is known of ${names(unknown)}. Send traffic, or configure a health path.`,
    };
  }
  const text =
    services.length === 1 ? "The one service is healthy" : `All ${services.length} services are healthy`;
  return { tone: "good", text, detail: "No incident is open." };
}

function ActiveIncident({ incident, place }: { incident: Incident; place: string }): ReactNode {
  const now = useOverview(({ time }) => time);
  const { id, affected, root_cause, opened_at } = incident;
  const sufferers = affected.filter((name) => name !== root_cause);
  return (
    <div className="headline bad">
      <Shape tone="bad" />
      <div>
        <div className="row">
          <h2>
            <Link to={`/incidents/${id}`}>
              #{id} {titleOf(incident)}
            </Link>
          </h2>
          <Badge {...stateOf(incident)} />
          <span className="muted" aria-live="off">
            for {duration(Math.round(unix(now) - unix(opened_at)))}
          </span>
        </div>
        <Account incident={incident} />
        {sufferers.length > 0 && <p className="muted">Also affected: {names(sufferers)}</p>}
      </div>
      <div className="row">
        <Decision incident={incident} place={place} />
      </div>
    </div>
  );
}
