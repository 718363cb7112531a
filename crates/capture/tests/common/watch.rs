use std::collections::BTreeMap;

use sre_capture::{
    Address, Capture, EdgeTraffic, RouteTraffic, ServiceLoad, Settings, Target, Traffic,
};
use sre_model::Latency;
use sre_wire::{Outcome, Protocol};

use super::{Cgroup, eventually};

pub const POLL_MARK: &str = "test-mark";

pub fn target(name: &str, address: impl Into<Address>) -> Target {
    Target {
        name: name.to_owned(),
        addresses: vec![address.into()],
        published: Vec::new(),
        pids: Vec::new(),
        netns: None,
        protocol: Protocol::Http,
        routes: Vec::new(),
        long_poll_routes: Vec::new(),
        route_parameters: Vec::new(),
        max_routes: 100,
        max_overhead: None,
        statements: false,
    }
}

/// Everything taken so far.
#[derive(Debug, Default)]
pub struct Seen {
    pub routes: Vec<RouteTraffic>,
    pub edges: Vec<EdgeTraffic>,
    pub lost: BTreeMap<&'static str, u64>,
    pub copied_bytes: u64,
    /// The last interval alone.
    pub latest: Traffic,
}

impl Seen {
    pub fn total(&self) -> u64 {
        self.count(|_| true)
    }

    pub fn count(&self, wanted: impl Fn(&RouteTraffic) -> bool) -> u64 {
        let rows = self.routes.iter().filter(|row| wanted(row));
        rows.map(|row| row.duration.count()).sum()
    }

    /// Counts by labels such as `web GET /a 200`. Without a status, the outcome stands last.
    pub fn requests(&self) -> BTreeMap<String, u64> {
        let mut counts: BTreeMap<String, u64> = BTreeMap::new();
        for row in &self.routes {
            let ending = match row.outcome {
                Outcome::Ok | Outcome::Error if row.status != 0 => row.status.to_string(),
                outcome => format!("{outcome:?}"),
            };
            let parts = [&row.service, row.method, &row.route, &ending, row.error];
            let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            *counts.entry(parts.join(" ")).or_default() += row.duration.count();
        }
        counts
    }

    /// A route's whole durations, and its times to first byte.
    pub fn times(&self, route: &str) -> (Latency, Latency) {
        let (mut duration, mut first_byte) = (Latency::default(), Latency::default());
        for row in self.routes.iter().filter(|row| row.route == route) {
            duration.merge(&row.duration);
            first_byte.merge(&row.first_byte);
        }
        (duration, first_byte)
    }

    /// Calls and errors by labels such as `order>inventory`.
    pub fn calls(&self) -> BTreeMap<String, (u64, u64)> {
        let mut calls: BTreeMap<String, (u64, u64)> = BTreeMap::new();
        for edge in self.edges.iter().filter(|edge| edge.calls > 0) {
            let sum = calls
                .entry(format!("{}>{}", edge.caller, edge.callee))
                .or_default();
            *sum = (sum.0 + edge.calls, sum.1 + edge.errors);
        }
        calls
    }

    pub fn load(&self, service: &str) -> &ServiceLoad {
        let mut loads = self.latest.services.iter();
        loads.find(|load| load.service == service).unwrap()
    }
}

pub struct Watch {
    pub capture: Capture,
    pub seen: Seen,
}

impl Watch {
    pub fn start(cgroup: &Cgroup, targets: Vec<Target>) -> Self {
        Self::within(Some(cgroup), targets)
    }

    /// None is the whole machine.
    pub fn within(cgroup: Option<&Cgroup>, targets: Vec<Target>) -> Self {
        let settings = Settings {
            cgroup: cgroup.map(|it| it.path.clone()),
            poll_mark: POLL_MARK.to_owned(),
            targets,
        };
        Self {
            capture: Capture::start(settings).unwrap_or_else(|error| panic!("{error}")),
            seen: Seen::default(),
        }
    }

    pub fn take(&mut self) -> &Seen {
        let (traffic, seen) = (self.capture.take(), &mut self.seen);
        assert_eq!(traffic.trouble, None);
        seen.routes.extend(traffic.routes.iter().cloned());
        seen.edges.extend(traffic.edges.iter().cloned());
        seen.copied_bytes += traffic.copied_bytes;
        for &(reason, count) in &traffic.lost {
            *seen.lost.entry(reason).or_default() += count;
        }
        seen.latest = traffic;
        seen
    }

    #[track_caller]
    pub fn until(&mut self, condition: impl Fn(&Seen) -> bool) -> &Seen {
        let reached = eventually(|| condition(self.take()));
        let seen = &self.seen;
        let (requests, calls) = (seen.requests(), seen.calls());
        assert!(
            reached,
            "{requests:#?} {calls:#?} {:?} {:#?}",
            seen.lost, seen.latest
        );
        seen
    }

    /// Waits for exactly these [`Seen::requests`], with nothing lost.
    #[track_caller]
    pub fn expect(&mut self, expected: &[(&str, u64)]) -> &Seen {
        let total: u64 = expected.iter().map(|&(_, count)| count).sum();
        let seen = self.until(|seen| seen.total() >= total);
        let expected = expected
            .iter()
            .map(|&(label, count)| (label.to_owned(), count));
        assert_eq!(seen.requests(), expected.collect());
        assert_eq!(seen.lost, BTreeMap::new());
        seen
    }
}
