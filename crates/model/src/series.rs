//! What the sources measure in one interval. `None` is unknown, and unknown is not broken.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Latency, Limit, Signal};

/// How many requests an interval stands for when its source doesn't count them.
const UNCOUNTED_REQUESTS: f64 = 100.0;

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
    /// By address. `None` is all further clients together.
    pub clients: BTreeMap<Option<String>, Figures>,
    /// By callee. A callee that is never in [`Tick::services`] is an external node.
    pub calls: BTreeMap<String, Call>,
    /// Mean time per request that was not spent waiting on a call.
    pub own_ms: Option<f64>,
    /// The same as a share, which also holds for a part of the requests, such as the answered ones.
    pub own_share: Option<f64>,
    /// Requests and connection attempts with no reply yet, apart from streams and long polls.
    pub waiting: Option<u32>,
    pub oldest_wait_ms: Option<f64>,
    /// Beside `figures`: requests whose client left before a reply.
    pub abandoned: u64,
    /// Among `figures`: requests answered with 429.
    pub shed: u64,
    /// Among `routes`: requests answered with another 4xx.
    pub rejected: BTreeMap<String, f64>,
    pub failures: Failures,
    /// The worst poll that ended in this interval.
    pub poll: Option<Poll>,
    /// Its health URL passed or, where that can't tell, it answered a request well.
    pub up: bool,
    /// Its requests are not read, so its queue is all that can be judged.
    pub unread: bool,
    /// The daemon keeps traffic from it.
    pub drained: bool,
    pub role: Role,
    pub intent: Intent,
    pub processes: Option<Processes>,
    /// A new main process has taken over in this interval.
    pub has_started: bool,
    /// What a database says, while it is in doubt.
    pub lock: Option<LockHolder>,
    /// Who has its connections, while it turns new ones away.
    pub connections: Option<String>,
    /// Connections that it has yet to accept.
    pub accept_queue: u32,
    /// Further ones find no room in that queue.
    pub is_queue_full: bool,
    /// The signals that are one number an interval.
    pub readings: BTreeMap<Signal, f64>,
    /// Empty in an interval in which they were not read.
    pub limits: Vec<Limit>,
}

impl Sample {
    /// Whether any request ended or is waiting.
    pub fn is_active(&self) -> bool {
        self.figures.weight() > 0.0 || self.waiting.is_some_and(|waiting| waiting > 0)
    }
}

/// What the failed requests and polls say of themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Failures {
    pub all: f64,
    /// With `Retry-After`.
    pub intended: f64,
    /// 502 and 504.
    pub of_upstream: f64,
    /// 503.
    pub unavailable: f64,
    /// A store's refusals of a further connection.
    pub of_connections: f64,
}

impl Failures {
    /// Keeps this share of the earlier ones.
    pub fn add(&mut self, kept: f64, new: Self) {
        self.all = self.all * kept + new.all;
        self.intended = self.intended * kept + new.intended;
        self.of_upstream = self.of_upstream * kept + new.of_upstream;
        self.unavailable = self.unavailable * kept + new.unavailable;
        self.of_connections = self.of_connections * kept + new.of_connections;
    }

    /// `status` is 0 where there was none, or where it may be another's than the service's.
    pub fn count(&mut self, status: u16, intended: bool, count: f64) {
        self.all += count;
        match status {
            _ if intended => self.intended += count,
            502 | 504 => self.of_upstream += count,
            503 => self.unavailable += count,
            _ => {}
        }
    }
}

/// What kind of work a service does, which says what its symptoms can mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Application,
    Proxy,
    /// A cache, a queue, or whatever else holds data.
    Store,
    /// A store that runs queries and takes locks.
    Database,
    NameServer,
}

impl Role {
    pub fn holds_data(self) -> bool {
        matches!(self, Self::Store | Self::Database)
    }
}

/// What a service's runtime, such as systemd or Docker, means to do with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Intent {
    /// Also where no runtime says.
    #[default]
    Runs,
    /// Someone has stopped, paused or removed it.
    Stopped,
    /// Someone has started it after that, and it has yet to settle.
    Starting,
    /// The runtime is bringing it up after it ended unasked.
    Restarting,
    /// The runtime has done that again and again.
    Looping,
    /// It ended unasked, and the runtime leaves it so.
    Failed,
}

impl Intent {
    /// Whoever brought this about expects it to be away.
    pub fn is_planned(self) -> bool {
        matches!(self, Self::Stopped | Self::Starting)
    }
}

/// The processes that hold a service's listener, or last held it, and their children.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Processes {
    /// One of them still runs, or a successor is starting.
    pub alive: bool,
    /// By a signal.
    pub stopped: bool,
    /// By a debugger or its cgroup's freezer, which only someone who means it uses.
    pub paused: bool,
    /// While only a successor runs: a count that rises as that computes, reads or writes.
    pub successor_work: Option<u64>,
    /// Threads that run, or wait for a CPU.
    pub runnable: u32,
    /// Threads that wait for a disk.
    pub blocked: u32,
    /// A peer that acknowledges nothing of what it is sent.
    pub unheard_by: Option<core::net::SocketAddr>,
    /// Its quota holds it back for much of the time.
    pub throttled: bool,
    /// Whether the kernel has just killed in its cgroup for lack of memory. None if that can't tell.
    pub killed_for_memory: Option<bool>,
    /// Of its main process, if that has ended and the kernel says how.
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Status(i32),
    /// By its name.
    Signal(&'static str),
}

