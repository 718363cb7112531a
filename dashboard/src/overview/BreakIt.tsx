import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { create } from "zustand";

import { api, bodyOf } from "../api/client";
import { incidentsQuery } from "../api/queries";
import type { Fault, FaultMode } from "../api/types";
import { Control } from "../controls/Control";
import { duration } from "../format";
import { secondsOpen } from "../incidents/summary";
import { Badge } from "../ui/Badge";
import { Loaded } from "../ui/feedback";
import { named, Panel, Select } from "../ui/layout";
import { IncidentLink } from "../ui/links";
import { FAULTS, STATES } from "../words";

interface Injection {
  fault: Fault;
  /** The newest incident at the time. The one after it is followed. */
  lastIncident: number;
}

/** Outlives the page, so that a look at the incident does not lose the thread. */
const useInjection = create<{ latest?: Injection }>(() => ({}));

async function inject(wanted: Fault): Promise<void> {
  const [newest] = await bodyOf(api.GET("/incidents", { params: { query: { limit: 1 } } }));
  const fault = await bodyOf(api.POST("/break-it", { body: wanted }));
  useInjection.setState({ latest: { fault, lastIncident: newest?.id ?? 0 } });
}

export function BreakIt({ services }: { services: string[] }): ReactNode {
  const [service, setService] = useState("");
  const [mode, setMode] = useState<FaultMode | "">("");
  const latest = useInjection((injection) => injection.latest);
  return (
    <Panel title="Break It">
      <div className="break-it">
        <Select
          label="Service"
          value={service}
          options={[["", "Random"], ...named(services)]}
          onChange={setService}
        />
        <Select
          label="Fault"
          value={mode}
          options={[["", "Random"], ...Object.entries(FAULTS)]}
          onChange={setMode}
        />
        <Control
          className="danger"
          meaning="break"
          send={() => inject({ service: service || null, mode: mode || null })}
        >
          Break it
        </Control>
      </div>
      {latest ? (
        <Aftermath {...latest} />
      ) : (
        <p className="muted">Injects a real fault. Detection is not told, and has to find it.</p>
      )}
    </Panel>
  );
}

function Aftermath({ fault, lastIncident }: Injection): ReactNode {
  const next = useQuery(incidentsQuery({ before: lastIncident + 2, limit: 1 }));
  return (
    <div className="stack tight" role="status">
      <p>
        Injected into <strong>{fault.service}</strong>: {fault.mode && FAULTS[fault.mode].toLowerCase()}.
      </p>
      <Loaded query={next}>
        {([incident]) =>
          incident && incident.id > lastIncident ? (
            <p>
              <IncidentLink id={incident.id} /> blames <strong>{incident.root_cause}</strong>.{" "}
              <Badge {...STATES[incident.state]} />
              {incident.closed_at && ` after ${duration(secondsOpen(incident))}`}
            </p>
          ) : (
            <p className="muted">Waiting for the daemon to notice…</p>
          )
        }
      </Loaded>
    </div>
  );
}
