//! Saves what a stack recorded, since its folder goes with it.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::{Stack, succeed};

/// Makes the folder for [`Stack::keep`], and refuses one in which something could be overwritten.
pub fn prepare_to_keep(destination: &Path) -> Result<()> {
    let mut entries = fs::create_dir_all(destination)
        .and_then(|()| fs::read_dir(destination))
        .with_context(|| format!("cannot make the folder {}", destination.display()))?;
    ensure!(
        entries.next().is_none(),
        "{} is not empty; name a new folder",
        destination.display()
    );
    give_to_user(destination)
}

impl Stack {
    /// Stops the daemon, and saves `sre.toml`, `data`, `logs` and `snapshot.duckdb`.
    pub async fn keep(&mut self, destination: &Path) -> Result<()> {
        prepare_to_keep(destination)?;
        self.stop_daemon().await?;
        let mut copy = Command::new("cp");
        copy.arg("-R")
            .args(["sre.toml", "data", "logs"].map(|name| self.folder.join(name)));
        succeed(copy.arg(destination))?;
        let snapshot = std::path::absolute(destination.join("snapshot.duckdb"))?;
        succeed(self.cli(&["snapshot"]).arg(snapshot))?;
        give_to_user(destination)
    }
}

pub(crate) fn give_to_user(folder: &Path) -> Result<()> {
    let Ok(user) = env::var("SUDO_UID") else {
        return Ok(());
    };
    succeed(Command::new("chown").args(["-R", &user, "--"]).arg(folder))
}
