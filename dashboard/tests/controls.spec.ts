/** The controls under a nervous hand, against a small daemon. */
import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";

import { expect, type Page } from "@playwright/test";

import { button, panel, test } from "./fixtures";
import { type Daemon, serve, startDaemon } from "./programs";

const token = randomUUID();
const broken = new Set<string>();
let daemon: Daemon;
/** A service that was never seen well is not restarted. */
const WELL_POLLS = 6;
let servers: Awaited<ReturnType<typeof serve>>[];

test.beforeEach(async ({ page }) => {
  broken.clear();
  let polls = 0;
  const names = ["web", "api"];
  servers = await Promise.all(
    names.map((name) =>
      serve((_request, response) => response.writeHead(broken.has(name) ? 500 : 200).end(() => polls++)),
    ),
  );
  const services = servers.map(
    ({ origin }, at) =>
      `{ name = "${names[at] ?? ""}", url = "${origin}", health = "/", restart = { command = ["false"] } }`,
  );
  const folder = test.info().outputPath();
  mkdirSync(folder, { recursive: true });
  const toml = `mode = "approve"\npolicy = { max_attempts = 1, patience = "1s" }\nservice = [${services.join()}]`;
  daemon = await startDaemon(folder, token, toml);
  await page.goto(`${daemon.origin}/#token=${token}`);
  await expect.poll(() => polls).toBeGreaterThan(WELL_POLLS * names.length);
  await expect(panel(page, "Right now")).toContainText("All 2 services are healthy");
});

test.afterEach(() => Promise.all([daemon.stop(), ...servers.map((server) => server.close())]));

async function propose(page: Page, name: string): Promise<void> {
  broken.add(name);
  await expect(button(page, `Approve: restart ${name}`)).toBeVisible();
}

test("a double click acts once, and a held approval says why and can be taken back", async ({ page }) => {
  await propose(page, "web");
  await propose(page, "api");
  const writes: string[] = [];
  page.on("request", (request) => {
    if (request.method() === "POST") writes.push(new URL(request.url()).pathname);
  });
  await button(page, "Pause actions").dblclick({ delay: 150 });
  await button(page, "Approve: restart api").dblclick({ delay: 150 });
  await expect(panel(page, "Right now")).toContainText("Approved, and held: actions are paused");
  await expect(button(page, "Approve: restart api")).toBeHidden();
  await button(page, "Reject").first().dblclick({ delay: 150 });
  await expect(button(page, "Reject")).toHaveCount(1);
  await expect(button(page, "Approve: restart web")).toBeEnabled();
  expect(writes).toEqual(["/pause", "/incidents/2/approve", "/incidents/2/reject"]);
  await expect(page).toHaveTitle(/^\(2\) Overview/);
});

test("an unresolved incident counts as open, links to its retry, and takes corrections from two tabs", async ({
  page,
  context,
}) => {
  await propose(page, "web");
  await button(page, "Approve: restart web").click();
  await expect(panel(page, "Right now")).toContainText("Unresolved");
  await page.goto(`${daemon.origin}/#/incidents?state=open`);
  await page.getByRole("link", { name: /^#1 / }).click();
  await expect(page.getByRole("list", { name: "Stages" })).toContainText(/Action failed.*Unresolved/);
  await button(page, "Try the remedies again").click();
  await expect(page.getByText("Tried again as #2")).toBeVisible();

  await button(page, "Correct…").click();
  await page.getByLabel("Verdict").selectOption("False alarm");
  await button(page, "Cancel").click();
  await button(page, "Correct…").click();
  await expect(button(page, "Save the correction")).toBeDisabled();
  const other = await context.newPage();
  await other.goto(page.url());
  await button(other, "Correct…").click();
  await other.getByLabel("Root cause").selectOption("api");
  await button(other, "Save the correction").click();
  await expect(other.getByRole("heading", { level: 1 })).toHaveText("#1 api was named by a person");
  await other.close();
  await page.getByLabel("Verdict").selectOption("False alarm");
  await button(page, "Save the correction").dblclick();
  await expect(page.locator(".badges").first()).toContainText("False alarm");
  await expect(page.getByRole("heading", { level: 1 })).toContainText("#1 api");
});

test("a wrong token is named, a link keeps the order, and a bad range is explained", async ({ page }) => {
  await button(page, "Service").click();
  await page.reload();
  await expect(page.getByRole("columnheader", { name: "Service" })).toHaveAttribute("aria-sort", "ascending");
  await page.goto(`${daemon.origin}/#/services/web?from=2000&to=1000`);
  await expect(page.getByText("The end must come after the start")).toBeVisible();
  await page.goto(`${daemon.origin}/#/services/web?from=9000000000`);
  await expect(page.getByText("This range lies in the future")).toBeVisible();
  await page.goto(`${daemon.origin}/#token=wrong`);
  await expect(page.getByRole("alert")).toContainText("Wrong token");
});

test("the console cancels a query, and keeps and downloads the one that it shows", async ({ page }) => {
  await page.getByRole("link", { name: "Ask and SQL" }).click();
  await page.getByLabel("Query").fill("SELECT sum(hash(range)) FROM range(1000000000000)");
  await button(page, "Run").click();
  await button(page, "Cancel").click();
  await page.getByLabel("Query").fill(`SELECT repeat('x ', 5000) AS long, {'a': '}'} AS "2", 1 AS "1"`);
  await button(page, "Run").click();
  await expect(page.getByRole("columnheader")).toHaveText(["long", "2", "1"]);
  expect((await page.getByRole("row").last().boundingBox())?.height).toBeLessThan(60);
  await page.getByLabel("Query").fill("SELECT 2 AS edited");
  await page.getByRole("link", { name: "Learning" }).click();
  await page.goBack();
  const [file] = await Promise.all([page.waitForEvent("download"), button(page, "Download CSV").click()]);
  expect(readFileSync(await file.path(), "utf8")).toMatch(/^long,2,1/);
});
