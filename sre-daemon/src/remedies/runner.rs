//! A remedy runs under a process of its own, which outlives the daemon. That process keeps the
//! timeout, and leaves the result in the order's [`Slot`].

use std::io::Write;
use std::process::{ExitCode, Stdio};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use sre_model::Failure;

use super::slot::Slot;
use super::{Target, failed};
use crate::config::command;
use crate::runtimes::command::{Command, TASK_VARIABLE};
use crate::runtimes::{Api, Job, Runtime};

/// The hidden subcommand.
pub const RUN_COMMAND: &str = "run-command";

#[derive(Serialize, Deserialize)]
pub enum Task {
    Command(Command, Job),
    Request(Api, Job),
}

/// The daemon's side.
pub async fn run(task: Task, input: &[u8], target: &Target<'_>) -> Result<(), Failure> {
    let ended = async {
        if let Task::Request(api, job) = &task {
            target.slot.note(api, job)?;
        }
        let mut runner = command::prepared("/proc/self/exe", input, &target.inventory.config)?;
        runner.arg0("sre-daemon").arg(RUN_COMMAND).process_group(0);
        runner.env(TASK_VARIABLE, serde_json::to_string(&task)?);
        runner.stdout(target.slot.share()?).stderr(Stdio::null());
        anyhow::Ok(runner.status().await?)
    };
    match (ended.await).context("cannot start the command's runner") {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => target.slot.wait().await,
        Err(error) => Err(failed(error)),
    }
}

/// The runner's side. Its standard input is the command's, and its standard output is the slot.
pub async fn run_command() -> anyhow::Result<ExitCode> {
    let result = match serde_json::from_str(&std::env::var(TASK_VARIABLE)?)? {
        Task::Command(command, job) => command.carry_out(&job).await,
        Task::Request(api, job) => api.runtime().carry_out(&job).await,
    };
    let result = result.map_err(|error| format!("{error:#}"));
    std::io::stdout().write_all(&Slot::line(&result)?).ok();
    Ok(ExitCode::from(u8::from(result.is_err())))
}
