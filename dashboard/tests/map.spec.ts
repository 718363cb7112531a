import { expect, type Locator, type Page } from "@playwright/test";

import { expectUsable, panel, test } from "./fixtures";
import { unreadable } from "./map";

const PHONE = { width: 375, height: 800 };

function nodesOf(page: Page): Locator {
  return panel(page, "Service map").locator(".node");
}

test("with eight callees of long names, the root cause is in sight and each name is whole", async ({
  page,
  openSite,
}) => {
  const callees = Array.from({ length: 8 }, (_, index) => `payments-reconciliation-worker-eu-${index}`);
  const culprit = callees[7] as string;
  const site = await openSite({
    services: { web: { calls: callees }, ...Object.fromEntries(callees.map((name) => [name, {}])) },
  });
  await site.fail(culprit);
  const node = page.getByRole("link", { name: `${culprit}: Root cause` });
  await expect(node).toBeInViewport({ ratio: 0.99 });
  expect(await unreadable(nodesOf(page))).toEqual([]);

  await page.setViewportSize(PHONE);
  await page.locator(".map").scrollIntoViewIfNeeded();
  await expect(node).toBeInViewport({ ratio: 0.99 });
  const cell = page.getByRole("table", { name: "Services" }).getByRole("cell", { name: culprit });
  expect(await cell.evaluate((it) => it.scrollWidth - it.clientWidth)).toBeLessThanOrEqual(0);
  await expectUsable(page);
});

test("50 services can be read, and in trouble the map narrows to those concerned", async ({
  page,
  openSite,
}) => {
  const names = Array.from({ length: 50 }, (_, index) => `service-${index}`);
  // A tree with three callees each, and a store that every fifth service shares.
  const calleesOf = (index: number): string[] =>
    [3 * index + 1, 3 * index + 2, 3 * index + 3, index % 5 === 0 ? 49 : -1].flatMap((at) => names[at] ?? []);
  const site = await openSite({
    services: Object.fromEntries(names.map((name, index) => [name, { calls: calleesOf(index) }])),
  });
  const nodes = nodesOf(page);
  await expect(nodes).toHaveCount(50);
  expect(await unreadable(nodes)).toEqual([]);
  const frame = page.locator(".map");
  expect(await frame.evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
  expect(await frame.evaluate((it) => it.scrollHeight / innerHeight)).toBeLessThan(1.25);
  await frame.getByRole("link", { name: /^service-4:/ }).hover();
  await expect(frame.locator(".edge:not(.faint)")).toHaveCount(4);

  await site.fail("service-47");
  await expect(nodes.locator(".name")).toHaveText(["service-15", "service-47"]);
  await page.evaluate(() => scrollTo(0, 0));
  await page.getByLabel("Show").selectOption("All 50");
  await expect(nodes).toHaveCount(50);
  const culprit = page.getByRole("link", { name: "service-47: Root cause" });
  await expect(culprit).toBeInViewport({ ratio: 0.99 });
  await page.setViewportSize(PHONE);
  await frame.scrollIntoViewIfNeeded();
  await expect(culprit).toBeInViewport({ ratio: 0.99 });
  expect(await unreadable(nodes)).toEqual([]);
});
