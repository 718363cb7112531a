//! The words that every part shares. Each has one meaning and one type, and none decides anything.

mod case;
mod cause;
mod consultation;
mod event;
mod evidence;
mod finding;
mod fleet;
mod incident;
mod inspection;
mod latency;
mod limit;
mod remedy;
mod report;
mod series;
mod signal;
mod silence;
mod text;
mod time;

pub use case::{Case, KChange, Pattern, RemedyRecord, Symptom, Symptoms, Tried};
pub use cause::{Cause, CauseKind};
pub use consultation::*;
pub use event::Event;
pub use evidence::*;
pub use finding::*;
pub use fleet::*;
pub use incident::*;
pub use inspection::*;
pub use latency::{Latency, STANDARD_BOUNDS_MS};
pub use limit::{FULL_DISK, Limit, Nearness, Resource, Shortage};
pub use remedy::*;
pub use report::*;
pub use series::*;
pub use signal::{Bad, Pooling, Purpose, Signal, SignalRow, Unit};
pub use silence::{Recurring, Silence};
pub use text::{clipped, name_of, route_label};
pub use time::{Now, between};
