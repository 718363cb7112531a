//! The deciding core. It does no I/O and reads no clock: it takes values and a
//! time, and returns decisions. The daemon, `replay` and the tests share it.

mod finding;
mod latency;
mod sample;

pub use finding::{Evaluation, Event, Health, Outage, OutageId, Signal, Suspect, Trigger};
pub use latency::{Latency, STANDARD_BOUNDS_MS};
pub use sample::{Call, Figures, Host, Poll, Sample, Tick};
