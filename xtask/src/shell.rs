//! Running other programs, and the checkout's folders.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The top of the checkout.
pub fn root() -> PathBuf {
    // Cargo sets this at run time too, which stays right when a build cache is shared.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let mut root = PathBuf::from(xtask);
    root.pop();
    root
}

/// Where cargo puts what it builds.
pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Where set-up puts what it downloads.
pub fn tools_dir() -> PathBuf {
    root().join("target/tools")
}

pub fn say(message: impl AsRef<str>) {
    eprintln!("==> {}", message.as_ref());
}

/// A command that starts at the top of the checkout.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    command
}

pub fn cargo() -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or("cargo".into()));
    // Build scripts watch these, so passing on xtask's own would rebuild what plain cargo built.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0)
}

/// A command that runs as root: through sudo, unless this is root already.
pub fn as_root(program: impl AsRef<OsStr>) -> Command {
    if is_root() {
        return command(program);
    }
    let mut sudo = command("sudo");
    sudo.arg(program);
    sudo
}

/// Looks on `PATH`, and in the folders that only root's `PATH` has.
pub fn find_program(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/sbin", "/sbin"].map(PathBuf::from))
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// Replaces `to` in one step, so that a program that has it open is not disturbed.
pub fn place(from: &Path, to: &Path) -> Result<()> {
    let draft = to.with_extension("new");
    fs::copy(from, &draft)
        .and_then(|_| fs::rename(&draft, to))
        .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

pub trait Run {
    /// Runs with the terminal's input and output, and fails unless the program succeeds.
    fn run(&mut self) -> Result<()>;
    /// Like [`Run::run`], but prints all its output at its end, so that several can run at once.
    fn run_aside(&mut self) -> Result<()>;
    /// Like [`Run::run`], but returns the trimmed standard output.
    fn read(&mut self) -> Result<String>;
    /// Runs silently.
    fn succeeds(&mut self) -> bool;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed: {status}", spelled(self));
        Ok(())
    }

    fn run_aside(&mut self) -> Result<()> {
        let mut log = tempfile::tempfile()?;
        let result = (self.stdout(log.try_clone()?).stderr(log.try_clone()?))
            .stdin(Stdio::null())
            .run();
        log.rewind()?;
        io::copy(&mut log, &mut io::stdout().lock())?;
        result
    }

    fn read(&mut self) -> Result<String> {
        let output = self
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| cannot_start(self))?;
        ensure!(
            output.status.success(),
            "`{}` failed: {}",
            spelled(self),
            output.status
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    fn succeeds(&mut self) -> bool {
        self.output().is_ok_and(|output| output.status.success())
    }
}

fn cannot_start(command: &Command) -> String {
    format!(
        "cannot start {}; is it installed?",
        command.get_program().display()
    )
}

fn spelled(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    words
        .map(OsStr::to_string_lossy)
        .collect::<Vec<_>>()
        .join(" ")
}
