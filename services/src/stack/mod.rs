//! The daemon, the gateway, the shop and its traffic, in a cgroup and a folder of their own.

mod cgroup;
mod config;
mod keep;
mod ollama;
mod ports;
mod redis;
mod remote;

use std::fs::{self, File, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User};

pub use self::cgroup::reap;
pub(crate) use self::cgroup::{Cgroup, PREFIX};
pub(crate) use self::keep::give_to_user;
pub use self::keep::prepare_to_keep;
use self::ports::Addresses;
pub use self::ports::Ports;
pub use self::redis::REDIS;
use crate::SERVICES;
use crate::http::Client;
use crate::service::SECRET_VARIABLE;
use crate::service::files::{SPOOL, SPOOL_BYTES};

const START_DEADLINE: Duration = Duration::from_secs(60);
const STOP_DEADLINE: Duration = Duration::from_secs(30);
const REQUEST_DEADLINE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// The daemon decides once a second, and each look may cost it a query.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, Clone)]
pub struct Programs {
    pub daemon: PathBuf,
    pub shop: PathBuf,
}

impl Programs {
    /// `sre-daemon` and `shop` in the folder of `program`, which is either of them.
    pub fn beside(program: impl AsRef<Path>) -> Self {
        let sibling = |name| program.as_ref().with_file_name(name);
        Self {
            daemon: sibling("sre-daemon"),
            shop: sibling("shop"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Options {
    pub ports: Ports,
    /// `observe`, `approve` or `auto`.
    pub mode: String,
    /// Laid over the configuration: tables merge key by key, and `[[service]]` entries by name.
    pub extra_toml: String,
    /// Further environment of the daemon.
    pub env: Vec<(String, String)>,
    /// Orders a second. The bottleneck's capacity follows it.
    pub rate: u32,
    pub bursty: bool,
    /// Puts a real `redis-server` behind inventory.
    pub redis: bool,
    /// What a surge overloads: `orders`, `inventory` or `notification`.
    pub bottleneck: &'static str,
    /// The folder that `cargo xtask setup --llm` made, to diagnose with a real model.
    pub ollama: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            ports: Ports::Free,
            mode: "auto".into(),
            extra_toml: String::new(),
            env: Vec::new(),
            rate: 100,
            bursty: false,
            redis: false,
            bottleneck: "inventory",
            ollama: None,
        }
    }
}

/// Needs root. Dropping it ends its processes and removes its cgroup and its folder.
pub struct Stack {
    options: Options,
    folder: PathBuf,
    cgroup: Cgroup,
    addresses: Addresses,
    token: String,
    secret: String,
    daemon_client: Client,
    chaos_client: Client,
    daemon: Option<Child>,
    helpers: Vec<Child>,
    redis: Option<Pid>,
}

impl Stack {
    /// Returns once the daemon is up and orders are succeeding.
    pub async fn start(programs: &Programs, options: Options) -> Result<Self> {
        let addresses = Addresses::claim(options.ports)?;
        // Not in the checkout, which the shop's user may be unable to enter.
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
        install(programs, folder.path())?;
        let cgroup = Cgroup::create(&programs.shop, folder.path())?;
        mount_spools(folder.path())?;
        let (token, secret) = (random_secret()?, random_secret()?);
        let client = Client::new(REQUEST_DEADLINE);
        let mut stack = Self {
            daemon_client: client.clone().with_bearer(&token),
            chaos_client: client.with_bearer(&secret),
            folder: folder.keep(),
            options,
            cgroup,
            addresses,
            token,
            secret,
            daemon: None,
            helpers: Vec::new(),
            redis: None,
        };
        let config = config::render(
            &stack.options,
            &stack.folder,
            &stack.cgroup.path,
            &stack.addresses,
        )?;
        fs::write(stack.config_file(), config)?;
        if let Some(folder) = stack.options.ollama.clone() {
            stack.start_ollama(&folder).await?;
        }
        if stack.options.redis {
            stack.start_redis().await?;
        }
        stack.start_daemon().await?;
        stack
            .start_traffic()
            .await
            .map_err(|error| stack.with_log(error))?;
        Ok(stack)
    }

    /// Returns once the daemon's `/health` is 200.
    pub async fn start_daemon(&mut self) -> Result<()> {
        ensure!(
            self.daemon_exit()?.is_some() || self.daemon.is_none(),
            "the daemon is running"
        );
        let mut daemon = self.cgroup.command(self.folder.join("bin/sre-daemon"));
        daemon.arg("run").arg("--config").arg(self.config_file());
        daemon
            .env("SRE_TOKEN", &self.token)
            .envs(self.options.env.iter().cloned());
        self.daemon = Some(self.spawn_logged(daemon, "daemon")?);
        let started = wait_until("the daemon to start", START_DEADLINE, async || {
            if let Some(status) = self.daemon_exit()? {
                return Ok(Some(Err(anyhow!("the daemon ended at once: {status}"))));
            }
            self.get("/health").await?.success().map(|_| Some(Ok(())))
        });
        started
            .await
            .flatten()
            .map_err(|error| self.with_log(error))
    }

    /// SIGTERM. The shop, the gateway and the traffic go on.
    pub async fn stop_daemon(&mut self) -> Result<ExitStatus> {
        if self.daemon_exit()?.is_none() {
            let daemon = self.daemon.as_ref().context("the daemon is not running")?;
            kill(Pid::from_raw(daemon.id().try_into()?), Signal::SIGTERM)?;
        }
        wait_until("the daemon to stop", STOP_DEADLINE, async || {
            self.daemon_exit()
        })
        .await
    }

    /// How the daemon ended, if it has.
    pub fn daemon_exit(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self
            .daemon
            .as_mut()
            .map(Child::try_wait)
            .transpose()?
            .flatten())
    }

    /// `sre-daemon ARGUMENTS --config FILE`, with the token.
    pub fn cli(&self, arguments: &[&str]) -> Command {
        let mut cli = Command::new(self.folder.join("bin/sre-daemon"));
        cli.args(arguments)
            .arg("--config")
            .arg(self.config_file())
            .env("SRE_TOKEN", &self.token);
        cli
    }

    /// Holds `sre.toml`, `bin`, `data`, `logs` and `shop`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn config_file(&self) -> PathBuf {
        self.folder.join("sre.toml")
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The address of `daemon`, `gateway`, `traffic` or one of [`SERVICES`].
    pub fn address(&self, name: &str) -> SocketAddr {
        self.addresses.of(name)
    }

    pub fn daemon_log(&self) -> String {
        fs::read_to_string(self.folder.join("logs/daemon.log")).unwrap_or_default()
    }

    /// Adds the end of the daemon's log to an error, since the log goes with the stack.
    pub fn with_log(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow!("{error:#}\n{}", self.log_tail())
    }

    fn log_tail(&self) -> String {
        let log = self.daemon_log();
        let lines: Vec<&str> = log.lines().collect();
        format!(
            "The daemon's log ends:\n{}",
            lines[lines.len().saturating_sub(60)..].join("\n")
        )
    }

    async fn start_traffic(&mut self) -> Result<()> {
        for name in ["orders-1", "orders-2", "gateway"] {
            let url = format!("http://{}/checkout", self.address(name));
            let client = Client::new(REQUEST_DEADLINE);
            let serves = async || client.get(&url).await?.success().map(Some);
            wait_until(&format!("{name} to serve"), START_DEADLINE, serves).await?;
        }
        let mut traffic = self.cgroup.command(self.folder.join("bin/shop"));
        traffic
            .arg("traffic")
            .args(self.options.bursty.then_some("--bursty"));
        traffic.arg(format!("--rate={}", self.options.rate));
        // Failed orders are routine here, and a backtrace for each is costly.
        traffic.env("RUST_LIB_BACKTRACE", "0");
        traffic.arg(format!("--target={}", self.address("gateway")));
        traffic.arg(format!("--listen={}", self.address("traffic")));
        let child = self.spawn_logged(traffic, "traffic")?;
        self.helpers.push(child);
        let flows = async || Ok((self.traffic().await?.ok > 0).then_some(()));
        wait_until("the first order", START_DEADLINE, flows).await
    }

    fn spawn_logged(&self, mut command: Command, name: &str) -> Result<Child> {
        let log = self.folder.join(format!("logs/{name}.log"));
        let log = File::options().create(true).append(true).open(log)?;
        command
            .env(SECRET_VARIABLE, &self.secret)
            .current_dir(&self.folder);
        command.stdout(log.try_clone()?).stderr(log);
        command
            .spawn()
            .with_context(|| format!("cannot start {name}"))
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.log_tail());
        }
        for child in self.daemon.iter_mut().chain(&mut self.helpers) {
            // Whatever this misses ends with the cgroup.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// Tries `check`, ever more rarely, until it gives a value. An error means "not yet".
pub async fn wait_until<T>(
    what: &str,
    patience: Duration,
    mut check: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        let cause = match check().await {
            Ok(Some(value)) => return Ok(value),
            Ok(None) => String::new(),
            Err(error) => format!(": {error:#}"),
        };
        ensure!(
            began.elapsed() < patience,
            "waited {patience:?} for {what}{cause}"
        );
        tokio::time::sleep((began.elapsed() / 4).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
    }
}

/// Lays out a stack's folder, with copies of the programs that any user may run.
pub(crate) fn install(programs: &Programs, folder: &Path) -> Result<()> {
    let make = |name: &str| {
        fs::create_dir_all(folder.join(name))?;
        fs::set_permissions(folder.join(name), Permissions::from_mode(0o755))
    };
    ["", "bin", "logs", "shop"].into_iter().try_for_each(make)?;

    // Under plain `cargo test` the library is only where the linker was told to look.
    let library = [
        programs.daemon.parent().map(PathBuf::from),
        env::var_os("DUCKDB_LIB_DIR").map(PathBuf::from),
    ]
    .into_iter()
    .find_map(|place| Some(place?.join("libduckdb.so")).filter(|file| file.exists()));
    // Copied by another process: a file that any thread here holds open for writing cannot be run.
    let mut copy = Command::new("install");
    copy.arg("--mode=755")
        .args([&programs.daemon, &programs.shop])
        .args(library);
    succeed(copy.arg(folder.join("bin")))
        .context("build both programs first: cargo build -p sre-daemon -p shop")?;

    let user = shop_user()?;
    for name in SERVICES {
        let state = folder.join("shop").join(name);
        fs::create_dir(&state)?;
        chown(state, Some(user.uid.as_raw()), None).context("running the shop needs root")?;
    }
    Ok(())
}

/// The cgroup's reaper takes them off again.
pub(crate) fn mount_spools(folder: &Path) -> Result<()> {
    let options = format!("size={SPOOL_BYTES},mode=700,uid={}", shop_user()?.uid);
    spools(folder).try_for_each(|spool| {
        fs::create_dir(&spool)?;
        succeed(
            Command::new("mount")
                .args(["-t", "tmpfs", "-o", &options, "tmpfs"])
                .arg(spool),
        )
    })
}

fn spools(folder: &Path) -> impl Iterator<Item = PathBuf> {
    SERVICES
        .into_iter()
        .map(|name| folder.join("shop").join(name).join(SPOOL))
}

fn shop_user() -> Result<User> {
    User::from_name(config::USER)?.context("there is no user `nobody`")
}

pub(crate) fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

pub(crate) fn random_secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    Ok(hex::encode(bytes))
}
