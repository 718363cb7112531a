import { keepPreviousData, useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Link, useSearchParams } from "react-router";

import { useOverview } from "../api/live";
import { incidentsQuery } from "../api/queries";
import { useActiveIncidents } from "../overview/roles";
import { Loaded } from "../ui/feedback";
import { Empty, named, Page, Panel, Select } from "../ui/layout";
import { Table } from "../ui/Table";
import { STATES } from "../words";
import { FULL_COLUMNS } from "./columns";

const PAGE_SIZE = 25;

const STATE_OPTIONS: [string, string][] = [
  ["", "Any"],
  ["open", "Open, or still broken"],
  ...Object.entries(STATES).map(([state, { text }]): [string, string] => [state, text]),
];

export function IncidentsPage(): ReactNode {
  const [params, setParams] = useSearchParams();
  const services = useOverview((overview) => overview.services).map(({ name }) => name);
  const service = params.get("service") ?? "";
  const state = params.get("state") ?? "";
  // The API pages only toward the past, so the address keeps the way back.
  const cursors = params.getAll("before");

  const show = (changes: { service?: string; state?: string; before?: string[] }): void => {
    const next = Object.entries({ service, state, ...changes }).filter(([, value]) => value !== "");
    setParams(Object.fromEntries(next));
  };

  // The header counts these as well, and they need a person most.
  const stillBroken = useActiveIncidents().filter(
    ({ closed_at, root_cause }) =>
      closed_at && state === "open" && cursors.length === 0 && [root_cause, ""].includes(service),
  );

  const feed = useQuery({
    ...incidentsQuery({
      // The one extra tells whether an older page exists.
      limit: PAGE_SIZE + 1,
      before: Number(cursors.at(-1)) || undefined,
      service: service || undefined,
      state: state || undefined,
    }),
    placeholderData: keepPreviousData,
  });

  return (
    <Page title="Incidents">
      <Panel
        title={
          feed.isPlaceholderData
            ? "Loading… The rows below are the earlier ones"
            : cursors.length > 0
              ? `Page ${cursors.length + 1}`
              : "Newest first"
        }
        aside={
          <div className="row fields">
            <Select
              label="Root cause"
              value={service}
              options={[["", "Any"], ...named([...services, service].filter(Boolean))]}
              onChange={(chosen) => show({ service: chosen })}
            />
            <Select
              label="State"
              value={state}
              options={STATE_OPTIONS}
              onChange={(chosen) => show({ state: chosen })}
            />
          </div>
        }
      >
        <Loaded query={feed}>
          {(incidents) => {
            const page = incidents.slice(0, PAGE_SIZE);
            const rows = [...stillBroken.filter(({ id }) => !page.some((row) => row.id === id)), ...page];
            if (rows.length === 0) return <NoIncidents filtered={params.size > 0} />;
            return (
              <div className="stack" aria-busy={feed.isPlaceholderData}>
                <Table label="Incidents" columns={FULL_COLUMNS} rows={rows} rowKey={({ id }) => id} />
                <div className="row end">
                  <button
                    disabled={cursors.length === 0}
                    onClick={() => show({ before: cursors.slice(0, -1) })}
                  >
                    Newer
                  </button>
                  <button
                    disabled={incidents.length <= PAGE_SIZE}
                    onClick={() => {
                      if (!feed.isPlaceholderData) show({ before: [...cursors, String(page.at(-1)?.id)] });
                    }}
                  >
                    Older
                  </button>
                </div>
              </div>
            );
          }}
        </Loaded>
      </Panel>
    </Page>
  );
}

function NoIncidents({ filtered }: { filtered: boolean }): ReactNode {
  return filtered ? (
    <Empty>
      No incident matches. <Link to="/incidents">Clear the filters</Link>.
    </Empty>
  ) : (
    <Empty>No incident so far. The first appears here the moment it opens.</Empty>
  );
}
