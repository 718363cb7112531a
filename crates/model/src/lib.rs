//! The words that every part shares. Each has one meaning and one type, and none decides anything.

mod case;
mod event;
mod finding;
mod incident;
mod latency;
mod series;
mod signal;
mod silence;
mod text;
mod time;

pub use case::{Case, KChange, RemedyRecord, Symptom, Symptoms, Tried};
pub use event::Event;
pub use finding::*;
pub use incident::*;
pub use latency::{Latency, STANDARD_BOUNDS_MS};
pub use series::*;
pub use signal::{Bad, Pooling, Purpose, Signal, SignalRow, Unit};
pub use silence::{Recurring, Silence};
pub use text::{clipped, name_of};
pub use time::{Now, between};
