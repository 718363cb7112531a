//! Lists the TCP sockets of one network namespace, through `sock_diag`.

use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;

use netlink_packet_core::{
    NLM_F_DUMP, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload,
};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP};
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags,
};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use nix::libc;
use nix::sched::{CloneFlags, setns};

#[derive(Clone, Debug)]
pub struct TcpSocket {
    pub local: SocketAddr,
    pub cookie: u64,
    /// 0 while no process holds it.
    pub inode: u64,
    /// For a listener: the kernel drops further SYNs.
    pub queue_full: bool,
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
    inode: u64,
    netlink: netlink_sys::Socket,
}

impl Namespace {
    /// Opens the namespace behind a file such as `/run/netns/shop`, or our own.
    pub fn open(path: Option<&Path>) -> io::Result<Self> {
        let connect = || netlink_sys::Socket::new(NETLINK_SOCK_DIAG);
        let (inode, netlink) = match path {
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

    fn sockets(&self, states: StateFlags) -> io::Result<Vec<TcpSocket>> {
        let mut sockets = Vec::new();
        for (family, socket_id) in [
            (AF_INET, SocketId::new_v4()),
            (AF_INET6, SocketId::new_v6()),
        ] {
            let mut header = NetlinkHeader::default();
            header.flags = NLM_F_REQUEST | NLM_F_DUMP;
            let request = SockDiagMessage::InetRequest(InetRequest {
                family,
                protocol: IPPROTO_TCP,
                extensions: ExtensionFlags::empty(),
                states: states.clone(),
                socket_id,
            });
            let mut message = NetlinkMessage::new(header, request.into());
            message.finalize();
            let mut bytes = vec![0; message.buffer_len()];
            message.serialize(&mut bytes);
            self.netlink.send(&bytes, 0)?;
            self.receive_dump(&mut sockets)?;
        }
        Ok(sockets)
    }

    fn receive_dump(&self, sockets: &mut Vec<TcpSocket>) -> io::Result<()> {
        // The kernel fills no datagram beyond 32 KB.
        let mut datagram: Vec<u8> = Vec::with_capacity(32 << 10);
        loop {
            datagram.clear();
            self.netlink.recv(&mut datagram, 0)?;
            let mut rest = datagram.as_slice();
            while !rest.is_empty() {
                let message = NetlinkMessage::deserialize(rest).map_err(io::Error::other)?;
                let length = (message.header.length as usize).next_multiple_of(4);
                rest = rest.get(length..).unwrap_or_default();
                match message.payload {
                    NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => {
                        sockets.push(describe(&response));
                    }
                    NetlinkPayload::Done(done) if done.code < 0 => {
                        return Err(io::Error::from_raw_os_error(-done.code));
                    }
                    NetlinkPayload::Done(_) => return Ok(()),
                    NetlinkPayload::Error(error) => return Err(error.to_io()),
                    _ => {}
                }
            }
        }
    }
}

fn describe(response: &InetResponse) -> TcpSocket {
    let (header, id) = (&response.header, &response.header.socket_id);
    let [low, high]: [u32; 2] = bytemuck::cast(id.cookie);
    TcpSocket {
        local: SocketAddr::new(id.source_address.to_canonical(), id.source_port),
        cookie: u64::from(high) << 32 | u64::from(low),
        inode: header.inode.into(),
        // A listener reports its queue's length and its backlog in these two.
        queue_full: header.recv_queue > header.send_queue,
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
