import { type ReactNode, useId } from "react";

import { useActiveCount, useLive } from "../api/live";

interface Section {
  title: string;
  /** Controls or a note beside the title. */
  aside?: ReactNode;
  children: ReactNode;
}

export function TabTitle({ title }: { title: string }): ReactNode {
  const active = useActiveCount();
  const stale = useLive(({ connection }) => connection === "stale");
  const mark = stale ? "(stale) " : active > 0 ? `(${active}) ` : "";
  return <title>{`${mark}${title} · sre-daemon`}</title>;
}

export function Page({ title, aside, narrow, children }: Section & { narrow?: boolean }): ReactNode {
  return (
    <div className={narrow ? "page narrow" : "page"}>
      <TabTitle title={title} />
      <div className="row">
        <h1>{title}</h1>
        {aside}
      </div>
      {children}
    </div>
  );
}

export function Panel({ title, aside, children }: Section): ReactNode {
  const id = useId();
  return (
    <section className="panel" aria-labelledby={id}>
      <div className="row spread">
        <h2 id={id}>{title}</h2>
        {aside}
      </div>
      {children}
    </section>
  );
}

export function Fact({ name, children }: { name: string; children: ReactNode }): ReactNode {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

export function Empty({ children }: { children: ReactNode }): ReactNode {
  return <p className="empty">{children}</p>;
}

interface SelectProps<Value extends string> {
  label: string;
  value: Value;
  /** Each value with its text. */
  options: (readonly [string, string])[];
  onChange: (value: Value) => void;
}

export function Select<Value extends string>({
  label,
  value,
  options,
  onChange,
}: SelectProps<Value>): ReactNode {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => onChange(event.target.value as Value)}>
        {options.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

/** Options whose text is their value, each once. */
export function named(values: string[]): [string, string][] {
  return [...new Set(values)].map((value) => [value, value]);
}
