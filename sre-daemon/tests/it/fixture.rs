//! A real daemon with a configuration of the test's own, and small servers for it to watch and call.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use sre_store::Contact;
use tempfile::TempDir;

pub const TOKEN: &str = "token-of-the-tests";
pub const READ_TOKEN: &str = "read-token-of-the-tests";
pub const SECRET: &str = "secret-of-the-tests";
/// The machine's own runtimes are none of a test's business.
pub const NO_RUNTIMES: [(&str, &str); 3] = [
    ("DOCKER_HOST", ""),
    ("CONTAINER_HOST", ""),
    ("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/nonexistent"),
];
pub const PATIENCE: Duration = Duration::from_secs(120);

pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    shop::wait_until(what, PATIENCE, async || Ok(check().await))
        .await
        .unwrap()
}

/// Never the same twice, and below the ports that the kernel may give to another socket meanwhile.
pub fn free_address() -> SocketAddr {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(12_000..17_000).into());
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .map(|port| SocketAddr::from(([127, 0, 0, 1], port)))
        .find(|address| std::net::TcpListener::bind(address).is_ok())
        .unwrap()
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub struct Daemon {
    pub process: Option<Process>,
    pub address: SocketAddr,
    pub folder: TempDir,
    pub environment: Vec<(&'static str, String)>,
}

impl Daemon {
    /// `config` may leave out `listen` and `[probe]`, which is then off.
    pub fn prepare(config: &str) -> Self {
        let daemon = Self {
            process: None,
            address: ([127, 0, 0, 1], 0).into(),
            folder: tempfile::tempdir().unwrap(),
            environment: Vec::new(),
        };
        daemon.configure(config);
        daemon
    }

    pub async fn start(config: &str) -> Self {
        let mut daemon = Self::prepare(config);
        daemon.launch().await;
        daemon
    }

    pub fn configure(&self, config: &str) {
        let listen = if config.contains("listen =") {
            ""
        } else {
            "listen = '127.0.0.1:0'"
        };
        let probe = if config.contains("[probe]") {
            ""
        } else {
            "[probe]\nenabled = false"
        };
        // The default could be the history of a daemon that is installed on this machine.
        let data_dir = if config.contains("data_dir") {
            ""
        } else {
            "data_dir = 'data'\n"
        };
        fs::write(
            self.path("sre.toml"),
            format!("{data_dir}{listen}\n{config}\n{probe}\n"),
        )
        .unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sre-daemon"));
        command
            .arg("--config")
            .arg(self.path("sre.toml"))
            .args(arguments)
            .envs(NO_RUNTIMES)
            // The machine's load would change decisions. The folder is empty unless a test fills it.
            .env("SRE_PRESSURE_DIR", self.path("pressure"))
            .envs(self.environment.iter().cloned())
            .current_dir(self.folder.path());
        command
    }

    pub async fn launch(&mut self) {
        self.launch_as(None).await;
    }

    pub async fn launch_as(&mut self, user: Option<u32>) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("log"))
            .unwrap();
        let mut command = self.command(&["run", "--log-format", "json"]);
        if let Some(user) = user {
            // The user may be unable to enter the checkout.
            let library = Path::new(env!("DUCKDB_LIB_DIR")).join("libduckdb.so");
            fs::copy(library, self.path("libduckdb.so")).unwrap();
            fs::copy(env!("CARGO_BIN_EXE_sre-daemon"), self.path("sre-daemon")).unwrap();
            std::os::unix::fs::chown(self.folder.path(), Some(user), Some(user)).unwrap();
            let arguments: Vec<_> = command.get_args().map(ToOwned::to_owned).collect();
            command = Command::new(self.path("sre-daemon"));
            command.args(arguments).uid(user).gid(user);
        }
        command
            .env("SRE_TOKEN", TOKEN)
            .env("SRE_READ_TOKEN", READ_TOKEN)
            .env("TEST_SECRET", SECRET)
            .stderr(log);
        fs::remove_file(self.path("data/contact.json")).ok();
        self.process = Some(Process(command.spawn().unwrap()));
        self.address = until("the daemon to start", async || {
            assert!(
                self.process.as_mut()?.0.try_wait().unwrap().is_none(),
                "the daemon ended"
            );
            Some(Contact::read(&self.path("data")).ok()?.address)
        })
        .await;
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }

    pub async fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        let mut process = self.process.take().unwrap();
        assert!(
            until("the daemon to stop", async || process.0.try_wait().unwrap())
                .await
                .success()
        );
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub async fn cli(&self, arguments: &[&str]) -> Output {
        tokio::process::Command::from(self.command(arguments))
            .output()
            .await
            .unwrap()
    }

    pub async fn says(&self, arguments: &[&str]) -> String {
        let output = self.cli(arguments).await;
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    pub async fn complains(&self, arguments: &[&str]) -> String {
        let output = self.cli(arguments).await;
        assert_eq!(output.status.code(), Some(1), "{arguments:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    pub async fn sql(&self, query: &str) -> Value {
        serde_json::from_str(&self.says(&["sql", query, "--format", "json"]).await).unwrap()
    }

    /// Without a token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_built_in_root_certs(false)
            .build()
            .unwrap();
        client.request(method, format!("http://{}{path}", self.address))
    }

    pub async fn text(&self, path: &str) -> String {
        let response = self
            .request(Method::GET, path)
            .bearer_auth(TOKEN)
            .send()
            .await
            .unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path).await).unwrap()
    }

    pub async fn post(&self, path: &str, token: &str, body: &Value) -> (u16, Value) {
        let response = self
            .request(Method::POST, path)
            .bearer_auth(token)
            .json(body)
            .send()
            .await
            .unwrap();
        (
            response.status().as_u16(),
            response.json().await.unwrap_or_default(),
        )
    }

    /// The newest incident, once it is in this state.
    pub async fn incident_in(&self, state: &str) -> Value {
        until(state, async || {
            self.get("/incidents")
                .await
                .get(0)
                .filter(|newest| newest["state"] == state)
                .cloned()
        })
        .await
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{}", self.log());
        }
    }
}

