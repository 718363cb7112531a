//! A seeded, request-by-request model of a shop on a noisy machine:
//! gateway → orders-1 and orders-2 → inventory and notification → a database and an outside mailer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use sre_model::{Call, Figures, Latency, Poll, Sample, Tick};

pub const POLLED: [&str; 5] = [
    "gateway",
    "orders-1",
    "orders-2",
    "inventory",
    "notification",
];
/// Watched, but never polled.
pub const DATABASE: &str = "database";
/// Seen only from its caller's side.
pub const MAILER: &str = "mailer";

const POLL_TIMEOUT: f64 = 2.0;
const STALL: f64 = 0.1;
/// How long a restart keeps the port closed.
const DOWNTIME: f64 = 1.2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// From and to, in seconds.
    Slow(f64, f64),
    Errors(f64),
    Degraded,
    Hang,
    Crash,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub service: &'static str,
    pub kind: Kind,
    pub during: Range<f64>,
    /// It ends in a restart. Otherwise it is switched off, and slow requests run their course.
    pub restarted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub seconds: usize,
    pub faults: Vec<Fault>,
    /// When traffic is multiplied, and by how much.
    pub surge: Option<(Range<f64>, f64)>,
    /// A service that handles one request at a time, and the seconds that each takes.
    pub bottleneck: Option<(&'static str, f64)>,
    /// When the gateway sends nothing to orders-1.
    pub drained: Option<Range<f64>>,
}

#[derive(Clone, Copy)]
struct Reply {
    at: f64,
    failed: bool,
    degraded: bool,
}

#[derive(Default)]
struct Tally {
    latency: Latency,
    errors: u64,
    own_seconds: f64,
    waiting: u32,
    oldest_ms: Option<f64>,
}

impl Tally {
    fn figures(&self) -> Figures {
        Figures::measured(self.latency.count(), self.errors, &self.latency)
    }
}

/// A service, and the callee if it is one of its calls.
type Stream = (&'static str, Option<&'static str>);

struct Shop<'a> {
    script: &'a Script,
    rng: Rng,
    stalls: Vec<Option<f64>>,
    tallies: Vec<BTreeMap<Stream, Tally>>,
    bottleneck_free_at: f64,
    /// Polls are played after the traffic. They meet only the faults, not the queue or stray errors.
    polling: bool,
}

pub fn ticks(script: &Script, seed: u64) -> Vec<Tick> {
    let mut rng = Rng::with_seed(seed);
    let stalls = (0..script.seconds)
        .map(|second| (rng.f64() < 0.3).then(|| second as f64 + rng.f64() * (1.0 - STALL)))
        .collect();
    let mut shop = Shop {
        script,
        rng,
        stalls,
        tallies: (0..script.seconds).map(|_| BTreeMap::new()).collect(),
        bottleneck_free_at: 0.0,
        polling: false,
    };
    shop.send_traffic();
    shop.polling = true;
    let polls: Vec<Vec<Option<Poll>>> = POLLED.iter().map(|name| shop.polls(name)).collect();
    let seconds = shop.tallies.iter().enumerate();
    seconds
        .map(|(second, tallies)| {
            let mut services = samples(tallies);
            for (name, polls) in POLLED.iter().zip(&polls) {
                services.entry((*name).to_owned()).or_default().poll = polls[second];
            }
            Tick {
                at: Duration::from_secs(second as u64 + 1),
                services,
                ..Tick::default()
            }
        })
        .collect()
}

fn samples(tallies: &BTreeMap<Stream, Tally>) -> BTreeMap<String, Sample> {
    let mut services: BTreeMap<String, Sample> = BTreeMap::new();
    for (&(name, callee), tally) in tallies.iter().filter(|((name, _), _)| *name != MAILER) {
        let sample = services.entry(name.to_owned()).or_default();
        if let Some(callee) = callee {
            let call = Call {
                figures: tally.figures(),
                waiting: tally.waiting,
                oldest_wait_ms: tally.oldest_ms,
                ..Call::default()
            };
            sample.calls.insert(callee.to_owned(), call);
        } else {
            let count = tally.latency.count();
            sample.figures = tally.figures();
            sample
                .routes
                .insert("POST /order".to_owned(), sample.figures.clone());
            sample.own_ms = (count > 0).then(|| tally.own_seconds * 1e3 / count as f64);
            sample.waiting = Some(tally.waiting);
            sample.oldest_wait_ms = tally.oldest_ms;
        }
    }
    services
}

