//! supervisord, by XML-RPC on its socket. That has no events, so it is asked now and then, and at
//! each tick while one of its programs is in trouble.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use procfs::process::Process;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_xmlrpc::{Error, Value};
use sre_model::{Action, Ending};

use super::{ANSWER_TIME, Api, Job, Link, Runtime, State, Workload};
use crate::config::Handle;
use crate::support::outbound;

const ASK_EVERY: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: usize = 8 << 20;
/// It decides within a second whether to start a program again, and counts in whole ones.
const DECIDES_WITHIN_SECONDS: i64 = 2;

/// Its faults that are no failure here.
const SHUTDOWN_STATE: i32 = 6;
const ALREADY_STARTED: i32 = 60;
const NOT_RUNNING: i32 = 70;

pub struct Supervisord(pub PathBuf);

#[derive(Deserialize)]
struct Program {
    name: String,
    group: String,
    statename: String,
    pid: i32,
    start: i64,
    stop: i64,
    now: i64,
    exitstatus: i32,
    stdout_logfile: String,
    stderr_logfile: String,
}

/// The program that this child of a supervisord is.
pub fn handle_of(supervisord: i32, child: i32) -> Option<Handle> {
    let held: HashSet<u64> = sre_capture::sockets_of(supervisord as u32)
        .map(|it| it.1)
        .collect();
    let process = Process::new(supervisord).ok()?;
    let mut bound = process
        .unix()
        .ok()?
        .into_iter()
        .filter(|it| held.contains(&it.inode));
    // It binds `PATH.PID`, and then links that to the path.
    let socket = process
        .cwd()
        .ok()?
        .join(bound.find_map(|it| it.path)?.with_extension(""));
    Some(Handle::Supervisord {
        socket: socket.canonicalize().ok()?,
        program: by_pid(child),
    })
}

fn by_pid(pid: i32) -> String {
    format!("process {pid}")
}

impl Supervisord {
    /// None if it answers with the `harmless` fault.
    async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        arguments: Vec<Value>,
        harmless: i32,
        time: Duration,
    ) -> anyhow::Result<Option<T>> {
        let client = outbound::at_socket(outbound::direct(), Some(&self.0));
        let request = (client
            .tls_built_in_root_certs(false)
            .timeout(time)
            .build()?)
        .post("http://localhost/RPC2")
        .body(serde_xmlrpc::request_to_string(
            &format!("supervisor.{method}"),
            arguments,
        )?);
        let reply = request
            .send()
            .await
            .map_err(|it| anyhow!(outbound::describe(it)))?;
        ensure!(
            reply.status() != 401,
            "its socket wants a password; remove that from [unix_http_server]"
        );
        let body = outbound::body(reply.error_for_status()?, MAX_REPLY_BYTES).await?;
        match serde_xmlrpc::response_from_str(&String::from_utf8(
            body.context("its reply is over 8 MiB")?,
        )?) {
            Err(Error::Fault(fault)) if fault.fault_code == harmless => Ok(None),
            reply => Ok(Some(reply?)),
        }
    }

    /// It takes its socket away when it is shut down, and leaves it if it crashes.
    async fn workloads(&self) -> anyhow::Result<Vec<Workload>> {
        let Ok(socket) = self.0.symlink_metadata() else {
            return Ok(Vec::new());
        };
        ensure!(
            !socket.is_symlink(),
            "{} is a link; name the socket itself",
            self.0.display()
        );
        let programs =
            self.call::<Vec<Program>>("getAllProcessInfo", Vec::new(), SHUTDOWN_STATE, ANSWER_TIME);
        let programs = programs.await?.unwrap_or_default().into_iter();
        Ok(programs.map(|it| self.workload(it, socket.uid())).collect())
    }

    fn workload(&self, it: Program, user: u32) -> Workload {
        let state = match &*it.statename {
            "RUNNING" => State::Running,
            "STOPPING" => State::Stopping,
            "STOPPED" => State::Stopped,
            "STARTING" | "BACKOFF" => State::Starting,
            "EXITED" if it.now - it.stop < DECIDES_WITHIN_SECONDS => State::Starting,
            _ => State::Ended,
        };
        let own_name = format!("{}:{}", it.group, it.name);
        // `numprocs` makes a group of `web_00`, `web_01` and so on.
        let number = it.name.strip_prefix(&it.group);
        let is_replica =
            number.is_some_and(|it| it.trim_start_matches(['_', '-']).parse::<u32>().is_ok());
        let name = number.map_or_else(|| format!("{}-{}", it.group, it.name), |_| it.name.clone());
        let handle = Handle::Supervisord {
            socket: self.0.clone(),
            program: own_name.clone(),
        };
        // Any user can run a supervisord, and have it name any file.
        let may_read = |file: &PathBuf| {
            file.symlink_metadata()
                .is_ok_and(|it| it.is_file() && (user == 0 || it.uid() == user))
        };
        let logs = [it.stdout_logfile, it.stderr_logfile].map(PathBuf::from);
        Workload {
            aliases: vec![by_pid(it.pid), it.name.clone()],
            group: is_replica.then_some(it.group),
            main_pid: Some(it.pid).filter(|&pid| pid > 0),
            run: it.start.unsigned_abs(),
            // It has -1 for any signal, and 0 for a program that never got as far as running.
            ending: (it.statename == "EXITED" && it.exitstatus >= 0)
                .then_some(Ending::Status(it.exitstatus)),
            log_files: logs.into_iter().filter(may_read).collect(),
            ..Workload::new(
                Api::Supervisord(self.0.clone()),
                handle,
                &name,
                &own_name,
                state,
            )
        }
    }
}

#[async_trait]
impl Runtime for Supervisord {
    async fn follow(&self, link: &Link) -> anyhow::Result<()> {
        loop {
            let questions = link.questions();
            link.publish(self.workloads().await?.into_iter());
            link.answer(&questions);
            link.wait(ASK_EVERY).await;
        }
    }

    /// It has no restart of its own. The stop ends by the program's `stopwaitsecs`, and the start must follow it.
    async fn carry_out(&self, job: &Job) -> anyhow::Result<()> {
        ensure!(
            job.action == Action::Restart,
            "supervisord can only restart"
        );
        self.workloads().await?;
        let arguments = vec![job.name.as_str().into(), false.into()];
        self.call::<bool>("stopProcess", arguments, NOT_RUNNING, job.timeout)
            .await?;
        self.finish(job).await
    }

    async fn finish(&self, job: &Job) -> anyhow::Result<()> {
        let arguments = vec![job.name.as_str().into(), false.into()];
        let is_stopping = |it: &Workload| it.own_name == job.name && it.state == State::Stopping;
        while self.workloads().await?.iter().any(is_stopping) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        self.call::<bool>("startProcess", arguments, ALREADY_STARTED, job.timeout)
            .await
            .map(drop)
    }
}
