import { type ReactNode, useState } from "react";

import { api, bodyOf } from "../api/client";
import { useOverview } from "../api/live";
import { Notice } from "../ui/feedback";
import { named, Select } from "../ui/layout";
import { Time } from "../ui/links";
import { Control } from "./Control";
import { Form, FormButton } from "./FormButton";

const LENGTHS: [string, string][] = [
  ["900", "15 minutes"],
  ["3600", "1 hour"],
  ["14400", "4 hours"],
  ["86400", "24 hours"],
];

export function SilenceButton({ service }: { service: string }): ReactNode {
  return (
    <FormButton label="Silence…" title="Silence">
      {(close) => <SilenceForm service={service} onDone={close} />}
    </FormButton>
  );
}

function SilenceForm({ service, onDone }: { service: string; onDone: () => void }): ReactNode {
  const [everything, setEverything] = useState(false);
  const [seconds, setSeconds] = useState("3600");
  const [reason, setReason] = useState("");
  const body = { service: everything ? null : service, seconds: Number(seconds), reason };
  return (
    <Form
      submitLabel="Start the silence"
      send={() => bodyOf(api.POST("/silences", { body }))}
      onDone={onDone}
    >
      <p className="muted">
        The daemon neither acts nor notifies during a silence. It still records incidents.
      </p>
      <Select
        label="Service"
        value={everything ? "" : service}
        options={[...named([service]), ["", "Every service"]]}
        onChange={(chosen) => setEverything(chosen === "")}
      />
      <Select label="For" value={seconds} options={LENGTHS} onChange={setSeconds} />
      <label className="field">
        Reason
        <input value={reason} maxLength={500} onChange={(event) => setReason(event.target.value)} />
      </label>
    </Form>
  );
}

/** The silences in force: all of them, or those that cover `service`. */
export function Silences({ service }: { service?: string }): ReactNode {
  const silences = useOverview((overview) => overview.silences);
  const end = (id: number) => () => bodyOf(api.DELETE("/silences/{id}", { params: { path: { id } } }));
  const weekly = useOverview(
    ({ services }) => services.find(({ name }) => name === service)?.weekly_silence_until,
  );
  const place = silences.map(({ id }) => id).join();
  return (
    <>
      {weekly && (
        <Notice tone="quiet">
          A weekly silence in the configuration lasts until <Time at={weekly} />.
        </Notice>
      )}
      {silences
        .filter((silence) => !service || !silence.service || silence.service === service)
        .map(({ id, service: covered, until, reason }) => (
          <Notice key={id} tone="quiet">
            <strong>{covered ?? "Every service"}</strong> is silenced until <Time at={until} />
            {reason && `: ${reason}`}.{" "}
            <Control className="link" meaning={place} send={end(id)}>
              End the silence
            </Control>
          </Notice>
        ))}
    </>
  );
}
