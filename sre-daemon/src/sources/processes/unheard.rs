//! Connections on which a service sends, and nothing is acknowledged. A packet that a firewall of
//! this host drops never reaches the probe.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};

use super::members::Member;

/// By inode, each one's peer and the bytes that wait.
type Pending = HashMap<u64, (SocketAddr, u32)>;

/// By network namespace. Each is read at most once a tick, and only for a service in doubt.
#[derive(Default)]
pub struct Unheard {
    now: HashMap<u64, Pending>,
    before: HashMap<u64, Pending>,
}

impl Unheard {
    pub fn next_tick(&mut self) {
        self.before = std::mem::take(&mut self.now);
    }

    /// A peer that has acknowledged nothing of theirs since the tick before.
    pub fn peer_of(&mut self, members: &[Member]) -> Option<SocketAddr> {
        let master = &members.first()?.process;
        let namespace = std::fs::metadata(format!("/proc/{}/ns/net", master.pid))
            .ok()?
            .ino();
        let (now, before) = (
            self.now.entry(namespace).or_insert_with(|| pending(master)),
            self.before.get(&namespace)?,
        );
        let stuck = |inode: &u64| {
            now.get(inode)
                .filter(|&it| before.get(inode) == Some(it))
                .map(|it| it.0)
        };
        now.keys().find_map(stuck)?;
        let mut files = members
            .iter()
            .flat_map(|it| it.process.fd())
            .flatten()
            .flatten();
        files.find_map(|file| match file.target {
            FDTarget::Socket(inode) => stuck(&inode),
            _ => None,
        })
    }
}

/// Of the connections that were opened from here. A client that has vanished excuses nothing.
fn pending(process: &Process) -> Pending {
    let all = Vec::from_iter(
        [process.tcp(), process.tcp6()]
            .into_iter()
            .flatten()
            .flatten(),
    );
    let served: HashSet<u16> = all
        .iter()
        .filter(|it| it.state == TcpState::Listen)
        .map(|it| it.local_address.port())
        .collect();
    let waiting = all.iter().filter(|it| {
        it.state == TcpState::SynSent || it.state == TcpState::Established && it.tx_queue > 0
    });
    let own = waiting.filter(|it| !served.contains(&it.local_address.port()));
    own.map(|it| (it.inode, (it.remote_address, it.tx_queue)))
        .collect()
}
