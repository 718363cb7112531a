//! Connections on which a service sends, and nothing is acknowledged. A packet that a firewall of
//! this host drops never reaches the probe.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;

use procfs::FromBufReadSI;
use procfs::net::{TcpNetEntries, TcpState};

use super::members::{Member, add_children};

/// The kernel resets both counts at any acknowledgement. One timeout is a lost packet.
const TIMEOUTS: u32 = 2;
/// What a firewall here refuses to send is tried again as a probe. So is a full window, whose
/// owner answers only every half second.
const PROBES: u32 = 3;

/// The peer of one such connection, by the main process of its service.
#[derive(Clone, Default)]
pub struct Unheard(HashMap<i32, SocketAddr>);

impl Unheard {
    pub(super) fn peer_of(&self, members: &[Member]) -> Option<SocketAddr> {
        members
            .iter()
            .find_map(|it| self.0.get(&it.stat.pid).copied())
    }
}

/// Of these main processes and their children. A client soon gives such a connection up, so its
/// holder is looked for at once.
pub fn unheard_around(pids: &[i32]) -> Unheard {
    let mut namespaces = HashSet::new();
    let distinct = pids.iter().filter(|pid| {
        std::fs::metadata(format!("/proc/{pid}/ns/net")).is_ok_and(|it| namespaces.insert(it.ino()))
    });
    let peers: HashMap<u64, SocketAddr> = distinct.flat_map(|&pid| unheard(pid)).collect();
    let peer_of = |&pid: &i32| {
        let mut members = Vec::from_iter(Member::of(pid));
        add_children(&mut members);
        let mut sockets =
            (members.iter()).flat_map(|it| sre_capture::sockets_of(it.stat.pid as u32));
        Some((
            pid,
            sockets.find_map(|(_, inode)| peers.get(&inode).copied())?,
        ))
    };
    Unheard(
        pids.iter()
            .filter(|_| !peers.is_empty())
            .filter_map(peer_of)
            .collect(),
    )
}

/// Of the connections that were opened from here. A client that has vanished excuses nothing.
fn unheard(pid: i32) -> Vec<(u64, SocketAddr)> {
    let tables = ["tcp", "tcp6"].map(|table| File::open(format!("/proc/{pid}/net/{table}")));
    let lines = (tables.into_iter().flatten())
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok))
        .filter(|line| listens_or_is_unheard(line) == Some(true));
    // The parser skips the first line, as the heading.
    let text = String::from_iter(lines.flat_map(|line| ["\n".into(), line]));
    let all = TcpNetEntries::from_buf_read(text.as_bytes(), procfs::current_system_info());
    let (listeners, stuck): (Vec<_>, Vec<_>) =
        (all.into_iter().flat_map(|it| it.0)).partition(|it| it.state == TcpState::Listen);
    let served: HashSet<u16> = listeners.iter().map(|it| it.local_address.port()).collect();
    let own = (stuck.iter()).filter(|it| !served.contains(&it.local_address.port()));
    own.map(|it| (it.inode, it.remote_address)).collect()
}

/// `procfs` leaves out the two counts. Bytes in the queue prove nothing: a busy connection always has some.
fn listens_or_is_unheard(line: &str) -> Option<bool> {
    let mut fields = line.split_whitespace();
    let state = u8::from_str_radix(fields.nth(3)?, 16).ok()?;
    let timeouts = u32::from_str_radix(fields.nth(2)?, 16).ok()?;
    let probes: u32 = fields.nth(1)?.parse().ok()?;
    Some(match TcpState::from_u8(state)? {
        TcpState::Listen => true,
        // Its first timeout alone takes a second.
        TcpState::SynSent => timeouts > 0,
        TcpState::Established => timeouts >= TIMEOUTS || probes >= PROBES,
        _ => false,
    })
}

#[cfg(test)]
mod as_root {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};
    use std::process::Command;
    use std::time::{Duration, Instant};

    use super::*;

    fn run(script: &str) {
        let script = format!("PATH=$PATH:/usr/sbin; {script}");
        let status = Command::new("sh").args(["-c", &script]).status();
        assert!(status.unwrap().success());
    }

    #[test]
    fn a_peer_behind_a_firewall_is_unheard_and_one_whose_queue_stands_still_is_not() {
        // The rules and the traffic stay in a network that only this thread and its children have.
        nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
        run("ip link set lo up");
        let [slow, inbound, outbound] = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let address = |it: &TcpListener| it.local_addr().unwrap();
        let mut full = TcpStream::connect(address(&slow)).unwrap();
        full.set_nonblocking(true).unwrap();
        while full.write(&[0; 4096]).is_ok() {}
        let _cut = [("input", &inbound), ("output", &outbound)].map(|(hook, listener)| {
            let mut stream = TcpStream::connect(address(listener)).unwrap();
            run(&format!(
                "nft 'add table inet t; add chain inet t {hook} {{ type filter hook {hook} priority 0; }}; \
                 add rule inet t {hook} tcp dport {} drop'",
                address(listener).port()
            ));
            stream.write_all(b"hello").unwrap();
            stream
        });
        let expected = HashSet::from([address(&inbound), address(&outbound)]);
        let (thread, began) = (nix::unistd::gettid().as_raw(), Instant::now());
        while HashSet::from_iter(unheard(thread).into_iter().map(|it| it.1)) != expected {
            assert!(began.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
