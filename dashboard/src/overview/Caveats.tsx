import type { ReactNode } from "react";

import type { ServiceStatus } from "../api/types";
import { shortageOf } from "../service/limits";
import { Panel } from "../ui/layout";
import { ServiceLink, ServiceLinks } from "../ui/links";

/** What the figures don't show. Services with the same blind spot share a line. */
export function Caveats({ services }: { services: ServiceStatus[] }): ReactNode {
  const blindSpots = Map.groupBy(
    services.filter(({ hidden }) => hidden),
    ({ hidden }) => hidden,
  );
  return (
    <>
      {services.some(({ shortage }) => shortage) && (
        <Panel title="Running out">
          {services.map(
            ({ name, shortage }) =>
              shortage && (
                <p key={name}>
                  <ServiceLink name={name} /> {shortageOf(shortage)}.
                </p>
              ),
          )}
        </Panel>
      )}
      {blindSpots.size > 0 && (
        <Panel title="What can't be seen">
          {[...blindSpots].map(([text, alike]) => (
            <p key={text}>
              <ServiceLinks names={alike.map(({ name }) => name)} />: {text}.
            </p>
          ))}
        </Panel>
      )}
    </>
  );
}
