//! What the core concludes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Latency,
    Errors,
    Waiting,
    Surge,
    Unreachable,
    Degraded,
    /// A rule of the user's, in SQL.
    Rule,
}

/// Why an evaluation was bad.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trigger {
    pub service: String,
    /// The route, or the rule's name. None for the service as a whole.
    pub route: Option<String>,
    pub signal: Signal,
    pub value: f64,
    pub baseline: Option<f64>,
    /// The z-score. None when a fixed threshold fired.
    pub score: Option<f64>,
    /// `k` for a z-score, otherwise the fixed threshold in the value's unit.
    pub threshold: f64,
}

/// One service-wide signal as it was scored, good or bad.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    pub service: String,
    pub signal: Signal,
    pub value: f64,
    pub baseline: Option<f64>,
    /// The divisor of the z-score.
    pub spread: Option<f64>,
    pub score: Option<f64>,
    /// Whether the value then joined the baseline.
    pub learned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// No traffic and no poll says anything.
    Unknown,
    Healthy,
    /// One bad evaluation.
    Suspected,
    /// Two or more in a row, and not yet proven well again.
    Failing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Suspect {
    pub service: String,
    pub score: f64,
    /// Sentences that a person can check against the series.
    pub evidence: Vec<String>,
    /// The trouble is the service's own, and no callee explains it. Only then may policy act on it.
    pub supported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OutageId(pub u64);

/// One fault with everything that suffers from it, as it stands now.
#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub id: OutageId,
    /// Every service that has suffered in it.
    pub members: Vec<String>,
    /// The members' latest triggers.
    pub triggers: Vec<Trigger>,
    /// Likeliest first. Never empty.
    pub suspects: Vec<Suspect>,
    /// The likeliest suspect gets far more requests than usual, and that explains its trouble.
    pub overloaded: bool,
    /// Set when the machine, not a service, explains the fault.
    pub host_cause: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Opened(Outage),
    /// Every member had two healthy evaluations on the signals that failed.
    Recovered(OutageId),
    /// A lasting new level became the baseline. It ends the outage, and is no recovery.
    LevelAccepted {
        outage: OutageId,
        triggers: Vec<Trigger>,
    },
}
