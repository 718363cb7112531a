/** Reads over a span of time. */
import { queryOptions } from "@tanstack/react-query";

import { api, bodyOf } from "./client";
import { daemonNow } from "./live";

/** In Unix seconds. A span without `to` ends now, and moves. */
export type Span = { last: number } | { from: number; to?: number };

export interface Bounds {
  from: number;
  to: number;
}

export function boundsOf(span: Span): Bounds {
  const now = Math.floor(daemonNow());
  return "last" in span
    ? { from: Math.max(now - span.last, 0), to: now }
    : { from: span.from, to: span.to ?? now };
}

/** Why nothing can be shown for it. */
export function flawOf(span: Span): string | undefined {
  const { from, to } = boundsOf(span);
  if (from > daemonNow()) return "This range lies in the future.";
  return from >= to ? "The end must come after the start." : undefined;
}

/** A long span changes little, and costs the daemon more. */
function refreshMs(span: Span, atLeast: number): number | false {
  const { from, to } = boundsOf(span);
  const settled = to < daemonNow() - 10;
  return !settled && Math.min(Math.max((to - from) * 2, atLeast), 60_000);
}

function queryOf({ from, to }: Bounds) {
  const iso = (seconds: number): string => new Date(seconds * 1000).toISOString();
  return { from: iso(from), to: iso(to) };
}

function paramsOf(name: string, bounds: Bounds) {
  return { path: { name }, query: queryOf(bounds) };
}

export function seriesQuery(name: string, span: Span) {
  return queryOptions({
    queryKey: ["series", name, span],
    queryFn: async ({ signal }) => {
      const bounds = boundsOf(span);
      const params = paramsOf(name, bounds);
      return { bounds, ...(await bodyOf(api.GET("/services/{name}/series", { params, signal }))) };
    },
    refetchInterval: () => refreshMs(span, 2000),
  });
}

export function signalsQuery(name: string, span: Span) {
  return queryOptions({
    queryKey: ["signals", name, span],
    queryFn: ({ signal }) =>
      bodyOf(api.GET("/services/{name}/signals", { params: paramsOf(name, boundsOf(span)), signal })),
    refetchInterval: () => refreshMs(span, 5000),
  });
}

export function routesQuery(name: string, span: Span) {
  return queryOptions({
    queryKey: ["routes", name, span],
    queryFn: ({ signal }) =>
      bodyOf(api.GET("/services/{name}/routes", { params: paramsOf(name, boundsOf(span)), signal })),
    refetchInterval: () => refreshMs(span, 5000),
  });
}

/** With no span, it is over the window of the service's objective. */
export function serviceLevelQuery(name: string, span?: Span) {
  return queryOptions({
    queryKey: ["slo", name, span],
    queryFn: ({ signal }) => {
      const params = span ? paramsOf(name, boundsOf(span)) : { path: { name } };
      return bodyOf(api.GET("/services/{name}/slo", { params, signal }));
    },
    refetchInterval: () => (span ? refreshMs(span, 5000) : 15_000),
  });
}

export function slowestQuery(name: string, span: Span) {
  return queryOptions({
    queryKey: ["slowest", name, span],
    queryFn: ({ signal }) =>
      bodyOf(api.GET("/services/{name}/slowest", { params: paramsOf(name, boundsOf(span)), signal })),
    refetchInterval: () => refreshMs(span, 5000),
  });
}

export function logsQuery(name: string, span: Span) {
  return queryOptions({
    queryKey: ["logs", name, span],
    queryFn: ({ signal }) =>
      bodyOf(api.GET("/services/{name}/logs", { params: paramsOf(name, boundsOf(span)), signal })),
    refetchInterval: () => refreshMs(span, 5000),
  });
}

export function changesQuery(name: string, span: Span) {
  return queryOptions({
    queryKey: ["changes", name, span],
    queryFn: ({ signal }) =>
      bodyOf(api.GET("/services/{name}/changes", { params: paramsOf(name, boundsOf(span)), signal })),
    refetchInterval: () => refreshMs(span, 5000),
  });
}

export function reportQuery(span: Span) {
  return queryOptions({
    queryKey: ["incidents", "report", span],
    queryFn: ({ signal }) => {
      // Left to the daemon, an open end takes in an incident of this very second.
      const { from, to } = queryOf(boundsOf(span));
      const query = { from, to: "from" in span && span.to ? to : undefined };
      return bodyOf(api.GET("/report", { params: { query }, signal }));
    },
  });
}
