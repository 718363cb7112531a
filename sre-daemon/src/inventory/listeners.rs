//! Lists the listeners in the network namespaces of some processes.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use procfs::FromBufReadSI;
use procfs::net::{TcpNetEntries, UnixState};
use procfs::process::Process;
use sre_capture::{Address, ListenerTable};

pub fn netns_of(pid: i32) -> PathBuf {
    format!("/proc/{pid}/ns/net").into()
}

#[derive(Default)]
pub struct Listeners {
    /// By process, as last seen.
    namespaces: HashMap<i32, u64>,
    /// By namespace. One that can't be entered is read from `/proc`, which walks every connection's place.
    tables: HashMap<u64, Option<ListenerTable>>,
    looks: i32,
}

/// A process may move to another namespace, so one in this many is asked again at each look.
const RECHECKED: i32 = 3;

impl Listeners {
    /// Those in our namespace and in theirs, by inode, with whether it is in ours. A unit with a
    /// private network may be handed a socket from here.
    pub fn around(&mut self, pids: &HashSet<i32>) -> HashMap<u64, (Address, bool)> {
        self.looks = (self.looks + 1) % RECHECKED;
        self.namespaces
            .retain(|pid, _| pids.contains(pid) && pid % RECHECKED != self.looks);
        let own = std::process::id() as i32;
        let (mut before, mut found) = (std::mem::take(&mut self.tables), HashMap::new());
        for pid in [own].into_iter().chain(pids.iter().copied()) {
            let read = || Some(fs::metadata(netns_of(pid)).ok()?.ino());
            let Some(namespace) = self.namespaces.get(&pid).copied().or_else(read) else {
                continue;
            };
            self.namespaces.insert(pid, namespace);
            self.tables.entry(namespace).or_insert_with(|| {
                let open =
                    || ListenerTable::open((pid != own).then(|| netns_of(pid)).as_deref()).ok();
                let table = before.remove(&namespace).unwrap_or_else(open);
                let listed = table.as_ref().and_then(|it| it.read().ok());
                let listed = listed.unwrap_or_else(|| from_proc(pid));
                found.extend(
                    listed
                        .into_iter()
                        .map(|(inode, address)| (inode, (address, pid == own))),
                );
                table
            });
        }
        found
    }
}

fn from_proc(pid: i32) -> Vec<(u64, Address)> {
    let tcp = ["tcp", "tcp6"]
        .into_iter()
        .flat_map(|table| tcp_listeners(pid, table));
    tcp.chain(unix_listeners(pid)).collect()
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
