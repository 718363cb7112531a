//! Puts segments in order, and passes each byte on once.
//!
//! A hole in one direction holds back both. If it never fills, what followed is replayed in the
//! order in which it arrived, so later requests still come before their replies.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Direction, SECOND_NS, Segment};

/// Covers three retransmissions at Linux's shortest timeout.
const HOLE_NS: u64 = 2 * SECOND_NS;
const MAX_HELD_SEGMENTS: usize = 512;
const MAX_HELD_BYTES: usize = 256 << 10;
/// A full ring tears a hole in every connection at once, so they share a limit too.
const MAX_HELD_BYTES_IN_PROCESS: usize = 32 << 20;
/// No retransmission reaches further back. A number that does belongs to a new connection.
const MAX_WINDOW: u32 = 1 << 26;

static HELD_BYTES_IN_PROCESS: AtomicUsize = AtomicUsize::new(0);

/// The next stretch of one stream: bytes, then a gap, then perhaps the end.
pub struct Piece<'a> {
    pub direction: Direction,
    pub bytes: &'a [u8],
    pub gap: u32,
    pub fin: bool,
    pub time_ns: u64,
}

#[derive(Default)]
struct Stream {
    next: Option<u32>,
    begun: bool,
    finished: bool,
    latest_ns: u64,
}

impl Stream {
    /// The number of bytes missing before `seq`.
    fn hole_before(&self, seq: u32) -> u32 {
        let ahead = seq.wrapping_sub(self.next.unwrap_or(seq));
        if self.finished || ahead.wrapping_neg() <= MAX_WINDOW {
            0
        } else {
            ahead
        }
    }

    /// What is new in a segment that has no hole before it.
    fn advance<'a>(&mut self, segment: &Segment<'a>) -> Option<Piece<'a>> {
        let seen = self.next?.wrapping_sub(segment.seq);
        let new = segment.len.checked_sub(seen)?;
        if self.finished || (new == 0 && !segment.fin) {
            return None;
        }
        let bytes = segment.payload.get(seen as usize..).unwrap_or_default();
        self.next = Some(segment.seq.wrapping_add(segment.len));
        self.begun = true;
        self.finished = segment.fin;
        // Bytes that waited for a hole reached the reader only when it was filled.
        self.latest_ns = self.latest_ns.max(segment.time_ns);
        Some(Piece {
            direction: segment.direction,
            bytes,
            gap: new - bytes.len() as u32,
            fin: segment.fin,
            time_ns: self.latest_ns,
        })
    }
}

struct Held {
    header: Segment<'static>,
    payload: Box<[u8]>,
}

impl Held {
    fn new(segment: &Segment<'_>, payload: &[u8]) -> Self {
        let held = Self {
            header: Segment {
                payload: &[],
                ..*segment
            },
            payload: payload.into(),
        };
        HELD_BYTES_IN_PROCESS.fetch_add(held.size(), Ordering::Relaxed);
        held
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.payload.len()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD_BYTES_IN_PROCESS.fetch_sub(self.size(), Ordering::Relaxed);
    }
}

#[derive(Default)]
pub struct Reassembly {
    streams: [Stream; 2],
    /// In order of arrival. The first has a hole before it.
    held: VecDeque<Held>,
    held_bytes: usize,
}

impl Reassembly {
    pub fn next_seq(&self, direction: Direction) -> Option<u32> {
        self.streams[direction as usize].next
    }

    pub fn has_begun(&self) -> bool {
        self.streams.iter().any(|stream| stream.begun)
    }

    pub fn both_finished(&self) -> bool {
        self.streams.iter().all(|stream| stream.finished)
    }

    pub fn is_blocked(&self) -> bool {
        !self.held.is_empty()
    }

