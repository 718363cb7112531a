/** The model's panel, from the daemon's question to the words on screen. */
import { EventEmitter, once } from "node:events";

import { expect } from "@playwright/test";

import { button, MARKUP, panel, test, visit } from "./fixtures";
import { serveModel } from "./model";

test("the panel shows a pending answer, one that is followed, and a model that fails", async ({
  page,
  openSite,
  atEnd,
}) => {
  const cues = new EventEmitter();
  const cued = once(cues, "answer");
  const diagnosis = {
    root_cause: "web",
    action: "restart",
    confidence: 0.9,
    reasoning: MARKUP,
    cause: "hung",
    claims: [{ text: "It counted 41", step: 1 }],
  };
  let failing = false;
  const model = await serveModel(({ wantsDiagnosis, hasLookedUp }) => {
    if (failing) return 401;
    if (!hasLookedUp) return { sql: `SELECT 41 AS n, '${MARKUP}' AS markup` };
    return wantsDiagnosis ? cued.then(() => JSON.stringify(diagnosis)) : "There were 41.";
  });
  atEnd(model.close);
  const site = await openSite({
    // With this patience no remedy has proof, so the incident waits for the answer.
    toml: `llm = { base_url = "${model.origin}/v1", model = "stand-in", deadline = "1m", max_time = "2m" }
      policy = { patience = "5m" }`,
    services: { web: {}, api: {} },
  });
  await expect(panel(page, "Daemon")).toContainText("stand-in, not asked yet");

  await site.fail("web");
  await panel(page, "Right now").getByRole("link", { name: /^#1 / }).click();
  const shown = panel(page, "Model");
  await expect(shown).toContainText("No answer yet");
  cues.emit("answer");
  await expect(shown).toContainText(/Followed.*It blamed web and chose to restart it.*90%/);
  await expect(shown.getByRole("blockquote")).toHaveText(MARKUP);
  await expect(page.getByRole("list", { name: "Stages" })).toContainText("Diagnosed by model");
  await expect(shown).toContainText(/In its view, web hangs.*It counted 41 \(lookup 1\)/);
  await shown.getByText(/^Lookup 1: sql .*SELECT 41/).click();
  await shown.getByText(/^The exchange with stand-in.* 200 tokens/).click();
  await expect(shown.locator("pre")).toHaveText([/<script>/, /"web"/, JSON.stringify(diagnosis)], {
    useInnerText: true,
  });

  await visit(page, "ask");
  await button(page, "What is broken right now?").click();
  await expect(panel(page, /^Ask$/)).toContainText(/There were 41.*Lookup 1: sql .*SELECT 41/);

  failing = true;
  await site.fail("api");
  await expect(panel(page, "Daemon")).toContainText(/stand-in, failing.*the evidence decides alone.*401/);
  await visit(page, "incidents/2");
  await expect(shown).toContainText(/No usable answer: .*401/);
  await expect(page.getByRole("list", { name: "Stages" })).toContainText("Diagnosed by evidence");
});
