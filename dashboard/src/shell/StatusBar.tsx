import type { ReactNode } from "react";

import { useOverview } from "../api/live";
import type { Overview } from "../api/types";
import { PauseButton } from "../controls/PauseButton";
import { count, number, percent } from "../format";
import { Badge } from "../ui/Badge";
import { Notice } from "../ui/feedback";
import { Fact } from "../ui/layout";
import { Time } from "../ui/links";
import { type Label, MODES } from "../words";

const PROBES: Record<Overview["probe"]["state"], Label> = {
  active: { text: "Active", tone: "good" },
  disabled: { text: "Disabled", tone: "quiet" },
  failed: { text: "Failed", tone: "bad" },
};

function modelLabel(model: Overview["model"]): Label {
  if (!model) return { text: "None", tone: "quiet" };
  if (model.error) return { text: `${model.name}, failing`, tone: "warn" };
  if (model.calls === 0) return { text: `${model.name}, not asked yet`, tone: "quiet" };
  return { text: `${model.name}, ${count(model.calls, "call")}`, tone: "good" };
}

/** The daemon's own state, in sight on every page. */
export function StatusBar(): ReactNode {
  const overview = useOverview((all) => all);
  const { mode, paused, only_proposes, failing_receivers, probe, model, host, store_error, fleet } = overview;
  return (
    <section className="status-bar" aria-label="Daemon">
      <div className="row spread">
        <dl className="facts inline">
          {fleet && <Fact name="Host">{fleet.host}</Fact>}
          <Fact name="Mode">
            <span title={MODES[mode]}>{mode}</span>
          </Fact>
          <Fact name="Probe">
            <Badge {...PROBES[probe.state]} />
          </Fact>
          <Fact name="Lost events">
            {probe.lost_events > 0 ? <Badge tone="warn" text={number(probe.lost_events)} /> : 0}
          </Fact>
          <Fact name="Model">
            <Badge {...modelLabel(model)} />
          </Fact>
          <Fact name="CPU pressure">{percent(host.cpu_pressure)}</Fact>
          <Fact name="Disk used">{percent(host.disk_used)}</Fact>
        </dl>
        <PauseButton />
      </div>
      {paused && (
        <Notice tone="warn">
          Actions are paused. Faults are still detected, but nothing is remedied until you resume.
        </Notice>
      )}
      {only_proposes && (
        <Notice tone="warn">
          The record of past actions was lost, so each action waits for approval until you resume.
        </Notice>
      )}
      {failing_receivers?.map(({ receiver, since, error }) => (
        <Notice key={receiver} tone="bad">
          Notices have not reached {receiver} since <Time at={since} />: {error}
        </Notice>
      ))}
      {fleet?.trouble && (
        <Notice tone="warn">Out of touch with the fleet, so this host goes on alone: {fleet.trouble}</Notice>
      )}
      {probe.state === "failed" && (
        <Notice tone="bad">The probe is not running, so only polls are seen: {probe.detail}</Notice>
      )}
      {model?.error && (
        <Notice tone="warn">
          The last call to the model failed, so the evidence decides alone: {model.error}
        </Notice>
      )}
      {overview.store_damage && <Notice tone="warn">Damage to the record: {overview.store_damage}</Notice>}
      {store_error && (
        <Notice tone="bad">History is not being saved, though detection goes on: {store_error}</Notice>
      )}
    </section>
  );
}
