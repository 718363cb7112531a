//! Lists the sockets of one network namespace, through `sock_diag`.

use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP, TCP_LISTEN};
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags,
};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use nix::libc;
use nix::sched::{CloneFlags, setns};

use crate::netlink::{Extent, ask};

const ANY_COOKIE: [u8; 8] = [0xff; 8];

#[derive(Clone, Debug)]
pub struct TcpSocket {
    pub local: SocketAddr,
    pub cookie: u64,
    /// 0 while no process holds it.
    pub inode: u64,
    /// For a listener: the kernel drops further SYNs.
    pub queue_full: bool,
    /// For a listener: connections that it has yet to accept.
    pub queued: u32,
    pub v6_only: bool,
}

impl TcpSocket {
    /// Whether this listener would take a connection to `address`, if no other were closer.
    pub fn accepts(&self, address: SocketAddr) -> bool {
        let (bound, wanted) = (self.local.ip(), address.ip());
        let same_family = bound.is_ipv4() == wanted.is_ipv4();
        let wildcard = bound.is_unspecified() && (same_family || bound.is_ipv6() && !self.v6_only);
        self.local.port() == address.port()
            && (bound == wanted || wildcard || wanted.is_unspecified())
    }
}

pub struct Namespace {
    pub cookie: u64,
    pub connection_lookup: Arc<ConnectionLookup>,
    inode: u64,
    netlink: netlink_sys::Socket,
}

impl Namespace {
    /// Opens the namespace behind a file such as `/run/netns/shop`, or our own.
    pub fn open(path: Option<&Path>) -> io::Result<Self> {
        let socket = || netlink_sys::Socket::new(NETLINK_SOCK_DIAG);
        let connect = move || io::Result::Ok((socket()?, socket()?));
        let (inode, (netlink, second)) = match path {
            None => (0, connect()?),
            Some(path) => {
                let file = File::open(path)?;
                let inode = file.metadata()?.ino();
                // A socket stays in the namespace where it was made, so the thread may end.
                let visit = thread::Builder::new().spawn(move || {
                    setns(file, CloneFlags::CLONE_NEWNET)?;
                    connect()
                })?;
                let panicked = |_| io::Error::other("the visiting thread panicked");
                (inode, visit.join().map_err(panicked)??)
            }
        };
        Ok(Self {
            cookie: namespace_cookie(&netlink)?,
            connection_lookup: Arc::new(ConnectionLookup(second)),
            inode,
            netlink,
        })
    }

    /// False once the file is gone or names a new namespace, as after a container's restart.
    pub fn is_at(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|file| file.ino() == self.inode)
    }

    pub fn listeners(&self) -> io::Result<Vec<TcpSocket>> {
        self.sockets(StateFlags::LISTEN)
    }

    /// Those that can still carry a request or a reply.
    pub fn connections(&self) -> io::Result<Vec<TcpSocket>> {
        self.sockets(StateFlags::ESTABLISHED | StateFlags::SYN_SENT | StateFlags::CLOSE_WAIT)
    }

    pub fn dump(
        &self,
        request: SockDiagMessage,
        take: impl FnMut(SockDiagMessage),
    ) -> io::Result<()> {
        ask(&self.netlink, request, Extent::All, take)
    }

    fn sockets(&self, states: StateFlags) -> io::Result<Vec<TcpSocket>> {
        let mut sockets = Vec::new();
        for (family, socket_id) in [
            (AF_INET, SocketId::new_v4()),
            (AF_INET6, SocketId::new_v6()),
        ] {
            let request = tcp_request(family, states.clone(), socket_id);
            self.dump(request, |answer| {
                if let SockDiagMessage::InetResponse(response) = answer {
                    sockets.push(describe(&response));
                }
            })?;
        }
        Ok(sockets)
    }
}

/// Asks about single connections, on a socket of its own, so that it waits for no listing.
#[derive(Debug)]
pub struct ConnectionLookup(netlink_sys::Socket);

pub struct Queues {
    pub unread: u32,
    /// Written, and not yet acknowledged.
    pub unsent: u32,
}

impl ConnectionLookup {
    /// None if the connection is gone.
    pub fn queues(&self, local: SocketAddr, remote: SocketAddr) -> Option<Queues> {
        let id = SocketId {
            source_port: local.port(),
            destination_port: remote.port(),
            source_address: local.ip(),
            destination_address: remote.ip(),
            interface_id: 0,
            cookie: ANY_COOKIE,
        };
        let family = if local.is_ipv4() { AF_INET } else { AF_INET6 };
        let request = tcp_request(family, StateFlags::all(), id);
        let mut queues = None;
        ask(&self.0, request, Extent::One, |answer| {
            // The kernel falls back on the listener.
            if let SockDiagMessage::InetResponse(response) = answer
                && response.header.state != TCP_LISTEN
            {
                let (unread, unsent) = (response.header.recv_queue, response.header.send_queue);
                queues = Some(Queues { unread, unsent });
            }
        })
        .ok()?;
        queues
    }
}

fn tcp_request(family: u8, states: StateFlags, socket_id: SocketId) -> SockDiagMessage {
    SockDiagMessage::InetRequest(InetRequest {
        family,
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states,
        socket_id,
    })
}

pub fn cookie_from(bytes: [u8; 8]) -> u64 {
    let [low, high]: [u32; 2] = bytemuck::cast(bytes);
    u64::from(high) << 32 | u64::from(low)
}

fn describe(response: &InetResponse) -> TcpSocket {
    let (header, id) = (&response.header, &response.header.socket_id);
    TcpSocket {
        local: SocketAddr::new(id.source_address.to_canonical(), id.source_port),
        cookie: cookie_from(id.cookie),
        inode: header.inode.into(),
        // A listener reports its queue's length and its backlog in these two.
        queue_full: header.recv_queue > header.send_queue,
        queued: header.recv_queue,
        v6_only: response.nlas.contains(&Nla::SkV6Only(true)),
    }
}

#[allow(unsafe_code, reason = "nix has no SO_NETNS_COOKIE")]
fn namespace_cookie(socket: &impl AsRawFd) -> io::Result<u64> {
    let mut cookie = 0_u64;
    let mut size = size_of_val(&cookie) as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes to `cookie`.
    nix::errno::Errno::result(unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_NETNS_COOKIE,
            (&raw mut cookie).cast(),
            &mut size,
        )
    })?;
    Ok(cookie)
}
