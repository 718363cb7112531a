import { expect } from "@playwright/test";

import { button, expectUsableEverywhere, panel, test, visit } from "./fixtures";

// A zone in which it is now about three in the morning. These names have the sign reversed.
const hoursBehind = ((new Date().getUTCHours() - 3 + 36) % 24) - 12;
test.use({ timezoneId: `Etc/GMT${hoursBehind < 0 ? "" : "+"}${hoursBehind}` });

test("the report says what was done or would have been, and what has earned auto", async ({
  page,
  openSite,
}) => {
  const site = await openSite({
    toml: `policy = { patience = "1s", verify = "3s", grace = "5s" }`,
    services: { web: {}, api: { mode: "observe" } },
  });
  await page.getByRole("link", { name: "Report" }).click();
  await expect(page.getByText(/^No incident opened from/)).toBeVisible();
  await visit(page, "");
  for (const id of [1, 2, 3]) {
    await site.fail("web");
    await button(page, "Approve: restart web").click();
    await expect(page.getByRole("row", { name: `#${id} web` })).toContainText("Resolved");
  }

  await visit(page, "report");
  await button(page, "Last night").click();
  await expect(button(page, "Last night")).toHaveAttribute("aria-pressed", "true");
  await expect(panel(page, "In short")).toContainText(/18:00:00 to 09:00:00/);
  await site.fail("api");
  await expect(page.getByRole("row", { name: "#4 api" })).toContainText("Restart: would have run");
  await expect(page.getByRole("row", { name: "#3 web" })).toContainText(/Restart: succeeded\s*Resolved/);
  await expect(panel(page, "In short")).toContainText(/Incidents4Healed3.*Still open1Would have acted1/);
  await expect(page.getByRole("row", { name: "Restart web" })).toContainText(
    'Earned modes = { restart = "auto" }approve3300',
  );
  await expect(page.getByRole("row", { name: "Restart api" })).toContainText("Not yet");
  await expectUsableEverywhere(page);
});
