//! Findings and commands in, effects out. It does no I/O and reads no clock.
//!
//! [`Control`] takes each input, and its `coordinator` keeps the incidents. An open incident is a
//! `response`, which asks `plan` what to do next. That takes the remedies of the cause's row, weighs
//! each by the rule in `wait`, and passes it through the `guards`. What outlasts an incident is
//! `saved`, or in the `memory` of earlier ones.

mod announce;
mod changes;
mod control;
mod coordinator;
mod facts;
mod fleet;
mod guards;
mod hold_reason;
mod incidents;
mod io;
mod memory;
mod paging;
mod plan;
pub mod postmortem;
mod record;
mod refused;
mod report;
mod requests;
mod response;
mod rules;
mod saved;
mod tuning;
mod wait;
mod words;

pub use control::Control;
pub use io::{Command, Effect, Input, ModelQuestion};
pub use refused::Refused;
pub use report::report;
pub use rules::{Managed, Means, Policy, Rules, RunbookRule};
pub use saved::Saved;
