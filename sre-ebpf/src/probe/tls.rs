//! Reports what a TLS server reads and writes through its library.
//!
//! A library's object is tied to its socket when that socket sends the server's hello from inside
//! a call on the object. A server that passes the library memory buffers sends
//! it just after the call. A goroutine may change threads at any moment, so Go's hello is known by
//! its random bytes. None of these needs the library's layouts, and all leave out the same
//! process's other ports and its outgoing connections.

use aya_ebpf::helpers::bpf_probe_read_user;
use aya_ebpf::helpers::generated::{bpf_get_current_pid_tgid, bpf_get_current_task};
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use bytemuck::Zeroable;
use sre_ebpf::{Event, MAX_SESSIONS, Session, flag};

use crate::maps::SESSIONS;
use crate::report::{self, UserMemory};

/// A write is reported up to this length, well inside the range of sequence numbers.
const LONGEST: u64 = 1 << 30;

pub const HANDSHAKE: u8 = 0x16;
const SERVER_HELLO: u8 = 2;
/// In a hello's message, and in its record.
const RANDOM_IN_MESSAGE: u64 = 6;
pub const RANDOM_IN_RECORD: usize = 11;
/// Every request for another key has this in place of random bytes (RFC 8446, 4.1.3).
const RETRY: u64 = u64::from_le_bytes([0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11]);

#[derive(Clone, Copy)]
pub struct Call {
    pub session: [u64; 2],
    pub buffer: u64,
    /// Where the function leaves its count, unless it returns it.
    pub count_at: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
pub enum Kind {
    Handshake,
    Read,
    Write,
    Returned,
}

/// The latest call of each task or goroutine. An idle Go connection is in one.
#[map]
static CALLS: LruHashMap<[u64; 2], Call> = LruHashMap::with_max_entries(MAX_SESSIONS, 0);

/// The objects whose hellos are about to be sent, by the start of their random bytes.
#[map]
static HELLOS: LruHashMap<[u64; 2], [u64; 2]> = LruHashMap::with_max_entries(4096, 0);

#[inline(always)]
pub fn this_task() -> [u64; 2] {
    // SAFETY: the helper has no arguments, and the pointer serves only as a key.
    [0, unsafe { bpf_get_current_task() }]
}

#[inline(always)]
pub fn in_this_process(address: u64) -> [u64; 2] {
    // SAFETY: the helper has no arguments.
    [unsafe { bpf_get_current_pid_tgid() } >> 32, address]
}

/// Notes an object that is to serve a connection, and has no socket yet.
#[inline(always)]
pub fn expect_hello(session: [u64; 2]) {
    // With no room, the connection is timed by turns.
    let _ = SESSIONS.insert(session, Session::zeroed(), 0);
}

/// The next object at this address may belong to any connection.
#[inline(always)]
pub fn forget(session: [u64; 2]) {
    // Many objects were never tied.
    let _ = SESSIONS.remove(session);
}

/// By the record's type and the message's. A server sends a second if it asked for another key.
#[inline(always)]
pub fn is_server_hello(start: [u8; 6]) -> bool {
    matches!(start, [HANDSHAKE, 3, 0..=3, _, _, SERVER_HELLO])
}

/// `message` is the address of a handshake's message that `session` is about to send.
#[inline(always)]
pub fn note_hello(session: [u64; 2], message: u64) -> Option<()> {
    // SAFETY: the helper fails on a bad address.
    let (kind, random) = unsafe {
        (
            bpf_probe_read_user(message as *const u8).ok()?,
            bpf_probe_read_user(message.wrapping_add(RANDOM_IN_MESSAGE) as *const [u64; 2]).ok()?,
        )
    };
    (kind == SERVER_HELLO && random[0] != RETRY).then_some(())?;
    HELLOS.insert(random, session, 0).ok()
}

/// The object that this task is serving, unless it has a socket.
#[inline(always)]
fn untied_object() -> Option<[u64; 2]> {
    // SAFETY: the maps are preallocated, so a removed value stays readable.
    let call = unsafe { CALLS.get(this_task()) }?;
    // SAFETY: as above.
    let is_free = match unsafe { SESSIONS.get(call.session) } {
        Some(known) => known.socket == 0,
        None => call.kind != Kind::Returned,
    };
    is_free.then_some(call.session)
}

/// Returns whether the hello came from a probed library.
#[inline(always)]
pub fn tie(hello: &Event, random: [u64; 2]) -> bool {
    // SAFETY: the map is preallocated, so a removed value stays readable.
    let noted = unsafe { HELLOS.get(random) }.copied();
    // A proxy may send the same hello on.
    let noted = noted.filter(|_| HELLOS.remove(random).is_ok());
    let session = Session {
        flow: hello.flow,
        socket: hello.socket,
        next_read: 1,
        next_written: 1,
    };
    noted
        .or_else(untied_object)
        .is_some_and(|object| SESSIONS.insert(object, session, 0).is_ok())
}

#[inline(always)]
fn tied(session: [u64; 2]) -> Option<&'static mut Session> {
    // SAFETY: the map is preallocated, and a library allows one reader and one writer at a time.
    Some(unsafe { &mut *SESSIONS.get_ptr_mut(session)? }).filter(|it| it.socket != 0)
}

