//! The life of an incident, as a state machine with no I/O and no clock.

mod attempts;
mod closing;
mod diagnosis;
mod opening;
mod operator;
pub mod postmortem;
mod responder;
mod steps;
mod upkeep;
mod verify;

pub use operator::Refused;
pub use responder::{Effect, Responder, Standing};
