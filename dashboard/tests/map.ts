import type { Locator } from "@playwright/test";

/** The names that are too small to read, run out of their box, or lie under another box. */
export function unreadable(nodes: Locator): Promise<string[]> {
  return nodes.evaluateAll((all) => {
    const boxOf = (node: Element): DOMRect => (node.querySelector("rect") as Element).getBoundingClientRect();
    const overlap = (a: DOMRect, b: DOMRect): boolean =>
      a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return all.flatMap((node) => {
      const name = node.querySelector(".name") as SVGTextElement;
      const pixels = parseFloat(getComputedStyle(name).fontSize) * (name.getScreenCTM()?.a ?? 0);
      const fits = name.getBoundingClientRect().right <= boxOf(node).right;
      const isCovered = all.some((other) => other !== node && overlap(boxOf(node), boxOf(other)));
      return pixels >= 10.5 && fits && !isCovered ? [] : [name.textContent];
    });
  });
}