pub async fn serve(app: axum::Router) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { axum::serve(listener, app).await });
    address
}

/// A service that is broken for as long as a file exists, so that `rm` is a restart that cures it.
pub struct Patient {
    pub address: SocketAddr,
    folder: TempDir,
}

impl Patient {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fault = folder.path().join("fault");
        let answer = async move || {
            if fault.exists() {
                StatusCode::INTERNAL_SERVER_ERROR
            } else {
                StatusCode::OK
            }
        };
        Self {
            address: serve(axum::Router::new().fallback(answer)).await,
            folder,
        }
    }

    pub fn fault(&self) -> PathBuf {
        self.folder.path().join("fault")
    }

    /// Once the daemon has seen it well, since what never worked is not restarted.
    pub async fn fall_ill(&self, daemon: &Daemon) {
        let mut well_at = BTreeSet::new();
        until("a few polls to pass", async || {
            let overview = daemon.get("/overview").await;
            let second = overview["time"].as_str()?.get(..19)?.to_owned();
            well_at.extend((overview["services"][0]["state"] == "healthy").then_some(second));
            (well_at.len() > 2).then_some(())
        })
        .await;
        fs::write(self.fault(), "").unwrap();
    }

    pub fn watched(&self) -> String {
        format!(
            "[[service]]\nname = 'web'\naddress = '{}'\nhealth = '/health'\n",
            self.address
        )
    }

    pub fn curable(&self) -> String {
        format!(
            "{}restart = {{ command = ['rm', {:?}] }}\n",
            self.watched(),
            self.fault()
        )
    }
}

#[derive(Clone)]
pub struct Call {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub bytes: Bytes,
}

/// Stands in for a hosted API. It plays its script, in which None is silence, and then answers 200.
#[derive(Clone)]
pub struct Mock {
    pub address: SocketAddr,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Mock {
    pub async fn start(script: impl IntoIterator<Item = Option<Response>>) -> Self {
        let script = Arc::new(Mutex::new(VecDeque::from_iter(script)));
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let seen = calls.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, bytes: Bytes| {
            let body = serde_json::from_slice(&bytes).unwrap_or_default();
            seen.lock().unwrap().push(Call {
                path: uri.path_and_query().unwrap().to_string(),
                headers,
                body,
                bytes,
            });
            let next = script.lock().unwrap().pop_front();
            match next {
                Some(Some(response)) => response,
                Some(None) => std::future::pending().await,
                None => StatusCode::OK.into_response(),
            }
        };
        Self {
            address: serve(axum::Router::new().fallback(answer)).await,
            calls,
        }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }
}

pub fn reply(response: impl IntoResponse) -> Option<Response> {
    Some(response.into_response())
}

/// Each action as `action service outcome`.
pub fn actions(incident: &Value) -> Vec<String> {
    let words = |attempt: &Value| {
        ["action", "service", "outcome"]
            .map(|key| attempt[key].as_str().unwrap())
            .join(" ")
    };
    incident["actions"]
        .as_array()
        .unwrap()
        .iter()
        .map(words)
        .collect()
}

/// The fenced blocks of one language in a page of the manual.
pub fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