impl Shop<'_> {
    /// About 100 orders a second, in bursts and lulls.
    fn send_traffic(&mut self) {
        let (mut now, mut rate, mut change_at) = (0.0, 100.0, 0.0);
        while now < self.script.seconds as f64 {
            if now >= change_at {
                rate = [30.0, 70.0, 100.0, 100.0, 220.0][self.rng.usize(..5)];
                change_at = now + 0.2 + 1.5 * self.rng.f64();
            }
            let surge = self
                .script
                .surge
                .as_ref()
                .filter(|(during, _)| during.contains(&now));
            now += self.exponential(1.0 / surge.map_or(rate, |(_, factor)| 100.0 * factor));
            self.serve("gateway", now, true);
        }
    }

    fn exponential(&mut self, mean: f64) -> f64 {
        -mean * (1.0 - self.rng.f64()).ln()
    }

    fn fault(&self, service: &str, at: f64) -> Option<&Fault> {
        let mut faults = self.script.faults.iter();
        faults.find(|fault| fault.service == service && fault.during.contains(&at))
    }

    fn is_down(&self, service: &str, at: f64) -> bool {
        let mut faults = self
            .script
            .faults
            .iter()
            .filter(|fault| fault.service == service);
        faults.any(|fault| {
            let end = fault.during.end;
            fault.kind == Kind::Crash && fault.during.contains(&at)
                || fault.restarted && (end..end + DOWNTIME).contains(&at)
        })
    }

    fn is_drained(&self, service: &str, at: f64) -> bool {
        service == "orders-1" && (self.script.drained.as_ref()).is_some_and(|it| it.contains(&at))
    }

    fn after_work(&mut self, service: &str, start: f64) -> f64 {
        let mut done = start + 0.0005 + self.exponential(0.001);
        if let Some((_, each)) = self
            .script
            .bottleneck
            .filter(|(name, _)| *name == service && !self.polling)
        {
            done = done.max(self.bottleneck_free_at) + each;
            self.bottleneck_free_at = done;
        }
        match self.stalls.get(done as usize) {
            Some(&Some(stall)) if (stall..stall + STALL).contains(&done) => stall + STALL,
            _ => done,
        }
    }

    /// The callees, each with its timeout.
    fn callees(&mut self, service: &str, at: f64) -> Vec<(&'static str, f64)> {
        match service {
            "gateway" if self.rng.bool() || self.is_drained("orders-1", at) => {
                vec![("orders-2", 6.0)]
            }
            "gateway" => vec![("orders-1", 6.0)],
            "orders-1" | "orders-2" => vec![("inventory", 3.0), ("notification", 3.0)],
            "inventory" => vec![(DATABASE, 2.5)],
            "notification" => vec![(MAILER, 2.5)],
            _ => Vec::new(),
        }
    }

    fn serve(&mut self, service: &'static str, start: f64, counted: bool) -> Reply {
        let mut reply = Reply {
            at: start + 0.0002,
            failed: true,
            degraded: false,
        };
        if self.is_down(service, start) {
            return reply;
        }
        let fault = self.fault(service, start).cloned();
        reply.at = self.after_work(service, start);
        reply.failed = !self.polling && self.rng.f64() < 0.001;
        match fault.as_ref().map(|fault| (fault.kind, fault.during.end)) {
            Some((Kind::Slow(from, to), _)) => reply.at += from + (to - from) * self.rng.f64(),
            Some((Kind::Errors(rate), _)) => reply.failed = self.rng.f64() < rate,
            Some((Kind::Degraded, _)) => reply.degraded = true,
            Some((Kind::Hang, end)) => reply.at = reply.at.max(end),
            _ => {}
        }
        if let Some(fault) = fault.filter(|it| it.restarted && reply.at >= it.during.end) {
            (reply.at, reply.failed) = (fault.during.end, true);
        }
        let own = reply.at - start;
        for (callee, timeout) in self.callees(service, start) {
            if reply.failed {
                break;
            }
            let sent = reply.at;
            let answer = self.serve(callee, sent, true);
            reply.at = answer.at.min(sent + timeout);
            reply.failed = answer.failed || answer.at > reply.at;
            reply.degraded |= answer.degraded;
            self.record((service, Some(callee)), sent, reply, 0.0);
        }
        if counted {
            self.record((service, None), start, reply, own);
        }
        reply
    }

    fn record(&mut self, stream: Stream, start: f64, reply: Reply, own: f64) {
        for second in start as usize..(reply.at as usize + 1).min(self.tallies.len()) {
            let tally = self.tallies[second].entry(stream).or_default();
            if second == reply.at as usize {
                tally
                    .latency
                    .record(Duration::from_secs_f64(reply.at - start));
                tally.errors += u64::from(reply.failed);
                tally.own_seconds += own;
            } else {
                let age_ms = ((second + 1) as f64 - start) * 1e3;
                tally.waiting += 1;
                tally.oldest_ms = Some(age_ms.max(tally.oldest_ms.unwrap_or(0.0)));
            }
        }
    }

    /// Health checks stay green through slowness and errors. Orders have a real order polled too.
    fn polls(&mut self, service: &'static str) -> Vec<Option<Poll>> {
        let mut polls: Vec<Option<Poll>> = vec![None; self.script.seconds];
        let phase = self.rng.f64();
        for deep in [false, true]
            .into_iter()
            .take(1 + usize::from(service.starts_with("orders")))
        {
            let mut start = phase;
            while start < polls.len() as f64 {
                let (end, poll) = self.poll(service, start, deep);
                if let Some(worst) = polls.get_mut(end as usize) {
                    *worst = Some(poll).max(*worst);
                }
                start += (end - start).ceil().max(1.0);
            }
        }
        polls
    }

    fn poll(&mut self, service: &'static str, start: f64, deep: bool) -> (f64, Poll) {
        if self.is_down(service, start) {
            return (start, Poll::Unreachable);
        }
        let kind = self.fault(service, start).map(|fault| fault.kind);
        let reply = match deep {
            true => self.serve(service, start, self.is_drained(service, start)),
            false => Reply {
                at: if kind == Some(Kind::Hang) {
                    f64::MAX
                } else {
                    start
                },
                failed: false,
                degraded: kind == Some(Kind::Degraded),
            },
        };
        match reply {
            _ if reply.at > start + POLL_TIMEOUT => (start + POLL_TIMEOUT, Poll::TimedOut),
            Reply { failed: true, .. } => (reply.at, Poll::Failed),
            Reply { degraded: true, .. } => (reply.at, Poll::Degraded),
            _ => (reply.at, Poll::Healthy),
        }
    }
}