#[inline(always)]
fn report_bytes(session: &Session, direction: u32, seq: u32, buffer: u64, len: u64) {
    let mut event = Event::new(session.flow, flag::PLAINTEXT | direction);
    (event.socket, event.seq) = (session.socket, seq);
    event.len = len.min(LONGEST) as u32;
    report::segment(UserMemory(buffer), &mut event, 0, false);
}

/// `len` matters for a write alone.
#[inline(always)]
pub fn enter(caller: [u64; 2], call: Call, len: u64) -> Option<()> {
    match CALLS.get_ptr_mut(caller) {
        // SAFETY: the map is preallocated, and the entry is this caller's alone.
        Some(latest) => unsafe { *latest = call },
        None => CALLS.insert(caller, call, 0).ok()?,
    }
    if call.kind == Kind::Write {
        // Reported now, so that it comes before the client's reaction to it. What the call does
        // not take comes again under the same numbers, like a retransmission.
        let session = tied(call.session)?;
        report_bytes(
            session,
            flag::OUTBOUND,
            session.next_written,
            call.buffer,
            len,
        );
    }
    None
}

/// For a write that takes all its bytes, or ends the connection. Its return needs no probe.
#[inline(always)]
pub fn write_whole(session: [u64; 2], buffer: u64, len: u64) -> Option<()> {
    let session = tied(session)?;
    report_bytes(session, flag::OUTBOUND, session.next_written, buffer, len);
    session.next_written = session.next_written.wrapping_add(len as u32);
    None
}

/// `copied_from` is for a read that is just about to copy its bytes to the caller's buffer.
#[inline(always)]
pub fn leave(caller: [u64; 2], result: i64, copied_from: Option<u64>) -> Option<()> {
    // SAFETY: the map is preallocated, and the entry is this caller's alone.
    let latest = unsafe { &mut *CALLS.get_ptr_mut(caller)? };
    let call = *latest;
    // Some kernels run this once for every probed process, and only the first run may count.
    latest.kind = Kind::Returned;
    if result <= 0 || !matches!(call.kind, Kind::Read | Kind::Write) {
        return None;
    }
    let count = match call.count_at {
        0 => result as u64,
        // SAFETY: the helper fails on a bad address.
        address => unsafe { bpf_probe_read_user(address as *const u64) }.ok()?,
    };
    let session = tied(call.session)?;
    if call.kind == Kind::Write {
        session.next_written = session.next_written.wrapping_add(count as u32);
    } else {
        let buffer = copied_from.unwrap_or(call.buffer);
        report_bytes(session, 0, session.next_read, buffer, count);
        session.next_read = session.next_read.wrapping_add(count as u32);
    }
    None
}
