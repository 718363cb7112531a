//! A command of the user's, which may turn into the service that it starts.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};
use serde::{Deserialize, Serialize};
use sre_capture::Address;

use super::{Job, Runtime};
use crate::config::Service;
use crate::config::command::Running;

/// How a runner gets its task. A command's `pkill -f` would match the runner's arguments.
pub const TASK_VARIABLE: &str = "SRE_JOB";
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct Command {
    words: Vec<String>,
    /// These three tell the service's own processes.
    ports: Vec<u16>,
    sockets: Vec<PathBuf>,
    pidfile: Option<PathBuf>,
}

#[async_trait]
impl Runtime for Command {
    /// A command that has become the service, or waits for it as its parent, has done its work.
    async fn carry_out(&self, job: &Job) -> anyhow::Result<()> {
        let mut command = tokio::process::Command::new(self.words.first().map_or("", |it| it));
        command
            .args(self.words.iter().skip(1))
            .env_remove(TASK_VARIABLE);
        let (mut running, began) = (Running::start(command)?, Instant::now());
        let leader = running.pid.as_raw();
        loop {
            let left = job.timeout.saturating_sub(began.elapsed());
            if let Some(status) = running.wait(left.min(LOOK_EVERY)).await {
                return Ok(running.result(status).map(drop)?);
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
                return Err(running.kill(job.timeout).into());
            }
        }
    }
}

impl Command {
    pub fn new(words: &[String], service: &Service) -> Self {
        let (mut ports, mut sockets) = (Vec::new(), Vec::new());
        service.addresses().for_each(|address| match address {
            Address::Tcp(address) => ports.push(address.port()),
            Address::Unix(path) => sockets.push(path.clone()),
        });
        Self {
            words: words.into(),
            ports,
            sockets,
            pidfile: service.place.pidfile.clone(),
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
