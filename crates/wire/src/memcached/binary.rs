//! memcached's binary protocol.

use super::count_quiet;
use crate::framer::{End, Framer, Handover, Waiters};
use crate::frames::{Frames, Shape, Step, number_at};
use crate::open_requests::OpenRequests;
use crate::report::Report;
use crate::request::{OTHER, Request};
use crate::{Direction, Outcome, Protocol};

const HEADER_LEN: usize = 24;
pub const REQUEST: u8 = 0x80;
const REPLY: u8 = 0x81;
const STATS: u8 = 0x10;

/// The method, and whether a reply may never come. None for a goodbye.
fn command(opcode: u8) -> Option<(&'static str, bool)> {
    let method = match opcode {
        0x07 | 0x17 => return None,
        0x00 | 0x09 | 0x0c | 0x0d => "GET",
        0x01 | 0x11 => "SET",
        0x02 | 0x12 => "ADD",
        0x03 | 0x13 => "REPLACE",
        0x04 | 0x14 => "DELETE",
        0x05 | 0x15 => "INCR",
        0x06 | 0x16 => "DECR",
        0x08 | 0x18 => "FLUSH_ALL",
        0x0a => "NOOP",
        0x0b => "VERSION",
        0x0e | 0x19 => "APPEND",
        0x0f | 0x1a => "PREPEND",
        STATS => "STATS",
        0x1c => "TOUCH",
        0x1d | 0x1e | 0x23 | 0x24 => "GAT",
        0x20..=0x22 => "AUTH",
        _ => OTHER,
    };
    Some((
        method,
        matches!(opcode, 0x09 | 0x0d | 0x11..=0x1a | 0x1e | 0x24),
    ))
}

fn judge(status: u16) -> (Outcome, &'static str) {
    match status {
        // A miss, a key that exists, a value not stored, and a login that goes on.
        0 | 1 | 2 | 5 | 0x21 => (Outcome::Ok, ""),
        3 => (Outcome::Rejected, "TOO_LARGE"),
        0x82 | 0x84..=0x86 => (Outcome::Error, "SERVER_ERROR"),
        _ => (Outcome::Rejected, "CLIENT_ERROR"),
    }
}

fn shape_of(way: Direction, header: &[u8]) -> Option<Shape> {
    let (key_len, len) = (number_at(header, 0)? & 0xffff, number_at(header, 8)?);
    let is_valid = header[0] == [REQUEST, REPLY][way as usize]
        && header[5] == 0
        && key_len + u32::from(header[4]) <= len;
    is_valid.then_some(Shape {
        len: len.into(),
        kept: 0,
    })
}

pub fn starts_like_request(bytes: &[u8]) -> bool {
    bytes.len() >= HEADER_LEN && bytes[1] <= 0x24 && shape_of(Direction::ToServer, bytes).is_some()
}

#[derive(Default)]
pub struct Binary {
    in_step: bool,
    frames: [Frames; 2],
    /// Each with the opcode and the opaque number that its reply repeats.
    requests: OpenRequests<(u8, u32)>,
}

impl Binary {
    /// A reply names its request, so pairs need no probation.
    pub fn in_step() -> Self {
        let mut binary = Self {
            in_step: true,
            ..Self::default()
        };
        binary.requests.trust();
        binary
    }

    fn take(&mut self, step: Step, way: Direction, report: &mut Report) {
        if step == Step::Garbage || step == Step::Frame && self.read(way, report).is_none() {
            report.count_loss();
            if way == Direction::ToServer {
                report.emit_unknown(Protocol::Memcached);
            }
            self.end(End::Forced(Outcome::Unknown), report);
            self.in_step = false;
        }
    }

    fn read(&mut self, way: Direction, report: &mut Report) -> Option<()> {
        let frames = &self.frames[way as usize];
        let (header, started_ns) = (frames.frame(), frames.started_ns);
        let mark = (*header.get(1)?, number_at(header, 12)?);
        if way == Direction::ToServer {
            match command(mark.0) {
                None => {}
                Some((method, true)) => count_quiet(method, started_ns, report),
                Some((method, false)) => {
                    let request = Request::whole(method, started_ns, report.now_ns);
                    self.requests.open(request, "", mark, report)?;
                }
            }
        } else if let Some(entry) = self.requests.oldest().filter(|entry| entry.note == mark) {
            entry.request.first_byte_ns.get_or_insert(started_ns);
            let has_key = header[2..4] != [0, 0];
            if !(mark.0 == STATS && has_key) {
                let (outcome, error) = judge(number_at(header, 4)? as u16);
                self.requests
                    .answer(Protocol::Memcached, outcome, error, report);
            }
        }
        Some(())
    }
}

impl Framer for Binary {
    fn data(&mut self, way: Direction, mut bytes: &[u8], report: &mut Report) -> Option<Handover> {
        if !self.in_step && way == Direction::ToServer && starts_like_request(bytes) {
            *self = Self::in_step();
        }
        while self.in_step && !bytes.is_empty() {
            let frames = &mut self.frames[way as usize];
            let step = frames.next(&mut bytes, report.now_ns, HEADER_LEN, |h| shape_of(way, h));
            self.take(step, way, report);
        }
        None
    }

    fn gap(&mut self, direction: Direction, len: u64, report: &mut Report) {
        if self.in_step {
            let step = self.frames[direction as usize].gap(len);
            self.take(step, direction, report);
        }
    }

    fn end(&mut self, end: End, report: &mut Report) {
        self.requests
            .abandon(Protocol::Memcached, end.unanswered(), report);
    }

    fn tick(&mut self, _: &mut Report) {
        self.requests.shrink();
    }

    fn skippable(&self, direction: Direction) -> u64 {
        self.frames[direction as usize].skippable() * u64::from(self.in_step)
    }

    fn replying(&self) -> bool {
        !self.frames[Direction::ToClient as usize].is_between_frames()
    }

    fn waiting(&self) -> Waiters<'_> {
        if self.replying() {
            return Box::new(std::iter::empty());
        }
        self.requests.waiting()
    }
}
