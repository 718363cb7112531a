//! Lists Unix stream sockets. One file's sockets may lie in several network namespaces.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use foldhash::HashMap;
use netlink_packet_core::Emitable;
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::SOCK_STREAM;
use netlink_packet_sock_diag::unix::nlas::{Nla, UnixDiagName};
use netlink_packet_sock_diag::unix::{ShowFlags, StateFlags, UnixRequest, UnixResponse};
use nix::sys::stat::{major, minor};

use crate::namespace::{Namespace, cookie_from};

/// What a listener shares with the sockets that it has accepted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Binding {
    File { device: u32, inode: u32 },
    Abstract { netns: u64, name: Vec<u8> },
}

pub struct UnixListener {
    pub inode: u64,
    pub cookie: u64,
    /// As it was bound. An abstract name starts with `@`.
    pub name: PathBuf,
    pub binding: Binding,
    /// Connections that it has yet to accept.
    pub pending: u32,
    pub is_full: bool,
}

/// The listener's end of a connection.
pub struct Accepted {
    pub cookie: u64,
    pub binding: Binding,
    /// The other end's inode.
    pub client: u64,
    pub unread: u32,
}

impl UnixListener {
    /// The one that a client would reach by this path, which may be a link.
    pub fn at<'a>(path: &Path, netns: Option<u64>, listeners: &'a [Self]) -> Option<&'a Self> {
        let bound_to = |binding: Binding| listeners.iter().find(|l| l.binding == binding);
        if let Some(name) = path.to_str().and_then(|path| path.strip_prefix('@')) {
            let (netns, name) = (netns?, name.into());
            return bound_to(Binding::Abstract { netns, name });
        }
        let file = fs::metadata(path).ok()?;
        let device = (major(file.dev()) << 20 | minor(file.dev())) as u32;
        let inode = file.ino() as u32;
        // On Btrfs and overlays, `stat` gives another device than the kernel keeps.
        bound_to(Binding::File { device, inode }).or_else(|| {
            let real = path.canonicalize().ok()?;
            listeners.iter().find(|listener| {
                matches!(listener.binding, Binding::File { inode: other, .. } if other == inode)
                    && listener.name.file_name() == real.file_name()
            })
        })
    }
}

pub fn listeners(namespaces: &[&Namespace]) -> io::Result<Vec<UnixListener>> {
    let shown = ShowFlags::NAME | ShowFlags::VFS | ShowFlags::RQLEN;
    list(namespaces, StateFlags::LISTEN, shown, |netns, socket| {
        let pending = socket.number_of_pending_connection()?;
        Some(UnixListener {
            inode: socket.header.inode.into(),
            cookie: cookie_from(socket.header.cookie),
            name: match socket.name()? {
                UnixDiagName::Pathname(path) => path.into(),
                UnixDiagName::Abstract(name) => format!("@{}", name.escape_ascii()).into(),
            },
            binding: binding_of(netns, socket)?,
            pending,
            is_full: pending > socket.max_number_of_pending_connection()?,
        })
    })
}

/// A socket pair has no binding, so none is listed.
pub fn accepted(namespaces: &[&Namespace]) -> io::Result<Vec<Accepted>> {
    let shown = ShowFlags::NAME | ShowFlags::VFS | ShowFlags::RQLEN | ShowFlags::PEER;
    list(
        namespaces,
        StateFlags::ESTABLISHED,
        shown,
        |netns, socket| {
            Some(Accepted {
                cookie: cookie_from(socket.header.cookie),
                binding: binding_of(netns, socket)?,
                client: socket.peer().filter(|&inode| inode != 0)?.into(),
                unread: socket.receive_queue_size()?,
            })
        },
    )
}

/// Of every connected socket, by inode.
pub fn cookies(namespaces: &[&Namespace]) -> io::Result<HashMap<u64, u64>> {
    let listed = list(
        namespaces,
        StateFlags::ESTABLISHED,
        ShowFlags::empty(),
        |_, it| Some((it.header.inode.into(), cookie_from(it.header.cookie))),
    );
    Ok(listed?.into_iter().collect())
}

/// The clients that are still waiting to be accepted, by the listener's inode. It is asked for
/// apart, because a backlog of thousands does not fit a message and cuts the listing short.
pub fn backlogs(namespaces: &[&Namespace]) -> HashMap<u64, Vec<u64>> {
    let listed = list(
        namespaces,
        StateFlags::LISTEN,
        ShowFlags::ICONS,
        |_, socket| {
            let clients = socket.pending_connections()?.iter();
            let alive = clients
                .filter(|&&inode| inode != 0)
                .map(|&inode| inode.into());
            Some((socket.header.inode.into(), alive.collect()))
        },
    );
    listed.into_iter().flatten().collect()
}

fn binding_of(netns: u64, socket: &UnixResponse) -> Option<Binding> {
    socket.nlas.iter().find_map(|attribute| match attribute {
        Nla::Vfs(file) => {
            // The library keeps the two fields private.
            let mut words = [0_u32; 2];
            file.emit(bytemuck::bytes_of_mut(&mut words));
            let [inode, device] = words;
            Some(Binding::File { device, inode })
        }
        Nla::Name(UnixDiagName::Abstract(name)) => Some(Binding::Abstract {
            netns,
            name: name.clone(),
        }),
        _ => None,
    })
}

fn list<T>(
    namespaces: &[&Namespace],
    states: StateFlags,
    shown: ShowFlags,
    describe: impl Fn(u64, &UnixResponse) -> Option<T>,
) -> io::Result<Vec<T>> {
    let mut found = Vec::new();
    for namespace in namespaces {
        let request = SockDiagMessage::UnixRequest(UnixRequest {
            state_flags: states.clone(),
            inode: 0,
            show_flags: shown.clone(),
            cookie: [0; 8],
        });
        namespace.dump(request, |answer| {
            if let SockDiagMessage::UnixResponse(socket) = answer
                && socket.header.kind == SOCK_STREAM
            {
                found.extend(describe(namespace.cookie, &socket));
            }
        })?;
    }
    Ok(found)
}
