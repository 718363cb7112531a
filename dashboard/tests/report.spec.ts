import { expect } from "@playwright/test";

import { button, expectTablesFitAPhone, expectUsableEverywhere, panel, test, visit } from "./fixtures";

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
  await expect(panel(page, "In short")).toContainText(/\d \w+[^,]*, 18:00:00 to \d+ \w+[^,]*, 09:00:00/);
  await site.fail("api");
  await expect(page.getByRole("row", { name: "#4 api" })).toContainText("Restart api: would have run");
  await expect(page.getByRole("row", { name: "#3 web" })).toContainText(/Restart web: succeeded\s*Healed/);
  await expect(panel(page, "In short")).toContainText(
    /Incidents4Healed3.*Still open1.*In 1 incident the daemon would/,
  );
  const remedies = page.getByRole("table", { name: "Remedies" });
  await expect(remedies.getByRole("row", { name: "Restart web" })).toContainText("Earnedapprove3300");
  await expect(remedies.getByRole("row", { name: "Restart api" })).toContainText("Not yet");
  await expect(page.getByText('give it modes = { restart = "auto" }')).toBeVisible();
  await expectUsableEverywhere(page);
  await expectTablesFitAPhone(page, 3);

  await visit(page, "incidents/3");
  await button(page, "Correct…").click();
  await page.getByLabel("Root cause").selectOption("api");
  await button(page, "Save the correction").click();
  await expect(page.getByText("Corrected by a person")).toBeVisible();
  await visit(page, "report");
  await expect(page.getByRole("row", { name: "#3 api" })).toContainText("Restart web: succeeded");
  await expect(panel(page, "In short")).toContainText(/Healed2Passed alone0Ended, with no clear cure1/);
  await expect(remedies.getByRole("row", { name: "Restart web" })).toContainText("Not yetapprove3201");

  await visit(page, "learning");
  await expect(remedies).toContainText(/Restart web32/);
  await page.getByRole("radio", { name: /^api/ }).click();
  await expect(page.getByRole("radio", { name: /^api/ })).toBeChecked();
  await page.getByRole("link", { name: "Report" }).click();
  await expect(panel(page, "In short")).toBeVisible();
  await page.goBack();
  await expect(page.getByRole("radio", { name: /^api/ })).toBeChecked();
});
