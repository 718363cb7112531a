import type { ReactNode } from "react";
import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";

import type { SqlFormat } from "../api/types";
import { count, millis } from "../format";
import { Problem } from "../ui/feedback";
import { Empty, Panel } from "../ui/layout";
import { type Column, Table } from "../ui/Table";
import { EXAMPLES } from "./examples";
import { download, type Result, type Row, run, useRun } from "./run";

/** A longer value is folded, so that each row is one line high. */
const FOLDED_PAST = 100;

const FORMATS: Record<SqlFormat, string> = { csv: "CSV", json: "JSON", arrow: "Arrow" };

/** Survives a look at another page, and a reload. */
const useDraft = create<{ sql: string }>()(
  persist(() => ({ sql: EXAMPLES["Slowest routes"] }), {
    name: "sre-sql",
    storage: createJSONStorage(() => sessionStorage),
  }),
);

export function SqlConsole(): ReactNode {
  const sql = useDraft((draft) => draft.sql);
  const { running, result, error } = useRun();
  const busy = running !== undefined;
  const blocked = busy || !sql.trim();
  const start = (text: string): void => {
    useDraft.setState({ sql: text });
    run(text);
  };
  return (
    <Panel title="SQL" aside={<span className="muted">One read-only SELECT, in DuckDB&apos;s dialect</span>}>
      <div className="row" role="group" aria-label="Examples">
        {Object.entries(EXAMPLES).map(([name, example]) => (
          <button key={name} className="small" disabled={busy} onClick={() => start(example)}>
            {name}
          </button>
        ))}
      </div>
      <textarea
        aria-label="Query"
        rows={7}
        spellCheck={false}
        autoCapitalize="off"
        value={sql}
        onChange={(event) => useDraft.setState({ sql: event.target.value })}
        onKeyDown={({ key, ctrlKey, metaKey }) => {
          if (key === "Enter" && (ctrlKey || metaKey) && !blocked) start(sql);
        }}
      />
      <div className="row spread">
        <div className="row">
          <button className="primary" disabled={blocked} onClick={() => start(sql)}>
            Run
          </button>
          {running && <button onClick={() => running.abort()}>Cancel</button>}
          <span className="muted" role="status">
            {busy
              ? "Running…"
              : result
                ? `${count(result.rows.length, "row")} in ${millis(result.ms)}`
                : "or press Ctrl+Enter"}
          </span>
        </div>
        <div className="row">
          <span className="muted">Download</span>
          {Object.entries(FORMATS).map(([format, name]) => (
            <button
              key={format}
              aria-label={`Download ${name}`}
              disabled={busy || !result}
              onClick={() => {
                if (result) download(result, format as SqlFormat);
              }}
            >
              {name}
            </button>
          ))}
        </div>
      </div>
      <Problem error={error ?? null} />
      {result && <ResultTable {...result} />}
    </Panel>
  );
}

function cellOf(value: unknown): ReactNode {
  if (value == null) return <i className="muted">null</i>;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  if (text.length <= FOLDED_PAST && !text.includes("\n")) return text;
  return (
    <details>
      <summary>{text.slice(0, 40)}…</summary>
      <pre className="scroll" tabIndex={0}>
        {text}
      </pre>
    </details>
  );
}

function ResultTable({ names, rows }: Result): ReactNode {
  if (rows.length === 0) return <Empty>The query ran, and no row matched.</Empty>;
  const sample = rows.slice(0, 100);
  const columns = names.map((title): Column<Row> => ({
    title,
    cell: (row) => cellOf(row[title]),
    numeric: sample.some((row) => typeof row[title] === "number"),
  }));
  return <Table label="Result" columns={columns} rows={rows} pageSize={50} />;
}
