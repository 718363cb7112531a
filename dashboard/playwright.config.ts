import { execFileSync } from "node:child_process";

import { defineConfig } from "@playwright/test";

const chromium = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();

export default defineConfig({
  testDir: "tests",
  // The tests mostly wait for a daemon's evaluations. More at once would starve the daemons of CPU.
  workers: 4,
  timeout: 180_000,
  expect: { timeout: 30_000 },
  reporter: "list",
  projects: [
    // The shop's tests run in series and take longest, so they begin first.
    { name: "shop", testMatch: "shop.spec.ts" },
    { name: "test", testMatch: "*.spec.ts", testIgnore: "shop.spec.ts" },
    { name: "bench", testMatch: "*.bench.ts", timeout: 300_000 },
  ],
  use: {
    viewport: { width: 1360, height: 900 },
    actionTimeout: 30_000,
    screenshot: "only-on-failure",
    launchOptions: { executablePath: chromium, args: ["--disable-gpu", "--disable-quic"] },
  },
});
