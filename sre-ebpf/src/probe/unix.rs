//! Reports what passes over connections to watched Unix listeners, numbered as TCP would.
//!
//! These hooks see the whole machine. Any other socket costs them one lookup.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::bpf_probe_read_kernel;
use aya_ebpf::helpers::generated::bpf_get_socket_cookie;
use aya_ebpf::macros::{fentry, fexit, map};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::{FEntryContext, FExitContext};
use bytemuck::Zeroable;
use sre_ebpf::{Event, FlowKey, KernelLayout, MAX_PORTS, MAX_SEEDS, UnixEnd, flag};

use crate::maps::count_loss;
use crate::report::{self, UserMemory};
use crate::socket::field;

/// The further parts of a gathered write are reported by length alone.
const MAX_PARTS: u64 = 16;

#[unsafe(no_mangle)]
static LAYOUT: KernelLayout = KernelLayout::UNKNOWN;

/// By cookie, both.
#[map]
static UNIX_LISTENERS: HashMap<u64, u8> = HashMap::with_max_entries(MAX_PORTS, 0);
#[map]
static UNIX_ENDS: HashMap<u64, UnixEnd> = HashMap::with_max_entries(MAX_SEEDS, BPF_F_NO_PREALLOC);

/// Of a `struct sock`.
#[inline(always)]
fn cookie(sock: *const u8) -> u64 {
    // SAFETY: the verifier proves what it points to, and the helper allows null.
    unsafe { bpf_get_socket_cookie(sock.cast_mut().cast()) }
}

/// Of a `struct socket`.
#[inline(always)]
fn cookie_of_file(socket: *const u8) -> u64 {
    let place = socket.wrapping_add(field!(LAYOUT.socket_sk) as usize);
    cookie(field!(*place.cast::<*const u8>()))
}

#[inline(always)]
fn end_of(cookie: u64) -> Option<&'static mut UnixEnd> {
    // SAFETY: a removed value is freed only after running programs have ended.
    Some(unsafe { &mut *UNIX_ENDS.get_ptr_mut(cookie)? })
}

#[inline(always)]
fn read<T>(address: u64, offset: u32) -> Option<T> {
    // SAFETY: the helper fails on a bad address, and `T` is plain data.
    unsafe { bpf_probe_read_kernel(address.wrapping_add(offset.into()) as *const T) }.ok()
}

#[inline(always)]
fn event_at(cookie: u64, end: &UnixEnd, flags: u32) -> Event {
    let flow = FlowKey {
        netns: end.listener,
        caller: end.caller,
        ..FlowKey::zeroed()
    };
    let direction = if cookie == end.served {
        flag::OUTBOUND
    } else {
        0
    };
    let mut event = Event::new(flow, flag::UNIX | direction | flags);
    (event.socket, event.seq) = (end.served, end.next_seq);
    event
}

/// It runs before the server can accept.
#[inline(always)]
fn connect(context: &FEntryContext) -> Option<()> {
    let listener = cookie(context.arg(1));
    UNIX_LISTENERS.get_ptr(listener)?;
    let client = cookie(context.arg(0));
    let end = UnixEnd {
        served: cookie(context.arg(2)),
        listener,
        caller: context.tgid(),
        next_seq: 1,
    };
    if UNIX_ENDS.insert(client, end, 0).is_err() || UNIX_ENDS.insert(end.served, end, 0).is_err() {
        count_loss(|losses| losses.untagged += 1);
        return UNIX_ENDS.remove(client).ok();
    }
    let mut event = event_at(client, &end, flag::SYN);
    event.seq = 0;
    report::change(&mut event, false);
    None
}

/// Reported before it is sent, so that it comes before the reaction to it. What the call does not
/// take comes again under the same numbers.
#[inline(always)]
fn send(context: &FEntryContext) -> Option<()> {
    let cookie = cookie_of_file(context.arg(0));
    let mut event = event_at(cookie, end_of(cookie)?, 0);
    let (message, mut left) = (context.arg::<u64>(1), context.arg::<u64>(2) as u32);
    let kind = u32::from(read::<u8>(message, field!(LAYOUT.iter_type))?);
    let base: u64 = read(message, field!(LAYOUT.iter_base))?;
    let mut skip: u64 = read(message, field!(LAYOUT.iter_offset))?;
    let is_one_buffer = kind == field!(LAYOUT.kind_buffer);
    let parts = match kind == field!(LAYOUT.kind_vector) {
        true => read(message, field!(LAYOUT.iter_parts))?,
        false => u64::from(is_one_buffer),
    };
    for index in 0..MAX_PARTS {
        if index >= parts || left == 0 {
            break;
        }
        let [start, len]: [u64; 2] = match is_one_buffer {
            true => [base, u64::MAX],
            false => read(base, index as u32 * 16)?,
        };
        let len = len.saturating_sub(skip).min(left.into()) as u32;
        let next_seq = event.seq.wrapping_add(len);
        if len > 0 {
            event.len = len;
            report::segment(UserMemory(start.wrapping_add(skip)), &mut event, 0, false);
        }
        (event.seq, left, skip) = (next_seq, left - len, 0);
    }
    if left > 0 {
        event.len = left;
        report::change(&mut event, false);
    }
    None
}

#[inline(always)]
fn advance(cookie: u64, count: i32, is_unreported: bool) -> Option<()> {
    let (end, count) = (end_of(cookie)?, u32::try_from(count).ok()?);
    if is_unreported {
        let mut event = event_at(cookie, end, 0);
        event.len = count;
        report::change(&mut event, false);
    }
    end.next_seq = end.next_seq.wrapping_add(count);
    None
}

#[inline(always)]
fn release(cookie: u64) -> Option<()> {
    report::change(&mut event_at(cookie, end_of(cookie)?, flag::FIN), false);
    UNIX_ENDS.remove(cookie).ok()
}

#[fentry]
pub fn sre_unix_connect(context: FEntryContext) -> u32 {
    connect(&context);
    0
}

#[fentry]
pub fn sre_unix_send(context: FEntryContext) -> u32 {
    send(&context);
    0
}

#[fexit]
pub fn sre_unix_sent(context: FExitContext) -> u32 {
    advance(cookie_of_file(context.arg(0)), context.arg(3), false);
    0
}

/// `sendfile`, before Linux 6.5.
#[fexit]
pub fn sre_unix_sent_page(context: FExitContext) -> u32 {
    advance(cookie_of_file(context.arg(0)), context.arg(5), true);
    0
}

#[fentry]
pub fn sre_unix_release(context: FEntryContext) -> u32 {
    release(cookie(context.arg(0)));
    0
}
