/** Turns a chart's description into uPlot's options. */
import uPlot from "uplot";

import type { Figure } from "../api/types";
import { clock, day, duration, inUnit, moment, number, tenths, UNKNOWN } from "../format";
import type { Content, Line, Look } from "./spec";

function heightOf({ strip }: Look): number {
  return strip ? { upper: 84, last: 102 }[strip] : 180;
}

function formatOf({ unit }: Look): (value: Figure) => string {
  if (unit === "k") return tenths;
  if (unit !== "seconds") return inUnit(unit);
  return (value) =>
    value == null || value < 600 ? duration(value).replace(" 0 s", "") : `${number(value / 60)} min`;
}

const DASHES = { dashed: [6, 4], dotted: [2, 3] };
const WHOLE_STEPS = Array.from({ length: 15 }, (_, power) =>
  [1, 2, 5].map((step) => step * 10 ** power),
).flat();
const FONT = "11px Inter, sans-serif";
const DAY_SECONDS = 86_400;

function themed(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function faded(name: string, percentage: number): string {
  return `color-mix(in srgb, ${themed(name)} ${percentage}%, transparent)`;
}

function timeTicks(_: uPlot, ticks: number[], _axis: number, _space: number, step: number): string[] {
  return ticks.map((tick) => {
    if (step < 60) return clock(tick);
    return step >= DAY_SECONDS || clock(tick) === "00:00:00" ? day(tick) : clock(tick).slice(0, 5);
  });
}

/** A value with no neighbour makes no line, and would be invisible without a dot. */
function lonePoints(plot: uPlot, line: number): number[] {
  const values = plot.data[line] as Figure[];
  return values.flatMap((value, at) =>
    value != null && values[at - 1] == null && values[at + 1] == null ? at : [],
  );
}

function seriesOf({ label, colour, dash, filled, band }: Line, look: Look): uPlot.Series {
  return {
    label,
    class: band ? "band" : dash,
    stroke: band ? faded(colour, 45) : themed(colour),
    fill: filled ? faded(colour, 18) : undefined,
    width: colour === "muted" || dash ? 1.25 : 1.5,
    dash: dash && DASHES[dash].map((length) => length * devicePixelRatio),
    paths: look.stepped ? uPlot.paths.stepped?.({ align: 1 }) : undefined,
    points: look.counts ? { size: 6 } : { show: false, size: 4, filter: lonePoints },
    value: (_plot, value: Figure, _line, at) => (at === null ? "" : formatOf(look)(value)),
  };
}

function drawMarks(plot: uPlot, { marks = [] }: Content): void {
  const { ctx, bbox } = plot;
  const xOf = (time: number): number =>
    Math.min(Math.max(plot.valToPos(time, "x", true), bbox.left), bbox.left + bbox.width);
  const [cause, sufferer, text] = [faded("bad", 13), faded("warn", 11), themed("muted")];
  let labelledTo = 0;
  ctx.save();
  ctx.font = `${11 * devicePixelRatio}px Inter, sans-serif`;
  ctx.textAlign = "left";
  ctx.textBaseline = "bottom";
  for (const { label, from, to, own } of marks.toSorted((a, b) => a.from - b.from)) {
    const left = xOf(from);
    ctx.fillStyle = own ? cause : sufferer;
    ctx.fillRect(left, bbox.top, Math.max(xOf(to) - left, 2 * devicePixelRatio), bbox.height);
    if (left < labelledTo) continue;
    const width = ctx.measureText(label).width;
    ctx.fillStyle = text;
    ctx.fillText(label, Math.min(left, ctx.canvas.width - width), bbox.top - devicePixelRatio);
    labelledTo = left + width + 6 * devicePixelRatio;
  }
  ctx.restore();
}

function drawPins(plot: uPlot, { pins = [], bounds }: Content): void {
  const { ctx, bbox } = plot;
  let labelledTo = 0;
  ctx.save();
  ctx.font = `600 ${11 * devicePixelRatio}px Inter, sans-serif`;
  ctx.textAlign = "left";
  ctx.textBaseline = "bottom";
  ctx.fillStyle = themed("text");
  for (const { label, time } of pins.toSorted((a, b) => a.time - b.time)) {
    if (time < bounds.from || time > bounds.to) continue;
    const x = Math.round(plot.valToPos(time, "x", true));
    const width = ctx.measureText(label).width;
    const left = Math.max(x - width / 2, labelledTo);
    ctx.fillRect(x, bbox.top, devicePixelRatio, bbox.height);
    ctx.fillText(label, left, bbox.top - devicePixelRatio);
    labelledTo = left + width + 3 * devicePixelRatio;
  }
  ctx.restore();
}

function yRange({ logarithmic, unit }: Look): uPlot.Range.Function {
  return (_plot, min: number | null, max: number | null) => {
    if (logarithmic) return [10 ** Math.floor(Math.log10(min ?? 1)), (max ?? 10) * 1.6];
    if (unit === "k") return [Math.min(min ?? 1.5, 1.5) - 0.1, Math.max(max ?? 4, 4) + 0.1];
    if (unit === "count") return [0, Math.max((max ?? 0) * 1.1, 4)];
    if (unit === "share") return [0, Math.max((max ?? 0) * 1.1, 0.02)];
    return [0, max ? max * 1.1 : 1];
  };
}

/** `content` gives the latest, since uPlot outlives many updates. */
export function optionsOf(look: Look, width: number, content: () => Content): uPlot.Options {
  const axis: uPlot.Axis = {
    stroke: themed("muted"),
    font: FONT,
    grid: { stroke: themed("grid"), width: 1 },
    ticks: { show: false },
  };
  const zoom = (plot: uPlot): void => {
    const { left, width: selected } = plot.select;
    if (selected < 4) return;
    content().onZoom?.(Math.floor(plot.posToVal(left, "x")), Math.ceil(plot.posToVal(left + selected, "x")));
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  };
  return {
    width,
    height: heightOf(look),
    padding: [16, 22, 0, 0],
    cursor: {
      y: false,
      drag: { x: content().onZoom !== undefined, y: false, setScale: false },
      ...(look.strip && { sync: { key: "strips", setSeries: false } }),
    },
    scales: {
      x: {
        time: !look.counts,
        range: () => [content().bounds.from, content().bounds.to],
      },
      // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- uPlot's enums exist only in its types.
      y: { distr: look.logarithmic ? 3 : 1, range: yRange(look) },
    },
    axes: [
      {
        ...axis,
        size: 26,
        ...(look.counts ? { incrs: WHOLE_STEPS } : { space: 76, values: timeTicks }),
        ...(look.strip === "upper" && { size: 8, values: () => [] }),
      },
      {
        ...axis,
        size: 72,
        ...(look.strip && { space: 22 }),
        values: (_plot, ticks) => ticks.map(formatOf(look)),
        ...(look.unit === "count" && { incrs: WHOLE_STEPS }),
        ...(look.logarithmic && { splits: powersOfTen, filter: (_plot: uPlot, ticks: number[]) => ticks }),
      },
    ],
    series: [
      {
        label: look.counts ?? "Time",
        class: "position",
        value: (_plot, x: Figure) => (x == null ? UNKNOWN : look.counts ? x : moment(x)),
      },
      ...look.lines.map((line) => seriesOf(line, look)),
    ],
    bands: look.lines.flatMap(({ band, colour }, index): uPlot.Band[] =>
      band ? [{ series: [index + 1, index + 2], fill: faded(colour, 16) }] : [],
    ),
    hooks: {
      drawAxes: [(plot) => drawMarks(plot, content())],
      draw: [(plot) => drawPins(plot, content())],
      setSelect: [zoom],
      ready: content().onZoom ? [selectByTouch] : [],
    },
  };
}

/** uPlot follows only a mouse. A finger that moves up or down still scrolls the page. */
function selectByTouch(plot: uPlot): void {
  const { over } = plot;
  const xOf = ({ clientX }: PointerEvent): number =>
    Math.min(Math.max(clientX - over.getBoundingClientRect().left, 0), over.clientWidth);
  let start = 0;
  over.style.touchAction = "pan-y pinch-zoom";
  for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"] as const) {
    over.addEventListener(type, (event) => {
      if (event.pointerType !== "touch") return;
      if (type === "pointerdown") start = xOf(event);
      const width = type === "pointercancel" ? 0 : Math.abs(xOf(event) - start);
      const left = Math.min(start, xOf(event));
      plot.setSelect({ left, width, top: 0, height: over.clientHeight }, type === "pointerup");
    });
  }
}

function powersOfTen(_plot: uPlot, _axis: number, min: number, max: number): number[] {
  const lowest = Math.round(Math.log10(min));
  return Array.from({ length: Math.floor(Math.log10(max)) - lowest + 1 }, (_, step) => 10 ** (lowest + step));
}
