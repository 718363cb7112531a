/** The daemon's event stream, and how far its figures can be trusted. */
import { EventSourceParserStream } from "eventsource-parser/stream";
import { create } from "zustand";

import { api, bodyOf, isRefusal, Refused } from "./client";
import { queryClient } from "./queries";
import { useSession } from "./session";
import type { Figure, Overview } from "./types";

const STALE_AFTER_MS = 4000;
/** A connection that died without a word, as across a laptop's sleep, is dropped after this. */
const SILENCE_LIMIT_MS = 10_000;
const RETRY_MS = 1000;
const HIDDEN_READ_MS = 5000;
const TREND_SECONDS = 60;

export type Connection = "connecting" | "live" | "stale" | "unauthorised";

interface Live {
  connection: Connection;
  /** Why the daemon refused the stream, if it did. */
  refusal?: string;
  /** The latest that arrived. It stays on show, marked stale, when the stream breaks. */
  overview?: Overview;
  /** Each service's latest p95 figures, oldest first. */
  trends: Map<string, Figure[]>;
}

export const useLive = create<Live>(() => ({ connection: "connecting", trends: new Map() }));

/** For pages, which the shell shows only once an overview has arrived. */
export function useOverview<T>(pick: (overview: Overview) => T): T {
  return useLive((live) => pick(live.overview as Overview));
}

/** Open incidents, and unresolved ones whose fault is still there. */
export function useActiveCount(): number {
  return useLive(({ overview }) =>
    overview ? overview.open_incidents.length + overview.still_broken.length : 0,
  );
}

/** Unix seconds by the daemon's clock, which need not agree with the browser's. */
export function daemonNow(): number {
  return Date.parse((useLive.getState().overview as Overview).time) / 1000;
}

let staleTimer: number | undefined;

function expectNews(): void {
  clearTimeout(staleTimer);
  staleTimer = setTimeout(() => {
    if (useLive.getState().connection !== "unauthorised") useLive.setState({ connection: "stale" });
  }, STALE_AFTER_MS);
}

function receive(overview: Overview): void {
  const before = useLive.getState();
  // A stalled daemon may repeat itself, and that is no news.
  if (overview.time === before.overview?.time) return;
  expectNews();
  const unbroken = before.connection === "live";
  const trends = new Map(
    overview.services.map(({ name, figures }) => {
      const earlier = (unbroken && !document.hidden && before.trends.get(name)) || [];
      return [name, [...earlier, figures.p95_ms].slice(-TREND_SECONDS)];
    }),
  );
  useLive.setState({ connection: "live", refusal: undefined, overview, trends });
  if (!unbroken) void queryClient.invalidateQueries();
  else if (overview.incidents_version !== before.overview?.incidents_version) {
    void queryClient.invalidateQueries({ queryKey: ["incidents"] });
  }
}

async function readStream(stop: AbortSignal): Promise<void> {
  const silence = new AbortController();
  const watch = (): number => setTimeout(() => silence.abort(), SILENCE_LIMIT_MS);
  let watchdog = watch();
  const signal = AbortSignal.any([stop, silence.signal]);
  const body = await bodyOf(api.GET("/events", { parseAs: "stream", signal }));
  await body
    ?.pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())
    .pipeTo(
      new WritableStream({
        write({ event, data }) {
          clearTimeout(watchdog);
          watchdog = watch();
          if (event === "overview") receive(JSON.parse(data) as Overview);
        },
      }),
    );
}

/** Keeps the title of a hidden tab true, and holds no connection. */
async function readOnce(stop: AbortSignal): Promise<"read"> {
  const signal = AbortSignal.any([stop, AbortSignal.timeout(SILENCE_LIMIT_MS)]);
  receive(await bodyOf(api.GET("/overview", { signal })));
  // The browser may put off the next read for a minute.
  if (document.hidden) clearTimeout(staleTimer);
  return "read";
}

async function keepReading(read: (stop: AbortSignal) => Promise<unknown>, stop: AbortSignal): Promise<void> {
  while (!stop.aborted) {
    const failure = await read(stop).catch((error: unknown) => error);
    if (isRefusal(failure, 401)) {
      useLive.setState({ connection: "unauthorised", overview: undefined });
      queryClient.clear();
      return;
    }
    if (failure !== "read" && (failure !== stop.reason || failure === undefined)) {
      useLive.setState({
        connection: "stale",
        refusal: failure instanceof Refused ? failure.message : undefined,
      });
    }
    await new Promise((resolve) => setTimeout(resolve, document.hidden ? HIDDEN_READ_MS : RETRY_MS));
  }
}

export function followEvents(): void {
  let reading = new AbortController();
  const restart = (): void => {
    reading.abort();
    reading = new AbortController();
    if (!document.hidden) expectNews();
    // A browser allows six connections to a host, so hidden tabs would starve the one in use.
    void keepReading(document.hidden ? readOnce : readStream, reading.signal);
  };
  document.addEventListener("visibilitychange", restart);
  useSession.subscribe((now, before) => {
    if (now.token === before.token) return;
    if (useLive.getState().connection === "unauthorised") useLive.setState({ connection: "connecting" });
    restart();
  });
  restart();
}
