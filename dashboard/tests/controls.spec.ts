/** The controls under a nervous hand. */
import { expect, type Locator, type Page } from "@playwright/test";

import { button, connection, heading, panel, test, visit } from "./fixtures";
import { QUICK, type Site, type SitePlan } from "./site";

async function propose(page: Page, site: Site, service: string): Promise<void> {
  await site.fail(service);
  await expect(button(page, `Approve: restart ${service}`)).toBeVisible();
}

/** Slow enough for the page to change between the two clicks. */
function doubleClick(control: Locator): Promise<void> {
  return control.dblclick({ delay: 150 });
}

/** Grows with each write that the page sends. */
function writesOf(page: Page): string[] {
  const writes: string[] = [];
  page.on("request", (request) => {
    if (request.method() === "POST") writes.push(new URL(request.url()).pathname);
  });
  return writes;
}

test("a double click acts once, and a held approval says why and can be taken back", async ({
  page,
  openSite,
}) => {
  const site = await openSite({ toml: QUICK, services: { web: {}, api: {} } });
  await propose(page, site, "web");
  await propose(page, site, "api");
  await expect(page).toHaveTitle(/^\(2\) Overview/);
  const writes = writesOf(page);
  const now = panel(page, "Right now");

  await doubleClick(button(page, "Pause actions"));
  await doubleClick(button(page, "Approve: restart api"));
  await expect(now).toContainText("Approved, and held: actions are paused");
  await expect(button(page, "Approve: restart api")).toBeHidden();
  await doubleClick(button(page, "Reject").first());
  await expect(button(page, "Reject")).toHaveCount(1);
  await doubleClick(button(page, "Resume actions"));
  await doubleClick(button(page, "Approve: restart web"));

  await expect(page).toHaveTitle(/^\(1\) Overview/);
  expect(writes).toEqual([
    "/pause",
    "/incidents/2/approve",
    "/incidents/2/reject",
    "/resume",
    "/incidents/1/approve",
  ]);
  expect(site.remediesRun()).toEqual(["restart web"]);
});

test("a rejection brings the next remedy, which a silence holds, and which outlives a restart", async ({
  page,
  openSite,
}) => {
  const services = { web: { remedies: { reload: "cures", restart: "cures" } } } as const;
  const site = await openSite({ toml: QUICK, services });
  await site.fail("web");
  await expect(button(page, "Approve: reload web")).toBeVisible();
  await visit(page, "incidents/1");
  await expect(heading(page)).toContainText("#1 web");
  await doubleClick(button(page, "Reject"));
  await expect(button(page, "Approve: restart web")).toBeVisible();

  // The limit is in characters, and these take three bytes each.
  const reason = "止".repeat(500);
  await button(page, "Silence…").click();
  await page.getByLabel("Reason").fill(reason);
  await doubleClick(button(page, "Start the silence"));
  await expect(page.getByRole("dialog")).toBeHidden();
  await expect(page.getByText(reason)).toHaveCount(1);

  await site.daemon.stop();
  await expect(button(page, "Approve: restart web")).toBeDisabled();
  await site.daemon.start();
  // The page may show the approval before it is on disk. Only the reply says that it is.
  const stored = page.waitForResponse((reply) => reply.request().method() === "POST" && reply.ok());
  await button(page, "Approve: restart web").click();
  await stored;
  await expect(page.getByText("Approved, and held: web is silenced").first()).toBeVisible();
  await expect(page.getByRole("main")).toBeFocused();
  await site.daemon.stop();
  await expect(connection(page)).toHaveText("Stale");
  await site.daemon.start();
  await expect(connection(page)).toHaveText("Live");
  expect(site.remediesRun()).toEqual([]);
  await button(page, "End the silence").click();
  await expect(page.getByRole("list", { name: "Stages" })).toContainText("Resolved");
  await expect(panel(page, "Timeline")).toContainText("The silence of web ended");
  expect(site.remediesRun()).toEqual(["restart web"]);
});

