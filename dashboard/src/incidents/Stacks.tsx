/** Where the root cause's threads were. The names are the service's, and so anybody's. */
import type { ReactNode } from "react";

import type { Frame, Stack } from "../api/types";
import { count, percent } from "../format";
import { Badge } from "../ui/Badge";
import { Panel } from "../ui/layout";
import type { Label } from "../words";

const STATES: Record<Stack["state"], Label> = {
  running: { text: "Running", tone: "bad" },
  waiting: { text: "Waiting", tone: "warn" },
  idle: { text: "Idle", tone: "quiet" },
};

function sourceOf({ file, line }: Frame): string {
  return [file, line].filter((part) => part != null).join(":");
}

/** The innermost frame that the service's developers are likeliest to own. */
function placeOf({ frames }: Stack): Frame | undefined {
  const first = (origin: Frame["origin"]): Frame | undefined => frames.find((it) => it.origin === origin);
  return first("application") ?? first("library") ?? frames[0];
}

export function Stacks({ stacks }: { stacks: Stack[] }): ReactNode {
  if (stacks.length === 0) return null;
  return (
    <Panel title="Where its threads were">
      <div className="flames" role="img" aria-label="Flame graph of the stacks that are listed below">
        <Flames stacks={stacks} depth={1} />
      </div>
      {stacks.map((stack, at) => (
        <details key={at} open={at === 0}>
          <summary>
            <Badge {...STATES[stack.state]} /> {count(stack.threads, "thread")} ({percent(stack.share)}) in{" "}
            <code>{placeOf(stack)?.function}</code>
          </summary>
          <ol className="frames" aria-label="Frames, the innermost first">
            {stack.frames.map((frame, depth) => (
              <li key={depth} className={frame.origin === "application" ? undefined : "muted"}>
                <code>{frame.function}</code> {sourceOf(frame)}
              </li>
            ))}
          </ol>
        </details>
      ))}
    </Panel>
  );
}

/** The frames at this depth from the outside, each as wide as its threads are many, with their callees above. */
function Flames({ stacks, depth }: { stacks: Stack[]; depth: number }): ReactNode {
  const groups = new Map<string | undefined, Stack[]>();
  for (const stack of stacks) {
    const name = stack.frames.at(-depth)?.function;
    groups.set(name, [...(groups.get(name) ?? []), stack]);
  }
  return [...groups].map(([name, alike]) => {
    const threads = alike.reduce((sum, it) => sum + it.threads, 0);
    const frame = alike[0]?.frames.at(-depth);
    const kind = alike.every(({ state }) => state === "idle") ? "idle" : frame?.origin;
    return (
      <div key={name ?? ""} className="flame" style={{ flexGrow: threads }}>
        {frame && (
          <>
            <div className="callees">
              <Flames stacks={alike} depth={depth + 1} />
            </div>
            <span
              className={kind}
              title={`${frame.function} ${sourceOf(frame)}: ${count(threads, "thread")}`}
            >
              {frame.function}
            </span>
          </>
        )}
      </div>
    );
  });
}
