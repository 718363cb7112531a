//! What a service needs of its disk: its release, and room in its spool.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::Mode;

/// In a service's state folder. A bad release is there, and the good one has no such file.
pub(crate) const RELEASE_FILE: &str = "release";
/// In a service's state folder. A stack gives it a small file system of its own.
pub(crate) const SPOOL: &str = "spool";
pub(crate) const SPOOL_BYTES: usize = 4 << 20;
pub(crate) const OLD_ARCHIVE: &str = "spool/old.gz";

pub(super) struct Files {
    state: PathBuf,
    _journal: File,
}

impl Files {
    pub(super) fn open(state: &Path) -> io::Result<Self> {
        fs::create_dir_all(state.join(SPOOL))?;
        Ok(Self {
            state: state.into(),
            _journal: File::create(state.join(SPOOL).join("journal"))?,
        })
    }

    /// False if the fault is not one of files.
    pub(super) fn spoil(&self, mode: Mode) -> bool {
        // Filling a disk ends in an error.
        let _ = match mode {
            Mode::BadRelease => fs::write(self.state.join(RELEASE_FILE), "2\n"),
            Mode::FullDisk => fs::write(self.state.join(OLD_ARCHIVE), vec![0; SPOOL_BYTES]),
            _ => return false,
        };
        true
    }

    pub(super) fn mend(&self) {
        for file in [RELEASE_FILE, OLD_ARCHIVE] {
            let _ = fs::remove_file(self.state.join(file));
        }
    }

    pub(super) fn spool_request(&self) -> io::Result<()> {
        if self.state.join(RELEASE_FILE).exists() {
            return Err(io::Error::other("no field `price` in /app/prices.rs:41"));
        }
        let file = self
            .state
            .join(SPOOL)
            .join(format!("{:x}", fastrand::u64(..)));
        fs::write(&file, "request").and(fs::remove_file(&file))
    }
}
