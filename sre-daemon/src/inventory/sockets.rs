//! Finds which unit or container listens where. It contacts no service.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};

use super::Owner;

pub const SYS_ADMIN_REMEDY: &str = "Watching another network namespace takes CAP_SYS_ADMIN. \
    For the packaged unit, follow /usr/share/sre-daemon/sys-admin.conf";

/// A listening TCP socket, and the oldest process that holds it.
#[derive(Clone, Debug)]
pub struct Socket {
    pub address: SocketAddr,
    /// None for our own network namespace.
    pub netns: Option<PathBuf>,
    pub owner: Option<Owner>,
    pub program: String,
    pub pid: i32,
    pub parent: i32,
    fd: i32,
    inode: u64,
}

impl Socket {
    /// One system call or two, where a search reads every process.
    pub(super) fn is_still_held(&self) -> bool {
        Process::new(self.pid)
            .and_then(|process| process.fd_from_fd(self.fd))
            .is_ok_and(|file| file.target == FDTarget::Socket(self.inode))
    }
}

/// The sockets of the processes whose owner is wanted, by port, with IPv4 first.
/// A process that has ended, or that we may not inspect, is left out.
pub fn sockets(wanted: impl Fn(Option<&Owner>) -> bool) -> anyhow::Result<Vec<Socket>> {
    let mut holders: Vec<_> = (procfs::process::all_processes()?.flatten())
        .map(|process| (Owner::of(&process), process))
        .filter(|(owner, _)| wanted(owner.as_ref()))
        .filter_map(|(owner, process)| Some((process.stat().ok()?, owner)))
        // Init holds the sockets of the units that it starts on demand.
        .filter(|(stat, _)| stat.pid != 1)
        .collect();
    holders.sort_by_key(|(stat, _)| (stat.starttime, stat.pid));

    let myself = Process::myself()?;
    let mut namespaces: Vec<u64> = Vec::new();
    let mut unclaimed: HashMap<u64, (SocketAddr, bool)> = HashMap::new();
    let mut sockets = Vec::new();
    for (stat, owner) in holders {
        let Ok(process) = Process::new(stat.pid) else {
            continue;
        };
        // Ours as well, since a unit with a private network may be handed a socket from here.
        for (member, is_ours) in [(&myself, true), (&process, false)] {
            if let Ok(namespace) = std::fs::metadata(netns_of(member.pid))
                && !namespaces.contains(&namespace.ino())
            {
                namespaces.push(namespace.ino());
                unclaimed.extend(listening(member).map(|(inode, at)| (inode, (at, is_ours))));
            }
        }
        for file in process.fd().into_iter().flatten().flatten() {
            if let FDTarget::Socket(inode) = file.target
                && let Some((address, is_ours)) = unclaimed.remove(&inode)
            {
                sockets.push(Socket {
                    address,
                    netns: (!is_ours).then(|| netns_of(stat.pid)),
                    owner: owner.clone(),
                    program: stat.comm.clone(),
                    pid: stat.pid,
                    parent: stat.ppid,
                    fd: file.fd,
                    inode,
                });
            }
        }
    }
    sockets.sort_by_key(|socket| (socket.address.port(), socket.address));
    Ok(sockets)
}

fn netns_of(pid: i32) -> PathBuf {
    format!("/proc/{pid}/ns/net").into()
}

/// Every listener in the process's network namespace, by inode.
fn listening(process: &Process) -> impl Iterator<Item = (u64, SocketAddr)> + use<> {
    let tables = [process.tcp(), process.tcp6()];
    (tables.into_iter().flatten().flatten())
        .filter(|entry| entry.state == TcpState::Listen)
        .map(|entry| {
            let local = entry.local_address;
            (
                entry.inode,
                (local.ip().to_canonical(), local.port()).into(),
            )
        })
}
