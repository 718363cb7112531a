//! Healing with one line, under real runtimes. Docker and Podman are in `cargo xtask guest-test`.

mod supervisord;
mod systemd;

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::fixture::{Daemon, Process, until};

/// It hangs while the file `hang-PORT` is there, which a start removes, and can't start with `crash-PORT`.
const APP: &str = "import http.server, os, signal, sys, time
port, hang = int(sys.argv[1]), f'hang-{sys.argv[1]}'
if os.path.exists(f'crash-{port}'): sys.exit(3)
if os.path.exists(hang): os.remove(hang)
signal.signal(signal.SIGTERM, lambda *_: os._exit(int(os.environ.get('EXIT', 0))))
class App(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        while os.path.exists(hang): time.sleep(1)
        self.send_response(200); self.send_header('Content-Length', '0'); self.end_headers()
    def log_message(self, *_): pass
http.server.ThreadingHTTPServer(('127.0.0.1', port), App).serve_forever()
";

/// A cgroup with a runtime in it, and a daemon that looks only there.
struct Host {
    daemon: Daemon,
    cgroup: PathBuf,
    runtime: Option<Process>,
}

impl Host {
    fn new(heal: &str) -> Self {
        let name = format!("sre-runtime-{:x}", fastrand::u64(..));
        let cgroup = sre_capture::cgroup_root().unwrap().join(name);
        fs::create_dir(&cgroup).unwrap();
        let daemon = Daemon::prepare(&format!(
            "mode = 'auto'\n[discover]\nheal = {heal}\n[probe]\nrequired = true\ncgroup = {cgroup:?}\n\
             [policy]\npatience = '3s'\nverify = '3s'\naction_timeout = '5s'"
        ));
        fs::write(daemon.path("app.py"), APP).unwrap();
        Self {
            daemon,
            cgroup,
            runtime: None,
        }
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(&self.daemon.folder);
        shell
            .env("CGROUP", &self.cgroup)
            .env_remove("DBUS_SESSION_BUS_ADDRESS");
        shell.envs(["HOME", "XDG_RUNTIME_DIR"].map(|it| (it, self.daemon.folder.path())));
        shell
    }

    fn start(&mut self, script: &str) {
        let mut shell = self.shell(&format!("echo 0 >$CGROUP/cgroup.procs && exec {script}"));
        self.runtime = Some(Process(shell.spawn().unwrap()));
    }

    async fn run(&self, script: &str) -> String {
        let output = tokio::process::Command::from(self.shell(script))
            .output()
            .await;
        String::from_utf8(output.unwrap().stdout)
            .unwrap()
            .trim()
            .into()
    }

    fn touch(&self, fault: &str, address: SocketAddr) {
        fs::write(self.daemon.path(&format!("{fault}-{}", address.port())), "").unwrap();
    }

    async fn service(&self, name: &str, is: impl Fn(&Value) -> bool) -> Value {
        until(name, async || {
            let services = self.daemon.get("/services").await;
            (services.as_array()?.iter())
                .find(|it| it["name"] == name && is(it))
                .cloned()
        })
        .await
    }

    async fn state(&self, name: &str, state: &str) {
        self.service(name, |it| it["state"] == state).await;
    }

    /// Once it has served for long enough to have a baseline.
    async fn settle(&self, name: &str) {
        let sql = format!(
            "SELECT count(*) > 11 AS has FROM service_series WHERE service = '{name}' AND requests > 0"
        );
        until("its traffic", async || {
            (self.daemon.sql(&sql).await[0]["has"] == true).then_some(())
        })
        .await;
    }

    async fn incidents_of(&self, name: &str) -> Vec<Value> {
        let all = self.daemon.get("/incidents").await;
        let all = all.as_array().unwrap().iter();
        all.filter(|it| it["root_cause"] == name).cloned().collect()
    }

    async fn incident(&self, name: &str, is: impl Fn(&Value) -> bool) -> Value {
        until(name, async || {
            self.incidents_of(name).await.into_iter().find(&is)
        })
        .await
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        fs::write(self.cgroup.join("cgroup.kill"), "1").ok();
        self.runtime.take();
        let remove = "for try in 1 2 3 4 5; do find $CGROUP -depth -type d -delete && break; sleep 0.2; done";
        self.shell(remove).output().ok();
    }
}
