import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { isRefusal, Refused } from "../api/client";
import { useLive } from "../api/live";
import { openSignIn } from "../api/session";
import { moment } from "../format";
import type { Tone } from "../words";
import { Shape } from "./Badge";
import { Empty } from "./layout";

export function Notice({ tone, children }: { tone: Tone; children: ReactNode }): ReactNode {
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Shape tone={tone} />
      <div>{children}</div>
    </div>
  );
}

/** Why a request failed, and what to do about it. */
export function Problem({ error }: { error: Error | null }): ReactNode {
  if (!error) return null;
  if (isRefusal(error, 401)) {
    return (
      <Notice tone="bad">
        This needs the daemon&apos;s current token.{" "}
        <button type="button" className="link" onClick={openSignIn}>
          Sign in
        </button>
        , then try again.
      </Notice>
    );
  }
  return (
    <Notice tone="bad">
      {error instanceof Refused ? (
        <span className="verbatim">{error.message}</span>
      ) : (
        "The daemon did not answer. Try again once the connection is live."
      )}
    </Notice>
  );
}

interface LoadedProps<Data> {
  query: UseQueryResult<Data>;
  children: (data: Data) => ReactNode;
}

/** A query's result. What was loaded stays on show, marked stale, when a refresh fails. */
export function Loaded<Data>({ query, children }: LoadedProps<Data>): ReactNode {
  // Otherwise the shell has already marked the whole page.
  const live = useLive(({ connection }) => connection === "live");
  if (query.data === undefined) {
    if (!query.error) return <Empty>Loading…</Empty>;
    return (
      <>
        <Problem error={query.error} />
        <button onClick={() => void query.refetch()}>Try again</button>
      </>
    );
  }
  return (
    <>
      {query.error && live && (
        <Notice tone="warn">
          Stale since {moment(query.dataUpdatedAt / 1000)}: {query.error.message}
        </Notice>
      )}
      {children(query.data)}
    </>
  );
}
