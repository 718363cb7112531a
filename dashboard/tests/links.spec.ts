/** Links that are shared, and phones that open them. */
import { expect } from "@playwright/test";

import { button, test, visit } from "./fixtures";

test.use({ hasTouch: true, viewport: { width: 375, height: 800 } });

test("a link keeps a table's order, and a range that can't be shown is explained", async ({
  page,
  openSite,
}) => {
  await openSite({ services: { api: {}, web: {} } });
  const names = page.getByRole("table", { name: "Services" }).getByRole("link");
  await button(page, "Service").tap();
  await expect(page).toHaveURL(/sort-services=Service$/);
  await button(page, "Service").tap();
  await expect(names).toHaveText(["web", "api"]);
  await page.reload();
  await expect(names).toHaveText(["web", "api"]);

  await visit(page, "services/web?from=2000&to=1000");
  await expect(page.getByText("The end must come after the start")).toBeVisible();
  await visit(page, "services/web?from=9000000000");
  await expect(page.getByText("This range lies in the future")).toBeVisible();
});

test("a finger zooms a chart", async ({ page, context, openSite }) => {
  await openSite({ services: { web: {} } });
  await visit(page, "services/web");
  const plot = page.locator(".u-over").first();
  await plot.scrollIntoViewIfNeeded();
  const { x, y, width } = (await plot.boundingBox()) ?? { x: 0, y: 0, width: 0 };
  // Playwright itself can only tap.
  const browser = await context.newCDPSession(page);
  for (const [type, share] of [
    ["touchStart", 0.2],
    ["touchMove", 0.5],
    ["touchMove", 0.8],
  ] as const) {
    await browser.send("Input.dispatchTouchEvent", {
      type,
      touchPoints: [{ x: x + width * share, y: y + 40 }],
    });
  }
  await browser.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
  await expect(page).toHaveURL(/web\?from=\d+&to=\d+$/);
});

test("a weekly silence says when it ends", async ({ page, openSite }) => {
  await openSite({ services: { web: {} }, toml: '[[silence]]\nfrom = "04:30"\nto = "04:30"' });
  await visit(page, "services/web");
  await expect(page.getByText(/A weekly silence in the configuration lasts until .*\d/)).toBeVisible();
});
