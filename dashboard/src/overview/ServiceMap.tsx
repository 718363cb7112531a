import type { ReactNode } from "react";

import type { Incident, ServiceStatus } from "../api/types";
import { CallMap } from "../map/CallMap";
import type { MapNode } from "../map/parts";
import { servicePath } from "../ui/links";
import { roleOf } from "./roles";

/** This host's services, and what they call. */
export function ServiceMap({
  services,
  active,
}: {
  services: ServiceStatus[];
  active: Incident[];
}): ReactNode {
  const byName = new Map(services.map((service) => [service.name, service]));
  const calls = services.flatMap(({ name, calls, upstreams }) =>
    [...new Set([...upstreams, ...calls])]
      .filter((callee) => callee !== name)
      .map((callee): [string, string] => [name, callee]),
  );
  const nodes = new Map(
    [...byName.keys(), ...calls.flat()].map((name): [string, MapNode] => {
      const service = byName.get(name);
      return [name, { role: roleOf(name, service, active), service, path: service && servicePath(name) }];
    }),
  );
  return (
    <CallMap
      title="Service map"
      nodes={nodes}
      calls={calls}
      blamed={active.map(({ root_cause }) => root_cause)}
      affected={active.flatMap(({ affected }) => affected)}
    />
  );
}
