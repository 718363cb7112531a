//! The Postgres protocol, version 3. A statement is kept without its values.

mod session;
mod words;

use crate::framer::End;
use crate::frames::{Frames, Shape, Step, number_at};
use crate::open_requests::OpenRequests;
use crate::protocol::{Data, Row};
use crate::report::Report;
use crate::sql::{KEPT_BYTES, Reader, SqlSession, Stop};
use crate::turns::starts_like_tls;
use crate::{Direction, Protocol};
use session::{Note, Session};

pub const ROW: Row = Row {
    recognises: |bytes, _| startup_shape(bytes).is_some() || starts_like_request(bytes),
    data: Data::Tables,
    ..Row::new(|| Box::new(Reader::<Postgres>::default()))
};

const HEADER_LEN: usize = 5;
/// A length and a code, with no type before them.
const STARTUP_HEADER_LEN: usize = 8;
const MAX_STARTUP: u32 = 10_000;
const MAX_MESSAGE: u32 = 1 << 30;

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
    let kept = if read.contains(&header[0]) {
        KEPT_BYTES
    } else {
        0
    };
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

impl SqlSession for Postgres {
    const PROTOCOL: Protocol = Protocol::Postgres;
    type Note = Note;

    fn opened(&mut self) {
        self.phase = Phase::Startup;
        self.session.requests.trust();
    }

    fn begin(&mut self, way: Direction, bytes: &mut &[u8], frames: &Frames) -> Result<(), Stop> {
        let is_tls = frames.is_between_frames() && starts_like_tls(bytes);
        match (self.phase, way, *bytes) {
            (Phase::Searching | Phase::Startup, ..) if is_tls => return Err(Stop::Tls),
            (Phase::Searching, Direction::ToServer, _) if starts_like_request(bytes) => {
                self.phase = Phase::Messages;
            }
            (Phase::Searching, Direction::ToServer, _) if startup_shape(bytes).is_some() => {
                self.opened()
            }
            (Phase::Negotiating, Direction::ToClient, [answer @ (b'S' | b'G'), rest @ ..]) => {
                *bytes = rest;
                return Err(if *answer == b'S' {
                    Stop::Tls
                } else {
                    Stop::Unreadable
                });
            }
            (Phase::Negotiating, Direction::ToClient, [b'N', rest @ ..]) => {
                self.session.requests.discard();
                (self.phase, *bytes) = (Phase::Startup, rest);
            }
            (Phase::Negotiating, Direction::ToClient, _) => self.phase = Phase::Messages,
            _ => {}
        }
        Ok(())
    }

    fn is_in_step(&self) -> bool {
        self.phase != Phase::Searching
    }

    fn split(&self, way: Direction, bytes: &mut &[u8], frames: &mut Frames, now_ns: u64) -> Step {
        match (self.phase, way) {
            (Phase::Startup, Direction::ToServer) => {
                frames.next(bytes, now_ns, STARTUP_HEADER_LEN, startup_shape)
            }
            _ => frames.next(bytes, now_ns, HEADER_LEN, |header| {
                message_shape(way, header)
            }),
        }
    }

    fn take(
        &mut self,
        way: Direction,
        frames: &Frames,
        is_whole: bool,
        report: &mut Report,
    ) -> Result<(), Stop> {
        let (frame, started_ns, session) = (frames.frame(), frames.started_ns, &mut self.session);
        let kind = *frame.first().ok_or(Stop::Lost)?;
        if way == Direction::ToClient {
            session.server_began(kind, started_ns);
        }
        match way {
            _ if !is_whole => Ok(()),
            Direction::ToServer if self.phase == Phase::Startup => {
                self.phase = match number_at(frame, 4).ok_or(Stop::Lost)? {
                    CANCEL_REQUEST => return Ok(()),
                    TLS_REQUEST | GSS_REQUEST => Phase::Negotiating,
                    _ => Phase::Messages,
                };
                session.login(started_ns, report).ok_or(Stop::Lost)
            }
            Direction::ToServer => {
                (session.client_sent(kind, &frame[HEADER_LEN..], started_ns, report))
                    .ok_or(Stop::Lost)
            }
            Direction::ToClient => {
                session.server_sent(kind, &frame[HEADER_LEN..], report);
                if kind == b'W' {
                    Err(Stop::Feed)
                } else {
                    Ok(())
                }
            }
        }
    }

    fn end(&mut self, end: End, report: &mut Report) {
        self.session.end(end, report);
    }

    fn requests(&self) -> &OpenRequests<Self::Note> {
        &self.session.requests
    }

    fn shrink(&mut self) {
        self.session.requests.shrink();
    }
}
