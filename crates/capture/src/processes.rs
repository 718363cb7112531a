//! Who holds which socket, and who descends from whom, by `/proc`.

use std::path::Path;
use std::{fs, iter};

use foldhash::{HashMap, HashSet};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use procfs::process::{Process, Stat};

const MAX_GENERATIONS: usize = 32;

/// A process that has ended, or that we may not inspect, is left out.
fn stat(pid: u32) -> Option<Stat> {
    Process::new(pid as i32).ok()?.stat().ok()
}

pub fn is_running(pid: u32) -> bool {
    stat(pid).is_some_and(|stat| stat.state != 'Z')
}

/// Far cheaper than [`is_running`], and true of a zombie too.
pub fn exists(pid: u32) -> bool {
    kill(Pid::from_raw(pid as i32), None) != Err(Errno::ESRCH)
}

/// Whether any of its threads is under seccomp, or may be.
pub fn is_sandboxed(pid: u32) -> bool {
    let Ok(tasks) = Process::new(pid as i32).and_then(|process| process.tasks()) else {
        return true;
    };
    let mut statuses = tasks.flatten().map(|task| task.status());
    statuses.any(|status| !status.is_ok_and(|status| status.seccomp.unwrap_or(0) == 0))
}

/// The process, its parent, and so on. It stops short of init and of the daemon, whose children
/// are unrelated to each other.
pub fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    let own = std::process::id();
    iter::successors(Some(pid), |&pid| Some(stat(pid)?.ppid as u32))
        .take_while(move |&pid| pid > 1 && pid != own)
        .take(MAX_GENERATIONS)
}

pub fn all() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The processes in a cgroup and in those below it.
pub fn within(cgroup: &Path) -> Vec<u32> {
    let mut pids = listed_in(&cgroup.join("cgroup.procs"));
    for entry in fs::read_dir(cgroup).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            pids.extend(within(&entry.path()));
        }
    }
    pids
}

/// Those that its main thread started.
pub fn children(pid: u32) -> Vec<u32> {
    listed_in(Path::new(&format!("/proc/{pid}/task/{pid}/children")))
}

fn listed_in(file: &Path) -> Vec<u32> {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_whitespace().flat_map(str::parse).collect()
}

/// The inodes of a process's sockets.
pub fn sockets(pid: u32) -> impl Iterator<Item = u64> {
    numbered_sockets(pid).map(|(_, inode)| inode)
}

/// Descriptors and their inodes. One call for each file, where `procfs` makes three.
pub fn numbered_sockets(pid: u32) -> impl Iterator<Item = (u32, u64)> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd"));
    entries.into_iter().flatten().flatten().filter_map(|entry| {
        let link = fs::read_link(entry.path()).ok()?;
        let inode = link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?;
        Some((
            entry.file_name().to_str()?.parse().ok()?,
            inode.parse().ok()?,
        ))
    })
}

/// The holders of each socket, oldest first, so that a master comes before its workers.
/// Init is left out: it holds the listeners of services that it starts on demand.
pub fn holders(inodes: &HashSet<u64>) -> HashMap<u64, Vec<u32>> {
    holders_among(all(), inodes)
}

pub fn holders_among(
    pids: impl IntoIterator<Item = u32>,
    inodes: &HashSet<u64>,
) -> HashMap<u64, Vec<u32>> {
    let mut holders: HashMap<u64, Vec<u32>> = HashMap::default();
    if inodes.is_empty() {
        return holders;
    }
    for pid in pids
        .into_iter()
        .filter(|&pid| pid != 1 || std::process::id() == 1)
    {
        for inode in sockets(pid).filter(|inode| inodes.contains(inode)) {
            holders.entry(inode).or_default().push(pid);
        }
    }
    holders.values_mut().for_each(sort_oldest_first);
    holders
}

pub fn sort_oldest_first(pids: &mut Vec<u32>) {
    pids.sort_by_cached_key(|&pid| (stat(pid).map_or(u64::MAX, |stat| stat.starttime), pid));
    pids.dedup();
}

/// The process's cgroup v2, relative to the mount.
pub fn cgroup(pid: u32) -> Option<String> {
    let cgroups = Process::new(pid as i32).ok()?.cgroups().ok()?;
    let unified = cgroups.into_iter().find(|cgroup| cgroup.hierarchy == 0)?;
    Some(unified.pathname.trim_start_matches('/').to_owned())
}
