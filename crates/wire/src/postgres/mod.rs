//! The Postgres protocol, version 3. A statement is kept without its values.

mod session;
mod words;

use crate::framer::{End, Framer, Handover, Waiters};
use crate::frames::{Frames, Shape, Step, number_at};
use crate::opaque::Opaque;
use crate::report::Report;
use crate::turns::{Turns, starts_like_tls};
use crate::{Direction, Outcome, Spoken};
use session::Session;

const HEADER_LEN: usize = 5;
/// A length and a code, with no type before them.
const STARTUP_HEADER_LEN: usize = 8;
const MAX_STARTUP: u32 = 10_000;
const MAX_MESSAGE: u32 = 1 << 30;
/// Enough for two names, or a name and the start of a statement.
const KEPT: usize = 1024;

const CANCEL_REQUEST: u32 = 80_877_102;
const TLS_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    /// Looking for a segment that starts a request.
    #[default]
    Searching,
    Startup,
    /// The server's next byte says whether it will encrypt.
    Negotiating,
    Messages,
}

#[derive(Default)]
pub struct Postgres {
    phase: Phase,
    frames: [Frames; 2],
    session: Session,
}

fn startup_shape(header: &[u8]) -> Option<Shape> {
    let (len, code) = (number_at(header, 0)?, number_at(header, 4)?);
    let is_known = code >> 16 == 3 || (CANCEL_REQUEST..=GSS_REQUEST).contains(&code);
    let len = len.checked_sub(STARTUP_HEADER_LEN as u32)?;
    (is_known && len <= MAX_STARTUP).then_some(Shape {
        len: len.into(),
        kept: 0,
    })
}

fn message_shape(direction: Direction, header: &[u8]) -> Option<Shape> {
    let len = number_at(header, 1)?
        .checked_sub(4)
        .filter(|len| *len < MAX_MESSAGE)?;
    let (read, passed): (&[u8], &[u8]) = match direction {
        Direction::ToServer => (b"QPB", b"ESDCHFXdcfp"),
        Direction::ToClient => (b"CE", b"DZT123nsItRKSANGHWdcVv"),
    };
    let kept = if read.contains(&header[0]) { KEPT } else { 0 };
    (kept > 0 || passed.contains(&header[0])).then_some(Shape {
        len: len.into(),
        kept,
    })
}

/// Whether the bytes are a run of a client's messages that starts with a whole query, Parse or
/// Bind.
fn starts_like_request(mut bytes: &[u8]) -> bool {
    if !matches!(bytes, [b'Q' | b'P' | b'B', ..]) {
        return false;
    }
    let mut whole = false;
    while bytes.len() >= HEADER_LEN {
        let Some(shape) = message_shape(Direction::ToServer, bytes) else {
            return false;
        };
        let Some(rest) = bytes.get(HEADER_LEN + shape.len as usize..) else {
            break;
        };
        (bytes, whole) = (rest, true);
    }
    whole
}

/// Whether bytes of an unknown protocol start as a client's do.
pub fn recognises(bytes: &[u8]) -> bool {
    startup_shape(bytes).is_some() || starts_like_request(bytes)
}

impl Postgres {
    fn take(&mut self, step: Step, direction: Direction, report: &mut Report) -> Option<()> {
        let frames = &self.frames[direction as usize];
        let (frame, started_ns) = (frames.frame(), frames.started_ns);
        if direction == Direction::ToClient && step != Step::Garbage {
            self.session.server_began(*frame.first()?, started_ns);
        }
        match (step, direction) {
            (Step::More, _) => {}
            (Step::Garbage, _) => return None,
            (Step::Frame, Direction::ToServer) if self.phase == Phase::Startup => {
                self.phase = match number_at(frame, 4)? {
                    CANCEL_REQUEST => return Some(()),
                    TLS_REQUEST | GSS_REQUEST => Phase::Negotiating,
                    _ => Phase::Messages,
                };
                self.session.login(started_ns, report)?;
            }
            (Step::Frame, Direction::ToServer) => {
                self.session
                    .client_sent(frame[0], &frame[HEADER_LEN..], started_ns, report)?;
            }
            (Step::Frame, Direction::ToClient) => {
                self.session
                    .server_sent(frame[0], &frame[HEADER_LEN..], report);
            }
        }
        Some(())
    }

    fn search(&mut self, bytes: &[u8]) {
        if starts_like_request(bytes) {
            self.phase = Phase::Messages;
        } else if startup_shape(bytes).is_some() {
            self.opened();
        }
    }

    fn lose(&mut self, direction: Direction, report: &mut Report) {
        report.count_loss();
        if direction == Direction::ToServer && self.session.ledger.is_empty() {
            report.emit_unknown(Spoken::Postgres);
        }
        self.session.end(End::Forced(Outcome::Unknown), report);
        *self = Self::default();
    }
}

impl Framer for Postgres {
    fn opened(&mut self) {
        self.phase = Phase::Startup;
        self.session.ledger.trust();
    }

    fn data(&mut self, way: Direction, mut bytes: &[u8], report: &mut Report) -> Option<Handover> {
        let at_boundary = self.frames[way as usize].is_between_frames();
        match (self.phase, way, bytes) {
            (Phase::Searching | Phase::Startup, ..) if at_boundary && starts_like_tls(bytes) => {
                return Handover::to(Turns::tls(), bytes);
            }
            (Phase::Searching, Direction::ToServer, _) => self.search(bytes),
            (Phase::Negotiating, Direction::ToClient, [b'S', rest @ ..]) => {
                return Handover::to(Turns::tls(), rest);
            }
            (Phase::Negotiating, Direction::ToClient, [b'G', rest @ ..]) => {
                return Handover::to(Turns::default(), rest);
            }
            (Phase::Negotiating, Direction::ToClient, [b'N', rest @ ..]) => {
                self.session.ledger.discard();
                (self.phase, bytes) = (Phase::Startup, rest);
            }
            (Phase::Negotiating, Direction::ToClient, _) => self.phase = Phase::Messages,
            _ => {}
        }
        while !bytes.is_empty() && self.phase != Phase::Searching {
            let (frames, now_ns) = (&mut self.frames[way as usize], report.now_ns);
            let step = if self.phase == Phase::Startup && way == Direction::ToServer {
                frames.next(&mut bytes, now_ns, STARTUP_HEADER_LEN, startup_shape)
            } else {
                frames.next(&mut bytes, now_ns, HEADER_LEN, |header| {
                    message_shape(way, header)
                })
            };
            let replicates = step == Step::Frame && frames.frame().starts_with(b"W");
            if self.take(step, way, report).is_none() {
                self.lose(way, report);
            } else if replicates {
                self.session.end(End::Forced(Outcome::Unknown), report);
                return Handover::to(Opaque, &[]);
            }
        }
        None
    }

    fn gap(&mut self, direction: Direction, len: u64, report: &mut Report) {
        if self.phase != Phase::Searching {
            let step = self.frames[direction as usize].gap(len);
            if self.take(step, direction, report).is_none() {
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
