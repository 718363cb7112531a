//! What the core is told about one interval. `None` is unknown, and unknown is not broken.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Latency;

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
    pub(crate) fn is_active(&self) -> bool {
        self.figures.weight() > 0.0 || self.waiting.is_some_and(|waiting| waiting > 0)
    }
}
