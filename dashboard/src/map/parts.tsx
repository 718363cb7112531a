/** How the map draws a service and a call. */
import type { ReactNode } from "react";
import { Link } from "react-router";

import type { ServiceStatus } from "../api/types";
import { millis, percent, rate } from "../format";
import { type Role, ROLES } from "../overview/roles";
import { Shape } from "../ui/Badge";
import type { Box, MapLayout } from "./layout";

export interface MapNode {
  role: Role;
  /** Its page, if it runs on this host. */
  path?: string;
  /** For its figures. */
  service?: ServiceStatus;
  /** Shown in place of figures. */
  note?: string;
}

interface EdgeProps {
  edge: MapLayout["edges"][number];
  /** The trouble travels along this call. */
  hot: boolean;
  /** While a service is pointed at: whether this is one of its calls. */
  traced?: boolean;
  /** The callee, if the caller is its gateway. */
  upstream?: ServiceStatus;
}

export function Edge({ edge, hot, traced, upstream }: EdgeProps): ReactNode {
  const kind = hot && !upstream?.drained ? "hot" : "calm";
  const marks = [upstream?.drained && "drained", traced && !hot && "traced", traced === false && "faint"];
  return (
    <g className={["edge", kind, ...marks.filter(Boolean)].join(" ")}>
      <path d={edge.path} markerEnd={upstream?.drained ? undefined : `url(#arrow-${kind})`} />
      {upstream && (
        <text x={edge.middle.x} y={edge.middle.y + 4}>
          {upstream.drained ? "drained" : "in use"}
        </text>
      )}
    </g>
  );
}

interface NodeProps {
  name: string;
  box: Box;
  compact: boolean;
  node: MapNode;
}

export function Node({ name, box, compact, node }: NodeProps): ReactNode {
  const { role, service, note } = node;
  const { text, tone } = ROLES[role];
  const { x, y, width, height } = box;
  return (
    <NodeLink name={name} node={node}>
      <g className={`node ${tone} ${role}${compact ? " compact" : ""}`} transform={`translate(${x} ${y})`}>
        <title>{`${name}: ${text}`}</title>
        <rect width={width} height={height} rx={compact ? 5 : 8} />
        <text className="name" {...(compact ? { x: 24, y: 15.5 } : { x: 11, y: 20 })}>
          {name}
        </text>
        <Shape tone={tone} {...(compact ? { x: 7, y: 5 } : { x: 10, y: 27 })} />
        {!compact && (
          <text className="role" x={26} y={37}>
            {text}
          </text>
        )}
        {!compact && service && <Figures service={service} right={width - 10} />}
        {!compact && note && (
          <text x={11} y={55}>
            {note}
          </text>
        )}
      </g>
    </NodeLink>
  );
}

export function NodeLink({
  name,
  node,
  children,
}: {
  name: string;
  node: MapNode;
  children: ReactNode;
}): ReactNode {
  if (!node.path) return children;
  return (
    <Link to={node.path} aria-label={`${name}: ${ROLES[node.role].text}`}>
      {children}
    </Link>
  );
}

function Figures({ service, right }: { service: ServiceStatus; right: number }): ReactNode {
  const { figures, limit_per_second: limit } = service;
  return (
    <>
      <text className="end" x={right} y={37}>
        {limit == null ? rate(figures.requests) : `max ${rate(limit)}`}
      </text>
      <text x={11} y={55}>
        p95 {millis(figures.p95_ms)}
      </text>
      <text className="end" x={right} y={55}>
        {percent(figures.error_rate)} err
      </text>
    </>
  );
}
