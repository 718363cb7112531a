//! The sources of figures: the probe, polls, scrapes and ingested events.

mod counters;
mod event;
mod exposition;
mod files;
mod host;
mod inbox;
mod listeners;
mod merge;
pub mod poller;
mod probe;
mod processes;
pub mod rules;
mod sampler;
mod scrape;

pub use event::parse_events;
pub use files::WatchedFiles;
pub use inbox::{Inbox, REMEMBERED_IDS};
pub use probe::capture_settings;
pub use sampler::{Sampler, Stance};
