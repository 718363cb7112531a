//! The sources of figures: the probe, polls, scrapes and ingested events.

mod event;
mod host;
mod inbox;
mod listeners;
mod merge;
pub mod poller;
mod probe;
pub mod rules;
mod scrape;

pub use event::{Event, parse_events};
pub use host::HostReader;
pub use inbox::{Inbox, REMEMBERED_IDS, Received};
pub use listeners::Listeners;
pub use merge::Merger;
pub use probe::{Probe, capture_settings};
use sre_wire::Outcome;

/// The name in metrics and SQL.
pub fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Ok => "ok",
        Outcome::Rejected | Outcome::Error => "error",
        Outcome::Unanswered | Outcome::Dropped => "unanswered",
        Outcome::Unknown => "unknown",
    }
}
