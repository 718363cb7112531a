import { type ReactNode, useEffect, useMemo, useRef, useState, useSyncExternalStore } from "react";
import { Link } from "react-router";

import type { Incident, ServiceStatus } from "../api/types";
import { Badge } from "../ui/Badge";
import { Panel, Select } from "../ui/layout";
import { servicePath } from "../ui/links";
import { layOut, type MapLayout, ROOMY_NODES, type Topology } from "./mapLayout";
import { Edge, Node } from "./mapParts";
import { isTroubled, type Role, roleOf, ROLES } from "./roles";

/** Below this the labels are unreadable, and the map scrolls instead. */
const SMALLEST_SCALE = { roomy: 0.66, compact: 0.88 };

const phone = matchMedia("(max-width: 700px)");

function onPhoneChange(notify: () => void): () => void {
  phone.addEventListener("change", notify);
  return () => phone.removeEventListener("change", notify);
}

/** Figures change every second, and the costly layout only when the topology does. */
function useLayout(topology: Topology): MapLayout {
  const text = JSON.stringify(topology);
  return useMemo(() => layOut(JSON.parse(text) as Topology), [text]);
}

/** The views of a large map, beside a service's name. No name has a space. */
const [TROUBLE, EVERYTHING] = ["the affected", "every service"];

/** The services that a view keeps, or null for all. */
function narrowed(
  view: string,
  calls: Topology["calls"],
  active: Incident[],
  byName: Map<string, ServiceStatus>,
): string[] | null {
  const around = (name: string): string[] => [name, ...calls.filter((call) => call.includes(name)).flat()];
  if (view === EVERYTHING) return null;
  if (view !== TROUBLE) return around(view);
  if (active.length === 0) return null;
  const concerned = active.flatMap(({ root_cause, affected }) => [...around(root_cause), ...affected]);
  // A gateway's other upstreams show where its traffic goes instead.
  return concerned.flatMap((name) => [name, ...(byName.get(name)?.upstreams ?? [])]);
}

/** Or on the middle of the map. It scrolls the map alone: `scrollIntoView` would move the page under the pointer too. */
function centreOnBlamed(frame: HTMLElement): void {
  const node = (frame.querySelector(".blamed") ?? frame.firstElementChild)?.getBoundingClientRect();
  if (!node) return;
  const { x, y, width, height } = frame.getBoundingClientRect();
  frame.scrollBy(node.x - x + (node.width - width) / 2, node.y - y + (node.height - height) / 2);
}

export function ServiceMap({
  services,
  active,
}: {
  services: ServiceStatus[];
  active: Incident[];
}): ReactNode {
  const [view, setView] = useState<string>(TROUBLE);
  const [pointedAt, setPointedAt] = useState<string>();
  const downward = useSyncExternalStore(onPhoneChange, () => phone.matches);
  const byName = new Map(services.map((service) => [service.name, service]));
  const role = (name: string): Role => roleOf(name, byName.get(name), active);

  const allCalls = services.flatMap(({ name, calls, upstreams }) =>
    [...new Set([...upstreams, ...calls])]
      .filter((callee) => callee !== name)
      .map((callee): [string, string] => [name, callee]),
  );
  const allNames = [...new Set([...byName.keys(), ...allCalls.flat()])];
  const large = allNames.length > ROOMY_NODES;
  const shown = new Set((large && narrowed(view, allCalls, active, byName)) || allNames);
  const calls = allCalls.filter((call) => call.every((name) => shown.has(name)));
  const linked = new Set(calls.flat());
  const apart = [...shown].filter((name) => !linked.has(name));

  const map = useLayout({ nodes: [...linked], calls, downward });
  const traced = pointedAt !== undefined && linked.has(pointedAt) ? pointedAt : undefined;
  const frame = useRef<HTMLDivElement>(null);
  const blamed = active.map(({ root_cause }) => root_cause);
  const blamedText = blamed.join();
  useEffect(() => {
    if (frame.current) centreOnBlamed(frame.current);
  }, [blamedText, map]);

  return (
    <Panel
      title="Service map"
      aside={
        large ? (
          <div className="row fields">
            <Select
              label="Show"
              value={view}
              options={[
                [TROUBLE, active.length > 0 ? "The affected" : "The affected, or all"],
                [EVERYTHING, `All ${allNames.length}`],
                ...allNames.map((name): [string, string] => [name, `Around ${name}`]),
              ]}
              onChange={setView}
            />
          </div>
        ) : (
          <span className="muted">
            {calls.length > 0
              ? "Arrows point from caller to callee"
              : "Calls appear once the probe sees them"}
          </span>
        )
      }
    >
      {calls.length > 0 && (
        <div className="map scroll" ref={frame}>
          <svg
            viewBox={`0 0 ${map.width} ${map.height}`}
            style={{
              minWidth: map.width * SMALLEST_SCALE[map.compact ? "compact" : "roomy"],
              maxWidth: map.width * (map.compact ? 1.05 : 1.2),
            }}
          >
            {["calm", "hot"].map((kind) => (
              <marker
                key={kind}
                id={`arrow-${kind}`}
                className={kind}
                markerUnits="userSpaceOnUse"
                markerWidth={9}
                markerHeight={9}
                refX={8}
                refY={4.5}
                orient="auto"
              >
                <path d="M0 0L9 4.5 0 9z" />
              </marker>
            ))}
            {map.edges.map((edge) => (
              <Edge
                key={`${edge.caller} ${edge.callee}`}
                edge={edge}
                traced={traced === undefined ? undefined : [edge.caller, edge.callee].includes(traced)}
                hot={isTroubled(role(edge.caller)) && isTroubled(role(edge.callee))}
                upstream={
                  byName.get(edge.caller)?.upstreams.includes(edge.callee)
                    ? byName.get(edge.callee)
                    : undefined
                }
              />
            ))}
            {map.nodes.map(({ name, ...box }) => (
              <g
                key={name}
                className={blamed.includes(name) ? "blamed" : undefined}
                onPointerEnter={() => setPointedAt(name)}
                onPointerLeave={() => setPointedAt(undefined)}
                onFocus={() => setPointedAt(name)}
                onBlur={() => setPointedAt(undefined)}
              >
                <Node
                  name={name}
                  box={box}
                  compact={map.compact}
                  role={role(name)}
                  service={byName.get(name)}
                />
              </g>
            ))}
          </svg>
        </div>
      )}
      {apart.length > 0 && (
        <div className="row">
          {calls.length > 0 && <span className="muted">No calls seen:</span>}
          {apart.map((name) => (
            <Link key={name} to={servicePath(name)} title={ROLES[role(name)].text}>
              <Badge
                tone={ROLES[role(name)].tone}
                text={role(name) === "healthy" ? name : `${name}: ${ROLES[role(name)].text}`}
              />
            </Link>
          ))}
        </div>
      )}
    </Panel>
  );
}
