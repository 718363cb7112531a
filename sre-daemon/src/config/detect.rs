use std::time::Duration;

use serde::Deserialize;
use sre_detect::Settings;

/// Changes to the detector's settings, for all services or for one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Detect {
    pub k: Option<f64>,
    #[serde(with = "humantime_serde")]
    pub window: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub warm_up: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub accept_after: Option<Duration>,
    pub max_error_rate: Option<f64>,
    pub max_p95_ms: Option<f64>,
    pub min_latency_rise_ms: Option<f64>,
    pub min_error_rise: Option<f64>,
    pub stall_ms: Option<f64>,
    pub unreachable: Option<bool>,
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
