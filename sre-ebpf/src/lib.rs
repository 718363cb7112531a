//! What the kernel programs in `src/probe` and their loader must agree on.

#![no_std]

use bytemuck::{Pod, Zeroable};

/// The loader gives a machine with more cores a larger ring.
pub const LEAST_RING_BYTES: u32 = 8 << 20;
/// Sockets that were open before the probe was attached.
pub const MAX_SEEDS: u32 = 1 << 17;
pub const MAX_SESSIONS: u32 = 1 << 14;
pub const MAX_PORTS: u32 = 2048;
pub const MAX_PROCESSES: u32 = 8192;

/// One end of a connection, as its socket sees it, whatever NAT does further out.
/// IPv4 addresses are mapped into IPv6.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct FlowKey {
    /// The network namespace's cookie.
    pub netns: u64,
    /// In network order.
    pub local_ip: [u32; 4],
    pub remote_ip: [u32; 4],
    pub local_port: u16,
    pub remote_port: u16,
    /// The process that connected, or 0 on the accepting side.
    pub caller: u32,
}

impl core::hash::Hash for FlowKey {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        state.write(bytemuck::bytes_of(self));
    }
}

/// The head of a ring buffer record. `copied` bytes of payload follow, then padding.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Event {
    pub flow: FlowKey,
    pub time_ns: u64,
    /// The socket's cookie.
    pub socket: u64,
    pub seq: u32,
    /// Payload bytes on the wire.
    pub len: u32,
    pub copied: u32,
    pub flags: u32,
}

impl Event {
    /// Field by field, since zeroing the whole compiles to a loop over its bytes.
    #[inline(always)]
    pub fn new(flow: FlowKey, flags: u32) -> Self {
        Self {
            flow,
            time_ns: 0,
            socket: 0,
            seq: 0,
            len: 0,
            copied: 0,
            flags,
        }
    }
}

/// The bits of [`Event::flags`]. The first three are TCP's own.
pub mod flag {
    pub const FIN: u32 = 1;
    pub const SYN: u32 = 2;
    pub const RST: u32 = 4;
    pub const OUTBOUND: u32 = 1 << 8;
    /// The segment reached a listener: the connection has no socket yet, or no longer.
    pub const AT_LISTENER: u32 = 1 << 9;
    /// No segment: a connection entered the accept queue.
    pub const ESTABLISHED: u32 = 1 << 10;
    /// No segment: the socket is gone.
    pub const CLOSED: u32 = 1 << 11;
    /// No segment: something began to listen on a watched port.
    pub const LISTENING: u32 = 1 << 12;
    /// From this segment on, the connection's plaintext is reported too.
    pub const OPENED: u32 = 1 << 13;
    /// No segment: bytes that a TLS library read or wrote. Each direction numbers them from 1.
    pub const PLAINTEXT: u32 = 1 << 14;
    /// No segment: a DNS message over UDP.
    pub const DATAGRAM: u32 = 1 << 15;
    /// One event for both ends of a Unix connection, as the server's end sees it. `socket` is that
    /// end's cookie, and `netns` its listener's.
    pub const UNIX: u32 = 1 << 16;
    /// The connection is past the budget, and is only to be timed.
    pub const SKIMMED: u32 = 1 << 17;
    /// Tells apart a socket's four streams.
    pub const STREAM: u32 = OUTBOUND | PLAINTEXT;
}

/// What a packet hook cannot find out about its socket.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Tag {
    pub netns: u64,
    /// As [`FlowKey::caller`].
    pub caller: u32,
    /// On the accepting side. An aborted socket gives up its port before it sends its RST.
    pub port: u16,
    /// 1 once it is tied to a TLS library's object, or can't be.
    pub is_tied: u8,
    /// 1 while its latest datagram was addressed to port 53. The packet's port has been through NAT.
    pub asks_dns: u8,
}

/// What holds for a local port in at least one namespace. It spares each packet a hash lookup.
pub mod hint {
    pub const WATCHED: u8 = 1;
    pub const TLS: u8 = 2;
    pub const SEEDED: u8 = 4;
    /// The bits from here up say how many of every [`PARTS`] connections are skimmed.
    pub const SKIMMED_SHIFT: u8 = 3;
    pub const PARTS: u8 = 16;
}

/// A TLS library's object for one connection. Its socket is 0 until it is tied.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Session {
    pub flow: FlowKey,
    pub socket: u64,
    pub next_read: u32,
    pub next_written: u32,
}

/// One end of a connection to a watched Unix listener.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct UnixEnd {
    /// The cookie of the server's end.
    pub served: u64,
    pub listener: u64,
    /// The process that connected.
    pub caller: u32,
    pub next_seq: u32,
}

/// What the running kernel's BTF says of its structures.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct KernelLayout {
    /// An offset in `struct socket`.
    pub socket_sk: u32,
    /// Offsets in `struct msghdr`.
    pub iter_type: u32,
    pub iter_offset: u32,
    pub iter_base: u32,
    /// `ITER_UBUF` and `ITER_IOVEC`.
    pub kind_buffer: u32,
    pub kind_vector: u32,
}

impl KernelLayout {
    pub const UNKNOWN: Self = Self {
        socket_sk: 0,
        iter_type: 0,
        iter_offset: 0,
        iter_base: 0,
        kind_buffer: u32::MAX,
        kind_vector: u32::MAX,
    };
}

/// What to report of a process's outgoing connections.
pub mod interest {
    pub const ALL: u8 = 0;
    pub const NONE: u8 = 1;
    /// Enough to recognise the connection where it arrives.
    pub const SYN_ONLY: u8 = 2;
    /// All, until the reader has looked the process up.
    pub const UNLISTED: u8 = 3;
}

/// Kept for each CPU.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Losses {
    pub ring_full: u64,
    pub last_ring_full_ns: u64,
    pub untagged: u64,
}
