//! Root runs the commands in its configuration and signals the processes named in its data, so
//! whoever can change either is root.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, bail};

const GROUP_WRITES: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;
/// Others may add files to such a folder, and can't replace those that are there.
const STICKY: u32 = 0o1000;

/// As root, refuses a file or folder that another user can change, or swap by way of a folder above it.
pub fn require_trusted(path: &Path) -> anyhow::Result<()> {
    if !nix::unistd::geteuid().is_root() {
        return Ok(());
    }
    let real = fs::canonicalize(path).with_context(|| format!("cannot find {}", path.display()))?;
    let given = std::path::absolute(path)?;
    for part in real.ancestors().chain(given.ancestors()) {
        let file = fs::metadata(part)?;
        let is_shared = file.is_dir() && file.mode() & STICKY != 0;
        // Folders such as /var/log and /usr/local belong to a group of the system's.
        let group = if part == real && !is_trusted(file.gid(), "SUDO_GID") {
            GROUP_WRITES
        } else {
            0
        };
        if !is_trusted(file.uid(), "SUDO_UID") {
            bail!(distrust(path, part, "belongs to", "chown root"));
        }
        if file.mode() & (OTHERS_WRITE | group) != 0 && !is_shared {
            bail!(distrust(path, part, "can be written by", "chmod go-w"));
        }
        if is_shared && part == real {
            for entry in fs::read_dir(part)? {
                let entry = entry?;
                if !is_trusted(entry.metadata()?.uid(), "SUDO_UID") {
                    bail!(distrust(path, &entry.path(), "belongs to", "chown root"));
                }
            }
        }
    }
    Ok(())
}

/// Whoever started the daemon through sudo is root already.
fn is_trusted(id: u32, of_sudo: &str) -> bool {
    id == 0 || std::env::var(of_sudo).is_ok_and(|caller| caller == id.to_string())
}

fn distrust(path: &Path, part: &Path, how: &str, remedy: &str) -> String {
    let (path, part) = (path.display(), part.display());
    format!(
        "root won't trust {path}, since {part} {how} another user; move it, or run `{remedy} {part}`"
    )
}
