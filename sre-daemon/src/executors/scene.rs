use std::collections::BTreeSet;

use sre_detect::Monitor;
use sre_model::{Health, Now, Poll, Sample, Signal, Tick};

use crate::config::Config;

/// Load up to this many times the usual rate is normal.
const SHED_MARGIN: f64 = 1.2;

/// The world at one tick.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub now: Now,
    pub config: &'a Config,
    pub monitor: &'a Monitor,
    pub tick: &'a Tick,
    /// The services whose health URL passed in this tick or, lacking one, that answered.
    pub up: &'a BTreeSet<String>,
}

impl Scene<'_> {
    pub fn sample(&self, service: &str) -> Option<&Sample> {
        self.tick.services.get(service)
    }

    pub fn requests(&self, service: &str) -> f64 {
        self.sample(service)
            .and_then(|sample| sample.figures.requests)
            .unwrap_or(0.0)
    }

    pub fn is_healthy(&self, service: &str) -> bool {
        self.monitor.health(service) == Health::Healthy
    }

    pub fn poll_is_bad(&self, service: &str) -> bool {
        self.sample(service)
            .is_some_and(|sample| sample.poll > Some(Poll::Healthy))
    }

    /// Its usual requests a second, with a margin.
    pub fn normal_load(&self, service: &str) -> Option<f64> {
        Some(self.monitor.baseline(service, Signal::Surge)? * SHED_MARGIN)
    }

    /// Any sign of trouble in this very tick, however slight.
    pub fn shows_trouble(&self, name: &str) -> bool {
        let slow = self
            .monitor
            .baseline(name, Signal::Latency)
            .map(|usual| 2.0 * usual);
        self.is_plainly_bad(name)
            || self.sample(name).is_some_and(|sample| {
                let longest = sample
                    .figures
                    .p99_ms
                    .into_iter()
                    .chain(sample.oldest_wait_ms)
                    .reduce(f64::max);
                sample.figures.error_rate > Some(0.0)
                    || longest
                        .zip(slow)
                        .is_some_and(|(longest, slow)| longest > slow)
            })
    }

    /// Past a fixed threshold in this very tick.
    pub fn is_plainly_bad(&self, name: &str) -> bool {
        let (Some(service), Some(sample)) = (self.config.service(name), self.sample(name)) else {
            return false;
        };
        let settings = self.config.settings_of(service);
        self.poll_is_bad(name)
            || sample.figures.error_rate > Some(settings.max_error_rate)
            || sample.figures.p95_ms > Some(settings.max_p95_ms)
            || sample.oldest_wait_ms > Some(settings.max_p95_ms)
    }

    pub(super) fn serves(&self, service: &str) -> bool {
        let figures = self
            .sample(service)
            .map(|sample| sample.figures)
            .unwrap_or_default();
        self.is_healthy(service) || figures.error_rate.is_some_and(|rate| rate < 1.0)
    }
}
