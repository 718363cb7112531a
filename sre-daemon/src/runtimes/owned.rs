//! Processes that the daemon starts. They outlive it, and the next daemon adopts them.

use std::fs::{self, DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use async_trait::async_trait;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, User};

use super::{Identity, Job, Runtime};
use crate::config::{Config, Run, Service};

/// How long a process gets after SIGTERM, and again after SIGKILL.
const STOP_TIME: Duration = Duration::from_secs(3);
/// A longer log is set aside at the next start.
const MAX_LOG_BYTES: u64 = 16 << 20;
const RECORD_BYTES: usize = 256;

async fn wait_for_end(process: &Identity) {
    let ended = async {
        while process.group_lives() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(STOP_TIME, ended).await.ok();
}

pub struct Owned<'a> {
    pub config: &'a Config,
    pub service: &'a Service,
}

#[async_trait]
impl Runtime for Owned<'_> {
    async fn carry_out(&self, _: &Job) -> anyhow::Result<()> {
        self.stop().await?;
        self.start()
    }
}

impl Owned<'_> {
    fn file(&self, ending: &str) -> PathBuf {
        self.config.run_file(&self.service.name, ending)
    }

    fn recorded(&self) -> Option<Identity> {
        Identity::recorded(self.config, &self.service.name)
    }

    pub fn is_running(&self) -> bool {
        self.recorded().is_some_and(|it| it.is_running())
    }

    pub async fn stop(&self) -> anyhow::Result<()> {
        let Some(recorded) = self.recorded().filter(Identity::group_lives) else {
            return Ok(());
        };
        let group = Pid::from_raw(recorded.pid);
        killpg(group, Signal::SIGTERM).ok();
        // A stopped process would never see the signal.
        killpg(group, Signal::SIGCONT).ok();
        wait_for_end(&recorded).await;
        killpg(group, Signal::SIGKILL).ok();
        wait_for_end(&recorded).await;
        if recorded.group_lives() {
            bail!("process {} does not end, even after SIGKILL", recorded.pid);
        }
        Ok(())
    }

    pub fn start(&self) -> anyhow::Result<()> {
        let run = self.recipe()?;
        let [program, arguments @ ..] = &run.command[..] else {
            bail!("the command is empty")
        };
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.config.data_dir.join("run"))?;
        if fs::metadata(self.file("log")).is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
            fs::rename(self.file("log"), self.file("log.1"))?;
        }
        let log = OpenOptions::new()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(self.file("log"))?;
        let passed = run.pass_env.iter().map(String::as_str).chain(["PATH"]);
        let mut command = tokio::process::Command::new(program);
        command
            .args(arguments)
            .current_dir(
                self.config
                    .folder()
                    .join(run.dir.as_deref().unwrap_or("".as_ref())),
            )
            .env_clear()
            .envs(passed.filter_map(|name| Some((name, std::env::var_os(name)?))))
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0);
        if let Some(user) = run.user.as_deref().map(user_named).transpose()? {
            command
                .uid(user.uid.as_raw())
                .gid(user.gid.as_raw())
                .env("HOME", &user.dir)
                .env("USER", &user.name);
        }
        let mut child = command
            .envs(&run.env)
            .spawn()
            .with_context(|| format!("cannot start {program}"))?;
        let identity = child.id().and_then(|pid| Identity::of(pid as i32));
        tokio::spawn(async move { child.wait().await });
        let identity = identity.with_context(|| {
            format!(
                "{program} ended at once; see {}",
                self.file("log").display()
            )
        })?;
        // It overwrites the last record in place, for which a full disk has room.
        let record = format!("{:RECORD_BYTES$}", serde_json::to_string(&identity)?);
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(false);
        let file = options.open(self.file("json"))?;
        Ok(file.write_all_at(record.as_bytes(), 0)?)
    }

    fn recipe(&self) -> anyhow::Result<Run> {
        let (Some(gateway), Some(listen)) = (
            &self.service.balancing.gateway,
            self.service.place.tcp_address(),
        ) else {
            return self
                .service
                .remedies
                .run
                .clone()
                .context("the daemon does not run this service");
        };
        let state_dir = self.config.gateway_dir(&self.service.name);
        DirBuilder::new()
            .recursive(true)
            .mode(0o711)
            .create(&state_dir)?;
        if let Some(user) = gateway.user.as_deref().map(user_named).transpose()? {
            nix::unistd::chown(&state_dir, Some(user.uid), Some(user.gid))?;
        }
        let upstreams = gateway.upstreams.iter().filter_map(|name| {
            Some(sre_gateway::Upstream {
                name: name.clone(),
                address: self
                    .config
                    .services
                    .iter()
                    .find(|it| it.name == *name)?
                    .place
                    .reachable_address()?,
            })
        });
        let settings = serde_json::to_string(&sre_gateway::Config {
            listen,
            upstreams: upstreams.collect(),
            state_dir,
        })?;
        // After an upgrade the kernel marks the old binary's path, and the new one stands there.
        let program = std::env::current_exe()?
            .to_string_lossy()
            .trim_end_matches(" (deleted)")
            .to_owned();
        Ok(Run {
            command: vec![program, "gateway".into(), settings],
            user: gateway.user.clone(),
            dir: Some("/".into()),
            ..Run::default()
        })
    }
}

pub fn user_named(name: &str) -> anyhow::Result<User> {
    User::from_name(name)?.with_context(|| {
        format!("there is no user called {name}; correct `user`, or add the account")
    })
}
