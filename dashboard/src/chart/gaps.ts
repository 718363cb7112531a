import type { SignalSeries } from "../api/types";
import type { Content } from "./spec";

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

/** A well service's processes are read this often, and a troubled one's each second. */
const CALM_STEP_SECONDS = 5;

/** Each signal is read at a pace of its own. */
function usualStep({ points }: SignalSeries): number {
  const steps = points.slice(1).map(({ time }, index) => time - (points[index]?.time ?? time));
  return Math.max(steps.sort((a, b) => a - b)[(steps.length - 1) >> 1] ?? 0, CALM_STEP_SECONDS);
}

export function lineOf(series: SignalSeries): Pick<Content, "x" | "y"> {
  const points = withGaps(series.points, usualStep(series));
  return { x: points.map(({ time }) => time), y: [points.map(({ value }) => value)] };
}
