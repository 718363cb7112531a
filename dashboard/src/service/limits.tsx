/** What a service can run out of. */
import type { ReactNode } from "react";

import type { Limit, Shortage } from "../api/types";
import { number, percent, roughly } from "../format";
import { Empty, Panel } from "../ui/layout";
import { type Column, Table } from "../ui/Table";
import { capitalised } from "../words";

function resourceOf({ resource, place }: Limit): string {
  return place ? `${resource} on ${place}` : resource;
}

function usageOf({ resource, used, limit }: Limit): string {
  return `${number(used)} of ${number(limit)}${resource === "memory" || resource === "disk" ? " MB" : ""}`;
}

/** Reads on from a service's name. */
export function shortageOf(shortage: Shortage): string {
  const { seconds_left } = shortage;
  const when =
    seconds_left == null
      ? `has run out of ${resourceOf(shortage)}`
      : `will run out of ${resourceOf(shortage)} in about ${roughly(seconds_left)}`;
  return `${when}: ${usageOf(shortage)} used`;
}

const COLUMNS: Column<Limit>[] = [
  { title: "Resource", cell: (limit) => capitalised(resourceOf(limit)), prose: true },
  { title: "Used", cell: usageOf, numeric: true },
  { title: "Share", cell: ({ used, limit }) => percent(limit > 0 ? used / limit : null), numeric: true },
];

export function LimitTable({ limits }: { limits: Limit[] }): ReactNode {
  return <Table label="Limits" columns={COLUMNS} rows={limits} />;
}

export function Limits({ limits }: { limits: Limit[] }): ReactNode {
  return (
    <Panel title="Limits">
      {limits.length === 0 ? (
        <Empty>Unknown, since its processes are not seen.</Empty>
      ) : (
        <LimitTable limits={limits} />
      )}
    </Panel>
  );
}