test("once all is rejected, any remedy can be proposed, and a runbook runs by its name", async ({
  page,
  openSite,
}) => {
  const site = await openSite({ toml: QUICK, services: { web: { runbooks: ["Flush"] } } });
  await propose(page, site, "web");
  const now = panel(page, "Right now");
  await expect(now).toContainText(/It runs sh -c .*It has not been tried here/);
  const writes = writesOf(page);
  await doubleClick(button(page, "Reject"));
  await expect(now.getByRole("button")).toHaveText(["Propose: restart web", "Propose: run Flush on web"]);
  await expect(now).toContainText("someone rejected the restart of web");
  await doubleClick(button(page, "Propose: restart web"));
  await expect(button(page, "Approve: restart web")).toBeVisible();
  await button(page, "Reject").click();
  await button(page, "Propose: run Flush on web").click();
  const approval = page.waitForRequest(/approve\?.*runbook=Flush/);
  await button(page, "Approve: run Flush on web").click();
  await approval;
  await expect(panel(page, "Latest incidents")).toContainText("Resolved");
  expect(writes.map((path) => path.split("/").at(-1))).toEqual([
    "reject",
    "propose",
    "reject",
    "propose",
    "approve",
  ]);
  expect(site.remediesRun()).toEqual(["Flush web"]);
});

