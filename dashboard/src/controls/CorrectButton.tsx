import { type ReactNode, useState } from "react";

import { api, bodyOf } from "../api/client";
import { useOverview } from "../api/live";
import type { Incident, Verdict } from "../api/types";
import { named, Select } from "../ui/layout";
import { VERDICTS } from "../words";
import { FormButton } from "./FormButton";

export function CorrectButton({ incident }: { incident: Incident }): ReactNode {
  const services = useOverview((overview) => overview.services);
  const [verdict, setVerdict] = useState<Verdict>(incident.verdict ?? "true_positive");
  const [rootCause, setRootCause] = useState(incident.root_cause);
  const send = (): Promise<unknown> =>
    bodyOf(
      api.POST("/incidents/{id}/correct", {
        params: { path: { id: incident.id } },
        body: { verdict, root_cause: rootCause === incident.root_cause ? null : rootCause },
      }),
    );
  return (
    <FormButton label="Correct…" title="Correct the record" submitLabel="Save the correction" send={send}>
      <p className="muted">
        The correction replaces what the daemon learned from this incident, including its change of k.
      </p>
      <Select label="Verdict" value={verdict} options={Object.entries(VERDICTS)} onChange={setVerdict} />
      <Select
        label="Root cause"
        value={rootCause}
        options={named([incident.root_cause, ...services.map(({ name }) => name)])}
        onChange={setRootCause}
      />
    </FormButton>
  );
}
