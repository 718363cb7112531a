//! The life of an incident, as a state machine with no I/O and no clock.

mod attempts;
mod closing;
mod diagnosis;
mod opening;
mod operator;
pub mod postmortem;
mod record;
mod responder;
mod steps;
mod upkeep;
mod verify;

pub use operator::{Refused, Seen};
pub use record::*;
pub use responder::{Effect, Responder, Standing};
