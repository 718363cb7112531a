//! The sources of figures: the probe, polls, processes, scrapes and ingested events.

mod certificate;
mod counters;
mod event;
mod exposition;
mod files;
mod host;
mod inbox;
mod locks;
pub mod logs;
mod merge;
mod network;
mod ping;
mod poller;
mod pollers;
mod presence;
mod probe;
mod processes;
pub mod rules;
mod runtime;
mod sampler;
mod scrape;
mod visibility;

pub use event::parse_events;
pub use inbox::{Inbox, REMEMBERED_IDS};
pub use pollers::Pollers;
pub use probe::{ProbeState, ProbeStatus, capture_settings};
pub use processes::{READ_STACKS, STACKS_TIME, read_stacks, snapshot, take_stacks};
pub use sampler::{Handling, Sampler};
