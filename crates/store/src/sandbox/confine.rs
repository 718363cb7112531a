//! What the kernel holds a query's process to.

use std::fs;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;

use caps::{CapSet, Capability};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::{self, Gid, Uid};

use super::Job;

const NOBODY: u32 = 65_534;
/// Beside twice DuckDB's own limit, which leaves out much that it allocates: room for the result.
const EXTRA_MB: u64 = 256;
const MAX_SPILL_FILE_BYTES: u64 = 2 << 30;

/// Says whether the working folder is now one to spill into. Its parents are closed to `nobody`.
pub fn confine(job: &Job) -> anyhow::Result<bool> {
    let may_spill = (job.spill.as_ref()).is_some_and(|spill| {
        fs::create_dir(spill)
            .and_then(|()| std::env::set_current_dir(spill))
            .is_ok()
    });
    close_inherited()?;
    // When the host runs out of memory, this goes before any service.
    fs::write("/proc/self/oom_score_adj", "1000").ok();
    if caps::has_cap(None, CapSet::Effective, Capability::CAP_SETUID)? {
        let (user, group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
        if may_spill {
            unistd::chown(".", Some(user), Some(group))?;
        }
        unistd::setgroups(&[])?;
        unistd::setgid(group)?;
        unistd::setuid(user)?;
    }
    caps::clear(None, CapSet::Permitted)?;
    prctl::set_no_new_privs()?;
    prctl::set_dumpable(false)?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    prctl::set_name(c"sre-query")?;
    for (resource, limit) in [
        (
            Resource::RLIMIT_DATA,
            (2 * u64::from(job.memory_mb) + EXTRA_MB) << 20,
        ),
        (Resource::RLIMIT_CPU, job.deadline.as_secs() + 2),
        (Resource::RLIMIT_FSIZE, MAX_SPILL_FILE_BYTES),
        (Resource::RLIMIT_NPROC, 0),
        (Resource::RLIMIT_CORE, 0),
    ] {
        let limit = limit.min(getrlimit(resource)?.1);
        setrlimit(resource, limit, limit)?;
    }
    Ok(may_spill)
}

/// Whoever started the daemon may have left it descriptors to write to.
fn close_inherited() -> std::io::Result<()> {
    for entry in Vec::from_iter(fs::read_dir("/proc/self/fd")?.flatten()) {
        let is_writable = entry
            .path()
            .symlink_metadata()
            .is_ok_and(|it| it.mode() & 0o200 != 0);
        let number = entry.file_name().to_string_lossy().parse::<RawFd>();
        if let Some(descriptor) = number.ok().filter(|&it| it > 2 && is_writable) {
            unistd::close(descriptor)?;
        }
    }
    Ok(())
}