    /// The segment with only its data, or None if it carries neither data nor a FIN.
    pub fn admit<'a>(&mut self, segment: &Segment<'a>) -> Option<Segment<'a>> {
        let stream = &mut self.streams[segment.direction as usize];
        let seq = segment.seq.wrapping_add(segment.syn.into());
        if segment.syn && !stream.begun {
            stream.next = Some(seq);
        }
        if segment.len == 0 && !segment.fin {
            return None;
        }
        stream.next.get_or_insert(seq);
        let copied = segment.payload.len().min(segment.len as usize);
        Some(Segment {
            seq,
            payload: &segment.payload[..copied],
            ..*segment
        })
    }

    pub fn must_hold(&self, segment: &Segment<'_>) -> bool {
        self.is_blocked() || self.hole_before(segment) > 0
    }

    pub fn pass<'a>(&mut self, segment: &Segment<'a>) -> Option<Piece<'a>> {
        self.streams[segment.direction as usize].advance(segment)
    }

    /// Keeps the segment, without its payload if that lies within the next `skippable` bytes.
    pub fn hold(&mut self, segment: &Segment<'_>, skippable: u64, out: &mut impl FnMut(Piece<'_>)) {
        let reach = u64::from(self.hole_before(segment)) + u64::from(segment.len);
        let needed = reach > skippable;
        let held = Held::new(segment, if needed { segment.payload } else { &[] });
        self.held_bytes += held.size();
        self.held.push_back(held);
        self.drain(out);
        while self.is_blocked() && self.is_over_limit() {
            self.abandon_hole(out);
        }
    }

    pub fn abandon_old_holes(&mut self, now_ns: u64, out: &mut impl FnMut(Piece<'_>)) {
        let is_old = |held: &Held| now_ns.saturating_sub(held.header.time_ns) >= HOLE_NS;
        while self.held.front().is_some_and(is_old) {
            self.abandon_hole(out);
        }
    }

    pub fn abandon_all_holes(&mut self, out: &mut impl FnMut(Piece<'_>)) {
        while self.is_blocked() {
            self.abandon_hole(out);
        }
    }

    /// The bytes that a reset's own number shows to have been sent unseen.
    pub fn missed_before_reset(&self, reset: &Segment<'_>) -> Option<Piece<'static>> {
        let gap = self.hole_before(reset);
        (1..=MAX_WINDOW).contains(&gap).then_some(Piece {
            direction: reset.direction,
            bytes: &[],
            gap,
            fin: false,
            time_ns: reset.time_ns,
        })
    }

    fn hole_before(&self, segment: &Segment<'_>) -> u32 {
        self.streams[segment.direction as usize].hole_before(segment.seq)
    }

    fn is_over_limit(&self) -> bool {
        self.held.len() > MAX_HELD_SEGMENTS
            || self.held_bytes > MAX_HELD_BYTES
            || HELD_BYTES_IN_PROCESS.load(Ordering::Relaxed) > MAX_HELD_BYTES_IN_PROCESS
    }

    fn drain(&mut self, out: &mut impl FnMut(Piece<'_>)) {
        while let Some(first) = self.held.front() {
            let ready = self.held.iter().position(|held| {
                held.header.direction == first.header.direction
                    && self.hole_before(&held.header) == 0
            });
            let Some(held) = ready.and_then(|index| self.held.remove(index)) else {
                return;
            };
            self.held_bytes -= held.size();
            let segment = Segment {
                payload: &held.payload,
                ..held.header
            };
            if let Some(piece) = self.pass(&segment) {
                out(piece);
            }
        }
        self.held = VecDeque::new();
    }

    fn abandon_hole(&mut self, out: &mut impl FnMut(Piece<'_>)) {
        let Some(first) = self.held.front().map(|held| held.header) else {
            return;
        };
        let headers = self.held.iter().map(|held| &held.header);
        let same_way = headers.filter(|header| header.direction == first.direction);
        let gap = same_way.map(|h| self.hole_before(h)).min().unwrap_or(0);
        let stream = &mut self.streams[first.direction as usize];
        stream.next = stream.next.map(|next| next.wrapping_add(gap));
        out(Piece {
            direction: first.direction,
            bytes: &[],
            gap,
            fin: false,
            time_ns: first.time_ns,
        });
        self.drain(out);
    }
}
