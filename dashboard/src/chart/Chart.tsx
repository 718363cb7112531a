import { type ReactNode, useEffect, useRef } from "react";
import uPlot from "uplot";

import { useTheme } from "../shell/theme";
import { optionsOf } from "./options";
import type { Content, Look } from "./spec";

function dataOf({ x, y }: Content): uPlot.AlignedData {
  // uPlot draws across an undefined value, and breaks the line only at null.
  return [x, ...y.map((values) => values.map((value) => value ?? null))];
}

export function Chart({ label, look, content }: { label: string; look: Look; content: Content }): ReactNode {
  const holder = useRef<HTMLElement>(null);
  const plot = useRef<uPlot>(null);
  const latest = useRef(content);
  const theme = useTheme();
  const lookText = JSON.stringify(look);

  useEffect(() => {
    latest.current = content;
    plot.current?.setData(dataOf(content));
  }, [content]);

  useEffect(() => {
    const element = holder.current as HTMLElement;
    const options = optionsOf(JSON.parse(lookText) as Look, element.clientWidth, () => latest.current);
    const built = new uPlot(options, dataOf(latest.current), element);
    plot.current = built;
    const resizing = new ResizeObserver(() =>
      built.setSize({ width: element.clientWidth, height: options.height }),
    );
    resizing.observe(element);
    return () => {
      resizing.disconnect();
      built.destroy();
      plot.current = null;
    };
  }, [lookText, theme]);

  return <figure ref={holder} className={look.strip ? "chart strip" : "chart"} aria-label={label} />;
}
