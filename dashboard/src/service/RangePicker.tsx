import { type ReactNode, useState } from "react";
import { useSearchParams } from "react-router";

import { boundsOf, flawOf, type Span } from "../api/range";
import { moment } from "../format";
import { Dialog } from "../ui/Dialog";

const PRESETS = {
  "5 min": 300,
  "15 min": 900,
  "1 h": 3600,
  "6 h": 21_600,
  "24 h": 86_400,
  "7 d": 604_800,
  "30 d": 2_592_000,
};
/** The year 2286. Anything later in an address is a slip, such as milliseconds. */
const LATEST_SECONDS = 1e10;

/** The span is kept in the address, so that a link shows the same charts. */
export function useSpan(): [Span, (span: Span) => void] {
  const [params, setParams] = useSearchParams();
  const read = (name: string): number | undefined => {
    const seconds = Number(params.get(name));
    return seconds > 0 && seconds < LATEST_SECONDS ? seconds : undefined;
  };
  const from = read("from");
  const span = from ? { from, to: read("to") } : { last: read("last") ?? PRESETS["15 min"] };
  const setSpan = (next: Span): void =>
    setParams([
      ...Object.entries(next).map(([name, seconds]): [string, string] => [name, String(seconds)]),
      ...[...params].filter(([name]) => !["from", "to", "last"].includes(name)),
    ]);
  return [span, setSpan];
}

export function RangePicker(): ReactNode {
  const [span, setSpan] = useSpan();
  const [asking, setAsking] = useState(false);
  return (
    <div className="segments" role="group" aria-label="Range">
      {Object.entries(PRESETS).map(([text, last]) => (
        <button
          key={text}
          aria-pressed={"last" in span && span.last === last}
          onClick={() => setSpan({ last })}
        >
          {text}
        </button>
      ))}
      <button aria-pressed={"from" in span} onClick={() => setAsking(true)}>
        {"from" in span ? `${moment(span.from)} to ${span.to ? moment(span.to) : "now"}` : "Other…"}
      </button>
      {asking && <RangeDialog onClose={() => setAsking(false)} />}
    </div>
  );
}

/** As a `datetime-local` field wants it. */
function localText(seconds: number): string {
  const offsetMinutes = new Date(seconds * 1000).getTimezoneOffset();
  return new Date((seconds - offsetMinutes * 60) * 1000).toISOString().slice(0, 19);
}

function RangeDialog({ onClose }: { onClose: () => void }): ReactNode {
  const [span, setSpan] = useSpan();
  const [fromText, setFromText] = useState(() => localText(boundsOf(span).from));
  const [toText, setToText] = useState(() => localText(boundsOf(span).to));
  const [from, to] = [Date.parse(fromText) / 1000, Date.parse(toText) / 1000];
  const flaw = flawOf({ from, to });
  return (
    <Dialog title="Choose a range" onClose={onClose}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          setSpan({ from, to });
          onClose();
        }}
      >
        <label className="field">
          From
          <input
            type="datetime-local"
            step={1}
            required
            value={fromText}
            onChange={(event) => setFromText(event.target.value)}
          />
        </label>
        <label className="field">
          To
          <input
            type="datetime-local"
            step={1}
            required
            value={toText}
            onChange={(event) => setToText(event.target.value)}
          />
        </label>
        {flaw && <p role="alert">{flaw}</p>}
        <button className="primary" disabled={flaw !== undefined}>
          Show this range
        </button>
      </form>
    </Dialog>
  );
}
