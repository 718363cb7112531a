import type { ReactNode } from "react";

import type { SignalSeries } from "../api/types";
import { Chart } from "../chart/Chart";
import { lineOf } from "../chart/gaps";
import type { Content } from "../chart/spec";
import { Panel } from "../ui/layout";
import { capitalised } from "../words";

interface ResourcesProps {
  service: string;
  signals: SignalSeries[];
  /** What they share with the service's other charts. */
  frame: Omit<Content, "x" | "y">;
}

/** Knows no signal: the label and the unit are all that it needs. */
export function Resources({ service, signals, frame }: ResourcesProps): ReactNode {
  if (signals.length === 0) return null;
  const idle = signals.filter(({ points }) => points.every(({ value }) => value === 0));
  return (
    <Panel title="Resources">
      <div className="columns three">
        {signals
          .filter((series) => !idle.includes(series))
          .map((series) => {
            const label = capitalised(series.label);
            return (
              <Chart
                key={series.signal}
                label={`${label} of ${service}`}
                look={{
                  unit: series.unit,
                  strip: "last",
                  lines: [{ label, colour: "series-1", filled: true }],
                }}
                content={{ ...frame, ...lineOf(series) }}
              />
            );
          })}
      </div>
      {idle.length > 0 && (
        <p className="muted">Zero throughout: {idle.map(({ label }) => label).join("; ")}.</p>
      )}
    </Panel>
  );
}
