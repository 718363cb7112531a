//! Runs a command from the configuration, with no shell. It needs no room on any disk.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::config::Config;

const MAX_OUTPUT_BYTES: usize = 2000;
/// All that a pipe holds.
const PIPE_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("cannot run {0}: {1}")]
    CannotRun(String, io::Error),
    #[error("{0} did not end within {1:?}")]
    TimedOut(String, Duration),
    #[error("{0} ended with {1}: {2}")]
    Failed(String, ExitStatus, String),
}

/// Returns the start of what it printed.
pub async fn run(words: &[impl AsRef<str>], config: &Config) -> anyhow::Result<String> {
    Ok(run_within(config.policy.action_timeout, words, config).await?)
}

pub async fn run_within(
    timeout: Duration,
    words: &[impl AsRef<str>],
    config: &Config,
) -> Result<String, CommandError> {
    let program = words.first().map_or("", AsRef::as_ref);
    let mut command = prepared(program, &[], config)
        .map_err(|error| CommandError::CannotRun(program.into(), error))?;
    command.args(words.iter().skip(1).map(AsRef::as_ref));
    let mut running = Running::start(command)?;
    match running.wait(timeout).await {
        Some(status) => running.result(status),
        None => Err(running.kill(timeout)),
    }
}

/// In the configuration's folder, and without the daemon's secrets.
pub fn prepared(program: &str, input: &[u8], config: &Config) -> io::Result<Command> {
    let mut given = memory_file()?;
    given.write_all(input)?;
    given.rewind()?;
    let mut command = Command::new(program);
    let own = [
        "SRE_TOKEN",
        "SRE_READ_TOKEN",
        "NOTIFY_SOCKET",
        "OTEL_EXPORTER_OTLP_HEADERS",
        "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
        "OTEL_EXPORTER_OTLP_LOGS_HEADERS",
    ];
    for name in config.own_secrets().chain(own) {
        command.env_remove(name);
    }
    command.current_dir(config.folder()).stdin(given);
    Ok(command)
}

pub fn memory_file() -> io::Result<File> {
    Ok(memfd_create("sre-daemon", MFdFlags::MFD_CLOEXEC)?.into())
}

/// A command that leads a process group of its own.
pub struct Running {
    pub pid: Pid,
    program: String,
    child: Child,
    output: pipe::Receiver,
    printed: Vec<u8>,
}

impl Running {
    pub fn start(mut command: Command) -> Result<Self, CommandError> {
        let program = command.as_std().get_program().display().to_string();
        let mut start = || {
            let (writer, output) = pipe::pipe()?;
            let writer = writer.into_blocking_fd()?;
            command.stdout(writer.try_clone()?).stderr(writer);
            let child = command.process_group(0).spawn()?;
            Ok(Self {
                pid: Pid::from_raw(child.id().ok_or(io::ErrorKind::NotFound)? as i32),
                program: program.clone(),
                child,
                output,
                printed: Vec::new(),
            })
        };
        start().map_err(|error| CommandError::CannotRun(program.clone(), error))
    }

    /// None if it still runs after this long.
    pub async fn wait(&mut self, time: Duration) -> Option<io::Result<ExitStatus>> {
        let ended = async {
            let mut buffer = vec![0; PIPE_BYTES];
            loop {
                tokio::select! {
                    status = self.child.wait() => return status,
                    Ok(read @ 1..) = self.output.read(&mut buffer) => self.keep(&buffer[..read]),
                }
            }
        };
        tokio::time::timeout(time, ended).await.ok()
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.printed.extend(bytes);
        self.printed.truncate(MAX_OUTPUT_BYTES);
    }

    pub fn result(self, status: io::Result<ExitStatus>) -> Result<String, CommandError> {
        let (program, printed) = (self.program.clone(), self.leave());
        match status {
            Ok(status) if status.success() => Ok(printed),
            Ok(status) => Err(CommandError::Failed(program, status, printed)),
            Err(error) => Err(CommandError::CannotRun(program, error)),
        }
    }

    pub fn kill(self, after: Duration) -> CommandError {
        killpg(self.pid, Signal::SIGKILL).ok();
        let error = CommandError::TimedOut(self.program.clone(), after);
        self.leave();
        error
    }

    /// Lets whatever it has started run on, and returns the start of what it printed.
    pub fn leave(mut self) -> String {
        let mut buffer = vec![0; PIPE_BYTES];
        // The first read takes what is left, and the second finds the end, unless a writer lives on.
        let is_closed = (0..2).any(|_| {
            let read = nix::unistd::read(&self.output, &mut buffer);
            self.keep(&buffer[..read.unwrap_or(0)]);
            read == Ok(0)
        });
        if !is_closed && let Err(error) = discard(self.output) {
            tracing::warn!("nothing reads what {} has started: {error}", self.program);
        }
        String::from_utf8_lossy(&self.printed).trim().to_owned()
    }
}

/// A service that a command has started would die of a pipe that nobody reads. So the reader is a
/// process that outlives the daemon, and ends with the last writer.
fn discard(output: pipe::Receiver) -> io::Result<()> {
    let mut reader = Command::new("cat");
    reader.stdin(output.into_blocking_fd()?);
    reader.stdout(Stdio::null()).stderr(Stdio::null());
    reader.current_dir("/").process_group(0).spawn().map(drop)
}

/// For people to read.
pub fn shown(words: &[String]) -> String {
    let is_plain = |word: &str| !word.is_empty() && !word.contains([' ', '"', '\'', '\n']);
    let quoted = words.iter().map(|it| {
        if is_plain(it) {
            it.clone()
        } else {
            format!("{it:?}")
        }
    });
    Vec::from_iter(quoted).join(" ")
}
