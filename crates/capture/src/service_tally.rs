//! Sums one service's requests over an interval.

use std::time::Duration;

use foldhash::HashMap;
use sre_core::Latency;
use sre_wire::{Exchange, Outcome, RouteId, Spoken, Waiting};

use crate::own_time::OwnTime;
use crate::route_book::RouteBook;
use crate::topology::Site;
use crate::{RouteTraffic, ServiceLoad, Target};

#[derive(PartialEq, Eq, Hash)]
struct Kind {
    route: RouteId,
    status: u16,
    outcome: Outcome,
    spoken: Spoken,
    method: &'static str,
    error: &'static str,
}

#[derive(Default)]
struct Times {
    duration: Latency,
    first_byte: Latency,
}

/// The age of the oldest of several waits.
#[derive(Default)]
pub struct Oldest(Option<u64>);

impl Oldest {
    pub fn note(&mut self, since_ns: u64, now_ns: u64) {
        self.0 = self.0.max(Some(now_ns.saturating_sub(since_ns)));
    }

    pub fn take_ms(&mut self) -> Option<f64> {
        self.0.take().map(|ns| ns as f64 / 1e6)
    }
}

pub fn between(from_ns: u64, to_ns: u64) -> Duration {
    Duration::from_nanos(to_ns.saturating_sub(from_ns))
}

pub struct ServiceTally {
    pub target: Target,
    pub own_time: OwnTime,
    book: RouteBook,
    sums: HashMap<Kind, Times>,
    /// Sums whose routes have been named.
    rows: Vec<RouteTraffic>,
    waiting: u32,
    unanswered_syns: u32,
    oldest: Oldest,
}

impl ServiceTally {
    pub fn new(target: &Target) -> Self {
        Self {
            target: target.clone(),
            own_time: OwnTime::default(),
            book: RouteBook::new(Some(target)),
            sums: HashMap::default(),
            rows: Vec::new(),
            waiting: 0,
            unanswered_syns: 0,
            oldest: Oldest::default(),
        }
    }

    pub fn reconfigure(&mut self, target: &Target) {
        self.name_routes();
        self.book = RouteBook::new(Some(target));
        self.target = target.clone();
    }

    pub fn record(&mut self, exchange: &Exchange<'_>) {
        let (route, meant_to_wait) = self.book.enter(exchange);
        let kind = Kind {
            route,
            status: exchange.status,
            outcome: exchange.outcome,
            spoken: exchange.spoken,
            method: exchange.method,
            error: exchange.error,
        };
        let times = self.sums.entry(kind).or_default();
        times
            .duration
            .record(between(exchange.started_ns, exchange.ended_ns));
        if meant_to_wait || exchange.outcome == Outcome::Unknown {
            return;
        }
        if let Some(first_byte_ns) = exchange.first_byte_ns {
            times
                .first_byte
                .record(between(exchange.received_ns, first_byte_ns));
        }
        let until_ns = exchange.first_byte_ns.unwrap_or(exchange.ended_ns);
        self.own_time.request_ended(exchange.received_ns, until_ns);
    }

    pub fn note_waiting(&mut self, request: &Waiting<'_>, now_ns: u64) {
        if !self.book.is_meant_to_wait(request, now_ns) {
            self.waiting += 1;
            self.oldest.note(request.received_ns, now_ns);
            self.own_time.request_open(request.received_ns, now_ns);
        }
    }

    pub fn note_unanswered_syn(&mut self, since_ns: u64, now_ns: u64) {
        self.unanswered_syns += 1;
        self.oldest.note(since_ns, now_ns);
    }

    pub fn take(&mut self, site: &Site, now_ns: u64, rows: &mut Vec<RouteTraffic>) -> ServiceLoad {
        self.name_routes();
        rows.append(&mut self.rows);
        let listening = site.listening;
        ServiceLoad {
            service: self.target.name.clone(),
            waiting: std::mem::take(&mut self.waiting),
            unanswered_syns: std::mem::take(&mut self.unanswered_syns),
            oldest_wait_ms: self.oldest.take_ms(),
            own_ms: self.own_time.end_window(now_ns),
            listener_pid: site
                .owners
                .first()
                .copied()
                .filter(|_| listening == Some(true)),
            listening,
        }
    }

    fn name_routes(&mut self) {
        self.rows
            .extend(self.sums.drain().map(|(kind, times)| RouteTraffic {
                service: self.target.name.clone(),
                spoken: kind.spoken,
                method: kind.method,
                route: self.book.name(kind.route).to_owned(),
                status: kind.status,
                outcome: kind.outcome,
                error: kind.error,
                duration: times.duration,
                first_byte: times.first_byte,
            }));
    }
}
