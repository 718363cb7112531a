//! What the detector concludes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::{Evidence, Intent, Shortage, Signal};

/// The route of the [`Signal::Errors`] trigger that a poll's 5xx reply raises.
pub const POLL_ROUTE: &str = "(poll)";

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

impl Trigger {
    pub fn is_from_poll(&self) -> bool {
        matches!(self.signal, Signal::Unreachable | Signal::Degraded)
            || self.route.as_deref() == Some(POLL_ROUTE)
    }
}

/// A sentence such as `orders: latency 412 ms against a usual 6.0 ms (z-score 406.0, limit 3)`.
impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = |value: f64| self.signal.row().unit.show(value);
        f.write_str(&self.service)?;
        if let Some(route) = self.route.as_ref().filter(|route| *route != POLL_ROUTE) {
            write!(f, " {route}")?;
        }
        match self.signal {
            Signal::Unreachable => return f.write_str(" is unreachable"),
            Signal::Degraded => {
                return f.write_str(" answers a check with missing or bad content");
            }
            Signal::Errors if self.is_from_poll() => {
                return f.write_str(" answers its health check with server errors");
            }
            Signal::Lull => {
                let usual = self.baseline.unwrap_or_default();
                return write!(f, " gets no requests, against a usual {usual:.1} a second");
            }
            Signal::Rejected => {
                return f.write_str(" turns away requests that it used to serve");
            }
            Signal::RunsOut => return write!(f, ": {} used", amount(self.value)),
            Signal::Rule => return write!(f, ": the rule fired with {}", self.value),
            Signal::Waiting => write!(f, " has {} requests waiting", amount(self.value))?,
            signal => write!(f, ": {} {}", signal.row().label, amount(self.value))?,
        }
        if let Some(baseline) = self.baseline {
            write!(f, " against a usual {}", amount(baseline))?;
        }
        match self.score {
            Some(score) => write!(f, " (z-score {score:.1}, limit {})", self.threshold),
            None => write!(f, " (limit {})", amount(self.threshold)),
        }
    }
}

/// The most values that a baseline holds, whatever its window.
pub const BASELINE_VALUES: usize = 600;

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
    /// How many of the latest learned values made the baseline. 0 when there is none.
    pub history: u32,
    /// Whether the value then joined the baseline.
    pub learned: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    /// No traffic and no poll says anything.
    #[default]
    Unknown,
    Healthy,
    /// One bad evaluation, or a warning.
    Suspected,
    /// Two or more in a row, and not yet proven well again.
    Failing,
    /// Someone has stopped or paused it.
    Stopped,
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
    /// Of the likeliest suspect.
    pub evidence: Evidence,
}

impl Outage {
    pub fn culprit(&self) -> &str {
        self.suspects.first().map_or("", |suspect| &suspect.service)
    }
}

/// All that the detector concludes in one tick.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub outages: Vec<Outage>,
    /// The outages that ended in this tick with a lasting new level, which is no recovery.
    pub accepted: BTreeMap<OutageId, Vec<Trigger>>,
    /// The outages that ended in this tick because no request came to test them, which is none either.
    pub idle: BTreeSet<OutageId>,
    pub services: BTreeMap<String, Condition>,
    /// The daemon fills it in.
    pub fleet: crate::Neighbours,
}

/// One service, or one outside callee, in one tick.
#[derive(Clone, Debug, Default)]
pub struct Condition {
    pub health: Health,
    /// As [`crate::Sample::up`].
    pub up: bool,
    pub intent: Intent,
    /// Someone has stopped or started it, and it has shown no trouble since that was over.
    pub is_planned: bool,
    /// It had a bad evaluation.
    pub harmed: bool,
    /// Since the first bad evaluation of its present trouble.
    pub hurt_for: Option<Duration>,
    /// The requests that it would usually have served well and has not, in its present trouble.
    pub lost: f64,
    /// Requests a second that it still serves well.
    pub served: f64,
    pub holds_data: bool,
    pub requests: f64,
    pub errors: f64,
    pub abandoned: u64,
    pub shed: u64,
    /// Among the requests: those that took unusually long.
    pub slow: f64,
    pub downtime: Downtime,
    /// Requests a second.
    pub usual_rate: Option<f64>,
    /// The declared callees, and those called lately.
    pub calls: Vec<String>,
    pub shortage: Option<Shortage>,
}

/// What a tick has cost clients that leaves no request to count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Downtime {
    /// It serves nothing, and is known to be unable to.
    pub is_down: bool,
    /// The requests that would usually have come, while it took no connections.
    pub missed: f64,
}
