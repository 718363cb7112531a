//! Who has a store's TCP connections, for when it has none left.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::Path;

use procfs::net::TcpState;
use procfs::process::Process;
use sre_capture::Address;

use crate::inventory::HostProcess;

const NAMED: usize = 3;

/// As in `export (pid 812) holds 18 of 20, 10.0.0.7 holds 2 of 20`. A client that is no process of
/// `cgroup` in the server's network goes by its address.
pub fn describe(server: &Process, addresses: &[Address], cgroup: Option<&Path>) -> Option<String> {
    let tables = [server.tcp(), server.tcp6()]
        .into_iter()
        .flatten()
        .flatten();
    let open = Vec::from_iter(tables.filter(|it| it.state == TcpState::Established));
    let is_served = |end: SocketAddr| {
        (addresses.iter().filter_map(Address::tcp)).any(|it| it.port() == end.port())
    };
    let canonical = |end: SocketAddr| (end.ip().to_canonical(), end.port());
    let calling: HashMap<_, _> = (open.iter().filter(|it| is_served(it.remote_address)))
        .map(|it| (it.inode, canonical(it.local_address)))
        .collect();
    let cgroup = cgroup
        .map(Path::to_owned)
        .or_else(|| sre_capture::cgroup_root().ok());
    let pids = cgroup
        .iter()
        .flat_map(|it| sre_capture::processes_within(it));
    let callers: HashMap<_, _> = pids
        .flat_map(|pid| sre_capture::sockets_of(pid).map(move |(_, inode)| (inode, pid)))
        .filter_map(|(inode, pid)| Some((*calling.get(&inode)?, pid as i32)))
        .collect();

    let (mut counts, mut all) = (BTreeMap::<String, (u32, Option<i32>)>::new(), 0);
    for connection in open.iter().filter(|it| is_served(it.local_address)) {
        let peer = canonical(connection.remote_address);
        let caller = callers.get(&peer).and_then(|&pid| HostProcess::of(pid));
        let name = (caller.as_ref()).map_or_else(|| peer.0.to_string(), HostProcess::label);
        counts.entry(name).or_insert((0, caller.map(|it| it.pid))).0 += 1;
        all += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, (count, _))| Reverse(*count));
    let clauses = counts.iter().take(NAMED).map(|(name, (count, pid))| {
        let pid = pid.map(|it| format!(" (pid {it})")).unwrap_or_default();
        format!("{name}{pid} holds {count} of {all}")
    });
    (all > 0).then(|| Vec::from_iter(clauses).join(", "))
}