test("a press that the daemon leaves unanswered says so, and errors go with their cause", async ({
  page,
  openSite,
}) => {
  const { daemon } = await openSite({});
  await visit(page, "ask");
  daemon.signal("SIGSTOP");
  await button(page, "Pause actions").click();
  await expect(page.getByText("Sent, and not yet answered")).toBeVisible();
  await daemon.stop();
  await button(page, "Run").click();
  await expect(page.getByRole("alert")).toHaveText([/did not answer/, /did not answer/]);
  await daemon.start();
  await expect(connection(page)).toHaveText("Live");
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("a wrong token is named on a public demo, whether it is typed or comes by a link", async ({
  page,
  openSite,
}) => {
  const { daemon, token } = await openSite({ toml: "public_demo = true" });
  await page.goto(`${daemon.origin}/#token=wrong`);
  await expect(page.getByText("no longer valid, so you stay signed in")).toBeVisible();
  await button(page, "Pause actions").click();
  await button(page, "Resume actions").click();
  await button(page, "Sign out").click();
  await page.goto(`${daemon.origin}/#token=wrong`);
  await expect(page.getByRole("alert")).toContainText("Wrong token");
  await button(page, "Pause actions").click();
  await button(page.getByRole("alert"), "Sign in").click();
  const refusal = page.getByRole("dialog").getByRole("alert");
  await page.getByLabel("Token").fill("also wrong");
  await button(page, "Use this token").click();
  await expect(refusal).toContainText("Wrong token");
  await page.getByLabel("Token").fill(token);
  await expect(refusal).toBeHidden();
  await button(page, "Use this token").click();
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("an unresolved incident counts as open, links to its retry, and takes corrections from two tabs", async ({
  page,
  context,
  openSite,
}) => {
  const services = { web: { remedies: { restart: "fails" } }, api: {} } as const;
  const site = await openSite({ toml: `mode = "auto"\n${QUICK}`, services });
  await site.fail("web");
  await expect(panel(page, "Right now")).toContainText(/#1 web.*Unresolved/);
  await expect(page.getByRole("row", { name: /^web/ })).toContainText("Root cause");
  await page.getByRole("link", { name: "Incidents 1" }).click();
  await page.getByLabel("State").selectOption("open");
  await expect(panel(page, "Newest first").getByRole("row")).toHaveCount(2);
  await page.getByRole("link", { name: /^#1 / }).click();
  await expect(page.getByRole("list", { name: "Stages" })).toContainText(/Action failed.*Unresolved/);
  await doubleClick(button(page, "Try the remedies again"));
  await page.getByText("Tried again as").getByRole("link", { name: "#2" }).click();
  await expect(page.getByText("A new try at #1")).toBeVisible();
  await expect(page.getByRole("list", { name: "Stages" })).not.toContainText("after the first sign");

  await button(page, "Correct…").click();
  await page.getByLabel("Verdict").selectOption("False alarm");
  await button(page, "Cancel").click();
  await button(page, "Correct…").click();
  await expect(page.getByLabel("Verdict")).not.toHaveValue("false_positive");
  await expect(button(page, "Save the correction")).toBeDisabled();

  const other = await context.newPage();
  await other.goto(page.url());
  await button(other, "Correct…").click();
  await other.getByLabel("Root cause").selectOption("api");
  await button(other, "Save the correction").click();
  await expect(heading(other)).toHaveText("#2 api was named by a person");
  await expect(panel(other, "Postmortem")).toContainText("according to a person. The daemon had named web");
  await other.close();

  const writes = writesOf(page);
  await page.getByLabel("Verdict").selectOption("False alarm");
  await button(page, "Save the correction").dblclick();
  await expect(panel(page, "Postmortem")).toContainText("It was a false alarm");
  await expect(panel(page, "Postmortem")).not.toContainText("The root cause was");
  await expect(heading(page)).toContainText("#2 api");
  expect(writes).toEqual(["/incidents/2/correct"]);

  await expect(page.getByText(/^A new try would act on web/)).toBeVisible();
  await expect(page.getByRole("button", { name: /^(Try|Propose)/ })).toHaveCount(0);
  expect(site.remediesRun()).toEqual(["restart web", "restart web"]);
});

test("an incident says what comes next, and a drained replica can be given its traffic back", async ({
  page,
  openSite,
}) => {
  const plan = { remedies: {}, replica: true } as const;
  const site = await openSite({ services: { web: plan, twin: plan } });
  await site.fail("web");
  await expect(page.getByRole("button", { name: /^Approve: shift traffic from web/ })).toBeVisible();
  await visit(page, "incidents/1");
  await expect(
    page.getByText("Next: run the traffic shift of web, once a person approves it."),
  ).toBeVisible();
  await doubleClick(page.getByRole("button", { name: /^Approve: shift traffic from web/ }));
  await visit(page, "services/web");
  await doubleClick(button(page, "Undrain"));
  await expect(button(page, "Undrain")).toBeHidden();
  await expect(page.getByText("Drained", { exact: true })).toBeHidden();
});

test("an unresolved incident offers the other remedies", async ({ page, openSite }) => {
  const services = {
    web: { remedies: { restart: "fails" }, runbooks: ["Flush"] },
  } satisfies SitePlan["services"];
  const site = await openSite({ toml: `mode = "auto"\n${QUICK}`, services });
  await site.fail("web");
  await expect(panel(page, "Right now")).toContainText(/#1 web.*Unresolved/);
  await button(page, "Propose: run Flush on web").click();
  await button(page, "Approve: run Flush on web").click();
  await expect(page.getByRole("row", { name: "#2 web" })).toContainText("Resolved");
  expect(site.remediesRun()).toEqual(["restart web", "Flush web"]);
});

test("a Reject that loses a race to an Approve says so", async ({ page, openSite }) => {
  const site = await openSite({ toml: QUICK, services: { web: { remedies: { restart: "does nothing" } } } });
  await propose(page, site, "web");
  await visit(page, "incidents/1");
  await page.route("**/reject?*", async (route) => {
    const headers = { Authorization: `Bearer ${site.token}` };
    await fetch(`${site.daemon.origin}/incidents/1/approve`, { method: "POST", headers });
    await expect(button(page, "Approve: restart web")).toBeHidden();
    await route.continue();
  });
  await expect(heading(page)).toContainText("#1 web");
  await button(page, "Reject").click();
  await expect(page.getByRole("alert")).toHaveText("someone has already approved the restart of web");
});
