//! What the detector is told about one interval. `None` is unknown, and unknown is not broken.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Latency, Signal};

#[derive(Clone, Debug, Default)]
pub struct Tick {
    /// The end of the interval, on a monotonic clock with any origin.
    pub at: Duration,
    pub services: BTreeMap<String, Sample>,
    pub host: Host,
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub figures: Figures,
    /// By method and route, such as `GET /items/{id}`.
    pub routes: BTreeMap<String, Figures>,
    /// By callee. A callee that is never in [`Tick::services`] is an external node.
    pub calls: BTreeMap<String, Call>,
    /// Mean time per request that was not spent waiting on a call.
    pub own_ms: Option<f64>,
    /// Requests and connection attempts with no reply yet, apart from streams and long polls.
    pub waiting: Option<u32>,
    pub oldest_wait_ms: Option<f64>,
    /// The worst poll that ended in this interval.
    pub poll: Option<Poll>,
    /// The signals that are one number an interval.
    pub readings: BTreeMap<Signal, f64>,
}

/// The requests that ended in an interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Figures {
    pub requests: Option<f64>,
    /// The share, from 0 to 1, that failed by the server's own fault.
    pub error_rate: Option<f64>,
    pub mean_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

impl Figures {
    pub fn measured(requests: u64, errors: u64, latency: &Latency) -> Self {
        Self {
            requests: Some(requests as f64),
            error_rate: (requests > 0).then(|| errors as f64 / requests as f64),
            mean_ms: latency.mean_ms(),
            p50_ms: latency.quantile_ms(0.5),
            p95_ms: latency.quantile_ms(0.95),
            p99_ms: latency.quantile_ms(0.99),
        }
    }
}

/// One service's calls to another, as the caller saw them.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// Refused connections and calls left unanswered count as errors here.
    pub figures: Figures,
    pub waiting: u32,
    pub oldest_wait_ms: Option<f64>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Poll {
    Healthy,
    /// A 2xx reply whose content is missing or bad.
    Degraded,
    /// A 5xx reply.
    Failed,
    /// No reply within the timeout.
    TimedOut,
    /// No connection.
    Unreachable,
}

/// The state of the machine that the services share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Host {
    /// The share of the interval, from 0 to 1, in which some task waited for a CPU.
    pub cpu_pressure: Option<f64>,
    /// The share in which all running tasks waited for memory.
    pub memory_pressure: Option<f64>,
    /// The share in which all running tasks waited for I/O.
    pub io_pressure: Option<f64>,
    /// The used share of the fullest watched file system.
    pub disk_used: Option<f64>,
    pub oom_kills: u64,
}

impl Sample {
    /// Whether any request ended or is waiting.
    pub fn is_active(&self) -> bool {
        self.figures.weight() > 0.0 || self.waiting.is_some_and(|waiting| waiting > 0)
    }
}

/// How many requests an interval stands for when its source doesn't count them.
const UNCOUNTED_REQUESTS: f64 = 100.0;

impl Figures {
    /// How many requests stand behind these figures.
    pub fn weight(&self) -> f64 {
        let says_something = self.error_rate.or(self.tail_ms()).is_some();
        self.requests
            .unwrap_or(f64::from(says_something) * UNCOUNTED_REQUESTS)
    }

    /// The p95, then what may stand in for it. A series keeps to one of them.
    pub fn tails_ms(&self) -> [Option<f64>; 4] {
        [self.p95_ms, self.p99_ms, self.mean_ms, self.p50_ms]
    }

    /// The place of the first of [`Self::tails_ms`] that is known.
    pub fn best_tail(&self) -> Option<usize> {
        self.tails_ms().iter().position(Option::is_some)
    }

    pub fn tail_ms(&self) -> Option<f64> {
        self.tails_ms()[self.best_tail()?]
    }

    /// The median, or the nearest thing that the source has.
    pub fn typical_ms(&self) -> Option<f64> {
        self.p50_ms.or(self.mean_ms).or(self.tail_ms())
    }

    /// Several intervals as one. Percentiles can't be merged, so they are averaged by requests.
    pub fn pooled<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let mean = |field: fn(&Self) -> Option<f64>| {
            let known = parts.clone();
            weighted_mean(known.filter_map(|part| Some((field(part)?, part.weight()))))
        };
        Self {
            requests: (parts.clone().filter_map(|part| part.requests)).reduce(|a, b| a + b),
            error_rate: mean(|part| part.error_rate),
            mean_ms: mean(|part| part.mean_ms),
            p50_ms: mean(|part| part.p50_ms),
            p95_ms: mean(|part| part.p95_ms),
            p99_ms: mean(|part| part.p99_ms),
        }
    }
}

/// The mean of `(value, weight)` pairs.
pub fn weighted_mean(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let (sum, weights) = pairs.fold((0.0, 0.0), |(sum, weights), (value, weight)| {
        (sum + value * weight, weights + weight)
    });
    (weights > 0.0).then(|| sum / weights)
}
