//! The deciding core. It does no I/O and reads no clock: it takes values and a
//! time, and returns decisions. The daemon, `replay` and the tests share it.

mod clock;
mod detect;
mod graph;
mod host;
mod monitor;
mod outages;
mod rank;
mod scene;
mod settings;
mod statistics;

pub use monitor::Monitor;
pub use outages::{Observation, Transition};
pub use rank::{HINDSIGHT_TICKS, diagnose};
pub use settings::Settings;
