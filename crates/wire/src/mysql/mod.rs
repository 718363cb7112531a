//! The protocol of MySQL and MariaDB. A statement is kept without its values.

mod errors;
mod session;

use crate::framer::End;
use crate::frames::{Frames, Shape, Step, little_endian};
use crate::open_requests::OpenRequests;
use crate::protocol::{Data, Row};
use crate::report::Report;
use crate::request::OTHER;
use crate::sql::{KEPT_BYTES, Reader, SqlSession, Stop, verb_of};
use crate::turns::starts_like_tls;
use crate::{Direction, Protocol};
use session::{Due, EXECUTE, PING, PREPARE, QUERY, Session, statement_in};

pub const ROW: Row = Row {
    recognises: |bytes, is_first| !is_first && starts_like_command(bytes),
    data: Data::Tables,
    ..Row::new(|| Box::new(Reader::<Mysql>::default()))
};

const HEADER_LEN: usize = 4;
/// A packet of this length goes on in the next.
const FULL: usize = 0xff_ffff;
/// By direction: the start of a statement, and the status of an OK packet.
const KEPT: [usize; 2] = [KEPT_BYTES, 24];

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

impl SqlSession for Mysql {
    const PROTOCOL: Protocol = Protocol::Mysql;
    type Note = Due;

    fn opened(&mut self) {
        self.in_step = true;
        self.session.open();
    }

    fn established(&mut self, report: &mut Report) {
        self.session.await_greeting(report);
    }

    fn begin(&mut self, way: Direction, bytes: &mut &[u8], _: &Frames) -> Result<(), Stop> {
        if !self.in_step && way == Direction::ToServer {
            self.in_step = starts_like_command(bytes);
            if !self.in_step && starts_like_tls(bytes) {
                return Err(Stop::Tls);
            }
        }
        Ok(())
    }

    fn is_in_step(&self) -> bool {
        self.in_step
    }

    fn split(&self, way: Direction, bytes: &mut &[u8], frames: &mut Frames, now_ns: u64) -> Step {
        frames.next(bytes, now_ns, HEADER_LEN, |header| {
            let (len, kept) = (little_endian(header, 0, 3)?.into(), KEPT[way as usize]);
            Some(Shape { len, kept })
        })
    }

    fn take(
        &mut self,
        way: Direction,
        frames: &Frames,
        is_whole: bool,
        report: &mut Report,
    ) -> Result<(), Stop> {
        if !is_whole {
            return Ok(());
        }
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
