//! MongoDB's wire protocol. Only a command's name is kept, never a document.

mod documents;

use crate::framer::{End, Framer, Handover, Waiters};
use crate::frames::{Frames, Shape, Step, little_endian};
use crate::protocol::{Data, Row};
use crate::report::Report;
use crate::request::{OTHER, Request};
use crate::turns::{Turns, starts_like_tls};
use crate::{Direction, Exchange, Outcome, Protocol};
use documents::{judge_reply, read_command};

pub const ROW: Row = Row {
    recognises: |bytes, _| starts_like_request(bytes),
    data: Data::Tables,
    // An `OP_MSG` of `{ping: 1, $db: "admin"}`.
    ping: Some(
        b"\x33\0\0\0\x01\0\0\0\0\0\0\0\xdd\x07\0\0\0\0\0\0\0\
    \x1e\0\0\0\x10ping\0\x01\0\0\0\x02$db\0\x06\0\0\0admin\0\0",
    ),
    ..Row::new(|| Box::new(MongoDb::default()))
};

const HEADER_LEN: usize = 16;
const MAX_MESSAGE: u32 = 48_000_000;
const MAX_OPEN: usize = 256;
/// Enough for a command's first fields, or an error's code behind its message.
const KEPT: usize = 1024;

const OP_REPLY: u32 = 1;
const OP_QUERY: u32 = 2004;
const OP_COMPRESSED: u32 = 2012;
const OP_MSG: u32 = 2013;
const MORE_TO_COME: u32 = 2;

#[derive(Default)]
pub struct MongoDb {
    in_step: bool,
    frames: [Frames; 2],
    /// By the id that a reply names.
    open: Vec<(u32, Request)>,
}

fn shape_of(header: &[u8]) -> Option<Shape> {
    let len = little_endian(header, 0, 4).filter(|&len| len <= MAX_MESSAGE)?;
    let len = len.checked_sub(HEADER_LEN as u32)?.into();
    let opcode = little_endian(header, 12, 4)?;
    matches!(opcode, OP_REPLY | OP_QUERY | OP_COMPRESSED | OP_MSG)
        .then_some(Shape { len, kept: KEPT })
}

pub fn starts_like_request(bytes: &[u8]) -> bool {
    shape_of(bytes).is_some() && bytes[8..12] == [0; 4] && bytes[12] != OP_REPLY as u8
}

/// The message's main document, as far as it is kept. None if it is compressed or out of reach.
fn document_of(opcode: u32, body: &[u8]) -> Option<&[u8]> {
    match opcode {
        OP_MSG => {
            let mut sections = body.get(4..)?;
            while *sections.first()? != 0 {
                sections = sections.get(1 + little_endian(sections, 1, 4)? as usize..)?;
            }
            sections.get(1..)
        }
        OP_QUERY => body.get(4 + memchr::memchr(0, body.get(4..)?)? + 9..),
        OP_REPLY => body.get(20..),
        _ => None,
    }
}

impl MongoDb {
    fn take(&mut self, step: Step, way: Direction, report: &mut Report) {
        if step == Step::Garbage || step == Step::Frame && self.read(way, report).is_none() {
            report.count_loss();
            if way == Direction::ToServer {
                report.emit_unknown(Protocol::Mongodb);
            }
            self.end(End::Forced(Outcome::Unknown), report);
            *self = Self::default();
        }
    }

    fn read(&mut self, way: Direction, report: &mut Report) -> Option<()> {
        let frames = &self.frames[way as usize];
        let (header, body) = frames.frame().split_at_checked(HEADER_LEN)?;
        let opcode = little_endian(header, 12, 4)?;
        let document = document_of(opcode, body);
        if way == Direction::ToServer {
            let (method, lasting) = document.map_or((OTHER, false), read_command);
            let mut request = Request::whole(method, frames.started_ns, report.now_ns);
            // A compressed command may be one that waits, or that wants no reply.
            let is_unread = opcode == OP_COMPRESSED;
            let is_one_way = opcode == OP_MSG && little_endian(body, 0, 4)? & MORE_TO_COME != 0;
            request.lasting = lasting || is_one_way || is_unread;
            if is_one_way || is_unread {
                let outcome = if is_unread {
                    Outcome::Unknown
                } else {
                    Outcome::Ok
                };
                report.emit(request.ended(Protocol::Mongodb, "", outcome, report.now_ns));
            } else {
                self.open.push((little_endian(header, 4, 4)?, request));
            }
            return (self.open.len() <= MAX_OPEN).then_some(());
        }
        let asked = little_endian(header, 8, 4)?;
        if let Some(index) = self.open.iter().position(|&(id, _)| id == asked) {
            let (_, mut request) = self.open.remove(index);
            request.first_byte_ns = Some(frames.started_ns);
            let (outcome, error) = document.map_or((Outcome::Unknown, ""), judge_reply);
            let exchange = request.ended(Protocol::Mongodb, "", outcome, report.now_ns);
            report.emit(Exchange { error, ..exchange });
        }
        Some(())
    }
}

impl Framer for MongoDb {
    fn opened(&mut self) {
        self.in_step = true;
    }

    fn data(&mut self, way: Direction, mut bytes: &[u8], report: &mut Report) -> Option<Handover> {
        if way == Direction::ToServer && self.frames[way as usize].is_between_frames() {
            if starts_like_request(bytes) {
                self.in_step = true;
            } else if bytes.len() >= HEADER_LEN && starts_like_tls(bytes) {
                return Handover::to(Turns::tls(), bytes);
            }
        }
        while self.in_step && !bytes.is_empty() {
            let step =
                self.frames[way as usize].next(&mut bytes, report.now_ns, HEADER_LEN, shape_of);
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
        for (_, request) in self.open.drain(..) {
            report.emit(request.ended(Protocol::Mongodb, "", end.unanswered(), report.now_ns));
        }
    }

    fn tick(&mut self, _: &mut Report) {
        self.frames.iter_mut().for_each(Frames::shrink);
    }

    fn skippable(&self, direction: Direction) -> u64 {
        self.frames[direction as usize].skippable()
    }

    fn replying(&self) -> bool {
        !self.frames[Direction::ToClient as usize].is_between_frames()
    }

    fn waiting(&self) -> Waiters<'_> {
        let open = self.open.iter().filter(|_| !self.replying());
        Box::new(open.filter_map(|(_, request)| request.waiting("")))
    }
}
