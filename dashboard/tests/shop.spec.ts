/** One night on call, against the real daemon, probe and shop. */
import { readFileSync } from "node:fs";

import { expect, type Page } from "@playwright/test";

import { EXAMPLES } from "../src/ask/examples";
import { button, connection, expectUsable, MARKUP, panel, test as base } from "./fixtures";
import { serveModel } from "./model";
import { type Shop, startShop } from "./programs";

// A fixture of this file alone, so that the shop stops before the next file begins.
const test = base.extend<object, { shop: Shop }>({
  shop: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
    async ({}, use) => {
      // Like small real models, it blames a caller of the culprit.
      const diagnosis = { root_cause: "orders-1", action: "restart", confidence: 1, reasoning: MARKUP };
      const model = await serveModel(({ wantsDiagnosis }) =>
        wantsDiagnosis ? JSON.stringify(diagnosis) : MARKUP,
      );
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
});

test.describe.configure({ mode: "serial" });

test.beforeEach(async ({ page, shop }) => {
  await page.goto(shop.link);
  await expect(connection(page)).toHaveText("Live");
});

async function breakInventory(page: Page): Promise<void> {
  await expect(panel(page, "Right now")).toContainText(/All \d+ services are healthy/);
  const breakIt = panel(page, "Break It");
  await breakIt.getByLabel("Service").selectOption("inventory");
  await breakIt.getByLabel("Fault").selectOption("Errors");
  // The daemon refuses faults that come too close together.
  await expect(async () => {
    const [reply] = await Promise.all([
      page.waitForResponse("**/break-it"),
      button(breakIt, "Break it").click(),
    ]);
    expect(reply.status()).toBe(200);
  }).toPass({ timeout: 60_000 });
  await expect(breakIt).toContainText("Injected into inventory: errors");
}

test("the demo's link signs in and leaves no token in the address or the history", async ({ page, shop }) => {
  await expect(button(page, "Sign out")).toBeVisible();
  expect(page.url()).toBe(`${shop.origin}/#/`);
  await page.goBack();
  expect(page.url()).toBe("about:blank");
});

test("the overview shows the daemon's state, the discovered calls and real figures", async ({ page }) => {
  await expect(panel(page, "Daemon")).toContainText(
    /Mode\s*approve\s*Probe\s*Active\s*Lost events.*stand-in/,
  );
  await expect(panel(page, "Latest incidents")).toContainText("None so far");
  const map = panel(page, "Service map");
  await expect(map.locator(".edge")).toHaveCount(6);
  await expect(map.getByText("in use")).toHaveCount(2);
  const inventory = page.getByRole("row", { name: /^inventory/ });
  await expect(inventory).toContainText(/Healthy[1-9][\d.]*\/s0%([\d.]+ ms){3}/);
});

test("a typed token signs in, and lets the controls act", async ({ page, shop }) => {
  await button(page, "Sign out").click();
  await page.getByLabel("Token", { exact: true }).fill(` ${shop.token} `);
  await page.keyboard.press("Enter");
  await expect(button(page, "Sign out")).toBeVisible();
  await expect(page.getByRole("alert")).toBeHidden();
  await button(page, "Pause actions").click();
  await expect(page.getByText("Actions are paused")).toBeVisible();
  await button(page, "Resume actions").click();
  await expect(page.getByText("Actions are paused")).toBeHidden();
});

test("Break It opens an incident, which resolves once its action is approved", async ({ page, context }) => {
  await breakInventory(page);
  const now = panel(page, "Right now");
  await expect(now).toContainText("inventory returns errors");
  await expect(now).toContainText(/Cause: .*Waiting: .*Held: /);
  await expect(button(now, "Approve: restart inventory")).toBeVisible();
  await expect(now).toContainText("It will stop inventory with SIGTERM, and start it again.");
  const map = panel(page, "Service map");
  await expect(map.getByRole("link", { name: "inventory: Root cause" })).toBeVisible();
  await expect(map.getByRole("link", { name: "orders-1: Suffering" })).toBeVisible();
  await expect(map.getByRole("link", { name: "notification: Healthy" })).toBeVisible();
  await expectUsable(page);

  await now.getByRole("link", { name: /^#1 / }).click();
  await expect(
    panel(page, /Suspects/)
      .getByRole("listitem")
      .first(),
  ).toContainText("1. inventory");
  await expect(panel(page, "Model")).toContainText(/Not followed.*It blamed orders-1/);
  await expect(panel(page, "Model").getByRole("blockquote")).toHaveText(MARKUP);
  await expect(button(page, "Approve: restart inventory")).toBeEnabled();
  await button(page, "Approve: restart inventory").press("Enter");
  await expect(page.getByRole("list", { name: "Stages" })).toContainText(
    /Detected.*Diagnosed by evidence.*Acted.*Verified.*Resolved/,
  );
  await expect(panel(page, "Actions")).toContainText(/Restart inventory\s*Succeeded/);
  await expect(page.getByRole("figure", { name: "Errors of inventory" }).locator("canvas")).toBeVisible();

  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await expect(panel(page, "Postmortem")).toContainText("injected");
  await button(page, "Copy as Markdown").click();
  await expect(button(page, "Copied")).toBeVisible();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(
    await panel(page, "Postmortem").locator("pre").textContent(),
  );
  await expect(page.locator("#injected")).toHaveCount(0);

  await page.getByRole("link", { name: "Overview" }).click();
  await expect(panel(page, "Break It")).toContainText(/#1 blames inventory\. Resolved after/);
});

test("a silence can be started and ended from an incident", async ({ page, shop }) => {
  await page.goto(`${shop.origin}/#/incidents/1`);
  await button(page, "Silence…").click();
  await page.getByLabel("Reason").fill("<b>migration</b>");
  await page.keyboard.press("Enter");
  await expect(page.getByText(/inventory is silenced until .*: <b>migration<\/b>/)).toBeVisible();
  await expect(button(page, "Silence…")).toBeFocused();
  await button(page, "End the silence").click();
  await expect(page.getByText("is silenced until")).toBeHidden();
});

test("a service's page has charts over a range, and sortable routes", async ({ page, shop }) => {
  await fetch(new URL("/rare", shop.checkout));
  await panel(page, "Service map")
    .getByRole("link", { name: /^orders-1/ })
    .click();
  await expect(page.getByText(/Shaded: #1 \(from inventory\)/)).toBeVisible();
  await page.getByRole("link", { name: "gateway" }).click();
  await button(page, "5 min").click();
  await expect(page).toHaveURL(/gateway\?last=300$/);
  await expect(
    page.getByRole("figure", { name: "Private memory of gateway" }).locator("canvas"),
  ).toBeVisible();
  await expect(page.getByRole("table", { name: "Slowest requests" }).locator("tbody tr")).toHaveCount(5);
  const routes = page.getByRole("table", { name: "Routes" }).locator("tbody tr");
  await expect(routes.nth(1)).toBeVisible();
  await expect(routes.first()).toContainText("/checkout");
  await button(page, "Requests").click();
  await expect(routes.last()).toContainText("/checkout");

  const plot = page.getByRole("figure", { name: "Latency of gateway" }).locator(".u-over");
  const { width } = (await plot.boundingBox()) ?? { width: 0 };
  await plot.dragTo(plot, {
    sourcePosition: { x: width / 2, y: 40 },
    targetPosition: { x: width - 2, y: 40 },
    steps: 4,
  });
  await expect(page).toHaveURL(/gateway\?from=\d+&to=\d+&sort-routes=Requests$/);
});

test("every SQL example runs, a result downloads, and a write is refused", async ({ page }) => {
  await page.getByRole("link", { name: "Ask and SQL" }).click();
  const sql = panel(page, "SQL");
  const result = sql.getByRole("table", { name: "Result" });
  for (const name of Object.keys(EXAMPLES)) {
    const [reply] = await Promise.all([page.waitForResponse("**/sql"), button(sql, name).click()]);
    expect(reply.status(), name).toBe(200);
    await expect(result.locator("tbody tr").first(), name).toBeVisible();
  }

  await sql
    .getByLabel("Query")
    .fill(`SELECT 9007199254740993 AS big, '=1+1' AS formula, '${MARKUP}' AS markup, NULL AS unknown`);
  await page.keyboard.press("Control+Enter");
  await expect(result.getByRole("cell")).toHaveText(["9007199254740993", "=1+1", MARKUP, "null"]);
  const [download] = await Promise.all([page.waitForEvent("download"), button(sql, "Download CSV").click()]);
  expect(readFileSync(await download.path(), "utf8")).toMatch(
    /^big,formula,markup,unknown\r?\n9007199254740993,"?'=1\+1/,
  );

  await sql.getByLabel("Query").fill("DELETE FROM incident_records");
  await button(sql, "Run").click();
  await expect(sql.getByRole("alert")).toContainText("SELECT");

  await page.getByLabel("Question").fill("What broke?");
  await page.keyboard.press("Enter");
  await expect(panel(page, /^Ask$/).getByRole("blockquote")).toHaveText(MARKUP);
});

test("the page outlives a restart of the daemon", async ({ page, shop }) => {
  await page.getByRole("link", { name: "Incidents" }).click();
  const incident = page.getByRole("row", { name: /#1 inventory/ });
  await expect(incident).toContainText("Resolved");
  const reconnected = page.waitForResponse((reply) => reply.url().endsWith("/events") && reply.ok());
  await shop.restartDaemon();
  await reconnected;
  await expect(connection(page)).toHaveText("Live");
  await expect(incident).toContainText("Resolved");
});

test("a repeat is recognised, its action can be rejected, and its verdict corrected", async ({
  page,
  shop,
}) => {
  await breakInventory(page);
  await page.getByRole("link", { name: "Incidents" }).click();
  await page.getByLabel("State").selectOption("open");
  await expect(page.getByRole("link", { name: /^#1 / })).toBeHidden();
  await page.getByRole("link", { name: /^#2 / }).click();
  await expect(panel(page, "Similar cases")).toContainText("#1 inventory");
  await expect(page.getByRole("list", { name: "Stages" })).toContainText("Diagnosed by memory");
  await button(page, "Reject").click();
  await expect(panel(page, "Actions")).toContainText(/Restart inventory\s*Rejected/);
  await page.getByRole("link", { name: "Learning" }).click();
  await expect(page.getByRole("table", { name: "Remedies" })).toContainText(/Restart inventory11100%/);
  await expect(page.getByRole("table", { name: "Faults" })).toContainText("inventory, errors");

  await page.goto(`${shop.origin}/#/incidents/1`);
  await button(page, "Correct…").click();
  await page.getByLabel("Verdict").selectOption("False alarm");
  await button(page, "Save the correction").click();
  await expect(page.getByText("Corrected by a person")).toBeVisible();

  await page.getByRole("link", { name: "Learning" }).click();
  await expect(page.getByRole("table", { name: "Changes of k" })).toContainText(/2\.9 to 3\.2.*3\.0 to 2\.9/);
  await expect(panel(page, "Which remedies work")).toContainText("No remedy");
  await expect(page.getByRole("table", { name: "Faults" })).toBeHidden();

  // The notebooks' check needs a real fault in the record.
  await page.goto(`${shop.origin}/#/incidents/1`);
  await button(page, "Correct…").click();
  await page.getByLabel("Verdict").selectOption({ value: "true_positive" });
  await button(page, "Save the correction").click();
  await page.getByRole("link", { name: "Learning" }).click();
  await expect(page.getByRole("table", { name: "Faults" })).toContainText("inventory, errors");
});

for (const [colorScheme, width] of [
  ["light", 1360],
  ["dark", 375],
] as const) {
  test(`every page is usable in ${colorScheme} at ${width} px`, async ({ page, shop }) => {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
    const titles = {
      "": "Overview",
      "services/orders-1": "orders-1",
      incidents: "Incidents",
      "incidents/1": "#1",
      report: "Report",
      fleet: "Fleet",
      learning: "Learning",
      ask: "Ask and SQL",
      "incidents/2": "#2",
      "incidents/999": "No such incident",
    };
    for (const [path, title] of Object.entries(titles)) {
      await page.goto(`${shop.origin}/#/${path}`);
      await expect(page.getByRole("heading", { level: 1 })).toContainText(title);
      await expect(page.getByText("Loading…")).toHaveCount(0);
      await expectUsable(page);
    }
  });
}
