//! The deciding core. It does no I/O and reads no clock: it takes values and a
//! time, and returns decisions. The daemon, `replay` and the tests share it.

mod clock;
mod detect;
mod finding;
mod graph;
mod host;
mod latency;
mod monitor;
mod outages;
mod rank;
mod sample;
mod scene;
mod settings;
mod statistics;

pub use detect::{BASELINE_VALUES, SCORES_VIEW};
pub use finding::{
    Evaluation, Event, Health, Observation, Outage, OutageId, POLL_ROUTE, Signal, Suspect, Trigger,
    UnknownSignal,
};
pub use latency::{Latency, STANDARD_BOUNDS_MS};
pub use monitor::Monitor;
pub use rank::{HINDSIGHT_TICKS, diagnose};
pub use sample::{Call, Figures, Host, Poll, Sample, Tick};
pub use settings::Settings;
