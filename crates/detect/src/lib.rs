//! Series in; findings and ranked suspects out. It does no I/O and reads no clock, so the daemon,
//! `replay` and the tests share it.

mod clock;
mod evidence;
mod graph;
mod host;
mod monitor;
mod outages;
mod rank;
mod settings;
mod signals;
mod statistics;
mod system;

pub use monitor::{Monitor, Observation};
pub use outages::Transition;
pub use rank::{HINDSIGHT_TICKS, diagnose};
pub use settings::Settings;
pub use signals::Period;
