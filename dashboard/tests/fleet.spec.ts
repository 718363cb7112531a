/** Several daemons on a real NATS. */
import { mkdirSync } from "node:fs";

import { expect } from "@playwright/test";

import {
  button,
  expectTablesFitAPhone,
  expectUsableEverywhere,
  heading,
  open,
  panel,
  test,
  visit,
} from "./fixtures";
import { CALM, prepareHost } from "./host";
import { unreadable } from "./map";
import { type AtEnd, freePort, Program } from "./programs";
import { startSite } from "./site";

async function startNats(
  atEnd: AtEnd,
): Promise<{ nats: Program; member: (host: string, more?: string) => string }> {
  const port = await freePort();
  const nats = new Program([
    "nats-server",
    "-js",
    "-a",
    "127.0.0.1",
    "-p",
    port,
    "-sd",
    test.info().outputPath("nats"),
  ]);
  atEnd(() => nats.stop());
  await nats.prints(/(Server is ready)/);
  return {
    nats,
    member: (host, more = "") => `fleet = { nats = "nats://127.0.0.1:${port}", host = "${host}"${more} }`,
  };
}

test("a fault on another host is explained here, and decided there", async ({ page, atEnd }) => {
  const { member } = await startNats(atEnd);
  const [back, front] = [prepareHost(atEnd), prepareHost(atEnd)];
  const db = await back.runApp("db");
  const web = await front.runApp("web", { callee: db });
  front.load(web);
  const keys = `${CALM}\npolicy = { patience = "2s" }`;
  const port = await freePort();
  const reachable = member("db-1", `, dashboard = "http://127.0.0.1:${port}"`);
  const there = await back.watch(`${keys}\n${reachable}\n${db.table}`, port);
  await open(page, await front.watch(`${keys}\n${member("web-1")}\n${web.table}`), front.token);

  await page.getByRole("link", { name: "Fleet" }).click();
  await expect(page.getByRole("table", { name: "Calls" })).toContainText(
    /web@web-1 to db@db-1([\d.]+ ms){3}/,
  );
  await front.untilSeenWell("web");
  back.freeze("db");
  await expect(page.getByRole("alert")).toHaveText([
    /#1 on db-1: a process of db is stopped.*affected: web@web-1/,
  ]);
  await expect(panel(page, "Fleet map").locator(".culprit .name")).toHaveText("db@db-1");
  await expectUsableEverywhere(page);
  await expectTablesFitAPhone(page, 2);

  await visit(page, "");
  const now = panel(page, "Right now");
  await expect(now.getByRole("heading")).toHaveText("#1 db on db-1 is frozen");
  await expect(now.getByRole("button")).toHaveCount(0);
  await now.getByRole("link", { name: "#1 on db-1" }).click();
  await expect(page).toHaveURL(`${there.origin}/#/incidents/1`);
  await page.getByLabel("Token", { exact: true }).fill(back.token);
  await button(page, "Use this token").click();
  await expect(heading(page)).toHaveText("#1 db is frozen");
  await button(page, "Approve: restart db").click();
  await expect(page.getByRole("list", { name: "Stages" })).toContainText("Resolved");
  await visit(page, "");
  await expect(panel(page, "Service map").locator(".node .name")).toHaveText(["web@web-1", "db"]);
  await visit(page, "fleet");
  await expect(page.getByRole("table", { name: "Hosts" })).toBeVisible();
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("a host that fell silent before anybody looked is on the fleet's page", async ({ page, atEnd }) => {
  const { member } = await startNats(atEnd);
  const join = async (host: string) => {
    const folder = test.info().outputPath(host);
    mkdirSync(folder);
    const site = await startSite(folder, { toml: member(host), services: { app: {} } }, atEnd);
    await open(page, site.daemon, site.token);
    await expect(panel(page, "Right now")).toContainText("healthy");
    await expect(panel(page, "Daemon")).not.toContainText("goes on alone");
    return site;
  };
  const frozen = await join("web-2");
  await join("web-1");
  frozen.daemon.signal("SIGSTOP");
  await visit(page, "fleet");
  await expect(page.getByRole("row", { name: "web-2" })).toContainText("Silent");
  await expect(panel(page, "Fleet map")).toContainText("app@web-2: No data");
});

test("51 services on three hosts can be read, and a silent host and a lost fleet are named", async ({
  page,
  atEnd,
}) => {
  const { nats, member } = await startNats(atEnd);
  const names = Array.from({ length: 17 }, (_, index) => `app-${index}`);
  const services = Object.fromEntries(
    names.map((name, index) => [name, { calls: names.slice(3 * index + 1, 3 * index + 4) }]),
  );
  const join = (host: string) => {
    const folder = test.info().outputPath(host);
    mkdirSync(folder);
    return startSite(folder, { toml: member(host), services }, atEnd);
  };
  const [here, other, doomed] = [await join("web-1"), await join("web-2"), await join("web-3")];
  const asked: string[] = [];
  page.on("request", (request) => asked.push(new URL(request.url()).pathname));
  await open(page, here.daemon, here.token);
  await expect(panel(page, "Daemon")).toContainText(/Host\s*web-1/);
  expect(asked).not.toContain("/fleet");

  await page.getByRole("link", { name: "Fleet" }).click();
  const nodes = panel(page, "Fleet map").locator(".node");
  await expect(nodes).toHaveCount(51);
  expect(await unreadable(nodes)).toEqual([]);
  await expectUsableEverywhere(page);
  await doomed.daemon.stop();
  await other.fail("app-16");
  await expect(nodes.locator(".name")).toHaveText(["app-5@web-2", "app-16@web-2"]);
  await page.getByLabel("Show").selectOption("On web-3");
  await expect(nodes).toHaveCount(17);
  await expect(page.getByRole("row", { name: "web-3" })).toContainText("Silent");
  await expect(nodes.and(page.locator(".healthy"))).toHaveCount(0);

  await expect(panel(page, "Daemon")).not.toContainText("goes on alone");
  await nats.stop();
  await expect(panel(page, "Daemon")).toContainText("this host goes on alone");
});
