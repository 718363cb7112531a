/**
 * How fluid the pages are with 100 services and 10,000 incidents. The incidents are copies of one that
 * `npm test` recorded. The services are one local server, and their traffic is sent to `/ingest`.
 */
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { cpSync } from "node:fs";
import { join } from "node:path";

import { expect, type Page } from "@playwright/test";

import { button, panel, test } from "./fixtures";
import { KEPT_RUN, ROOT, serve, startDaemon } from "./programs";

const SERVICES = Array.from({ length: 100 }, (_, index) => `service-${index}`);
const BROKEN = 47;
const WATCH_MS = 10_000;

const MULTIPLY = `
  CREATE TEMP TABLE copies AS
  SELECT records.*, n, 'service-' || n % 100 AS name, to_minutes(4 * (10001 - n)) AS age
  FROM incident_records AS records, range(1, 10001) AS numbers(n) WHERE id = 1;
  DELETE FROM incident_records;
  DELETE FROM daemon_state;
  INSERT INTO incident_records BY NAME
  SELECT * EXCLUDE (n, name, age) REPLACE (
    n AS id, name AS service, name AS root_cause, opened_at - age AS opened_at, closed_at - age AS closed_at,
    json_merge_patch(replace(case_summary, 'inventory', name), json_object('id', n)) AS case_summary,
    json_merge_patch(replace(record, 'inventory', name), json_object('id', n)) AS record)
  FROM copies`;

/** A tree with three callees each, and one store that every fifth service shares. */
function calleesOf(index: number): string[] {
  const shared = index % 5 === 0 ? [99] : [];
  return [3 * index + 1, 3 * index + 2, 3 * index + 3, ...shared].flatMap((callee) => SERVICES[callee] ?? []);
}

async function timed(what: string, step: () => Promise<void>): Promise<void> {
  const began = performance.now();
  await step();
  console.log(`${what}: ${Math.round(performance.now() - began)} ms`);
}

/** The time between frames while updates arrive. */
async function watchFrames(page: Page, what: string): Promise<void> {
  const gaps = await page.evaluate(async (length) => {
    const times = [await new Promise<number>(requestAnimationFrame)];
    const end = performance.now() + length;
    while (performance.now() < end) times.push(await new Promise<number>(requestAnimationFrame));
    return times.slice(1).map((time, index) => time - (times[index] ?? time));
  }, WATCH_MS);
  console.log(
    `${what}: ${Math.round((gaps.length * 1000) / WATCH_MS)} frames a second, longest ${Math.round(Math.max(...gaps))} ms`,
  );
}

test("100 services and 10,000 incidents", async ({ page }) => {
  const folder = test.info().outputPath();
  cpSync(join(KEPT_RUN, "data/db"), join(folder, "data/db"), { recursive: true });
  const program = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2]).close()";
  execFileSync(join(ROOT, "notebooks/.venv/bin/python"), [
    "-c",
    program,
    join(folder, "data/db/sre.duckdb"),
    MULTIPLY,
  ]);

  let failing = false;
  const backend = await serve(({ url }, response) =>
    response.writeHead(failing && url === `/${BROKEN}` ? 500 : 200).end("{}"),
  );
  const services = SERVICES.map(
    (name, index) =>
      `{ name = "${name}", url = "${backend.origin}", health = "/${index}", depends_on = ${JSON.stringify(calleesOf(index))} }`,
  );
  const token = randomUUID();
  const daemon = await startDaemon(
    folder,
    token,
    `ingest = { secret_env = "SRE_TOKEN" }\nservice = [${services.join(",\n")}]`,
  );
  const traffic = setInterval(() => {
    const events = SERVICES.map((service, index) => ({
      service,
      event_id: randomUUID(),
      endpoint: "/work",
      timestamp: new Date().toISOString(),
      latency_ms: 10 + Math.random() * 10,
      status_code: failing && index === BROKEN ? 500 : 200,
    }));
    const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
    fetch(`${daemon.origin}/ingest`, { method: "POST", headers, body: JSON.stringify(events) }).catch(
      () => undefined,
    );
  }, 1000);

  try {
    const shown = (name: string): Promise<void> => page.getByText(name).first().waitFor();
    await timed("Open the overview", async () => {
      await page.goto(`${daemon.origin}/#token=${token}`);
      await page.locator(".node").nth(99).waitFor();
    });
    await expect(page.getByRole("row", { name: /^service-0 / })).toContainText(/1\d(\.\d)? ms/);
    await watchFrames(page, "Overview, healthy");
    await page.screenshot({ path: join(folder, "healthy.png") });
    failing = true;
    await expect(panel(page, "Right now")).toContainText(`#10001 service-${BROKEN}`);
    await watchFrames(page, "Overview, in an incident");
    // It calls nothing, and has one caller.
    await expect(page.locator(".node")).toHaveCount(2);
    await page.screenshot({ path: join(folder, "incident.png") });

    await timed("Open the feed", async () => {
      await page.locator("nav a", { hasText: "Incidents" }).click();
      await shown("#9980 ");
    });
    await timed("Next page", async () => {
      await button(page, "Older").click();
      await shown("#9976 ");
    });
    await button(page, "Newer").click();
    await shown("#9977 ");
    await timed("Filter by root cause", async () => {
      await page.getByLabel("Root cause").selectOption("service-7");
      await shown("#9907 ");
    });
    await timed("Open an incident", async () => {
      await page.getByText("#9907 ").click();
      await shown("Copy as Markdown");
    });
    await timed("Open Learning", async () => {
      await page.locator("nav a", { hasText: "Learning" }).click();
      await shown("Which remedies work");
    });
    await page.screenshot({ path: join(folder, "learning.png") });
  } finally {
    clearInterval(traffic);
    await daemon.stop();
    await backend.close();
  }
});