impl Ending {
    /// As when someone stops it.
    pub fn is_clean(self) -> bool {
        matches!(self, Self::Status(0) | Self::Signal("SIGTERM" | "SIGINT"))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(out, "it exited with status {status}"),
            Self::Signal(signal) => write!(out, "it was ended by {signal}"),
        }
    }
}

/// The session at the head of a database's queue for locks. An account may be denied the details.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct LockHolder {
    pub session: u64,
    pub account: Option<String>,
    pub is_idle: Option<bool>,
    /// The age of its transaction.
    pub seconds: Option<u64>,
    /// Sessions that wait for any lock.
    pub waiting: u32,
}

/// What follows `a lock in db has`.
impl fmt::Display for LockHolder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (waiting, session) = (self.waiting, self.session);
        write!(out, "{waiting} waiting, and is held by session {session}")?;
        if let Some(account) = &self.account {
            write!(out, " of {account:?}")?;
        }
        if let Some(is_idle) = self.is_idle {
            out.write_str(if is_idle { ", idle" } else { ", at work" })?;
        }
        (self.seconds).map_or(Ok(()), |it| write!(out, " in a transaction for {it} s"))
    }
}

/// The requests that ended in an interval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Figures {
    pub requests: Option<f64>,
    /// The share, from 0 to 1, that failed by the server's own fault.
    pub error_rate: Option<f64>,
    pub mean_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    /// What the percentiles were read from, if the source has it.
    #[serde(skip)]
    pub histogram: Option<Arc<Latency>>,
}

impl Figures {
    pub fn measured(requests: u64, errors: u64, latency: &Latency) -> Self {
        Self {
            requests: Some(requests as f64),
            error_rate: (requests > 0).then(|| errors as f64 / requests as f64),
            ..Self::timed(latency.clone())
        }
    }

    fn timed(latency: Latency) -> Self {
        Self {
            mean_ms: latency.mean_ms(),
            p50_ms: latency.quantile_ms(0.5),
            p95_ms: latency.quantile_ms(0.95),
            p99_ms: latency.quantile_ms(0.99),
            histogram: Some(Arc::new(latency)),
            ..Self::default()
        }
    }

    /// How many requests stand behind these figures.
    pub fn weight(&self) -> f64 {
        let says_something = self.error_rate.or(self.tail_ms()).is_some();
        self.requests
            .unwrap_or(f64::from(says_something) * UNCOUNTED_REQUESTS)
    }

    pub fn errors(&self) -> f64 {
        self.weight() * self.error_rate.unwrap_or(0.0)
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

    /// How many took longer than `ms`. With no histogram, the typical request speaks for all.
    pub fn slower_than(&self, ms: f64) -> f64 {
        match &self.histogram {
            Some(latency) => (latency.buckets().filter(|bucket| bucket.0 > ms))
                .map(|bucket| bucket.1 as f64)
                .sum(),
            None => self.weight() * f64::from(self.typical_ms() > Some(ms)),
        }
    }

    /// Several intervals as one. Histograms merge. Bare percentiles don't, so the middle
    /// interval's stand for all.
    pub fn pooled<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let known = |field: fn(&Self) -> Option<f64>| {
            (parts.clone()).filter_map(move |part| Some((field(part)?, part.weight())))
        };
        let merged = (parts.clone().filter(|part| part.weight() > 0.0)).try_fold(
            Latency::default(),
            |mut all, part| {
                all.merge(part.histogram.as_deref()?);
                Some(all)
            },
        );
        let times = merged.map_or_else(
            || Self {
                mean_ms: weighted_mean(known(|part| part.mean_ms)),
                p50_ms: weighted_median(known(|part| part.p50_ms)),
                p95_ms: weighted_median(known(|part| part.p95_ms)),
                p99_ms: weighted_median(known(|part| part.p99_ms)),
                ..Self::default()
            },
            Self::timed,
        );
        Self {
            requests: (parts.clone().filter_map(|part| part.requests)).reduce(|a, b| a + b),
            error_rate: weighted_mean(known(|part| part.error_rate)),
            ..times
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

/// Of two middle values, the higher.
fn weighted_median(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let mut pairs: Vec<(f64, f64)> = pairs.collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut to_middle = pairs.iter().map(|pair| pair.1).sum::<f64>() / 2.0;
    pairs.into_iter().find_map(|(value, weight)| {
        to_middle -= weight;
        (to_middle < 0.0).then_some(value)
    })
}

/// One service's calls to another, as the caller saw them.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// Refused connections and calls left unanswered count as errors here.
    pub figures: Figures,
    pub waiting: u32,
    pub oldest_wait_ms: Option<f64>,
    /// Beside the errors: replies that put the fault on the caller, such as a wrong password.
    pub rejected: f64,
    /// The connection is seen, and the requests on it are not.
    pub unread: bool,
    pub is_lookup: bool,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Poll {
    /// A redirect. Something listens, and that is all that it proves.
    Redirected,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pooled_percentiles_are_those_of_all_requests() {
        let second = |count: u64, ms: u64| {
            let mut latency = Latency::default();
            (0..count).for_each(|_| latency.record(Duration::from_millis(ms)));
            Figures::measured(count, 0, &latency)
        };
        let pooled = Figures::pooled([second(90, 10), second(10, 1000)].iter());
        assert!((pooled.p50_ms.unwrap() / 10.0 - 1.0).abs() < 0.02);
        assert!((pooled.p95_ms.unwrap() / 1000.0 - 1.0).abs() < 0.02);
        assert_eq!(pooled.slower_than(100.0), 10.0);
    }
}
