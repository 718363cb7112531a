/** What a chart shows. Pages describe it, and `Chart` draws it. */
import type { Figure } from "../api/types";

/** Each names a custom property of the theme. */
export type Colour = "series-1" | "series-2" | "series-3" | "muted" | "bad";

export interface Line {
  label: string;
  colour: Colour;
  /** Tells lines apart without colour. */
  dash?: "dashed" | "dotted";
  filled?: boolean;
  /** Fills the space down to the next line. */
  band?: boolean;
}

/** A stretch of time to shade. */
export interface Mark {
  label: string;
  from: number;
  to: number;
  /** Drawn stronger: the service is the cause, not a sufferer. */
  own: boolean;
}

/** A moment to point out, such as a change or an action. */
export interface Pin {
  label: string;
  time: number;
}

/** Changing any of this builds the chart anew. */
export interface Look {
  lines: Line[];
  /** `seconds`, `k`, or any unit of the daemon's signals. */
  unit: string;
  /** The x axis counts occurrences under this name. Otherwise it is time. */
  counts?: string;
  logarithmic?: boolean;
  stepped?: boolean;
  /** One of several low charts that share a cursor, and the time axis of the last. */
  strip?: "upper" | "last";
}

export interface Content {
  x: number[];
  /** One array for each line. */
  y: Figure[][];
  bounds: { from: number; to: number };
  marks?: Mark[];
  pins?: Pin[];
  onZoom?: (from: number, to: number) => void;
}
