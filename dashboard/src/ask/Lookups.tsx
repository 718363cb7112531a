import type { ReactNode } from "react";

import type { Lookup } from "../api/types";

/** What a model looked up, numbered as its claims cite it. */
export function Lookups({ steps = [] }: { steps?: Lookup[] }): ReactNode {
  return steps.map(({ tool, arguments: given, result }, index) => (
    <details key={index}>
      <summary>
        Lookup {index + 1}:{" "}
        <code>
          {tool} {given}
        </code>
      </summary>
      <pre className="scroll" tabIndex={0}>
        {result}
      </pre>
    </details>
  ));
}
