import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { api, bodyOf } from "../api/client";
import { useOverview } from "../api/live";
import { Problem } from "../ui/feedback";

export function PauseButton(): ReactNode {
  const paused = useOverview((overview) => overview.paused || overview.only_proposes);
  const toggle = useMutation({ mutationFn: () => bodyOf(api.POST(paused ? "/resume" : "/pause")) });
  return (
    <>
      <button className="small" onClick={() => toggle.mutate()}>
        {paused ? "Resume actions" : "Pause actions"}
      </button>
      <Problem error={toggle.error} />
    </>
  );
}
