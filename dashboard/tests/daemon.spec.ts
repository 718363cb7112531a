/** States that the shop does not reach, each with a small daemon of its own. */
import { randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";

import { expect } from "@playwright/test";

import { button, connection, panel, test } from "./fixtures";
import { type Daemon, serve, startDaemon } from "./programs";

const token = randomUUID();
let daemon: Daemon;

async function start(toml: string, host?: string): Promise<void> {
  const folder = test.info().outputPath();
  mkdirSync(folder, { recursive: true });
  daemon = await startDaemon(folder, token, toml, host);
}

test.afterEach(() => daemon.stop());

test("off loopback nothing is shown without the token, and a link to a page survives signing in", async ({
  page,
}) => {
  await start("", "0.0.0.0");
  await page.goto(`${daemon.origin}/#/incidents`);
  await page.getByLabel("Token", { exact: true }).fill("wrong");
  await button(page, "Use this token").click();
  await expect(page.getByRole("alert")).toContainText("Wrong token");
  await page.getByLabel("Token", { exact: true }).fill(token);
  await button(page, "Use this token").click();
  await expect(page.getByText("No incident so far")).toBeVisible();

  await button(page, "Sign out").click();
  await expect(connection(page)).toHaveText("Locked");
  await expect(page.getByText("No incident so far")).toBeHidden();

  // Pasted into a tab that is already open, the link loads no new page.
  await page.goto(`${daemon.origin}/#token=${token}`);
  await expect(panel(page, "Right now")).toContainText("No service is watched");
  expect(page.url()).toBe(`${daemon.origin}/#/`);
});

test("figures are marked stale while the daemon is frozen or gone", async ({ page }) => {
  const web = await serve((_request, response) => response.end("{}"));
  await start(`service = [{ name = "web", url = "${web.origin}", health = "/" }]`);
  await page.goto(daemon.origin);
  const now = panel(page, "Right now");
  await expect(now.getByRole("heading")).toHaveText("The one service is healthy");
  await expect(panel(page, "Break It")).toBeHidden();

  daemon.child.kill("SIGSTOP");
  await expect(now.getByRole("heading")).toHaveText("The present state is unknown");
  await expect(page.getByText(/^Stale: no news from the daemon since/)).toBeVisible();
  await expect(page.getByRole("heading", { name: "Service map (stale)" })).toBeVisible();
  daemon.child.kill("SIGCONT");
  await expect(connection(page)).toHaveText("Live");

  await daemon.stop();
  await expect(connection(page)).toHaveText("Stale");
  await page.getByRole("link", { name: "Learning" }).click();
  await expect(page.getByRole("alert")).toContainText("The daemon did not answer");
  await web.close();
});

test("a receiver that gets no notices is named on every page", async ({ page }) => {
  const web = await serve((_request, response) => response.writeHead(500).end());
  const hook = await serve((_request, response) => response.writeHead(404).end());
  await start(`
    notify = [{ kind = "webhook", url = "${hook.origin}" }]
    service = [{ name = "web", url = "${web.origin}", health = "/" }]
  `);
  await page.goto(`${daemon.origin}/#/learning`);
  await expect(panel(page, "Daemon")).toContainText(/Notices have not reached webhook 1 since .*404/);
  await Promise.all([web.close(), hook.close()]);
});

test("an unresolved fault stays in sight, and can be tried again", async ({ page }) => {
  // A service that was never seen well is not restarted.
  let polls = 0;
  const web = await serve((_request, response) => response.writeHead(++polls > 6 ? 500 : 200).end());
  await start(`
    mode = "auto"
    policy = { max_attempts = 1, patience = "1s" }
    service = [{ name = "web", url = "${web.origin}", health = "/", restart = { command = ["false"] } }]
  `);
  await page.goto(`${daemon.origin}/#token=${token}`);
  const now = panel(page, "Right now");
  await expect(now).toContainText(/#1 web.*Unresolved/);
  await expect(page.getByRole("row", { name: /^web/ })).toContainText("Root cause");
  await button(now, "Try the remedies again").click();
  await expect(now).toContainText("#2 web");
  await web.close();
});
