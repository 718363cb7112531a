//! What happens to a service, as the one record that policy, the charts and SQL all read.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Policy fills it in.
    pub time: Timestamp,
    pub service: String,
    pub kind: ChangeKind,
    /// Such as `/etc/app.conf changed`.
    pub what: String,
    /// It is someone's doing, and the service gets time to come up. A source clears this for what
    /// a runtime did by itself, and policy for what the daemon did.
    pub is_deploy: bool,
    /// The image that a new version took the place of.
    pub replaced: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    /// A new process has taken over.
    Start,
    /// Someone has stopped or paused it.
    Stop,
    /// All its workers are new.
    Reload,
    /// It is another than it was. A restart of the same thing is none.
    Version,
}

impl Change {
    fn new(service: &str, kind: ChangeKind, what: &str) -> Self {
        Self {
            time: Timestamp::UNIX_EPOCH,
            service: service.into(),
            kind,
            what: what.into(),
            is_deploy: kind != ChangeKind::Stop,
            replaced: None,
        }
    }

    pub fn start(service: &str) -> Self {
        Self::new(service, ChangeKind::Start, "a new process started")
    }

    pub fn stop(service: &str) -> Self {
        Self::new(service, ChangeKind::Stop, "it was stopped on purpose")
    }

    pub fn reload(service: &str) -> Self {
        Self::new(service, ChangeKind::Reload, "its workers were replaced")
    }

    pub fn version(service: &str, what: &str) -> Self {
        Self::new(service, ChangeKind::Version, what)
    }
}
