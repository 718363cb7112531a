import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";

import { api, bodyOf } from "../api/client";
import type { SqlFormat } from "../api/types";
import { count, millis } from "../format";
import { Problem } from "../ui/feedback";
import { Empty, Panel } from "../ui/layout";
import { type Column, Table } from "../ui/Table";
import { EXAMPLES } from "./examples";

type Row = Record<string, unknown>;

const FORMATS: Record<SqlFormat, string> = { csv: "CSV", json: "JSON", arrow: "Arrow" };

/** Survives a look at another page, and a reload. */
const useDraft = create<{ sql: string }>()(
  persist(() => ({ sql: EXAMPLES["Slowest routes"] }), {
    name: "sre-sql",
    storage: createJSONStorage(() => sessionStorage),
  }),
);

/** Keeps the digits of an integer that a double would round. */
function exactly(_key: string, value: unknown, context?: { source?: string }): unknown {
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER
    ? (context?.source ?? value)
    : value;
}

async function run(sql: string): Promise<{ rows: Row[]; ms: number }> {
  const began = performance.now();
  const text = await bodyOf(api.POST("/sql", { body: { sql, format: "json" }, parseAs: "text" }));
  return { ms: performance.now() - began, rows: JSON.parse(text as string, exactly) as Row[] };
}

/** The daemon writes the file, so that CSV has its guard against spreadsheet formulas. */
async function download(body: { sql: string; format: SqlFormat }): Promise<void> {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await bodyOf(api.POST("/sql", { body, parseAs: "blob" })));
  link.download = `query.${body.format}`;
  link.click();
  URL.revokeObjectURL(link.href);
}

export function SqlConsole(): ReactNode {
  const sql = useDraft((draft) => draft.sql);
  const running = useMutation({ mutationFn: run, gcTime: 0 });
  const saving = useMutation({ mutationFn: download });
  const busy = running.isPending || saving.isPending;
  const blocked = busy || !sql.trim();
  const start = (text: string): void => {
    useDraft.setState({ sql: text });
    saving.reset();
    running.mutate(text);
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
          <span className="muted" role="status">
            {busy
              ? "Running…"
              : running.data
                ? `${count(running.data.rows.length, "row")} in ${millis(running.data.ms)}`
                : "or press Ctrl+Enter"}
          </span>
        </div>
        <div className="row">
          <span className="muted">Download</span>
          {Object.entries(FORMATS).map(([format, name]) => (
            <button
              key={format}
              aria-label={`Download ${name}`}
              disabled={blocked}
              onClick={() => saving.mutate({ sql, format: format as SqlFormat })}
            >
              {name}
            </button>
          ))}
        </div>
      </div>
      <Problem error={saving.error ?? running.error} />
      {running.data && <Result rows={running.data.rows} />}
    </Panel>
  );
}

function cellOf(value: unknown): ReactNode {
  if (value == null) return <i className="muted">null</i>;
  return typeof value === "string" ? value : JSON.stringify(value);
}

function Result({ rows }: { rows: Row[] }): ReactNode {
  if (!rows[0]) return <Empty>The query ran, and no row matched.</Empty>;
  const sample = rows.slice(0, 100);
  const columns = Object.keys(rows[0]).map((title): Column<Row> => ({
    title,
    cell: (row) => cellOf(row[title]),
    numeric: sample.some((row) => typeof row[title] === "number"),
    prose: sample.some((row) => JSON.stringify(row[title] ?? null).length > 48),
  }));
  return <Table label="Result" columns={columns} rows={rows} pageSize={50} />;
}
