/** A service's log, as patterns. Anybody may have written the text. */
import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { logsQuery } from "../api/queries";
import type { LogPattern } from "../api/types";
import { number } from "../format";
import { Badge } from "../ui/Badge";
import { Loaded } from "../ui/feedback";
import { Empty, Panel } from "../ui/layout";
import { type Column, Table } from "../ui/Table";
import type { Label } from "../words";

const LEVELS: Record<LogPattern["level"], Label> = {
  error: { text: "Error", tone: "bad" },
  warning: { text: "Warning", tone: "warn" },
  info: { text: "Info", tone: "quiet" },
};

const COLUMNS: Column<LogPattern>[] = [
  {
    title: "Pattern",
    cell: ({ pattern, level, is_new }) => (
      <>
        <Badge {...LEVELS[level]} /> {is_new && <Badge tone="busy" text="New" />} <code>{pattern}</code>
      </>
    ),
    prose: true,
  },
  { title: "Lines", cell: ({ count }) => number(count), numeric: true },
];

export function LogTable({ patterns }: { patterns: LogPattern[] }): ReactNode {
  return <Table label="Log patterns" columns={COLUMNS} rows={patterns} pageSize={6} />;
}

export function Logs({ name }: { name: string }): ReactNode {
  const query = useQuery(logsQuery(name));
  return (
    <Panel title="Log patterns of the last 15 min">
      <Loaded query={query}>
        {(patterns) =>
          patterns.length === 0 ? (
            <Empty>
              No line was read. If it writes to files, name them in its <code>logs</code>.
            </Empty>
          ) : (
            <LogTable patterns={patterns} />
          )
        }
      </Loaded>
    </Panel>
  );
}
