import { text } from "node:stream/consumers";

import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Locator, type Page } from "@playwright/test";

import { serve, type Shop, startShop } from "./programs";

/** What a model might be talked into saying. */
export const MARKUP = '<img id="injected" src="/injected"> <script>alert(1)</script> ![x](/injected)';

export const test = base.extend<{ guarded: undefined }, { shop: Shop }>({
  shop: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
    async ({}, use) => {
      // Stands in for a hosted model. Like small real ones, it blames a caller of the culprit.
      const model = await serve((request, response) => {
        void text(request).then((body) => {
          const diagnosis = { root_cause: "gateway", action: "restart", confidence: 1, reasoning: MARKUP };
          const content = "response_format" in JSON.parse(body) ? JSON.stringify(diagnosis) : MARKUP;
          response.end(JSON.stringify({ choices: [{ message: { content } }] }));
        });
      });
      const shop = await startShop(`
        llm = { base_url = "${model.origin}/v1", model = "stand-in" }
        # The browser slows the shop on a small machine. Only the injected errors may open an incident.
        detect = { max_p95_ms = 30000, min_latency_rise_ms = 30000, stall_ms = 30000, min_error_rise = 0.2 }
        poll = { timeout = "10s" }
      `);
      await use(shop);
      await shop.stop();
      await model.close();
    },
    { scope: "worker", timeout: 120_000 },
  ],

  /** Fails any test in which the page throws, breaks its security policy, or loads what it should not. */
  guarded: [
    async ({ page }, use) => {
      const faults: string[] = [];
      page.on("pageerror", (error) => faults.push(error.message));
      page.on("console", (message) => {
        if (message.text().includes("Content Security Policy")) faults.push(message.text());
      });
      page.on("request", (request) => {
        const { hostname, pathname, search, protocol } = new URL(request.url());
        const foreign = protocol.startsWith("http") && hostname !== "127.0.0.1";
        if (foreign || pathname === "/injected" || search.includes("token"))
          faults.push(`loaded ${request.url()}`);
      });
      await use(undefined);
      expect(faults).toEqual([]);
    },
    { auto: true },
  ],
});

export function panel(page: Page, name: string | RegExp): Locator {
  return page.getByRole("region", { name });
}

export function button(within: Page | Locator, name: string): Locator {
  return within.getByRole("button", { name, exact: true });
}

export function connection(page: Page): Locator {
  return page.getByRole("status", { name: "Connection" });
}

/** The page passes axe's WCAG A and AA rules, contrast included, and does not scroll sideways. */
export async function expectUsable(page: Page): Promise<void> {
  const axe = new AxeBuilder({ page }).setLegacyMode().withTags(["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"]);
  const { violations } = await axe.analyze();
  expect(violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`))).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBeLessThanOrEqual(0);
}
