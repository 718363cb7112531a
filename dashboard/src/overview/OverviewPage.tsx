import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Link } from "react-router";

import { useOverview } from "../api/live";
import { incidentsQuery } from "../api/queries";
import { Silences } from "../controls/silences";
import { BRIEF_COLUMNS } from "../incidents/columns";
import { Loaded } from "../ui/feedback";
import { Empty, Panel, TabTitle } from "../ui/layout";
import { Table } from "../ui/Table";
import { BreakIt } from "./BreakIt";
import { Caveats } from "./Caveats";
import { Headline } from "./Headline";
import { useActiveIncidents } from "./roles";
import { ServiceMap } from "./ServiceMap";
import { ServiceTable } from "./ServiceTable";

export function OverviewPage(): ReactNode {
  const services = useOverview((overview) => overview.services);
  const active = useActiveIncidents();
  const breakable = services.filter(({ chaos }) => chaos).map(({ name }) => name);
  return (
    <div className="page">
      <TabTitle title="Overview" />
      <h1 className="unseen">Overview</h1>
      <Headline services={services} active={active} />
      <Silences />
      {services.length > 0 && (
        <>
          <div className="columns wide-left">
            <ServiceMap services={services} active={active} />
            <div className="stack">
              {breakable.length > 0 && <BreakIt services={breakable} />}
              <LatestIncidents />
            </div>
          </div>
          <ServiceTable services={services} active={active} />
          <Caveats services={services} />
        </>
      )}
    </div>
  );
}

function LatestIncidents(): ReactNode {
  const latest = useQuery(incidentsQuery({ limit: 5 }));
  return (
    <Panel title="Latest incidents" aside={<Link to="/incidents">See all</Link>}>
      <Loaded query={latest}>
        {(incidents) =>
          incidents.length === 0 ? (
            <Empty>None so far. One opens when a service stays bad for two evaluations.</Empty>
          ) : (
            <Table label="Incidents" columns={BRIEF_COLUMNS} rows={incidents} rowKey={({ id }) => id} />
          )
        }
      </Loaded>
    </Panel>
  );
}
