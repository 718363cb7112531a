/** A real deadlock: where the pages say that it is, and what they say that it cost. */
import { copyFileSync } from "node:fs";
import { join } from "node:path";

import { expect } from "@playwright/test";

import { expectUsableEverywhere, open, panel, test, visit } from "./fixtures";
import { CALM, prepareHost } from "./host";
import { freePort, ROOT } from "./programs";

test("a deadlock's function is in the list and the flame graph, and its cost in the budget", async ({
  page,
  atEnd,
}) => {
  const host = prepareHost(atEnd);
  copyFileSync(join(ROOT, "services/real/threads/billing.py"), join(host.folder, "billing.py"));
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  host.run("billing", `exec python3 billing.py ${port}`);
  await expect(() => fetch(`http://${address}/`)).toPass();
  const table = `[[service]]\nname = "billing"\naddress = "${address}"\nslo = { availability = 0.999 }`;
  host.load({ address, table });
  await open(page, await host.watch(`${CALM}\n${table}`), host.token);
  await host.untilSeenWell("billing");

  await expect(fetch(`http://${address}/deadlock`, { signal: AbortSignal.timeout(1000) })).rejects.toThrow();
  await panel(page, "Right now")
    .getByRole("link", { name: /^#1 billing/ })
    .click();
  const stacks = panel(page, "Where its threads were");
  await expect(stacks.locator("summary").first()).toContainText(/Waiting\s*\d threads .* in settle/);
  await expect(stacks.getByRole("listitem").first()).toContainText(/settle .*billing\.py:\d+/);
  const widthOf = async (name: string): Promise<number> =>
    (
      await stacks
        .getByTitle(new RegExp(`^${name} `))
        .first()
        .boundingBox()
    )?.width ?? 0;
  expect(await widthOf("settle")).toBeGreaterThan(0.8 * (await widthOf("work")));
  await expectUsableEverywhere(page);

  await visit(page, "services/billing");
  await expect(panel(page, "Availability in this range")).toContainText(/Failed requests[1-9]/);
  await expect(panel(page, "Error budget")).toContainText("Budget leftNone");
  await expect(page.getByRole("table", { name: "What incidents cost" })).toContainText("#1");
});
