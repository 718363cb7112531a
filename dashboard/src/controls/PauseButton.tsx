import type { ReactNode } from "react";

import { api, bodyOf } from "../api/client";
import { useOverview } from "../api/live";
import { Control } from "./Control";

export function PauseButton(): ReactNode {
  const path = useOverview(({ paused, only_proposes }) => (paused || only_proposes ? "/resume" : "/pause"));
  return (
    <Control className="small" meaning={path} send={() => bodyOf(api.POST(path))}>
      {path === "/resume" ? "Resume actions" : "Pause actions"}
    </Control>
  );
}
