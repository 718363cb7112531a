//! The sources of figures: the probe, polls, scrapes and ingested events.

mod counters;
mod event;
mod exposition;
mod host;
mod inbox;
mod listeners;
mod merge;
pub mod poller;
mod probe;
pub mod rules;
mod scrape;

pub use event::parse_events;
pub use host::HostReader;
pub use inbox::{Inbox, REMEMBERED_IDS, Received};
pub use listeners::Listeners;
pub use merge::Merger;
pub use probe::{Probe, capture_settings};
