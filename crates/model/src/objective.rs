//! What a service's clients got, and how that stands against what they were promised.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A service level objective.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Objective {
    /// The share of requests that are to be served, such as 0.999.
    pub availability: Option<f64>,
    /// A request that takes no longer than this is fast.
    #[serde(with = "humantime_serde")]
    #[schema(value_type = Option<String>)]
    pub latency: Option<Duration>,
    /// The share of requests that are to be fast, where `latency` is given.
    pub fast: f64,
    /// The time up to now that the error budget is for.
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String)]
    pub window: Duration,
}

impl Default for Objective {
    fn default() -> Self {
        Self {
            availability: None,
            latency: None,
            fast: 0.99,
            window: Duration::from_hours(30 * 24),
        }
    }
}

/// One service over one period. What the daemon did not see is in none of the figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Availability {
    pub service: String,
    /// All that clients sent, or would usually have sent while it took no connections.
    pub requests: f64,
    /// Of those: the errors, those that were never answered, and those that found no connection.
    pub failed: f64,
    /// The share that did not fail. With no requests, the share of the time in which it was up.
    pub availability: Option<f64>,
    pub down_seconds: f64,
    /// The time that the daemon saw.
    pub seen_seconds: f64,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    /// The share that took no longer than its objective's `latency`.
    pub fast: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ServiceLevel {
    #[schema(value_type = String)]
    pub from: Timestamp,
    #[schema(value_type = String)]
    pub to: Timestamp,
    #[serde(flatten)]
    pub served: Availability,
    /// The time that the daemon did not see.
    pub unknown_seconds: f64,
    pub objective: Option<Objective>,
    /// Of the period's error budget, by the objective that has least left. Below 0 once it is overspent.
    pub budget_left: Option<f64>,
    /// Just before `to`, over an hour for each 30 days of the window. At 1 the budget lasts exactly its window.
    pub burn_rate: Option<f64>,
    /// The latest 50 incidents in which it suffered, newest first.
    pub incidents: Vec<IncidentCost>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct IncidentCost {
    pub id: u64,
    /// From its first sign to its close.
    pub failed: f64,
    /// Those as a share of the period's budget for availability.
    pub budget: Option<f64>,
}

/// A burn that calls for a notice, if it shows over both a long and a short time.
#[derive(Clone, Copy, Debug)]
pub struct BurnRule {
    /// How many of the long times make up the window. The short one is a twelfth of that.
    pub parts: u32,
    pub rate: f64,
    pub severity: crate::Severity,
}

/// From the SRE workbook. Of 30 days' budget: 2% in an hour, 5% in six, or 10% in three days.
pub const BURN_RULES: [BurnRule; 3] = [
    BurnRule {
        parts: 720,
        rate: 14.4,
        severity: crate::Severity::Page,
    },
    BurnRule {
        parts: 120,
        rate: 6.0,
        severity: crate::Severity::Page,
    },
    BurnRule {
        parts: 10,
        rate: 1.0,
        severity: crate::Severity::Warning,
    },
];

impl BurnRule {
    /// The long time and the short.
    pub fn times(&self, objective: &Objective) -> (Duration, Duration) {
        let long = (objective.window / self.parts).max(Duration::from_mins(1));
        (long, long / 12)
    }
}

impl Objective {
    /// How many times more requests were bad than it allows, by the worse of its two parts.
    pub fn burn_rate(&self, served: &Availability) -> Option<f64> {
        let burn = |(got, target): (f64, f64)| (1.0 - got) / (1.0 - target);
        let parts = [
            served.availability.zip(self.availability),
            served.fast.zip(Some(self.fast)),
        ];
        parts.into_iter().flatten().map(burn).reduce(f64::max)
    }
}
