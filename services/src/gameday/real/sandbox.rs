//! A real stack's folder, cgroup and namespaces, and the scripts that run in them.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};
use tokio::process::Child;

use super::plan::FILES;
use crate::stack::{Cgroup, PREFIX, give_to_user, succeed};

/// Where the folder appears in the stack's mount namespace, so that its files need no templating.
const HOME: &str = "/run/stack";
const SCRIPT_DEADLINE: Duration = Duration::from_secs(180);

/// Dropping it ends every process. The namespaces have no names, so they end with this thread.
pub(super) struct Sandbox {
    pub(super) folder: PathBuf,
    pub(super) cgroup: Cgroup,
}

impl Sandbox {
    /// Moves the calling thread, and so all that it starts, into new namespaces.
    pub(super) fn enter(shop: &Path, stack: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
        let cgroup = Cgroup::create(shop, folder.path())?;
        let folder = folder.keep();
        for (from, to) in [
            ("bin", "bin"),
            (stack, "etc"),
            ("monitrc", "monitrc"),
            ("../../packaging/runbooks", "runbooks"),
        ] {
            let from = Path::new(FILES).join(from);
            succeed(Command::new("cp").arg("-R").arg(from).arg(folder.join(to)))?;
        }
        fs::create_dir(folder.join("logs"))?;
        fs::create_dir(folder.join("run"))?;
        succeed(Command::new("chmod").args(["-R", "a+rX"]).arg(&folder))?;
        // Monit refuses a file that others can read.
        fs::set_permissions(folder.join("monitrc"), Permissions::from_mode(0o600))?;
        symlink(&cgroup.path, folder.join("cgroup"))?;

        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC)
            .context("cannot make namespaces")?;
        let mount = || Command::new("mount");
        succeed(mount().args(["--make-rprivate", "/"]))?;
        // This hides the sockets of the host's own servers, and takes what a killed one leaves.
        for place in ["/run", "/dev/shm"] {
            succeed(mount().args(["--types", "tmpfs", "tmpfs", place]))?;
        }
        fs::create_dir(HOME)?;
        succeed(mount().arg("--bind").arg(&folder).arg(HOME))?;
        Ok(Self { folder, cgroup })
    }

    /// Starts Bash in the child cgroup `group`, with its output in the log of that name.
    pub(super) fn spawn(&self, group: &str, script: &str, arguments: &[&Path]) -> Result<Child> {
        fs::create_dir_all(self.cgroup.path.join(group))?;
        let log = self.folder.join(format!("logs/{group}.log"));
        let log = File::options().create(true).append(true).open(log)?;
        let script = format!(
            "umask 022; source {HOME}/bin/common.sh; echo $$ >cgroup/{group}/cgroup.procs\n{script}"
        );
        let mut bash = self.cgroup.command("/bin/bash");
        bash.args(["-euo", "pipefail", "-c", &script, group]);
        bash.args(arguments).env_clear();
        bash.stdout(log.try_clone()?).stderr(log);
        Ok(tokio::process::Command::from(bash).spawn()?)
    }

    /// Runs a script to its end. What it leaves in the background stays until [`Self::end`].
    pub(super) async fn run(&self, group: &str, script: &str) -> Result<()> {
        let logged = self.log(group).len();
        let mut bash = self.spawn(group, script, &[])?;
        let status = tokio::time::timeout(SCRIPT_DEADLINE, bash.wait()).await;
        let status = status.context("its script did not end")??;
        let log = self.log(group);
        let last_line = log
            .get(logged..)
            .and_then(|new| new.trim_end().lines().last());
        ensure!(
            status.success(),
            "its script ended with {status}: {}",
            last_line.unwrap_or("no output")
        );
        Ok(())
    }

    pub(super) fn end(&self, group: &str) -> Result<()> {
        let switch = self.cgroup.path.join(group).join("cgroup.kill");
        Ok(fs::write(switch, "1")?)
    }

    pub(super) fn log(&self, name: &str) -> String {
        let bytes = fs::read(self.folder.join(format!("logs/{name}.log")));
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    pub(super) fn keep(&self, destination: &Path) -> Result<()> {
        fs::create_dir(destination)?;
        let parts = ["sre.toml", "data", "logs"].map(|name| self.folder.join(name));
        let parts = parts.iter().filter(|part| part.exists());
        succeed(Command::new("cp").arg("-R").args(parts).arg(destination))?;
        give_to_user(destination)
    }
}
