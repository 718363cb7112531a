use crate::Direction;
use crate::framer::{End, Framer, Handover, Waiters};
use crate::report::Report;

/// A stream that holds no more requests: a WebSocket, a tunnel or a replication feed.
pub struct Opaque;

impl Framer for Opaque {
    fn data(&mut self, _: Direction, _: &[u8], _: &mut Report) -> Option<Handover> {
        None
    }

    fn gap(&mut self, _: Direction, _: u64, _: &mut Report) {}

    fn end(&mut self, _: End, _: &mut Report) {}

    fn skippable(&self, _: Direction) -> u64 {
        u64::MAX
    }

    fn replying(&self) -> bool {
        false
    }

    fn waiting(&self) -> Waiters<'_> {
        Box::new(std::iter::empty())
    }
}
