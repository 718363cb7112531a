import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { expect, test } from "@playwright/test";

import { ROOT } from "./programs";

const DASHBOARD = join(ROOT, "dashboard");

/** The keys of OpenAI, Groq, Render, GitHub and AWS, Slack's webhooks, private keys, and the daemon's token. */
const SECRET =
  /\b(sk-[\w-]{20,}|gsk_\w{20,}|rnd_\w{20,}|gh[pousr]_\w{20,}|AKIA[A-Z\d]{16}|[\da-f]{48,})|hooks\.slack\.com\/|PRIVATE KEY-----/;

function textOf(folder: string): string {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  );
  return files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), "latin1")).join("\n");
}

test("the bundle holds nothing shaped like a secret", () => {
  const bundle = textOf(join(DASHBOARD, "dist"));
  expect(bundle).toContain("Break It");
  expect(SECRET.exec(bundle)?.[0]).toBeUndefined();
  expect(`${bundle} "gsk_${"x".repeat(40)}"`.search(SECRET)).toBeGreaterThan(0);
});

test("no secret in the builder's environment reaches the bundle", () => {
  const secret = randomUUID();
  const names = ["SRE_TOKEN", "GROQ_API_KEY", "RENDER_API_KEY", "VITE_TOKEN", "VITE_SRE_TOKEN"];
  const env = { ...process.env, ...Object.fromEntries(names.map((name) => [name, secret])) };
  const folder = test.info().outputPath("dist");
  execFileSync("npx", ["vite", "build", "--outDir", folder], { cwd: DASHBOARD, env });
  const bundle = textOf(folder);
  expect(bundle.includes("Break It")).toBe(true);
  expect(bundle.includes(secret)).toBe(false);
});
