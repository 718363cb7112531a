//! FastCGI. The method and path come from the parameters, and the status from the reply's head.

mod call;

use crate::framer::{End, Framer, Handover, Waiters};
use crate::frames::{Frames, Shape, Step};
use crate::protocol::Row;
use crate::report::Report;
use crate::{Direction, Outcome, Protocol};
use call::Call;

pub const ROW: Row = Row {
    recognises: |bytes, _| starts_like_request(bytes),
    // A management record that asks for one value.
    ping: Some(b"\x01\x09\0\0\0\x11\0\0\x0f\0FCGI_MPXS_CONNS"),
    ..Row::new(|| Box::new(FastCgi::default()))
};

const HEADER_LEN: usize = 8;
const MAX_CALLS: usize = 64;
/// Of a record that may hold a reply's head.
const HEAD_KEPT: usize = 8 << 10;

const BEGIN_REQUEST: u8 = 1;
const ABORT_REQUEST: u8 = 2;
const END_REQUEST: u8 = 3;
const PARAMS: u8 = 4;
const STDIN: u8 = 5;
const STDOUT: u8 = 6;
const LAST_KIND: u8 = 11;

struct RecordHeader {
    kind: u8,
    id: u16,
    len: usize,
    padding: u8,
}

impl RecordHeader {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let &[1, kind @ 1..=LAST_KIND, a, b, c, d, padding, _] = bytes.first_chunk()? else {
            return None;
        };
        Some(Self {
            kind,
            id: u16::from_be_bytes([a, b]),
            len: u16::from_be_bytes([c, d]).into(),
            padding,
        })
    }
}

#[derive(Default)]
pub struct FastCgi {
    in_step: bool,
    frames: [Frames; 2],
    /// Few servers take more than one at a time.
    calls: Vec<(u16, Call)>,
}

pub fn starts_like_request(bytes: &[u8]) -> bool {
    matches!(bytes, [1, BEGIN_REQUEST, _, _, 0, 8, _, _, 0, 1..=3, ..])
}

impl FastCgi {
    fn shape_of(calls: &[(u16, Call)], header: &[u8]) -> Option<Shape> {
        let header = RecordHeader::parse(header)?;
        let wants_head = |(id, call): &(u16, Call)| *id == header.id && call.wants_head();
        let kept = match header.kind {
            PARAMS => header.len,
            END_REQUEST => header.len.min(8),
            STDOUT if calls.iter().any(wants_head) => header.len.min(HEAD_KEPT),
            _ => 0,
        };
        let len = header.len as u64 + u64::from(header.padding);
        Some(Shape { len, kept })
    }

    fn take(&mut self, step: Step, way: Direction, report: &mut Report) -> Option<()> {
        if step != Step::Frame {
            return (step == Step::More).then_some(());
        }
        let frames = &self.frames[way as usize];
        let (header, content) = (
            RecordHeader::parse(frames.frame())?,
            &frames.frame()[HEADER_LEN..],
        );
        let index = self.calls.iter().position(|(id, _)| *id == header.id);
        let Some(index) = index else {
            if (way, header.kind) == (Direction::ToServer, BEGIN_REQUEST) {
                self.calls.push((header.id, Call::new(frames.started_ns)));
            }
            return (self.calls.len() <= MAX_CALLS).then_some(());
        };
        let call = &mut self.calls[index].1;
        match (way, header.kind) {
            (Direction::ToServer, BEGIN_REQUEST) => return None,
            (Direction::ToServer, PARAMS) => call.read_parameters(content, report.poll_mark)?,
            (Direction::ToServer, STDIN) if header.len == 0 => call.request_ended(report.now_ns),
            (Direction::ToServer, ABORT_REQUEST) => {
                self.calls.remove(index).1.cut(End::ClientLeft, report)
            }
            (Direction::ToClient, STDOUT) if header.len > 0 => {
                let is_whole = content.len() == header.len;
                if call.read_output(content, is_whole, frames.started_ns) {
                    self.calls.remove(index).1.complete(0, report);
                }
            }
            (Direction::ToClient, END_REQUEST) => {
                let refusal = *content.get(4)?;
                self.calls.remove(index).1.complete(refusal, report);
            }
            _ => {}
        }
        Some(())
    }

    fn lose(&mut self, direction: Direction, report: &mut Report) {
        report.count_loss();
        if direction == Direction::ToServer && self.calls.is_empty() {
            report.emit_unknown(Protocol::Fastcgi);
        }
        self.end(End::Forced(Outcome::Unknown), report);
        *self = Self::default();
    }
}

impl Framer for FastCgi {
    fn opened(&mut self) {
        self.in_step = true;
    }

    fn data(&mut self, way: Direction, mut bytes: &[u8], report: &mut Report) -> Option<Handover> {
        self.in_step |= way == Direction::ToServer && starts_like_request(bytes);
        while self.in_step && !bytes.is_empty() {
            let shape_of = |header: &[u8]| Self::shape_of(&self.calls, header);
            let step =
                self.frames[way as usize].next(&mut bytes, report.now_ns, HEADER_LEN, shape_of);
            if self.take(step, way, report).is_none() {
                self.lose(way, report);
            }
        }
        None
    }

    fn gap(&mut self, direction: Direction, len: u64, report: &mut Report) {
        if self.in_step {
            let step = self.frames[direction as usize].gap(len);
            if self.take(step, direction, report).is_none() {
                self.lose(direction, report);
            }
        }
    }

    fn end(&mut self, end: End, report: &mut Report) {
        for (_, call) in self.calls.drain(..) {
            call.cut(end, report);
        }
    }

    fn tick(&mut self, _: &mut Report) {
        self.frames.iter_mut().for_each(Frames::shrink);
    }

    fn skippable(&self, direction: Direction) -> u64 {
        self.frames[direction as usize].skippable()
    }

    fn replying(&self) -> bool {
        self.calls.iter().any(|(_, call)| call.is_replying())
    }

    fn waiting(&self) -> Waiters<'_> {
        Box::new(self.calls.iter().filter_map(|(_, call)| call.waiting()))
    }
}
