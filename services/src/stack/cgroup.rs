//! A cgroup of the stack's own. The probe attaches to it alone, and emptying it ends the stack.

use std::fs;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// Begins the name of every stack's folder and cgroup.
pub(crate) const PREFIX: &str = "sre-shop-";

pub(crate) struct Cgroup {
    pub(crate) path: PathBuf,
    reaper: Child,
}

impl Cgroup {
    /// Makes a cgroup named like `folder`. Both are removed on drop, or when this process dies.
    pub(crate) fn create(shop: &Path, folder: &Path) -> Result<Self> {
        let path = path_for(folder)?;
        fs::create_dir(&path).with_context(|| {
            format!("cannot make the cgroup {}; this needs root", path.display())
        })?;
        let mut reaper = Command::new(shop);
        reaper
            .arg("reap")
            .arg(folder)
            .stdin(Stdio::piped())
            .process_group(0);
        Ok(Self {
            path,
            reaper: reaper.spawn().context("cannot start the shop")?,
        })
    }

    /// Like [`Self::command`], for another user. The program is its first argument.
    pub(super) fn command_as(&self, uid: u32, gid: u32) -> Command {
        let mut command = self.command("setpriv");
        command.args([
            &format!("--reuid={uid}"),
            &format!("--regid={gid}"),
            "--clear-groups",
        ]);
        command
    }

    /// A command that joins the cgroup before it runs, and that Ctrl-C does not reach.
    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", r#"echo $$ > "$0/cgroup.procs" && exec "$@""#]);
        command
            .arg(&self.path)
            .arg(program.as_ref())
            .stdin(Stdio::null())
            .process_group(0);
        command
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // Waiting closes the reaper's input first. It reports its own errors.
        let _ = self.reaper.wait();
    }
}

/// Once standard input closes, ends the processes of the stack in `folder` and removes it.
///
/// The daemon's processes outlive it on purpose, so something has to outlive a killed test.
pub fn reap(folder: &Path) -> Result<()> {
    let cgroup = path_for(folder)?;
    io::stdin().read_to_end(&mut Vec::new())?;
    fs::write(cgroup.join("cgroup.kill"), "1")
        .with_context(|| format!("cannot empty {}", cgroup.display()))?;
    let deadline = Instant::now() + Duration::from_secs(30);
    while let Err(error) = remove(&cgroup) {
        ensure!(
            Instant::now() < deadline,
            "cannot remove {}: {error}",
            cgroup.display()
        );
        sleep(Duration::from_millis(10));
    }
    for spool in super::spools(folder).filter(|spool| spool.exists()) {
        Command::new("umount").arg("--lazy").arg(spool).status()?;
    }
    fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))
}

/// A cgroup's files go with it, but its child cgroups do not.
fn remove(cgroup: &Path) -> io::Result<()> {
    for entry in fs::read_dir(cgroup)? {
        let path = entry?.path();
        if path.is_dir() {
            remove(&path)?;
        }
    }
    fs::remove_dir(cgroup)
}

fn path_for(folder: &Path) -> Result<PathBuf> {
    let name = folder
        .file_name()
        .filter(|name| name.to_string_lossy().starts_with(PREFIX));
    let name = name.with_context(|| format!("{} is not a stack's folder", folder.display()))?;
    let mounts = fs::read_to_string("/proc/self/mounts")?;
    let mount = mounts
        .lines()
        .find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, mount, "cgroup2", ..] => Some(Path::new(mount)),
            _ => None,
        });
    Ok(mount
        .context("no cgroup v2 file system is mounted")?
        .join(name))
}
