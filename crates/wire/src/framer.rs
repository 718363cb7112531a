//! The interface behind which each protocol sits.

use crate::report::Report;
use crate::{Direction, Outcome, Waiting};

/// Why no more replies will come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    ClientLeft,
    ServerClosed,
    /// The flow is no longer followed.
    Forced(Outcome),
}

impl End {
    /// The outcome of a request that got no reply.
    pub fn unanswered(self) -> Outcome {
        match self {
            Self::ClientLeft => Outcome::Unanswered,
            Self::ServerClosed => Outcome::Dropped,
            Self::Forced(outcome) => outcome,
        }
    }
}

/// The connection speaks another protocol from here on.
pub struct Handover {
    pub to: Box<dyn Framer>,
    /// How many of the last bytes given belong to the new framer.
    pub unread: usize,
}

impl Handover {
    pub fn to(next: impl Framer + 'static, unread: &[u8]) -> Option<Self> {
        Some(Self {
            to: Box::new(next),
            unread: unread.len(),
        })
    }
}

pub type Waiters<'a> = Box<dyn Iterator<Item = Waiting<'a>> + 'a>;

/// Frames the two ordered byte streams of a connection. It starts out as if joined midway.
pub trait Framer: Send + Sync {
    /// The client's SYN was seen, so both streams start at their first byte.
    fn opened(&mut self) {}

    /// The handshake that began with that SYN is over.
    fn established(&mut self, _report: &mut Report) {}

    fn data(&mut self, direction: Direction, bytes: &[u8], report: &mut Report)
    -> Option<Handover>;

    /// `len` bytes passed unseen.
    fn gap(&mut self, direction: Direction, len: u64, report: &mut Report);

    /// Reports every open request. Nothing is called afterwards.
    fn end(&mut self, end: End, report: &mut Report);

    /// Called about every second, while no segment is held back.
    fn tick(&mut self, _report: &mut Report) {}

    /// How many of the next bytes may be a gap without harm.
    fn skippable(&self, direction: Direction) -> u64;

    /// Whether a reply has begun and not ended.
    fn replying(&self) -> bool;

    fn waiting(&self) -> Waiters<'_>;

    /// Requests whose reply's body has stopped, whoever is holding it up.
    fn paused(&self, _now_ns: u64) -> Waiters<'_> {
        Box::new(std::iter::empty())
    }
}

/// Drops up to `left` bytes from the front, and counts them off.
pub fn skip(bytes: &mut &[u8], left: &mut u64) {
    let count = (*left).min(bytes.len() as u64);
    *bytes = &bytes[count as usize..];
    *left -= count;
}

/// A decimal number with nothing around it.
pub fn decimal(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u64, |sum, &digit| {
        let value = char::from(digit).to_digit(10)?;
        sum.checked_mul(10)?.checked_add(value.into())
    })
}
