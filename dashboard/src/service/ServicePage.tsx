import type { ReactNode } from "react";
import { Link, useParams } from "react-router";

import { useOverview } from "../api/live";
import { flawOf } from "../api/range";
import type { ServiceStatus } from "../api/types";
import { SilenceButton, Silences } from "../controls/silences";
import { UndrainButton } from "../controls/UndrainButton";
import { millis, number, percent, rate, tenths } from "../format";
import { titleOf } from "../incidents/summary";
import { roleOf, useActiveIncidents } from "../overview/roles";
import { ServiceBadges } from "../overview/ServiceTable";
import { NotFound } from "../shell/Shell";
import { Notice } from "../ui/feedback";
import { Empty, Fact, Page, Panel } from "../ui/layout";
import { IncidentLink, ServiceLinks, ShownSpan } from "../ui/links";
import { spaced } from "../words";
import { Availability, Budget } from "./Availability";
import { Changes } from "./Changes";
import { Limits, shortageOf } from "./limits";
import { Logs } from "./logs";
import { RangePicker, useSpan } from "./RangePicker";
import { Routes } from "./Routes";
import { Slowest } from "./Slowest";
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
  const page = (
    <Page
      key={service.name}
      title={service.name}
      aside={
        <>
          <ServiceBadges service={service} role={roleOf(service.name, service, active)} />
          <div className="row push">
            <Link to={`/incidents?service=${encodeURIComponent(service.name)}`}>Incidents it caused</Link>
            {service.drained && <UndrainButton name={service.name} />}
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
      {service.shortage && (
        <Notice tone="warn">
          {service.name} {shortageOf(service.shortage)}.
        </Notice>
      )}
      {service.hidden && <Notice tone="quiet">{service.hidden}.</Notice>}
      <Silences service={service.name} />
      <Now service={service} callers={callers} />
      <Limits limits={service.limits ?? []} />
      <Budget service={service} />
      <RangePicker />
      {flaw ? (
        <Empty>{flaw} Choose another range above.</Empty>
      ) : (
        <>
          <ServiceCharts service={service} span={span} onZoom={(from, to) => setSpan({ from, to })} />
          <Availability name={service.name} span={span} />
          <Routes service={service} span={span} />
          <Slowest name={service.name} span={span} />
          <Logs service={service} span={span} />
          <Changes name={service.name} span={span} />
        </>
      )}
    </Page>
  );
  return <ShownSpan value={span}>{page}</ShownSpan>;
}

function Now({ service, callers }: { service: ServiceStatus; callers: string[] }): ReactNode {
  const {
    figures,
    own_ms,
    waiting,
    oldest_wait_ms,
    k,
    address,
    addresses = [],
    protocol,
    mode,
    calls,
  } = service;
  const { remedies = [], runbooks = [] } = service;
  const granted = [...remedies.filter((action) => action !== "runbook").map(spaced), ...runbooks];
  return (
    <Panel title="Over the last 10 s">
      <dl className="facts large">
        <Fact name="Requests">{rate(figures.requests)}</Fact>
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
          {protocol} {addresses.join(", ") || address}
        </Fact>
        <Fact name="Host">{service.host}</Fact>
        <Fact name="Remedies">
          {granted.join(", ") || (
            <>
              None. Grant one in a <code>[[service]]</code> table with{" "}
              <code>name = &quot;{service.name}&quot;</code>
            </>
          )}
        </Fact>
        <Fact name="Mode">{mode}</Fact>
        <Fact name="k">{tenths(k)}</Fact>
        <Neighbours name="Calls" services={calls} />
        <Neighbours name="Called by" services={[...callers, ...(service.remote_callers ?? [])]} />
      </dl>
    </Panel>
  );
}

function Neighbours({ name, services }: { name: string; services: string[] }): ReactNode {
  if (services.length === 0) return null;
  return (
    <Fact name={name}>
      <ServiceLinks names={services} />
    </Fact>
  );
}
