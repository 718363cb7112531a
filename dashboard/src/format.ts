/** Figures and times for people. Times are in the browser's zone. */
import type { Figure } from "./api/types";
import { spaced } from "./words";

export const UNKNOWN = "–";

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

function known(format: (value: number) => string): (value: Figure) => string {
  return (value) => (value == null ? UNKNOWN : format(value));
}

export const number = known((value) => (Math.abs(value) < 100 ? threeDigits : whole).format(value));
export const rate = known((value) => `${number(value)}/s`);
export const millis = known((ms) => (ms < 1000 ? `${number(ms)} ms` : `${number(ms / 1000)} s`));
export const tenths = known((value) => value.toFixed(1));

/** An availability, rounded down, so that only a perfect one reads 100%. */
export const nines = known((share) => `${Math.floor(share * 1e5 + 1e-6) / 1e3}%`);

export const percent = known((share) => {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${Number((share * 100).toFixed(1))}%`;
});

export const duration = known((seconds) => {
  const rounded = Math.round(seconds);
  if (rounded < 60) return `${Number(Math.max(seconds, 0).toFixed(1))} s`;
  if (rounded < 3600) return `${Math.floor(rounded / 60)} min ${rounded % 60} s`;
  if (rounded < 86_400) return `${Math.floor(rounded / 3600)} h ${Math.floor((rounded % 3600) / 60)} min`;
  return `${Math.floor(rounded / 86_400)} d ${Math.floor((rounded % 86_400) / 3600)} h`;
});

/** For a forecast, which is never exact. */
export function roughly(seconds: number): string {
  const units = Object.entries({ day: 86_400, hour: 3600, minute: 60 });
  const [name, length] = units.find(([, each]) => seconds >= 2 * each) ?? ["second", 1];
  return count(Math.round(seconds / length), name);
}

const UNITS: Partial<Record<string, (value: Figure) => string>> = {
  milliseconds: millis,
  share: percent,
  count: number,
  rate,
  megabytes: known((value) => `${number(value)} MB`),
};

/** A unit with no format of its own follows the number by name. */
export function inUnit(unit: string): (value: Figure) => string {
  return UNITS[unit] ?? known((value) => `${number(value)} ${spaced(unit)}`);
}

export function unix(time: string): number {
  return Date.parse(time) / 1000;
}

const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dayFormat = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

export function clock(seconds: number): string {
  return clockFormat.format(seconds * 1000);
}

export function day(seconds: number): string {
  return dayFormat.format(seconds * 1000);
}

function dated(seconds: number): string {
  const year = new Date(seconds * 1000).getFullYear();
  return `${day(seconds)}${year === new Date().getFullYear() ? "" : ` ${year}`}, ${clock(seconds)}`;
}

/** The time of day, with the date unless it is today's. */
export function moment(seconds: number): string {
  const isToday = new Date(seconds * 1000).toDateString() === new Date().toDateString();
  return isToday ? clock(seconds) : dated(seconds);
}

/** The end has its date too, unless it is on the same day as the start. */
export function period(from: number, to: number): string {
  const isSameDay = new Date(from * 1000).toDateString() === new Date(to * 1000).toDateString();
  return isSameDay ? `${moment(from)} to ${clock(to)}` : `${dated(from)} to ${dated(to)}`;
}

export function count(amount: number, noun: string): string {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function names(all: string[], most = 5): string {
  return all.slice(0, most).join(", ") + (all.length > most ? ` and ${all.length - most} more` : "");
}
