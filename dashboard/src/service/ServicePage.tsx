import { useQuery } from "@tanstack/react-query";
import { Fragment, type ReactNode } from "react";
import { Link, useParams } from "react-router";

import { useOverview } from "../api/live";
import { flawOf, routesQuery, type Span } from "../api/range";
import type { RouteFigures, ServiceStatus } from "../api/types";
import { SilenceButton, Silences } from "../controls/silences";
import { millis, number, percent, rate, tenths } from "../format";
import { titleOf } from "../incidents/summary";
import { roleOf, useActiveIncidents } from "../overview/roles";
import { ServiceBadges } from "../overview/ServiceTable";
import { NotFound } from "../shell/Shell";
import { Loaded, Notice } from "../ui/feedback";
import { Empty, Fact, Page, Panel } from "../ui/layout";
import { IncidentLink, ServiceLink } from "../ui/links";
import { type Column, figureColumn, Table } from "../ui/Table";
import { RangePicker, useSpan } from "./RangePicker";
import { ServiceCharts } from "./ServiceCharts";

export function ServicePage(): ReactNode {
  const { name } = useParams();
  const services = useOverview((overview) => overview.services);
  const active = useActiveIncidents();
  const [span, setSpan] = useSpan();
  const service = services.find((candidate) => candidate.name === name);
  if (!service) return <NotFound what="service" />;
  const flaw = flawOf(span);
  const callers = services.filter(({ calls }) => calls.includes(service.name)).map((caller) => caller.name);
  return (
    <Page
      key={service.name}
      title={service.name}
      aside={
        <>
          <ServiceBadges service={service} role={roleOf(service.name, service, active)} />
          <div className="row push">
            <Link to={`/incidents?service=${encodeURIComponent(service.name)}`}>Incidents it caused</Link>
            <SilenceButton service={service.name} />
          </div>
        </>
      }
    >
      {active
        .filter(({ root_cause, affected }) => root_cause === name || affected.includes(service.name))
        .map((incident) => (
          <Notice key={incident.id} tone="warn">
            <IncidentLink id={incident.id} /> <strong>{titleOf(incident)}.</strong> {incident.status}
          </Notice>
        ))}
      {service.warning && <Notice tone="warn">{service.warning}</Notice>}
      <Silences service={service.name} />
      <Now service={service} callers={callers} />
      <RangePicker />
      {flaw ? (
        <Empty>{flaw} Choose another range above.</Empty>
      ) : (
        <>
          <ServiceCharts service={service} span={span} onZoom={(from, to) => setSpan({ from, to })} />
          <Routes name={service.name} span={span} />
        </>
      )}
    </Page>
  );
}

function Now({ service, callers }: { service: ServiceStatus; callers: string[] }): ReactNode {
  const { figures, own_ms, waiting, oldest_wait_ms, k, address, protocol, mode, calls } = service;
  return (
    <Panel title="Over the last 10 s">
      <dl className="facts large">
        <Fact name="Rate">{rate(figures.requests)}</Fact>
        <Fact name="Errors">{percent(figures.error_rate)}</Fact>
        <Fact name="p50">{millis(figures.p50_ms)}</Fact>
        <Fact name="p95">{millis(figures.p95_ms)}</Fact>
        <Fact name="p99">{millis(figures.p99_ms)}</Fact>
        <Fact name="Own time">{millis(own_ms)}</Fact>
        <Fact name="Unanswered">{number(waiting)}</Fact>
        <Fact name="Oldest wait">{millis(oldest_wait_ms)}</Fact>
      </dl>
      <dl className="facts inline">
        <Fact name="Address">
          {protocol} {address}
        </Fact>
        <Fact name="Mode">{mode}</Fact>
        <Fact name="k">{tenths(k)}</Fact>
        <Neighbours name="Calls" services={calls} />
        <Neighbours name="Called by" services={callers} />
      </dl>
    </Panel>
  );
}

function Neighbours({ name, services }: { name: string; services: string[] }): ReactNode {
  if (services.length === 0) return null;
  return (
    <Fact name={name}>
      {services.map((service, index) => (
        <Fragment key={service}>
          {index > 0 && ", "}
          <ServiceLink name={service} />
        </Fragment>
      ))}
    </Fact>
  );
}

const ROUTE_COLUMNS: Column<RouteFigures>[] = [
  {
    title: "Route",
    cell: ({ method, route }) => (
      <code>
        {method} {route}
      </code>
    ),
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

function Routes({ name, span }: { name: string; span: Span }): ReactNode {
  const query = useQuery(routesQuery(name, span));
  return (
    <Panel title="Routes in this range">
      <Loaded query={query}>
        {(routes) =>
          routes.length === 0 ? (
            <Empty>
              No request was seen. Routes come from the probe, so it must be active and the service must get
              traffic.
            </Empty>
          ) : (
            <Table
              label="Routes"
              columns={ROUTE_COLUMNS}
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
