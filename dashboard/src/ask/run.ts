/** The console's query and its result, which outlive a look at another page. */
import { create } from "zustand";

import { api, bodyOf, Refused } from "../api/client";
import { useLive } from "../api/live";
import { useSession } from "../api/session";
import type { SqlFormat } from "../api/types";

export type Row = Record<string, unknown>;

export interface Result {
  sql: string;
  names: string[];
  rows: Row[];
  ms: number;
}

interface Run {
  /** Aborting it ends the query in the daemon too. */
  running?: AbortController;
  result?: Result;
  error?: Error;
}

export const useRun = create<Run>(() => ({}));

useSession.subscribe((now, before) => {
  if (now.token === before.token) return;
  useRun.getState().running?.abort();
  useRun.setState({}, true);
});

// That the daemon did not answer is no longer true once it is back.
useLive.subscribe((now, before) => {
  const { error } = useRun.getState();
  const isBack = now.connection === "live" && before.connection !== "live";
  if (isBack && !(error instanceof Refused && error.status < 500)) useRun.setState({ error: undefined });
});

/** Keeps the digits of an integer that a double would round. */
function exactly(_key: string, value: unknown, context?: { source?: string }): unknown {
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER
    ? (context?.source ?? value)
    : value;
}

/** The first row's keys as they were sent. A parsed object puts those made of digits first. */
function namesIn(json: string): string[] {
  const names = new Set<string>();
  let depth = 0;
  for (const [token, text, colon] of json.matchAll(/("[^"\\]*(?:\\.[^"\\]*)*")\s*(:)?|[{}]/g)) {
    if (token === "{") depth += 1;
    if (token === "}" && --depth === 0) break;
    if (text && colon && depth === 1) names.add(JSON.parse(text) as string);
  }
  return [...names];
}

async function occupy(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  if (useRun.getState().running) return;
  const running = new AbortController();
  useRun.setState({ running, error: undefined });
  await work(running.signal).catch((error: unknown) => {
    if (!running.signal.aborted) useRun.setState({ error: error as Error });
  });
  useRun.setState({ running: undefined });
}

export function run(sql: string): void {
  void occupy(async (signal) => {
    useRun.setState({ result: undefined });
    const began = performance.now();
    const body = { sql, format: "json" } as const;
    const text = await bodyOf<string>(api.POST("/sql", { body, parseAs: "text", signal }));
    const ms = performance.now() - began;
    useRun.setState({ result: { sql, ms, names: namesIn(text), rows: JSON.parse(text, exactly) as Row[] } });
  });
}

/** The daemon writes the file, so that CSV has its guard against spreadsheet formulas. */
export function download({ sql }: Result, format: SqlFormat): void {
  void occupy(async (signal) => {
    const file = await bodyOf(api.POST("/sql", { body: { sql, format }, parseAs: "blob", signal }));
    const link = document.createElement("a");
    link.href = URL.createObjectURL(file);
    link.download = `query.${format}`;
    link.click();
    URL.revokeObjectURL(link.href);
  });
}
