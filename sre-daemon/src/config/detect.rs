use std::time::Duration;

use serde::{Deserialize, Serialize};
use sre_detect::Settings;

/// Changes to the detector's settings, for all services or for one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Detect {
    /// The z-score from which a value is unusual, before tuning. It also scales how large and how
    /// long a change must be.
    pub k: Option<f64>,
    /// The length of the fast baseline.
    #[serde(with = "humantime_serde")]
    pub window: Option<Duration>,
    /// How much traffic is learned before any is scored.
    #[serde(with = "humantime_serde")]
    pub warm_up: Option<Duration>,
    /// When a lasting new level within the fixed thresholds becomes the baseline.
    #[serde(with = "humantime_serde")]
    pub accept_after: Option<Duration>,
    /// A higher share of errors is always bad.
    pub max_error_rate: Option<f64>,
    /// A higher p95 is always bad.
    pub max_p95_ms: Option<f64>,
    /// A smaller rise in latency never counts.
    pub min_latency_rise_ms: Option<f64>,
    /// A smaller rise in the share of errors never counts.
    pub min_error_rise: Option<f64>,
    /// The longest pause that a busy machine gives a healthy service. A smaller rise must last.
    pub stall_ms: Option<f64>,
    /// Whether a poll with no reply, or with a 5xx, is bad.
    pub unreachable: Option<bool>,
    /// Whether a poll with missing or bad content is bad.
    pub degraded: Option<bool>,
}

impl Detect {
    pub fn over(&self, mut settings: Settings) -> Settings {
        settings.k = self.k.unwrap_or(settings.k);
        settings.window = self.window.unwrap_or(settings.window);
        settings.warm_up = self.warm_up.unwrap_or(settings.warm_up);
        settings.accept_after = self.accept_after.unwrap_or(settings.accept_after);
        settings.max_error_rate = self.max_error_rate.unwrap_or(settings.max_error_rate);
        settings.max_p95_ms = self.max_p95_ms.unwrap_or(settings.max_p95_ms);
        settings.min_latency_rise_ms = self
            .min_latency_rise_ms
            .unwrap_or(settings.min_latency_rise_ms);
        settings.min_error_rise = self.min_error_rise.unwrap_or(settings.min_error_rise);
        settings.stall_ms = self.stall_ms.unwrap_or(settings.stall_ms);
        settings.on_unreachable = self.unreachable.unwrap_or(settings.on_unreachable);
        settings.on_degraded = self.degraded.unwrap_or(settings.on_degraded);
        settings
    }
}
