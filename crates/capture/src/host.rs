//! What the probe needs of the machine: kernel, rights and cgroup.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, fstatfs};
use nix::time::{ClockId, clock_gettime};
use procfs::KernelVersion;
use procfs::process::Process;

use crate::Error;

/// The first whose `sockops` programs can ask for their network namespace. A vendor's older
/// kernel may have that too, so this only explains a refusal.
pub const MINIMUM_KERNEL: (u8, u8) = (5, 15);

const CAP_NET_ADMIN: u32 = 12;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;
const CAP_BPF: u32 = 39;

/// The kernel gives its first PID namespace this fixed inode.
const FIRST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;

/// The clock that the probe stamps events with.
pub fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock");
    std::time::Duration::from(now).as_nanos() as u64
}

/// The processor time that this thread has used.
pub fn thread_time_ns() -> u64 {
    let used = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).expect("Linux times its threads");
    std::time::Duration::from(used).as_nanos() as u64
}

/// The same for all threads.
pub fn process_time_ns() -> u64 {
    let used = clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).expect("Linux times its processes");
    std::time::Duration::from(used).as_nanos() as u64
}

/// Major, minor and patch.
pub type Version = (u8, u8, u16);

pub fn kernel_version() -> Result<Version, Error> {
    let version = KernelVersion::current()
        .map_err(io::Error::other)
        .map_err(Error::system("read the kernel's version"))?;
    Ok((version.major, version.minor, version.patch))
}

/// Whether a return probe makes a system call that a seccomp filter may punish (CVE-2025-21834).
/// Only trying would tell, so this goes by version. An old version that runs the probe has had
/// newer code put into it, and may have this too.
pub fn return_probes_trip_seccomp(version: Version) -> bool {
    let is_affected = matches!(version, (6, 11, _) | (6, 12, ..14) | (6, 13, ..3));
    cfg!(target_arch = "x86_64") && (is_affected || (version.0, version.1) < MINIMUM_KERNEL)
}

pub fn require_rights() -> Result<(), Error> {
    let status = Process::myself()
        .and_then(|process| process.status())
        .map_err(io::Error::other)
        .map_err(Error::system("read this process's capabilities"))?;
    let has = |capability: u32| status.capeff >> capability & 1 == 1;
    let missing: Vec<&str> = [
        ("CAP_BPF", has(CAP_BPF)),
        ("CAP_PERFMON", has(CAP_PERFMON)),
        ("CAP_NET_ADMIN", has(CAP_NET_ADMIN)),
    ]
    .into_iter()
    .filter(|&(_, held)| !held && !has(CAP_SYS_ADMIN))
    .map(|(name, _)| name)
    .collect();
    if missing.is_empty() {
        Ok(())
    } else {
        Err(Error::Rights(missing))
    }
}

/// Whether the probe's process IDs are the ones in our `/proc`. In most containers they are not.
pub fn sees_host_processes() -> bool {
    fs::metadata("/proc/self/ns/pid").is_ok_and(|file| file.ino() == FIRST_PID_NAMESPACE)
}

/// Where cgroup v2 is mounted.
pub fn cgroup_root() -> io::Result<PathBuf> {
    let mounts = Process::myself()
        .and_then(|process| process.mountinfo())
        .map_err(io::Error::other)?;
    let mount = mounts.into_iter().find(|mount| mount.fs_type == "cgroup2");
    let missing = || io::Error::new(io::ErrorKind::NotFound, "none is in /proc/self/mountinfo");
    Ok(mount.ok_or_else(missing)?.mount_point)
}

/// The root of a cgroup namespace has a type, as all but the machine's own root do.
pub fn is_root_cgroup(path: &Path) -> bool {
    !path.join("cgroup.type").exists()
}

/// Opens the given cgroup, or the root.
pub fn open_cgroup(path: Option<&Path>) -> Result<(PathBuf, File), Error> {
    let path = match path {
        Some(path) => path.to_owned(),
        None => cgroup_root().map_err(Error::NoCgroups)?,
    };
    let open = || -> io::Result<(PathBuf, File)> {
        let file = File::open(&path)?;
        if fstatfs(&file)?.filesystem_type() != CGROUP2_SUPER_MAGIC || !file.metadata()?.is_dir() {
            return Err(io::Error::other("it is not a cgroup v2 directory"));
        }
        Ok((path.canonicalize()?, file))
    };
    open().map_err(|source| Error::Cgroup { path, source })
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn return_probes_are_unsafe_from_the_system_calls_arrival_to_its_exemption() {
        let affected = [(5, 14, 0), (6, 11, 0), (6, 12, 13), (6, 13, 2)];
        let spared = [
            (5, 15, 0),
            (6, 10, 14),
            (6, 12, 14),
            (6, 13, 3),
            (6, 14, 0),
            (7, 0, 0),
        ];
        assert!(affected.into_iter().all(return_probes_trip_seccomp));
        assert!(!spared.into_iter().any(return_probes_trip_seccomp));
    }
}
