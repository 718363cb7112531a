//! Reports what a TLS server reads and writes through OpenSSL.
//!
//! An `SSL` object is tied to its socket when that socket sends its first bytes, the server's
//! hello, from inside a call on the object. That needs none of OpenSSL's layouts, and leaves out
//! the same process's other ports and its outgoing connections.

use aya_ebpf::helpers::bpf_probe_read_user;
use aya_ebpf::helpers::generated::{bpf_get_current_pid_tgid, bpf_get_current_task};
use aya_ebpf::macros::{map, uprobe, uretprobe};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::{ProbeContext, RetProbeContext};

use sre_ebpf::{Event, Session, flag};

use crate::maps::SESSIONS;
use crate::report::{self, UserMemory};

/// A write is reported up to this length, well inside the range of sequence numbers.
const LONGEST: u64 = 1 << 30;

#[derive(Clone, Copy)]
struct Call {
    session: [u64; 2],
    buffer: u64,
    /// Where the `_ex` functions leave their count. The others return it.
    count_at: u64,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
enum Kind {
    Handshake,
    Read,
    Write,
}

/// The call that each task is in.
#[map]
static CALLS: LruHashMap<u64, Call> = LruHashMap::with_max_entries(8192, 0);

#[inline(always)]
fn task() -> u64 {
    // SAFETY: the helper has no arguments, and the pointer serves only as a key.
    unsafe { bpf_get_current_task() }
}

#[inline(always)]
fn current_call() -> Option<Call> {
    // SAFETY: the map is preallocated, so a removed value stays readable.
    unsafe { CALLS.get(task()).copied() }
}

#[inline(always)]
fn session_key(context: &ProbeContext) -> Option<[u64; 2]> {
    // SAFETY: the helper has no arguments.
    Some([unsafe { bpf_get_current_pid_tgid() } >> 32, context.arg(0)?])
}

/// Called for a socket's first bytes. Returns whether they came from OpenSSL.
#[inline(always)]
pub fn tie(hello: &Event) -> bool {
    current_call().is_some_and(|call| {
        let session = Session {
            flow: hello.flow,
            socket: hello.socket,
            next_read: 1,
            next_written: 1,
        };
        SESSIONS.insert(call.session, session, 0).is_ok()
    })
}

#[inline(always)]
fn report_bytes(session: &Session, direction: u32, seq: u32, buffer: u64, len: u64) {
    let mut event = Event::new(session.flow, flag::PLAINTEXT | direction);
    event.socket = session.socket;

    event.seq = seq;
    event.len = len.min(LONGEST) as u32;
    report::segment(UserMemory(buffer), &mut event, 0, false);
}

#[inline(always)]
fn enter(context: &ProbeContext, kind: Kind, extended: bool) -> Option<()> {
    let call = Call {
        session: session_key(context)?,
        buffer: context.arg(1)?,
        count_at: if extended { context.arg(3)? } else { 0 },
        kind,
    };
    CALLS.insert(task(), call, 0).ok()?;
    if kind == Kind::Write {
        // Reported now, so that it comes before the client's reaction to it. What the call does
        // not take comes again under the same numbers, like a retransmission.
        let len = if extended {
            context.arg::<u64>(2)?
        } else {
            u64::try_from(context.arg::<i32>(2)?).ok()?
        };
        // SAFETY: the map is preallocated, so a removed value stays readable.
        let session = unsafe { SESSIONS.get(call.session) }?;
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

#[inline(always)]
fn leave(context: &RetProbeContext) -> Option<()> {
    let call = current_call()?;
    // Some kernels run this once for every probed process, and only the first run may count.
    CALLS.remove(task()).ok()?;
    let result = context.ret::<i32>();
    if result <= 0 || call.kind == Kind::Handshake {
        return None;
    }
    let count = match call.count_at {
        0 => result as u64,
        // SAFETY: the helper fails on a bad address.
        address => unsafe { bpf_probe_read_user(address as *const u64) }.ok()?,
    };
    // SAFETY: the map is preallocated, and OpenSSL allows one thread at a time on an object.
    let session = unsafe { &mut *SESSIONS.get_ptr_mut(call.session)? };
    if call.kind == Kind::Write {
        session.next_written = session.next_written.wrapping_add(count as u32);
    } else {
        report_bytes(session, 0, session.next_read, call.buffer, count);
        session.next_read = session.next_read.wrapping_add(count as u32);
    }
    None
}

macro_rules! entries {
    ($($name:ident: $kind:ident, $extended:literal;)*) => {$(
        #[uprobe]
        pub fn $name(context: ProbeContext) -> u32 {
            enter(&context, Kind::$kind, $extended);
            0
        }
    )*};
}

entries! {
    sre_handshake: Handshake, false;
    sre_read: Read, false;
    sre_read_ex: Read, true;
    sre_write: Write, false;
    sre_write_ex: Write, true;
}

#[uretprobe]
pub fn sre_return(context: RetProbeContext) -> u32 {
    leave(&context);
    0
}

/// The next object at this address may belong to any connection.
#[uprobe]
pub fn sre_free(context: ProbeContext) -> u32 {
    if let Some(key) = session_key(&context) {
        // Most objects were never tied.
        let _ = SESSIONS.remove(key);
    }
    0
}
