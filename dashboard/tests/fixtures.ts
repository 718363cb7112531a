import { mkdirSync } from "node:fs";

import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Locator, type Page } from "@playwright/test";

import type { AtEnd, Daemon } from "./programs";
import { type Site, type SitePlan, startSite } from "./site";

/** What a model might be talked into saying. */
export const MARKUP = '<img id="injected" src="/injected"> <script>alert(1)</script> ![x](/injected)';

interface Fixtures {
  guarded: undefined;
  atEnd: AtEnd;
  /** Starts a small site, and opens its overview, signed in. */
  openSite: (plan: SitePlan) => Promise<Site>;
}

export const test = base.extend<Fixtures>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  atEnd: async ({}, use) => {
    const steps: Parameters<AtEnd>[0][] = [];
    await use((step) => steps.push(step));
    for (const step of steps.reverse()) await step();
  },

  openSite: async ({ page, atEnd }, use, info) => {
    await use(async (plan) => {
      mkdirSync(info.outputDir, { recursive: true });
      const site = await startSite(info.outputDir, plan, atEnd);
      await open(page, site.daemon, site.token);
      return site;
    });
  },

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

export function heading(page: Page): Locator {
  return page.getByRole("heading", { level: 1 });
}

/** Opens the overview, signed in. */
export async function open(page: Page, daemon: Daemon, token: string): Promise<void> {
  await page.goto(`${daemon.origin}/#token=${token}`);
  await expect(connection(page)).toHaveText("Live");
}

/** Goes to a page of the dashboard that is open. */
export async function visit(page: Page, path: string): Promise<void> {
  await page.goto(new URL(`#/${path}`, page.url()).href);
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

/** On a phone in the dark, and then back at the desk. */
export async function expectUsableEverywhere(page: Page): Promise<void> {
  for (const [colorScheme, width] of [
    ["dark", 375],
    ["light", 1360],
  ] as const) {
    await page.setViewportSize({ width, height: 900 });
    await page.emulateMedia({ colorScheme });
    await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
    await expectUsable(page);
  }
}

export async function expectTablesFitAPhone(page: Page, tables: number): Promise<void> {
  await page.setViewportSize({ width: 375, height: 900 });
  const hidden = (): Promise<number[]> =>
    page.locator(".scroll:has(table)").evaluateAll((all) => all.map((it) => it.scrollWidth - it.clientWidth));
  await expect.poll(hidden).toEqual(Array(tables).fill(0));
}
