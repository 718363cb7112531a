//! The protocol of MySQL and MariaDB. A statement is kept without its values.

mod errors;
mod session;

use crate::framer::{End, Framer, Handover, Waiters};
use crate::frames::{Frames, Shape, Step, little_endian};
use crate::opaque::Opaque;
use crate::report::Report;
use crate::request::OTHER;
use crate::sql::verb_of;
use crate::turns::{Turns, starts_like_tls};
use crate::{Direction, Outcome, Spoken};
use session::{EXECUTE, PING, PREPARE, QUERY, Session, Stop, statement_in};

const HEADER_LEN: usize = 4;
/// A packet of this length goes on in the next.
const FULL: usize = 0xff_ffff;
/// By direction: the start of a statement, and the status of an OK packet.
const KEPT: [usize; 2] = [1024, 24];

pub struct Packet<'a> {
    pub len: usize,
    pub sequence: u8,
    /// The payload, as far as it is kept.
    pub start: &'a [u8],
    pub started_ns: u64,
}

impl<'a> Packet<'a> {
    fn parse(bytes: &'a [u8], started_ns: u64) -> Option<Self> {
        Some(Self {
            len: little_endian(bytes, 0, 3)? as usize,
            sequence: *bytes.get(3)?,
            start: &bytes[HEADER_LEN..],
            started_ns,
        })
    }
}

#[derive(Default)]
pub struct Mysql {
    in_step: bool,
    frames: [Frames; 2],
    /// By direction: the next packet is the rest of a full one.
    continues: [bool; 2],
    session: Session,
}

/// Whether the bytes are a server's first packet: version 10, or a refusal.
pub fn starts_with_greeting(bytes: &[u8]) -> bool {
    Packet::parse(bytes, 0).is_some_and(|packet| {
        let is_whole = packet.sequence == 0 && packet.len == packet.start.len();
        is_whole
            && matches!(
                packet.start,
                [10, b'0'..=b'9', _, ..] | [0xff, _, 4, b' '..=b'~', ..]
            )
    })
}

/// Whether the bytes are one whole statement.
pub fn starts_like_command(bytes: &[u8]) -> bool {
    let whole = Packet::parse(bytes, 0).filter(|p| p.sequence == 0 && p.len == p.start.len());
    whole.is_some_and(|packet| match packet.start {
        [QUERY | PREPARE, text @ ..] => verb_of(statement_in(text)) != OTHER,
        [EXECUTE, _, _, _, _, _, 1, 0, 0, 0, ..] | [PING] => true,
        _ => false,
    })
}

impl Mysql {
    fn take(&mut self, step: Step, way: Direction, report: &mut Report) -> Result<(), Stop> {
        match step {
            Step::More => return Ok(()),
            Step::Garbage => return Err(Stop::Lost),
            Step::Frame => {}
        }
        let frames = &self.frames[way as usize];
        let packet = Packet::parse(frames.frame(), frames.started_ns).ok_or(Stop::Lost)?;
        let is_rest = std::mem::replace(&mut self.continues[way as usize], packet.len == FULL);
        match way {
            Direction::ToServer => {
                if !is_rest {
                    self.session.client_sent(&packet, report)?;
                }
                if packet.len != FULL {
                    self.session.request_ended(report.now_ns);
                }
                Ok(())
            }
            Direction::ToClient if is_rest => Ok(()),
            Direction::ToClient => self.session.server_sent(&packet, report),
        }
    }

    fn lose(&mut self, direction: Direction, report: &mut Report) {
        report.count_loss();
        if direction == Direction::ToServer && self.session.ledger.is_empty() {
            report.emit_unknown(Spoken::Mysql);
        }
        self.session.end(End::Forced(Outcome::Unknown), report);
        *self = Self::default();
    }
}

impl Framer for Mysql {
    fn opened(&mut self) {
        self.in_step = true;
        self.session.open();
    }

    fn established(&mut self, report: &mut Report) {
        self.session.await_greeting(report);
    }

    fn data(&mut self, way: Direction, mut bytes: &[u8], report: &mut Report) -> Option<Handover> {
        if !self.in_step && way == Direction::ToServer {
            self.in_step = starts_like_command(bytes);
            if !self.in_step && starts_like_tls(bytes) {
                return Handover::to(Turns::tls(), bytes);
            }
        }
        while self.in_step && !bytes.is_empty() {
            let shape_of = |header: &[u8]| {
                let len = little_endian(header, 0, 3)?.into();
                let kept = KEPT[way as usize];
                Some(Shape { len, kept })
            };
            let step =
                self.frames[way as usize].next(&mut bytes, report.now_ns, HEADER_LEN, shape_of);
            match self.take(step, way, report) {
                Ok(()) => {}
                Err(Stop::Lost) => self.lose(way, report),
                Err(Stop::Encrypted) => return Handover::to(Turns::tls(), bytes),
                Err(Stop::Compressed) => return Handover::to(Turns::default(), bytes),
                Err(Stop::Feed) => return Handover::to(Opaque, &[]),
            }
        }
        None
    }

    fn gap(&mut self, direction: Direction, len: u64, report: &mut Report) {
        if self.in_step {
            let step = self.frames[direction as usize].gap(len);
            if self.take(step, direction, report).is_err() {
                self.lose(direction, report);
            }
        }
    }

    fn end(&mut self, end: End, report: &mut Report) {
        self.session.end(end, report);
    }

    fn tick(&mut self, _: &mut Report) {
        self.session.ledger.shrink();
        self.frames.iter_mut().for_each(Frames::shrink);
    }

    fn skippable(&self, direction: Direction) -> u64 {
        self.frames[direction as usize].skippable()
    }

    fn replying(&self) -> bool {
        self.session.ledger.replying()
    }

    fn waiting(&self) -> Waiters<'_> {
        self.session.ledger.waiting()
    }
}
