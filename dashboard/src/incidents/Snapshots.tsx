import type { ReactNode } from "react";

import type { ServiceSnapshot } from "../api/types";
import { millis, number } from "../format";
import { LimitTable } from "../service/limits";
import { Panel } from "../ui/layout";
import { Time } from "../ui/links";
import { type Column, Table } from "../ui/Table";

type Process = ServiceSnapshot["processes"][number];

function threadsOf({ threads }: Process): string {
  return threads
    .map(({ count, state, waits_in }) => `${count} ${state}${waits_in ? ` in ${waits_in}` : ""}`)
    .join("\n");
}

const COLUMNS: Column<Process>[] = [
  { title: "Process", cell: ({ program, pid }) => `${program} (${pid})` },
  { title: "Threads", cell: threadsOf, prose: true },
  { title: "Memory", cell: ({ memory_mb }) => `${number(memory_mb)} MB`, numeric: true },
  { title: "Descriptors", cell: ({ descriptors }) => number(descriptors), numeric: true, minor: true },
];

/** The evidence that an action destroyed. */
export function Snapshots({ snapshots = [] }: { snapshots?: ServiceSnapshot[] }): ReactNode {
  return snapshots.map(({ service, at, processes, limits, waiting, oldest_wait_ms }) => (
    <Panel
      key={`${service} ${at}`}
      title={`Snapshot of ${service} before the action`}
      aside={
        <span className="muted">
          {!!waiting && `${number(waiting)} unanswered, the oldest for ${millis(oldest_wait_ms)}, at `}
          <Time at={at} />
        </span>
      }
    >
      <div className="columns">
        {processes.length === 0 ? (
          <p className="muted">No process was left.</p>
        ) : (
          <div className="stack">
            <Table label="Processes" columns={COLUMNS} rows={processes} pageSize={5} />
          </div>
        )}
        {limits.length > 0 && <LimitTable limits={limits} />}
      </div>
    </Panel>
  ));
}
