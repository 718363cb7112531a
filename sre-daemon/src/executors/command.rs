//! Runs a command from the configuration, with no shell.

use std::io::{Read, Seek};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::config::Config;

const MAX_OUTPUT_BYTES: u64 = 2000;

/// Returns the start of what it printed.
pub async fn run(words: &[impl AsRef<str>], config: &Config) -> anyhow::Result<String> {
    run_within(config.policy.action_timeout, words, config).await
}

pub async fn run_within(
    timeout: Duration,
    words: &[impl AsRef<str>],
    config: &Config,
) -> anyhow::Result<String> {
    let [program, arguments @ ..] = words else {
        bail!("the command is empty")
    };
    let program = program.as_ref();
    // A pipe would be held open by the service that the command starts, and would break under it later.
    let mut output = tempfile::tempfile()?;
    let mut command = tokio::process::Command::new(program);
    for name in config.own_secrets().chain(["SRE_TOKEN", "NOTIFY_SOCKET"]) {
        command.env_remove(name);
    }
    let mut child = command
        .args(arguments.iter().map(AsRef::as_ref))
        .current_dir(config.folder())
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot run {program}"))?;
    let Ok(status) = tokio::time::timeout(timeout, child.wait()).await else {
        if let Some(pid) = child.id() {
            killpg(Pid::from_raw(pid as i32), Signal::SIGKILL).ok();
        }
        bail!("{program} did not end within {timeout:?}");
    };
    let mut printed = Vec::new();
    output.rewind()?;
    output.take(MAX_OUTPUT_BYTES).read_to_end(&mut printed)?;
    let (status, printed) = (status?, String::from_utf8_lossy(&printed).trim().to_owned());
    ensure!(status.success(), "{program} ended with {status}: {printed}");
    Ok(printed)
}
