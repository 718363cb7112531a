//! Writes events to the ring.
//!
//! Payload goes straight into a record of the next size class. A per-CPU scratch buffer would
//! cost a second copy, and a softirq could overwrite it under an egress hook.

use core::ffi::c_void;

use aya_ebpf::bindings::{__sk_buff, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{bpf_ktime_get_ns, bpf_probe_read_user, bpf_skb_load_bytes};
use sre_ebpf::{Event, LEAST_RING_BYTES, flag};

use crate::maps::{EVENTS, RING_BYTES, SKIPS, count_loss};
use crate::socket::field;

pub const CHUNK: u32 = 16 << 10;
/// Twice the usual largest segment. Anything beyond is reported by length alone.
const MAX_CHUNKS: usize = 8;
/// Up to this size, copying costs less than asking whether to. A full segment is larger.
const ALWAYS_COPIED: u32 = 1024;
/// What is kept of a segment once the ring is half full: enough for a message's head.
const HEAD: u32 = 2048;
/// The reader also runs on a timer. A wake-up costs more than a request does.
const WAKE_AT_BACKLOG: u32 = LEAST_RING_BYTES / 8;

/// Where payload is copied from.
pub trait Source: Copy {
    /// Returns whether all of it could be read.
    ///
    /// # Safety
    /// `to` must have room for `len` bytes.
    unsafe fn copy(self, offset: u32, to: *mut c_void, len: u32) -> bool;
}

#[derive(Clone, Copy)]
pub struct Packet(pub *mut __sk_buff);

impl Source for Packet {
    #[inline(always)]
    unsafe fn copy(self, offset: u32, to: *mut c_void, len: u32) -> bool {
        // SAFETY: the helper checks the packet's bounds.
        unsafe { bpf_skb_load_bytes(self.0.cast(), offset, to, len) == 0 }
    }
}

/// An address in the running process.
#[derive(Clone, Copy)]
pub struct UserMemory(pub u64);

impl Source for UserMemory {
    #[inline(always)]
    unsafe fn copy(self, offset: u32, to: *mut c_void, len: u32) -> bool {
        let from = self.0.wrapping_add(offset.into()) as *const c_void;
        // SAFETY: the helper fails on a bad address.
        unsafe { bpf_probe_read_user(to, len, from) == 0 }
    }
}

/// Reports a change in a socket's state, or bytes that can't be read.
#[inline(always)]
pub fn change(event: &mut Event, urgent: bool) {
    // SAFETY: the helper has no arguments.
    event.time_ns = unsafe { bpf_ktime_get_ns() };
    write_bare(event, wakeup(urgent));
}

/// Reports the start of a datagram's payload, which starts at `offset`.
#[inline(always)]
pub fn datagram(source: Packet, event: &mut Event, offset: u32, urgent: bool) {
    // SAFETY: the helper has no arguments.
    event.time_ns = unsafe { bpf_ktime_get_ns() };
    write::<512>(source, event, offset, wakeup(urgent));
}

/// Reports a segment whose payload starts at `offset`, in as many records as it takes.
#[inline(always)]
pub fn segment(source: impl Source, event: &mut Event, offset: u32, urgent: bool) {
    in_chunks::<MAX_CHUNKS>(source, event, offset, urgent);
}

/// The same for no more than a [`CHUNK`], which is far less work for the verifier.
#[inline(always)]
pub fn chunk(source: UserMemory, event: &mut Event) {
    in_chunks::<1>(source, event, 0, false);
}

#[inline(always)]
fn in_chunks<const MOST: usize>(
    source: impl Source,
    event: &mut Event,
    mut offset: u32,
    urgent: bool,
) {
    // SAFETY: the helper has no arguments.
    event.time_ns = unsafe { bpf_ktime_get_ns() };

    let skipped = skippable(event);
    if skipped == event.len {
        return write_bare(event, wakeup(urgent));
    }
    if skipped > 0 {
        split_off(event, skipped, |front| write_bare(front, wakeup(false)));
        offset += skipped;
    }

    let backlog = EVENTS.query(BPF_RB_AVAIL_DATA.into()) as u32;
    let room = field!(RING_BYTES);
    if backlog > room / 8 * 7 {
        return write_bare(event, wakeup(false));
    }
    let crowded = backlog > room / 2;
    // A large segment is likely part of a body, which the reader can tell us to skip.
    let large = event.len >= CHUNK;
    let filling = backlog.wrapping_sub(WAKE_AT_BACKLOG) < CHUNK;
    let wake = wakeup(urgent || large || filling);

    if !crowded {
        for _ in 1..MOST {
            if event.len <= CHUNK {
                break;
            }
            split_off(event, CHUNK, |front| {
                write::<{ CHUNK as usize }>(source, front, offset, wakeup(false));
            });
            offset += CHUNK;
        }
    }
    match event.len {
        ..=128 => write::<128>(source, event, offset, wake),
        129..=256 => write::<256>(source, event, offset, wake),
        257..=512 => write::<512>(source, event, offset, wake),
        513..=1024 => write::<1024>(source, event, offset, wake),
        len if len <= HEAD || crowded => write::<{ HEAD as usize }>(source, event, offset, wake),
        2049..=4096 => write::<4096>(source, event, offset, wake),
        4097..=8192 => write::<8192>(source, event, offset, wake),
        _ => write::<{ CHUNK as usize }>(source, event, offset, wake),
    }
}

#[inline(always)]
fn wakeup(wanted: bool) -> u64 {
    u64::from(if wanted {
        BPF_RB_FORCE_WAKEUP
    } else {
        BPF_RB_NO_WAKEUP
    })
}

/// How many of the segment's first bytes lie in a body whose length the reader knows.
#[inline(always)]
fn skippable(event: &Event) -> u32 {
    if event.len <= ALWAYS_COPIED {
        return 0;
    }
    let key = [event.socket, (event.flags & flag::STREAM).into()];
    // SAFETY: the map is preallocated, so a removed value stays readable.
    match unsafe { SKIPS.get(key) } {
        Some(&[start, end]) if event.seq.wrapping_sub(start) < end.wrapping_sub(start) => {
            end.wrapping_sub(event.seq).min(event.len)
        }
        _ => 0,
    }
}

/// Passes the first `len` bytes to `write` as a segment of their own, and keeps the rest.
#[inline(always)]
fn split_off(event: &mut Event, len: u32, write: impl FnOnce(&Event)) {
    let (whole, flags) = (event.len, event.flags);
    event.len = len;
    event.flags = flags & !(flag::FIN | flag::RST);
    write(event);
    let syn = u32::from(flags & flag::SYN != 0);
    event.seq = event.seq.wrapping_add(len + syn);
    event.len = whole - len;
    event.flags = flags & !(flag::SYN | flag::OPENED);
}

#[inline(never)]
fn write_bare(event: &Event, wake: u64) {
    if EVENTS.output::<Event>(event, wake).is_err() {
        count_ring_full(event);
    }
}

#[repr(C)]
struct Record<const ROOM: usize> {
    event: Event,
    payload: [u8; ROOM],
}

#[inline(never)]
fn write<const ROOM: usize>(source: impl Source, event: &Event, offset: u32, wake: u64) {
    let Some(mut entry) = EVENTS.reserve::<Record<ROOM>>(0) else {
        return count_ring_full(event);
    };
    let record = entry.as_mut_ptr();
    // SAFETY: the record is ours until it is submitted, and the copy is clamped to its room.

    unsafe {
        (*record).event = *event;
        let copied = clamp(event.len, ROOM);
        let payload = (&raw mut (*record).payload).cast();
        if source.copy(offset, payload, copied) {
            (*record).event.copied = copied;
        }
    }
    entry.submit(wake);
}

/// Limits a positive length, in the one form from which 6.1's verifier learns both bounds.
#[inline(always)]
fn clamp(len: u32, room: usize) -> u32 {
    let last = u64::from(len).wrapping_sub(1);
    // SAFETY: it is a local. Being volatile keeps the optimiser from dropping the comparison.
    let last = unsafe { (&raw const last).read_volatile() };
    (last.min(room as u64 - 1) + 1) as u32
}

#[inline(always)]
fn count_ring_full(event: &Event) {
    count_loss(|losses| {
        losses.ring_full += 1;
        losses.last_ring_full_ns = event.time_ns;
    });
}
