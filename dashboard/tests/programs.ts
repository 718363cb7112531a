/** Starts the real daemon and shop, from the dev profile's build. */
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join, resolve } from "node:path";

import { expect } from "@playwright/test";

export const ROOT = resolve(import.meta.dirname, "../..");
const TARGET = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target");
/** What the shop recorded. The notebooks' check and the benchmark read it. */
export const KEPT_RUN = join(TARGET, "dashboard-run");

const PATIENCE = { timeout: 90_000 };

export class Program {
  output = "";
  readonly child: ChildProcess;
  readonly exited: Promise<unknown>;

  constructor([program = "", ...args]: string[], env: Record<string, string> = {}) {
    this.child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
    this.exited = once(this.child, "exit");
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream?.on("data", (chunk: Buffer) => (this.output += chunk.toString()));
    }
  }

  async until(ready: () => boolean | Promise<boolean>): Promise<void> {
    await expect.poll(async () => this.child.exitCode !== null || (await ready()), PATIENCE).toBe(true);
    expect(this.child.exitCode, this.output).toBeNull();
  }

  async prints(pattern: RegExp): Promise<string> {
    await this.until(() => pattern.test(this.output));
    return pattern.exec(this.output)?.[1] ?? "";
  }
}

export interface Shop {
  /** As the demo prints it, with the token. */
  link: string;
  origin: string;
  token: string;
  checkout: string;
  restartDaemon: () => Promise<void>;
  stop: () => Promise<void>;
}

export async function startShop(extraToml: string): Promise<Shop> {
  rmSync(KEPT_RUN, { recursive: true, force: true });
  const asRoot = process.getuid?.() === 0 ? ["env"] : ["sudo", "env"];
  const demo = [
    "demo",
    "--free-ports",
    "--break-every=0",
    "--mode=approve",
    `--keep=${KEPT_RUN}`,
    `--extra-toml=${extraToml}`,
  ];
  // The shell tells the shop's own process id, which differs from sudo's.
  const shop = new Program([
    ...asRoot,
    "sh",
    "-c",
    'echo "pid $$"; exec "$@"',
    "sh",
    join(TARGET, "debug/shop"),
    ...demo,
  ]);
  const pid = await shop.prints(/pid (\d+)\n/);
  const signal = (name: string): void => {
    const [program, ...args] = [...asRoot, "sh", "-c", `kill -${name} ${pid}`];
    if (shop.child.exitCode === null) execFileSync(program, args);
  };
  const link = await shop.prints(/(http:\S+#token=\S+)\n/).catch((error: unknown) => {
    signal("TERM");
    throw error;
  });
  return {
    link,
    origin: new URL(link).origin,
    token: link.split("#token=")[1] ?? "",
    checkout: await shop.prints(/(http:\S+\/checkout)/),
    async restartDaemon() {
      shop.output = "";
      signal("USR1");
      await shop.prints(/The daemon is back/);
    },
    async stop() {
      signal("TERM");
      await shop.exited;
      expect(shop.child.exitCode, shop.output).toBe(0);
    },
  };
}

export interface Daemon {
  origin: string;
  signal: (name: NodeJS.Signals) => void;
  /** Writes the configuration anew, and has the daemon read it. */
  reload: (toml: string) => void;
  /** As in a crash. */
  stop: () => Promise<void>;
  /** After a stop, on the same port and with the same data. */
  start: () => Promise<void>;
}

/** A daemon without the probe, which needs no root. */
export async function startDaemon(
  folder: string,
  token: string,
  toml: string,
  host = "127.0.0.1",
): Promise<Daemon> {
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const config = join(folder, "sre.toml");
  const configure = (text: string): void =>
    writeFileSync(config, `listen = "${host}:${port}"\nprobe = { enabled = false }\n${text}`);
  const healthy = (): Promise<boolean> =>
    fetch(`${origin}/health`, { headers: { Authorization: `Bearer ${token}` } }).then(
      ({ ok }) => ok,
      () => false,
    );
  let running: Program;
  const daemon: Daemon = {
    origin,
    signal: (name) => running.child.kill(name),
    reload(text) {
      configure(text);
      daemon.signal("SIGHUP");
    },
    async stop() {
      daemon.signal("SIGKILL");
      await running.exited;
    },
    async start() {
      running = new Program([join(TARGET, "debug/sre-daemon"), "run", "--config", config], {
        SRE_TOKEN: token,
      });
      await running.until(healthy).catch(async (error: unknown) => {
        await daemon.stop();
        throw error;
      });
    },
  };
  configure(toml);
  await daemon.start();
  return daemon;
}

export async function freePort(): Promise<string> {
  const spare = await serve(() => undefined);
  await spare.close();
  return new URL(spare.origin).port;
}

export interface Server {
  origin: string;
  close: () => Promise<void>;
}

export async function serve(listener: RequestListener): Promise<Server> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
