/** A real nginx that serves a daemon by TLS under a path, as the manual says. */
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { type AtEnd, freePort, Program, ROOT } from "./programs";

/** The manual's own `location` block, so that it can't go out of date. */
function documentedLocation(daemonOrigin: string): string {
  const manual = readFileSync(join(ROOT, "docs/dashboard.md"), "utf8");
  const block = /```nginx\n([^`]+)```/.exec(manual)?.[1] ?? "";
  return block.replace("http://127.0.0.1:7070", daemonOrigin);
}

export async function startNginx(folder: string, daemonOrigin: string, atEnd: AtEnd): Promise<string> {
  const certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1";
  execFileSync("openssl", [...certify.split(" "), "-keyout", "key.pem", "-out", "cert.pem"], {
    cwd: folder,
    stdio: "pipe",
  });
  const port = await freePort();
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  const config = join(folder, "nginx.conf");
  writeFileSync(
    config,
    `daemon off;
    master_process off;
    pid nginx.pid;
    error_log stderr info;
    events {}
    http {
      access_log off;
      ${temporary.map((kind) => `${kind}_temp_path ${kind};`).join(" ")}
      server {
        listen 127.0.0.1:${port} ssl;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        ${documentedLocation(daemonOrigin)}
      }
    }`,
  );
  const nginx = new Program(["nginx", "-e", "stderr", "-p", folder, "-c", config]);
  atEnd(() => nginx.stop());
  // It writes the file once it listens.
  await nginx.until(() => existsSync(join(folder, "nginx.pid")));
  return `https://127.0.0.1:${port}`;
}
