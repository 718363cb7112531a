//! Finds which process listens where. It contacts no service.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::process::{FDTarget, Process};
use sre_capture::Address;

use super::listeners::{Listeners, netns_of};
use super::{HostProcess, Owner};

/// A listening socket, and the oldest process that holds it.
#[derive(Clone, Debug)]
pub struct Socket {
    pub address: Address,
    /// None for our own network namespace.
    pub netns: Option<PathBuf>,
    pub holder: HostProcess,
    pub inode: u64,
    fd: i32,
}

impl Socket {
    /// One system call or two, where a search reads every process.
    pub(super) fn is_still_held(&self) -> bool {
        Process::new(self.holder.pid)
            .and_then(|process| process.fd_from_fd(self.fd))
            .is_ok_and(|file| file.target == FDTarget::Socket(self.inode))
    }

    pub fn port(&self) -> Option<u16> {
        Some(self.address.tcp()?.port())
    }
}

/// The processes whose owner is wanted, oldest first.
pub fn processes_of(wanted: impl Fn(Option<&Owner>) -> bool) -> anyhow::Result<Vec<HostProcess>> {
    let processes = procfs::process::all_processes()?.flatten();
    let chosen = processes.filter(|process| wanted(Owner::of(process).as_ref()));
    Ok(HostProcess::all_of(chosen.map(|process| process.pid)))
}

/// Remembers its finds, so that it looks into processes only when a listener or a process is new.
#[derive(Default)]
pub struct SocketFinder {
    listeners: Listeners,
    found: Vec<Socket>,
    searched: HashSet<i32>,
    /// Listeners that none of the searched processes holds.
    strangers: HashSet<u64>,
    /// Whether the last search may have changed anything.
    pub has_news: bool,
}

impl SocketFinder {
    /// TCP by port with IPv4 first, then Unix. A process that we may not inspect is left out.
    pub fn find(&mut self, pids: impl IntoIterator<Item = i32>) -> &[Socket] {
        self.search(pids, |_| true);
        self.found()
    }

    pub fn found(&self) -> &[Socket] {
        &self.found
    }

    /// The holders are looked at again only if one is `in_doubt`. Otherwise they need only be there.
    pub fn search(
        &mut self,
        pids: impl IntoIterator<Item = i32>,
        in_doubt: impl Fn(&HostProcess) -> bool,
    ) {
        let pids: HashSet<i32> = pids.into_iter().collect();
        let mut open = self.listeners.around(&pids);
        let count = self.found.len();
        self.has_news = self.found.iter().any(|it| in_doubt(&it.holder));
        self.found.retain_mut(|socket| {
            let mut is_confirmed = || {
                let holder = HostProcess::of(socket.holder.pid);
                holder.map(|it| socket.holder = it).is_some() && socket.is_still_held()
            };
            (!self.has_news || is_confirmed())
                && pids.contains(&socket.holder.pid)
                && open.remove(&socket.inode).is_some()
        });
        let kept = self.found.len();
        let has_new = open.keys().any(|inode| !self.strangers.contains(inode));
        let suspects = pids
            .iter()
            .filter(|pid| has_new || !open.is_empty() && !self.searched.contains(pid));
        for holder in HostProcess::all_of(suspects.copied()) {
            // A process may hold very many sockets, so the search ends with its last find.
            let is_sought =
                |inode| !self.strangers.contains(inode) || !self.searched.contains(&holder.pid);
            if !open.keys().any(is_sought) {
                continue;
            }
            // Init holds the sockets of the units that it starts on demand.
            if holder.pid != 1 && holder.program.name() != "systemd" {
                self.found.extend(held_by(&holder, &mut open));
            }
        }
        (self.strangers, self.searched) = (open.into_keys().collect(), pids);
        self.has_news |= kept != count || kept != self.found.len();
        if self.has_news {
            (self.found)
                .sort_by_cached_key(|it| (it.port().is_none(), it.port(), it.address.to_string()));
        }
    }
}

fn held_by(holder: &HostProcess, open: &mut HashMap<u64, (Address, bool)>) -> Vec<Socket> {
    let held = sre_capture::sockets_of(holder.pid as u32).filter_map(|(fd, inode)| {
        let (address, is_ours) = open.get(&inode)?;
        let socket = Socket {
            address: match address {
                Address::Unix(path) => Address::Unix(seen_from_here(path, holder.pid)?),
                tcp => tcp.clone(),
            },
            netns: (!is_ours).then(|| netns_of(holder.pid)),
            holder: holder.clone(),
            fd: fd as i32,
            inode,
        };
        open.remove(&inode);
        Some(socket)
    });
    held.collect()
}

/// The process may have bound a relative path, or have mounts of its own.
pub fn seen_from_here(path: &Path, pid: i32) -> Option<PathBuf> {
    let plain = fs::read_link(format!("/proc/{pid}/cwd")).ok()?.join(path);
    let inside = Path::new(&format!("/proc/{pid}/root")).join(plain.strip_prefix("/").ok()?);
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let is_plain = identity(&plain) == Some(identity(&inside)?);
    Some(if is_plain { plain } else { inside })
}
