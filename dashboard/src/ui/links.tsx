import type { ReactNode } from "react";
import { Link } from "react-router";

import { useOverview } from "../api/live";
import { moment, unix } from "../format";

export function servicePath(name: string): string {
  return `/services/${encodeURIComponent(name)}`;
}

/** An external node, or a service that is no longer configured, has no page. */
export function ServiceLink({ name }: { name: string }): ReactNode {
  const watched = useOverview(({ services }) => services.some((service) => service.name === name));
  return watched ? <Link to={servicePath(name)}>{name}</Link> : name;
}

export function IncidentLink({ id }: { id: number }): ReactNode {
  return <Link to={`/incidents/${id}`}>#{id}</Link>;
}

export function Time({ at }: { at: string }): ReactNode {
  return (
    <time dateTime={at} title={at}>
      {moment(unix(at))}
    </time>
  );
}
