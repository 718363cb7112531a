//! Findings and commands in, effects out. It does no I/O and reads no clock.
//!
//! [`Control`] takes each input, and its `coordinator` keeps the incidents. An open incident is a `response`, which asks `plan` what to do next.
//! That rests on `proof`, on what is `saved` across incidents, and on the `memory` of earlier ones.
//! Every sentence comes from `words` and `postmortem`.

mod announce;
mod cause;
mod control;
mod coordinator;
mod facts;
mod fleet;
mod incidents;
mod io;
mod memory;
mod plan;
pub mod postmortem;
mod proof;
mod reason;
mod record;
mod refused;
mod report;
mod response;
mod rules;
mod saved;
mod tuning;
mod words;

pub use control::Control;
pub use io::{Command, Effect, Input, ModelQuestion};
pub use refused::Refused;
pub use report::report;
pub use rules::{Managed, Policy, Rules, RunbookRule};
pub use saved::Saved;
