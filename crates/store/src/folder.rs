//! The data folder, and who holds it.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};

const CONTACT: &str = "contact.json";

pub struct DataFolder {
    path: PathBuf,
    _lock: File,
}

/// How commands on this host reach the running daemon.
#[derive(Serialize, Deserialize)]
pub struct Contact {
    pub address: SocketAddr,
    /// Good for this run only, so that a token from the environment never reaches the disk.
    pub token: String,
}

impl Contact {
    pub fn read(data_dir: &Path) -> anyhow::Result<Self> {
        let path = data_dir.join(CONTACT);
        let bytes = fs::read(&path).with_context(|| {
            format!(
                "cannot read {}; is the daemon running, and are you its user (try sudo)?",
                path.display()
            )
        })?;
        Ok(serde_json::from_slice(&bytes)?)
    }
}

impl DataFolder {
    pub(super) fn own(path: &Path) -> anyhow::Result<Self> {
        // Others may pass through, as a gateway's user must, but the database's folder is closed.
        DirBuilder::new()
            .recursive(true)
            .mode(0o711)
            .create(path)
            .and_then(|()| {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(path.join("db"))
            })
            .with_context(|| format!("cannot make data_dir {}", path.display()))?;
        let lock = OpenOptions::new()
            .create(true)
            .append(true)
            .open(path.join("db/lock"))
            .with_context(|| format!("cannot write in data_dir {}", path.display()))?;
        while !acquired(lock.try_lock())? {
            // A shared holder is a query, which has a deadline. An exclusive one is a daemon.
            if !acquired(lock.try_lock_shared())? {
                bail!(
                    "another sre-daemon is using {}; stop it, or choose another data_dir",
                    path.display()
                );
            }
            lock.unlock()?;
            std::thread::sleep(Duration::from_millis(50));
        }
        let folder = Self {
            path: path.into(),
            _lock: lock,
        };
        fs::remove_file(path.join(CONTACT)).ok();
        fs::remove_dir_all(folder.scratch()).ok();
        fs::create_dir(folder.scratch())?;
        Ok(folder)
    }

    pub(super) fn borrow(path: &Path) -> anyhow::Result<Option<Self>> {
        let lock = File::open(path.join("db/lock")).with_context(|| {
            format!(
                "cannot read the data in {}; has the daemon run, and are you its user (try sudo)?",
                path.display()
            )
        })?;
        Ok(acquired(lock.try_lock_shared())?.then(|| Self {
            path: path.into(),
            _lock: lock,
        }))
    }

    pub(super) fn database(&self) -> PathBuf {
        self.path.join("db/sre.duckdb")
    }

    pub(super) fn scratch(&self) -> PathBuf {
        self.path.join("db/scratch")
    }

    /// The kept token, made on first use.
    pub fn token(&self) -> anyhow::Result<String> {
        let path = self.path.join("token");
        if !path.exists() {
            self.write_private("token", random_token()?.as_bytes())?;
        }
        let token = fs::read_to_string(&path)?.trim().to_owned();
        anyhow::ensure!(
            !token.is_empty(),
            "{} is empty; remove it to get a new token",
            path.display()
        );
        Ok(token)
    }

    pub fn publish(&self, contact: &Contact) -> anyhow::Result<()> {
        self.write_private(CONTACT, &serde_json::to_vec(contact)?)
    }

    pub fn withdraw(&self) {
        fs::remove_file(self.path.join(CONTACT)).ok();
    }

    fn write_private(&self, name: &str, bytes: &[u8]) -> anyhow::Result<()> {
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o600))
            .tempfile_in(&self.path)?;
        file.write_all(bytes)?;
        file.persist(self.path.join(name))?;
        Ok(())
    }
}

fn acquired(attempt: Result<(), TryLockError>) -> std::io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub fn random_token() -> anyhow::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("the system gives no random bytes: {error}"))?;
    Ok(hex::encode(bytes))
}
