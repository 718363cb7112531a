import { type ReactNode, useState } from "react";

import { api, bodyOf } from "../api/client";
import { useOverview } from "../api/live";
import type { Incident, Verdict } from "../api/types";
import { named, Select } from "../ui/layout";
import { VERDICTS } from "../words";
import { Form, FormButton } from "./FormButton";

export function CorrectButton({ incident }: { incident: Incident }): ReactNode {
  return (
    <FormButton label="Correct…" title="Correct the record">
      {(close) => <CorrectionForm incident={incident} onDone={close} />}
    </FormButton>
  );
}

/** Sends only what this person changed, so that another's correction of the rest holds. */
function CorrectionForm({ incident, onDone }: { incident: Incident; onDone: () => void }): ReactNode {
  const services = useOverview((overview) => overview.services);
  const [verdict, setVerdict] = useState<Verdict | "">("");
  const [rootCause, setRootCause] = useState("");
  const body = {
    verdict: verdict === "" || verdict === incident.verdict ? null : verdict,
    root_cause: rootCause === "" || rootCause === incident.root_cause ? null : rootCause,
  };
  return (
    <Form
      submitLabel="Save the correction"
      ready={body.verdict !== null || body.root_cause !== null}
      send={() =>
        bodyOf(api.POST("/incidents/{id}/correct", { params: { path: { id: incident.id } }, body }))
      }
      onDone={onDone}
    >
      <p className="muted">
        The correction replaces what the daemon learned from this incident, including its change of k.
      </p>
      <Select<Verdict | "">
        label="Verdict"
        value={verdict || (incident.verdict ?? "")}
        options={Object.entries(incident.verdict ? VERDICTS : { "": "Not judged", ...VERDICTS })}
        onChange={setVerdict}
      />
      <Select
        label="Root cause"
        value={rootCause || incident.root_cause}
        options={named([incident.root_cause, ...services.map(({ name }) => name)])}
        onChange={setRootCause}
      />
    </Form>
  );
}
