import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { routesQuery, type Span } from "../api/range";
import type { RouteFigures, ServiceStatus } from "../api/types";
import { millis, number, percent } from "../format";
import { Loaded } from "../ui/feedback";
import { Empty, Panel } from "../ui/layout";
import { type Column, figureColumn, Table } from "../ui/Table";

const QUERIED: ServiceStatus["protocol"][] = ["postgres", "mysql", "mongodb", "redis", "memcached"];

/** A statement holds its own verb. */
export function RequestName({ method, route }: { method: string; route: string }): ReactNode {
  return <code>{route.includes(" ") ? route : `${method} ${route}`}</code>;
}

function columnsOf(title: string): Column<RouteFigures>[] {
  return [
    {
      title,
      cell: ({ method, route }) => <RequestName method={method} route={route} />,
      sortBy: ({ route }) => route,
      prose: true,
    },
    figureColumn("Requests", ({ requests }) => requests, number),
    figureColumn("Errors", ({ errors, requests }) => (requests > 0 ? errors / requests : null), percent),
    figureColumn("Mean", ({ mean_ms }) => mean_ms, millis),
    figureColumn("p50", ({ p50_ms }) => p50_ms, millis),
    figureColumn("p95", ({ p95_ms }) => p95_ms, millis),
    figureColumn("p99", ({ p99_ms }) => p99_ms, millis),
  ];
}

export function Routes({ service, span }: { service: ServiceStatus; span: Span }): ReactNode {
  const query = useQuery(routesQuery(service.name, span));
  const [one, many] = QUERIED.includes(service.protocol) ? ["Query", "Queries"] : ["Route", "Routes"];
  return (
    <Panel
      title={`${many} in this range`}
      aside={<span className="muted">Includes those whose client gave up, which are no errors</span>}
    >
      <Loaded query={query}>
        {(routes) =>
          routes.length === 0 ? (
            <Empty>
              None was seen. The probe must be active, and the service must get traffic that it can read.
            </Empty>
          ) : (
            <Table
              label={many}
              columns={columnsOf(one)}
              rows={routes}
              pageSize={25}
              initialOrder={{ title: "Requests", descending: true }}
            />
          )
        }
      </Loaded>
    </Panel>
  );
}
