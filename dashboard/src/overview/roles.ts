/** Who causes the present trouble, and who only suffers from it. */
import { useQueries } from "@tanstack/react-query";

import { useOverview } from "../api/live";
import { incidentQuery } from "../api/queries";
import type { Health, Incident, ServiceStatus } from "../api/types";
import type { Label } from "../words";

export type Role = Health | "culprit" | "suffering" | "external";

/** Most urgent first. */
export const ROLES: Record<Role, Label> = {
  culprit: { text: "Root cause", tone: "bad" },
  failing: { text: "Failing", tone: "bad" },
  suffering: { text: "Suffering", tone: "warn" },
  suspected: { text: "Suspected", tone: "warn" },
  healthy: { text: "Healthy", tone: "good" },
  stopped: { text: "Stopped", tone: "quiet" },
  unknown: { text: "No data", tone: "quiet" },
  external: { text: "Not watched here", tone: "quiet" },
};

export function urgency(role: Role): number {
  return Object.keys(ROLES).indexOf(role);
}

export function isTroubled(role: Role): boolean {
  return urgency(role) < urgency("healthy");
}

/** Open incidents, and unresolved ones whose fault is still there. */
export function useActiveIncidents(): Incident[] {
  const { open_incidents, still_broken } = useOverview((overview) => overview);
  const unresolved = useQueries({ queries: still_broken.map(incidentQuery) })
    .flatMap(({ data }) => data ?? [])
    .filter(({ id }) => !open_incidents.some((open) => open.id === id));
  return [...open_incidents, ...unresolved];
}

/** The daemon holds back because the machine, and no service, explains the fault. */
function blamesHost({ host_cause, state }: Incident): boolean {
  return host_cause != null && state === "watching";
}

/** `service` is undefined for a node that is only called. */
export function roleOf(name: string, service: ServiceStatus | undefined, active: Incident[]): Role {
  if (active.some((incident) => incident.root_cause === name && !blamesHost(incident))) return "culprit";
  if (!service) return "external";
  const unwell = service.state === "failing" || service.state === "suspected";
  return unwell && active.some(({ affected }) => affected.includes(name)) ? "suffering" : service.state;
}
