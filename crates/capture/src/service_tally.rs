//! Sums one service's requests over an interval.

use std::net::IpAddr;
use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashMap;
use sre_model::Latency;
use sre_wire::{Exchange, Outcome, Protocol, RouteId, Waiting};

use crate::client_tally::ClientTally;
use crate::own_time::OwnTime;
use crate::route_book::{Meant, RouteBook};
use crate::slowest::Slowest;
use crate::topology::Site;
use crate::{ClientTraffic, RouteTraffic, ServiceLoad, SlowRequest, Target, Transport};

#[derive(PartialEq, Eq, Hash)]
struct Kind {
    route: RouteId,
    status: u16,
    outcome: Outcome,
    spoken: Protocol,
    method: &'static str,
    error: &'static str,
    intended: bool,
    is_skimmed: bool,
}

#[derive(Default)]
struct Times {
    duration: Latency,
    first_byte: Latency,
    sole_client: Option<IpAddr>,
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

pub fn is_timed(exchange: &Exchange<'_>) -> bool {
    exchange.outcome != Outcome::Unknown || exchange.first_byte_ns.is_some()
}

pub struct ServiceTally {
    pub target: Target,
    pub own_time: OwnTime,
    pub book: RouteBook,
    pub transport: Transport,
    slowest: Slowest,
    clients: ClientTally,
    sums: HashMap<Kind, Times>,
    /// Sums whose routes have been named.
    rows: Vec<RouteTraffic>,
    waiting: u32,
    unanswered_syns: u32,
    abandoned: u64,
    oldest: Oldest,
}

impl ServiceTally {
    pub fn new(target: &Target) -> Self {
        Self {
            target: target.clone(),
            own_time: OwnTime::default(),
            book: RouteBook::new(Some(target)),
            transport: Transport::default(),
            slowest: Slowest::default(),
            clients: ClientTally::default(),
            sums: HashMap::default(),
            rows: Vec::new(),
            waiting: 0,
            unanswered_syns: 0,
            abandoned: 0,
            oldest: Oldest::default(),
        }
    }

    pub fn reconfigure(&mut self, target: &Target) {
        self.name_routes();
        self.book = RouteBook::new(Some(target));
        self.target = target.clone();
    }

    pub fn record(&mut self, client: IpAddr, exchange: &mut Exchange<'_>, is_skimmed: bool) {
        let (route, meant) = self.book.enter(exchange);
        let kind = Kind {
            route,
            status: exchange.status,
            outcome: exchange.outcome,
            spoken: exchange.spoken,
            method: exchange.method,
            error: exchange.error,
            intended: exchange.intended,
            is_skimmed,
        };
        let has_failed = matches!(kind.outcome, Outcome::Error | Outcome::Dropped);
        let times = self.sums.entry(kind).or_insert_with(|| Times {
            sole_client: Some(client),
            ..Times::default()
        });
        times.sole_client.take_if(|first| *first != client);
        // Its errors can't be seen, so it would make its client look well.
        let mut uncounted = ClientTraffic::default();
        let client = if is_skimmed {
            &mut uncounted
        } else {
            self.clients.of(client)
        };
        client.requests += 1;
        client.errors += u64::from(has_failed);
        times
            .duration
            .record(between(exchange.started_ns, exchange.ended_ns));
        self.abandoned += u64::from(exchange.outcome == Outcome::Unanswered && meant < Meant::Yes);
        if meant > Meant::No || !is_timed(exchange) {
            return;
        }
        if let Some(first_byte_ns) = exchange.first_byte_ns {
            let waited = between(exchange.received_ns, first_byte_ns);
            times.first_byte.record(waited);
            client.first_byte_ms += waited.as_secs_f64() * 1e3;
        }
        let until_ns = exchange.first_byte_ns.unwrap_or(exchange.ended_ns);
        self.own_time.request_ended(exchange.received_ns, until_ns);
        let wait = between(exchange.received_ns, until_ns);
        self.slowest.offer(wait, || SlowRequest {
            method: exchange.method,
            template: self.book.template_of(exchange),
            status: exchange.status,
            wait,
        });
    }

    pub fn note_waiting(&mut self, client: IpAddr, request: &Waiting<'_>, now_ns: u64) {
        if !self.book.is_meant_to_wait(request, now_ns) {
            self.waiting += 1;
            self.clients.of(client).waiting += 1;
            self.oldest.note(request.since_ns(), now_ns);
            self.own_time.request_open(request.since_ns(), now_ns);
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
        let pids = match listening {
            Some(true) => site.holders.clone(),
            _ => Vec::new(),
        };
        ServiceLoad {
            unread: site.tcp_addresses().next().is_none()
                && (!site.reads_unix || site.target.addresses.is_empty()),
            service: self.target.name.clone(),
            waiting: std::mem::take(&mut self.waiting),
            unanswered_syns: std::mem::take(&mut self.unanswered_syns),
            abandoned: std::mem::take(&mut self.abandoned),
            oldest_wait_ms: self.oldest.take_ms(),
            own_ms: self.own_time.end_window(now_ns),
            own_share: Some(1.0 - self.own_time.waiting_share),
            listener_pid: pids.first().copied(),
            pids,
            clients: self.clients.take(),
            listening,
            read_share: 1.0 - f64::from(site.skimmed) / f64::from(sre_ebpf::hint::PARTS),
            slowest: self
                .slowest
                .take(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 60),
            transport: std::mem::take(&mut self.transport),
            accept_queue: site.queued,
            is_queue_full: site.queue_full,
        }
    }

    fn name_routes(&mut self) {
        self.rows
            .extend(self.sums.drain().map(|(kind, times)| RouteTraffic {
                service: self.target.name.clone(),
                spoken: kind.spoken,
                method: kind.method,
                route: self.book.name(kind.route).to_owned(),
                is_declared: kind.spoken == Protocol::Grpc || self.book.is_configured(kind.route),
                sole_client: times.sole_client,
                status: kind.status,
                outcome: kind.outcome,
                error: kind.error,
                intended: kind.intended,
                is_skimmed: kind.is_skimmed,
                duration: times.duration,
                first_byte: times.first_byte,
            }));
    }
}
