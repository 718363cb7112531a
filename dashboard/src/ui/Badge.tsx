import type { ReactNode } from "react";

import type { Label, Tone } from "../words";

/** Each tone has a shape of its own, so that colour never stands alone. */
const SHAPES: Record<Tone, string> = {
  good: "M2 6.5l2.8 2.8L10 3.2",
  warn: "M6 1.8L10.8 10.2H1.2z",
  bad: "M2.5 2.5l7 7m0-7l-7 7",
  busy: "M2 2.5L5.5 6 2 9.5m4.5-7L10 6 6.5 9.5",
  quiet: "M3 6h6",
};

export function Shape({ tone, x, y }: { tone: Tone; x?: number; y?: number }): ReactNode {
  return (
    <svg className={`shape ${tone}`} x={x} y={y} width={12} height={12} viewBox="0 0 12 12" aria-hidden>
      <path d={SHAPES[tone]} />
    </svg>
  );
}

export function Badge({ text, tone }: Label): ReactNode {
  return (
    <span className={`badge ${tone}`}>
      <Shape tone={tone} />
      {text}
    </span>
  );
}
