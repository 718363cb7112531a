import type { ReactNode } from "react";

import type { SignalSeries } from "../api/types";
import { Chart } from "../chart/Chart";
import type { Content } from "../chart/spec";
import { Panel } from "../ui/layout";
import { capitalised } from "../words";

/** Adds an empty point in each gap, so that no line crosses a time of which nothing is known. */
export function withGaps<Point extends { time: number }>(
  points: Point[],
  step: number,
): (Partial<Point> & { time: number })[] {
  return points.flatMap((point, index) => {
    const next = points[index + 1];
    const gap = next && next.time - point.time > step * 2;
    return gap ? [point, { time: point.time + step } as Point] : [point];
  });
}

/** Each signal is read at a pace of its own. */
function usualStep({ points }: SignalSeries): number {
  const steps = points.slice(1).map(({ time }, index) => time - (points[index]?.time ?? time));
  return steps.sort((a, b) => a - b)[(steps.length - 1) >> 1] ?? 1;
}

interface SignalChartProps {
  service: string;
  series: SignalSeries;
  /** What it shares with the service's other charts. */
  frame: Omit<Content, "x" | "y">;
}

/** Knows no signal: the label and the unit are all that it needs. */
export function SignalChart({ service, series, frame }: SignalChartProps): ReactNode {
  const title = capitalised(series.label);
  const points = withGaps(series.points, usualStep(series));
  return (
    <Panel title={title}>
      <Chart
        label={`${title} of ${service}`}
        look={{ unit: series.unit, lines: [{ label: title, colour: "series-1", filled: true }] }}
        content={{ ...frame, x: points.map(({ time }) => time), y: [points.map(({ value }) => value)] }}
      />
    </Panel>
  );
}
