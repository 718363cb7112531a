//! A remedy's command runs under a process of its own, which outlives the daemon. That process keeps
//! the timeout, and leaves the result in the order's [`Slot`].

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};
use serde::{Deserialize, Serialize};
use sre_capture::Address;
use sre_model::Failure;

use super::slot::Slot;
use super::{Target, failed};
use crate::config::command::{self, CommandError, Running};

/// The hidden subcommand.
pub const RUN_COMMAND: &str = "run-command";
/// In the environment, since a command's `pkill -f` would match the runner's arguments.
const JOB: &str = "SRE_JOB";
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Job {
    words: Vec<String>,
    timeout: Duration,
    /// These three tell the service's own processes.
    ports: Vec<u16>,
    sockets: Vec<PathBuf>,
    pidfile: Option<PathBuf>,
}

/// The daemon's side.
pub async fn run(words: &[String], input: &[u8], target: &Target<'_>) -> Result<(), Failure> {
    let (service, config) = (target.service, &target.inventory.config);
    let mut job = Job {
        words: words.into(),
        timeout: config.policy.action_timeout,
        ports: Vec::new(),
        sockets: Vec::new(),
        pidfile: service.place.pidfile.clone(),
    };
    service.addresses().for_each(|address| match address {
        Address::Tcp(address) => job.ports.push(address.port()),
        Address::Unix(path) => job.sockets.push(path.clone()),
    });
    let ended = async {
        let mut runner = command::prepared("/proc/self/exe", input, config)?;
        runner.arg0("sre-daemon").arg(RUN_COMMAND).process_group(0);
        runner.env(JOB, serde_json::to_string(&job)?);
        runner.stdout(target.slot.share()?).stderr(Stdio::null());
        anyhow::Ok(runner.status().await?)
    };
    match (ended.await).context("cannot start the command's runner") {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => target.slot.result(),
        Err(error) => Err(failed(error)),
    }
}

/// The runner's side. Its standard input is the command's, and its standard output is the slot.
pub async fn run_command() -> anyhow::Result<ExitCode> {
    let job: Job = serde_json::from_str(&std::env::var(JOB)?)?;
    let result = job.attend().await.map_err(|error| error.to_string());
    std::io::stdout().write_all(&Slot::line(&result)?).ok();
    Ok(ExitCode::from(u8::from(result.is_err())))
}

impl Job {
    /// A command that has become the service, or waits for it as its parent, has done its work.
    async fn attend(&self) -> Result<(), CommandError> {
        let mut command = tokio::process::Command::new(self.words.first().map_or("", |it| it));
        command.args(self.words.iter().skip(1)).env_remove(JOB);
        let (mut running, began) = (Running::start(command)?, Instant::now());
        let leader = running.pid.as_raw();
        loop {
            let left = self.timeout.saturating_sub(began.elapsed());
            if let Some(status) = running.wait(left.min(LOOK_EVERY)).await {
                return running.result(status).map(drop);
            }
            // A script that has started the service may have more to do, so it gets all its time.
            let is_overdue = left <= LOOK_EVERY;
            if Process::new(leader).is_ok_and(|it| self.is_service(&it))
                || is_overdue && group(leader).any(|it| self.is_service(&it))
            {
                running.leave();
                return Ok(());
            }
            if is_overdue {
                return Err(running.kill(self.timeout));
            }
        }
    }

    fn is_service(&self, process: &Process) -> bool {
        let mut pids = self.pidfile.iter().flat_map(std::fs::read_to_string);
        if pids.any(|text| text.lines().next().map(str::trim) == Some(&process.pid.to_string())) {
            return true;
        }
        let descriptors = process.fd().into_iter().flatten().flatten();
        let held = BTreeSet::from_iter(descriptors.filter_map(|it| match it.target {
            FDTarget::Socket(inode) => Some(inode),
            _ => None,
        }));
        let on_port = || {
            let mut sockets = [process.tcp(), process.tcp6()]
                .into_iter()
                .flatten()
                .flatten();
            sockets.any(|it| {
                it.state == TcpState::Listen
                    && held.contains(&it.inode)
                    && self.ports.contains(&it.local_address.port())
            })
        };
        let on_path = || {
            let mut sockets = process.unix().into_iter().flatten();
            sockets.any(|it| {
                held.contains(&it.inode) && it.path.is_some_and(|it| self.sockets.contains(&it))
            })
        };
        !held.is_empty() && (on_port() || on_path())
    }
}

fn group(leader: i32) -> impl Iterator<Item = Process> {
    let processes = procfs::process::all_processes().into_iter().flatten();
    (processes.flatten()).filter(move |it| it.stat().is_ok_and(|stat| stat.pgrp == leader))
}
