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

/// Each copies a chunk, or a part of a gathered write. The rest is reported by length alone.
const MAX_STEPS: usize = 16;

/// How far a write has been reported.
struct Place {
    part: u32,
    within: u32,
    done: u32,
}

impl Place {
    #[inline(always)]
    fn pass(&mut self, len: u32, rest_of_part: u64) {
        (self.done, self.within) = (self.done.wrapping_add(len), self.within.wrapping_add(len));
        if u64::from(len) == rest_of_part {
            (self.part, self.within) = (self.part.wrapping_add(1), 0);
        }
    }
}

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
    let end = end_of(cookie)?;
    let (message, total) = (context.arg::<u64>(1), context.arg::<u64>(2) as u32);
    let kind = u32::from(read::<u8>(message, field!(LAYOUT.iter_type))?);
    let base: u64 = read(message, field!(LAYOUT.iter_base))?;
    let skip: u64 = read(message, field!(LAYOUT.iter_offset))?;
    let is_vector = kind == field!(LAYOUT.kind_vector);
    let first = event_at(cookie, end, 0);
    let mut place = Place {
        part: 0,
        within: skip as u32,
        done: 0,
    };
    if is_vector || kind == field!(LAYOUT.kind_buffer) {
        for _ in 0..MAX_STEPS {
            // The verifier forgets what is read so, and then follows one path and not all.
            place = read(&raw const place as u64, 0)?;
            let left = total.checked_sub(place.done).filter(|&left| left > 0)?;
            let [start, len]: [u64; 2] = match is_vector {
                true => read(base, place.part.wrapping_mul(16))?,
                false => [base, u64::MAX],
            };
            let rest = len.saturating_sub(place.within.into());
            let mut event = Event {
                seq: first.seq.wrapping_add(place.done),
                len: rest.min(left.min(report::CHUNK).into()) as u32,
                ..first
            };
            let from = UserMemory(start.wrapping_add(place.within.into()));
            place.pass(event.len, rest);
            if event.len > 0 {
                report::chunk(from, &mut event);
            }
        }
    }
    let mut rest = Event {
        seq: first.seq.wrapping_add(place.done),
        len: total.checked_sub(place.done).filter(|&left| left > 0)?,
        ..first
    };
    report::change(&mut rest, false);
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
