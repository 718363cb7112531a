/** Places the services so that calls run one way. */
import { Graph, layout } from "@dagrejs/dagre";

/** A map with more services than this, in all or side by side, has one line for each. */
export const ROOMY_NODES = 12;
const ROOMY_BREADTH = 4;

interface Size {
  width: number;
  height: number;
}

interface Style {
  compact: boolean;
  downward: boolean;
}

/** Wide enough for the whole name, since names often differ only at their ends. */
function sizeOf(name: string, { compact }: Style): Size {
  return compact
    ? { width: Math.max(84, name.length * 7.2 + (name.includes("@") ? 42 : 34)), height: 22 }
    : { width: Math.max(164, name.length * 8 + 22), height: 66 };
}

function spacingOf({ compact, downward }: Style): { nodesep: number; ranksep: number; edgesep: number } {
  if (compact) return { nodesep: 5, ranksep: 56, edgesep: 2 };
  return downward ? { nodesep: 12, ranksep: 52, edgesep: 8 } : { nodesep: 36, ranksep: 96, edgesep: 8 };
}

interface Place {
  x: number;
  y: number;
}

export type Box = Place & Size;

export interface Topology {
  nodes: string[];
  calls: [caller: string, callee: string][];
  downward: boolean;
}

export interface MapLayout extends Size {
  compact: boolean;
  /** By top left corner. */
  nodes: (Box & { name: string })[];
  edges: { caller: string; callee: string; path: string; middle: Place }[];
}

export function layOut(topology: Topology): MapLayout {
  const { nodes, downward } = topology;
  if (nodes.length <= ROOMY_NODES) {
    const roomy = arrange(topology, { compact: false, downward });
    const ranks = Map.groupBy(roomy.nodes, ({ x, y, width }) => Math.round(downward ? y : x + width / 2));
    if ([...ranks.values()].every((rank) => rank.length <= ROOMY_BREADTH)) return roomy;
  }
  // Lines of text stack well only one above another.
  return arrange(topology, { compact: true, downward: false });
}

function arrange({ nodes, calls }: Topology, style: Style): MapLayout {
  const { downward } = style;
  const graph = new Graph();
  graph.setGraph({ rankdir: downward ? "TB" : "LR", ...spacingOf(style), marginx: 6, marginy: 6 });
  // By index, since the library keys plain objects with the ids and a service may have any name.
  const ids = new Map(nodes.map((name, index) => [name, String(index)]));
  const idOf = (name: string): string => ids.get(name) as string;
  for (const [name, id] of ids) graph.setNode(id, sizeOf(name, style));
  for (const [caller, callee] of calls) graph.setEdge(idOf(caller), idOf(callee), {});
  layout(graph);

  const centre = (name: string): Box => graph.node(idOf(name)) as Box;
  const { width, height } = graph.graph() as { width: number; height: number };
  return {
    width,
    height,
    compact: style.compact,
    nodes: nodes.map((name) => ({
      name,
      ...sizeOf(name, style),
      x: centre(name).x - centre(name).width / 2,
      y: centre(name).y - centre(name).height / 2,
    })),
    edges: calls.map(([caller, callee]) => {
      const { points } = graph.edge(idOf(caller), idOf(callee)) as { points: Place[] };
      const inner = points.slice(1, -1);
      const from = side(centre(caller), inner[0] as Place, downward);
      const to = side(centre(callee), inner.at(-1) as Place, downward);
      // Between neighbouring ranks nothing is in the way, and one curve is calmer.
      const direct = inner.length === 1;
      const middle = direct ? between(from, to) : (inner[inner.length >> 1] as Place);
      return { caller, callee, middle, path: curve(direct ? [from, to] : [from, ...inner, to], downward) };
    }),
  };
}

function between(a: Place, b: Place): Place {
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 };
}

/** Where an edge meets the side of a node that faces `toward`. Edges fan out a little along it. */
function side(centre: Box, toward: Place, downward: boolean): Place {
  const [dx, dy] = [toward.x - centre.x, toward.y - centre.y];
  const reach = centre.height / 3;
  const fan = (offset: number): number => Math.max(Math.min(offset / 4, reach), -reach);
  return downward
    ? { x: centre.x + fan(dx), y: centre.y + (Math.sign(dy) * centre.height) / 2 }
    : { x: centre.x + (Math.sign(dx) * centre.width) / 2, y: centre.y + fan(dy) };
}

function curve(points: Place[], downward: boolean): string {
  return points
    .map((to, index) => {
      const from = points[index - 1];
      if (!from) return `M${to.x},${to.y}`;
      const { x, y } = between(from, to);
      return `C${downward ? `${from.x},${y} ${to.x},${y}` : `${x},${from.y} ${x},${to.y}`} ${to.x},${to.y}`;
    })
    .join("");
}
