import { type ReactNode, useEffect, useMemo, useRef, useState, useSyncExternalStore } from "react";

import { isTroubled, ROLES } from "../overview/roles";
import { Badge } from "../ui/Badge";
import { Panel, Select } from "../ui/layout";
import { layOut, type MapLayout, ROOMY_NODES, type Topology } from "./layout";
import { Edge, type MapNode, Node, NodeLink } from "./parts";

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

const [TROUBLE, EVERYTHING] = ["The affected", "Every service"];

interface CallMapProps {
  title: string;
  /** By name. Both ends of each call are among them. */
  nodes: Map<string, MapNode>;
  calls: Topology["calls"];
  /** The root causes of the present incidents, and those that suffer in them. */
  blamed: string[];
  affected: string[];
  /** Further views of a large map, by title. */
  groups?: Map<string, string[]>;
}

/** What each view of a large map keeps, by title. */
function viewsOf({
  nodes,
  calls,
  blamed,
  affected,
  groups = new Map(),
}: CallMapProps): Map<string, () => string[]> {
  const all = [...nodes.keys()];
  const around = (names: string[]): string[] => [
    ...names,
    ...calls.filter((call) => call.some((name) => names.includes(name))).flat(),
  ];
  // A gateway's other upstreams show where its traffic goes instead.
  const concerned = (): string[] =>
    [...around(blamed), ...affected].flatMap((name) => [
      name,
      ...(nodes.get(name)?.service?.upstreams ?? []),
    ]);
  return new Map([
    [TROUBLE, blamed.length > 0 ? concerned : () => all],
    [EVERYTHING, () => all],
    ...[...groups].map(([title, names]) => [title, () => around(names)] as const),
    ...all.map((name) => [`Around ${name}`, () => around([name])] as const),
  ]);
}

/** Or on the middle of the map. It scrolls the map alone: `scrollIntoView` would move the page under the pointer too. */
function centreOnBlamed(frame: HTMLElement): void {
  const node = (frame.querySelector(".blamed") ?? frame.firstElementChild)?.getBoundingClientRect();
  if (!node) return;
  const { x, y, width, height } = frame.getBoundingClientRect();
  frame.scrollBy(node.x - x + (node.width - width) / 2, node.y - y + (node.height - height) / 2);
}

export function CallMap(props: CallMapProps): ReactNode {
  const { title, nodes, blamed } = props;
  const [chosen, setView] = useState<string>(TROUBLE);
  const [pointedAt, setPointedAt] = useState<string>();
  const downward = useSyncExternalStore(onPhoneChange, () => phone.matches);
  const nodeOf = (name: string): MapNode => nodes.get(name) ?? { role: "external" };

  const large = nodes.size > ROOMY_NODES;
  const views = viewsOf(props);
  const view = views.has(chosen) ? chosen : TROUBLE;
  const shown = new Set(views.get(large ? view : EVERYTHING)?.());
  const calls = props.calls.filter((call) => call.every((name) => shown.has(name)));
  const linked = new Set(calls.flat());
  const apart = [...shown].filter((name) => !linked.has(name));

  const map = useLayout({ nodes: [...linked], calls, downward });
  const traced = pointedAt !== undefined && linked.has(pointedAt) ? pointedAt : undefined;
  const frame = useRef<HTMLDivElement>(null);
  const blamedText = blamed.join();
  useEffect(() => {
    if (frame.current) centreOnBlamed(frame.current);
  }, [blamedText, map]);

  const texts: Partial<Record<string, string>> = {
    [TROUBLE]: blamed.length > 0 ? TROUBLE : "The affected, or all",
    [EVERYTHING]: `All ${nodes.size}`,
  };

  return (
    <Panel
      title={title}
      aside={
        large ? (
          <div className="row fields">
            <Select
              label="Show"
              value={view}
              options={[...views.keys()].map((key) => [key, texts[key] ?? key])}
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
                hot={isTroubled(nodeOf(edge.caller).role) && isTroubled(nodeOf(edge.callee).role)}
                upstream={
                  nodeOf(edge.caller).service?.upstreams.includes(edge.callee)
                    ? nodeOf(edge.callee).service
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
                <Node name={name} box={box} compact={map.compact} node={nodeOf(name)} />
              </g>
            ))}
          </svg>
        </div>
      )}
      {apart.length > 0 && (
        <div className="row">
          {calls.length > 0 && <span className="muted">No calls seen:</span>}
          {apart.map((name) => {
            const { role } = nodeOf(name);
            return (
              <NodeLink key={name} name={name} node={nodeOf(name)}>
                <Badge
                  tone={ROLES[role].tone}
                  text={role === "healthy" ? name : `${name}: ${ROLES[role].text}`}
                />
              </NodeLink>
            );
          })}
        </div>
      )}
    </Panel>
  );
}
