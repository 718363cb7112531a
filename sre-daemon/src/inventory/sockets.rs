//! Finds which process listens where. It contacts no service.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::FromBufReadSI;
use procfs::net::{TcpNetEntries, UnixState};
use procfs::process::{FDTarget, Process};
use sre_capture::Address;

use super::{Owner, Resident};

pub const SYS_ADMIN_REMEDY: &str = "Watching another network namespace takes CAP_SYS_ADMIN. \
    For the packaged unit, follow /usr/share/sre-daemon/sys-admin.conf";

/// A listening socket, and the oldest process that holds it.
#[derive(Clone, Debug)]
pub struct Socket {
    pub address: Address,
    /// None for our own network namespace.
    pub netns: Option<PathBuf>,
    pub holder: Resident,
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
pub fn residents(wanted: impl Fn(Option<&Owner>) -> bool) -> anyhow::Result<Vec<Resident>> {
    let processes = procfs::process::all_processes()?.flatten();
    let chosen = processes.filter(|process| wanted(Owner::of(process).as_ref()));
    Ok(Resident::all_of(chosen.map(|process| process.pid)))
}

/// Remembers its finds, so that it looks into processes only when a listener or a process is new.
#[derive(Default)]
pub struct SocketFinder {
    found: Vec<Socket>,
    searched: HashSet<i32>,
    /// Listeners that none of the searched processes holds.
    strangers: HashSet<u64>,
}

impl SocketFinder {
    /// TCP by port with IPv4 first, then Unix. A process that we may not inspect is left out.
    pub fn find(&mut self, pids: impl IntoIterator<Item = i32>) -> &[Socket] {
        let pids: HashSet<i32> = pids.into_iter().collect();
        let mut open = listeners_around(&pids);
        self.found.retain_mut(|socket| {
            let holder = Resident::of(socket.holder.pid).filter(|it| pids.contains(&it.pid));
            holder.map(|holder| socket.holder = holder).is_some()
                && socket.is_still_held()
                && open.remove(&socket.inode).is_some()
        });
        let has_new = open.keys().any(|inode| !self.strangers.contains(inode));
        let suspects = pids
            .iter()
            .filter(|pid| has_new || !open.is_empty() && !self.searched.contains(pid));
        for holder in Resident::all_of(suspects.copied()) {
            // Init holds the sockets of the units that it starts on demand.
            if holder.pid != 1 && holder.command != "systemd" {
                self.found.extend(held_by(&holder, &mut open));
            }
        }
        (self.strangers, self.searched) = (open.into_keys().collect(), pids);
        (self.found)
            .sort_by_cached_key(|it| (it.port().is_none(), it.port(), it.address.to_string()));
        &self.found
    }
}

/// Each descriptor that is a socket, with its inode.
pub fn sockets_of(pid: i32) -> impl Iterator<Item = (i32, u64)> {
    let files = Process::new(pid).and_then(|process| process.fd());
    files
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|file| match file.target {
            FDTarget::Socket(inode) => Some((file.fd, inode)),
            _ => None,
        })
}

fn held_by(holder: &Resident, open: &mut HashMap<u64, (Address, bool)>) -> Vec<Socket> {
    let held = sockets_of(holder.pid).filter_map(|(fd, inode)| {
        let (address, is_ours) = open.get(&inode)?;
        let socket = Socket {
            address: match address {
                Address::Unix(path) => Address::Unix(seen_from_here(path, holder.pid)?),
                tcp => tcp.clone(),
            },
            netns: (!is_ours).then(|| netns_of(holder.pid)),
            holder: holder.clone(),
            fd,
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

fn netns_of(pid: i32) -> PathBuf {
    format!("/proc/{pid}/ns/net").into()
}

/// Every listener in our network namespace and in theirs, by inode, with whether it is in ours. A
/// unit with a private network may be handed a socket from here.
fn listeners_around(pids: &HashSet<i32>) -> HashMap<u64, (Address, bool)> {
    let own = std::process::id() as i32;
    let mut namespaces = HashSet::new();
    let members = [own].into_iter().chain(pids.iter().copied());
    let firsts = members
        .filter(|&pid| fs::metadata(netns_of(pid)).is_ok_and(|it| namespaces.insert(it.ino())));
    let listeners = firsts.flat_map(|pid| {
        let all = ["tcp", "tcp6"]
            .into_iter()
            .flat_map(move |table| tcp_listeners(pid, table));
        (all.chain(unix_listeners(pid))).map(move |(inode, address)| (inode, (address, pid == own)))
    });
    listeners.collect()
}

/// The table has its listeners first, and may have very many connections after them.
fn tcp_listeners(pid: i32, table: &str) -> impl Iterator<Item = (u64, Address)> + use<> {
    let file = File::open(format!("/proc/{pid}/net/{table}"));
    let lines = file
        .into_iter()
        .flat_map(|it| BufReader::new(it).lines())
        .map_while(Result::ok);
    let head = lines.take_while(|line| matches!(line.split_whitespace().nth(3), Some("st" | "0A")));
    let head = Vec::from_iter(head).join("\n");
    let entries = TcpNetEntries::from_buf_read(head.as_bytes(), procfs::current_system_info());
    entries.into_iter().flat_map(|it| it.0).map(|entry| {
        let local = entry.local_address;
        (
            entry.inode,
            Address::Tcp((local.ip().to_canonical(), local.port()).into()),
        )
    })
}

fn unix_listeners(pid: i32) -> impl Iterator<Item = (u64, Address)> {
    let entries = Process::new(pid).and_then(|process| process.unix());
    (entries.into_iter().flatten())
        .filter(|it| {
            i32::from(it.socket_type) == nix::libc::SOCK_STREAM
                && it.state == UnixState::UNCONNECTED
        })
        .filter_map(|it| Some((it.inode, Address::Unix(it.path?))))
}
