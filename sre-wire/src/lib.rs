//! Turns the TCP segments of one connection into requests paired with their replies.
//! It does no I/O, and its memory is bounded whatever the input.

mod exchange;
mod segment;

pub use exchange::{Exchange, Outcome, Protocol};
pub use segment::{Direction, Segment};
