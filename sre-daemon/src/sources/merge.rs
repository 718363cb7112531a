//! Merges every source into one sample per service.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use sre_capture::{ClientTraffic, RouteTraffic, Traffic};
use sre_model::{Call, Event, Figures, Latency, Poll, Sample, between, route_label};
use sre_wire::{Outcome, Protocol};

use super::inbox::{PollKind, Received};
use crate::config::Service;
use crate::inventory::Inventory;

/// An ingested event older than this is history: stored, and not acted on.
const FRESH: Duration = Duration::from_mins(2);
/// Ticks behind the figures that people see.
const SHOWN_TICKS: usize = 10;

#[derive(Clone, Default)]
struct Tally {
    requests: u64,
    /// Among the requests: those whose errors could not be seen.
    skimmed: u64,
    errors: u64,
    latency: Latency,
}

impl Tally {
    fn add_route(&mut self, route: &RouteTraffic) {
        let count = route.duration.count();
        // A client that left, or a reply that wasn't seen, proves nothing either way.
        if matches!(route.outcome, Outcome::Unanswered | Outcome::Unknown) {
            return;
        }
        self.errors += count * u64::from(route.outcome.is_failure() && !route.is_skimmed);
        self.skimmed += count * u64::from(route.is_skimmed);
        self.requests += count;
        self.latency.merge(&route.first_byte);
    }

    fn add_event(&mut self, event: &Event) {
        self.requests += 1;
        self.errors += u64::from(event.failed());
        if let Some(ms) = event.latency_ms {
            self.latency.record(Duration::from_secs_f64(ms / 1e3));
        }
    }

    fn merge(&mut self, other: &Self) {
        self.requests += other.requests;
        self.errors += other.errors;
        self.skimmed += other.skimmed;
        self.latency.merge(&other.latency);
    }

    fn figures(&self) -> Figures {
        Figures {
            requests: Some(self.requests as f64),
            ..Figures::measured(self.requests - self.skimmed, self.errors, &self.latency)
        }
    }
}

#[derive(Default)]
pub struct Merger {
    ever_ingested: BTreeSet<String>,
    recent: HashMap<String, VecDeque<(Duration, Option<Tally>)>>,
    /// The services whose latest ping or command passed. That stands until the next.
    signed: BTreeSet<String>,
    last_scraped: HashMap<String, Figures>,
    /// The service and path of each poll whose latest result was bad.
    failing_paths: BTreeSet<(String, String)>,
}

impl Merger {
    pub fn samples(
        &mut self,
        inventory: &Inventory,
        (now, interval): (Timestamp, Duration),
        traffic: &Traffic,
        received: &Received,
        is_drained: impl Fn(&str) -> bool,
    ) -> BTreeMap<String, Sample> {
        let blank = |service: &Service| Sample {
            role: service.role(),
            drained: is_drained(&service.name),
            ..Sample::default()
        };
        let services = inventory.services().iter();
        let mut samples: BTreeMap<_, _> = services.map(|it| (it.name.clone(), blank(it))).collect();
        let mut tallies = add_passive(&mut samples, traffic);
        let probed: BTreeSet<_> = tallies.keys().copied().collect();

        let mut ingested: HashMap<&str, Vec<&Event>> = HashMap::new();
        for event in received
            .ingested
            .iter()
            .filter(|event| between(event.timestamp, now) < FRESH)
        {
            ingested.entry(&event.service).or_default().push(event);
        }
        for (name, events) in ingested {
            let (Some(sample), Some(service)) = (samples.get_mut(name), inventory.service(name))
            else {
                continue;
            };
            self.ever_ingested.insert(name.into());
            let tally = tallies.entry(name).or_default();
            events.iter().for_each(|event| tally.add_event(event));
            sample.poll = Some(summary(
                &events,
                inventory.settings_of(service).max_error_rate,
            ));
        }

        let mut passed = BTreeSet::new();
        for polled in &received.polls {
            let name = &*polled.event.service;
            let (Some(sample), Some(service)) = (samples.get_mut(name), inventory.service(name))
            else {
                continue;
            };
            sample.poll = sample.poll.max(Some(polled.result));
            if polled.result == Poll::Failed {
                // Behind a URL, a proxy's 502 is the service's own failure.
                let status = if service.place.url.is_none() {
                    polled.event.status_code
                } else {
                    0
                };
                sample.failures.count(status, polled.intended, 1.0);
            }
            let path = (name.to_owned(), polled.event.endpoint.clone());
            if polled.result <= Poll::Healthy {
                self.failing_paths.remove(&path);
            } else {
                self.failing_paths.insert(path);
            }
            if polled.kind == PollKind::Sign && polled.result == Poll::Healthy {
                self.signed.insert(name.into());
            } else if polled.kind == PollKind::Sign {
                self.signed.remove(name);
            }
            if polled.result == Poll::Redirected {
                continue;
            }
            if polled.kind != PollKind::Check {
                passed.insert((name, polled.result == Poll::Healthy));
            }
            // Polls are quicker than real requests and would spoil the baseline. They count
            // only where there is nothing else, or as the test of a drained replica.
            let only_source = !probed.contains(name) && !self.ever_ingested.contains(name);
            if only_source && polled.kind != PollKind::Sign
                || polled.kind == PollKind::Check && sample.drained
            {
                tallies.entry(name).or_default().add_event(&polled.event);
            }
        }

        for name in &self.signed {
            samples
                .entry(name.clone())
                .and_modify(|sample| sample.poll = sample.poll.or(Some(Poll::Healthy)));
        }
        // One path's success says nothing of another whose next poll is still under way.
        for (name, _) in &self.failing_paths {
            samples.entry(name.clone()).and_modify(|sample| {
                sample.poll = sample.poll.filter(|&poll| poll > Poll::Healthy)
            });
        }

        self.recent.retain(|name, _| samples.contains_key(name));
        for service in inventory.services() {
            let Some(sample) = samples.get_mut(&service.name) else {
                continue;
            };
            if service.polls.scrape.is_some() {
                sample.figures = received
                    .scraped
                    .get(&service.name)
                    .cloned()
                    .unwrap_or_default();
                if let Some(requests) = sample.figures.requests {
                    let requests = Some(requests / inventory.config.poll.interval.as_secs_f64());
                    self.last_scraped.insert(
                        service.name.clone(),
                        Figures {
                            requests,
                            ..sample.figures.clone()
                        },
                    );
                }
                continue;
            }
            let tally = tallies.remove(&*service.name);
            sample.figures = tally.as_ref().map(Tally::figures).unwrap_or_default();
            let recent = self.recent.entry(service.name.clone()).or_default();
            let is_counted = probed.contains(&*service.name)
                || self.ever_ingested.contains(&service.name)
                || service.polls.paths().next().is_some() && !sample.unread;
            recent.push_front((interval, is_counted.then(|| tally.unwrap_or_default())));
            recent.truncate(SHOWN_TICKS);
        }
        for (name, sample) in &mut samples {
            let health_passed = |result| passed.contains(&(name.as_str(), result));
            let answered = sample.figures.error_rate.is_some_and(|rate| rate < 1.0);
            sample.up = health_passed(true) || answered && !health_passed(false);
        }
        samples
    }

    /// After a reload, when the paths may be others.
    pub fn forget_polls(&mut self) {
        self.failing_paths.clear();
        self.signed.clear();
    }

    pub fn forget(&mut self, service: &str) {
        self.failing_paths.retain(|it| it.0 != service);
        self.signed.remove(service);
    }

    /// The last ten seconds, or the last scrape, with `requests` per second. Unread requests are unknown, and not 0.
    pub fn shown(&self, service: &str) -> Figures {
        let Some(recent) = self.recent.get(service) else {
            return self.last_scraped.get(service).cloned().unwrap_or_default();
        };
        let (mut span, mut total) = (Duration::ZERO, Tally::default());
        for (interval, tally) in recent {
            span += *interval;
            tally.iter().for_each(|tally| total.merge(tally));
        }
        Figures {
            requests: recent
                .iter()
                .any(|it| it.1.is_some())
                .then(|| total.requests as f64 / span.as_secs_f64()),
            ..total.figures()
        }
    }
}

fn add_passive<'a>(
    samples: &mut BTreeMap<String, Sample>,
    traffic: &'a Traffic,
) -> HashMap<&'a str, Tally> {
    let mut tallies = HashMap::new();
    for load in &traffic.services {
        let Some(sample) = samples.get_mut(&load.service) else {
            continue;
        };
        sample.waiting = Some(load.waiting + load.unanswered_syns);
        sample.oldest_wait_ms = load.oldest_wait_ms;
        (sample.own_ms, sample.own_share) = (load.own_ms, load.own_share);
        sample.unread = load.unread;
        (sample.accept_queue, sample.is_queue_full) =
            (load.accept_queue.unwrap_or(0), load.is_queue_full);
        let clients = load.clients.iter().filter(|client| client.requests > 0);
        sample.clients = clients
            .map(|it| (it.address.map(|ip| ip.to_string()), client_figures(it)))
            .collect();
        if !load.unread {
            tallies.insert(&*load.service, Tally::default());
        }
    }
    let mut routes: HashMap<_, Tally> = HashMap::new();
    for route in &traffic.routes {
        if route.is_skimmed {
            tallies.entry(&route.service).or_default().add_route(route);
            continue;
        }
        if let Some(sample) = samples.get_mut(&route.service) {
            let count = route.duration.count();
            sample.abandoned += count * u64::from(route.outcome == Outcome::Unanswered);
            sample.shed += count * u64::from(route.status == 429);
            if (400..500).contains(&route.status)
                && route.status != 429
                && !sample.role.holds_data()
            {
                let label = route_label(route.method, &route.route);
                *sample.rejected.entry(label).or_default() += count as f64;
            }
            if route.outcome.is_failure() {
                sample
                    .failures
                    .count(route.status, route.intended, count as f64);
                if sre_wire::is_out_of_connections(route.method, route.error) {
                    sample.failures.of_connections += count as f64;
                }
            }
        }
        routes
            .entry((&*route.service, route.method, &route.route))
            .or_default()
            .add_route(route);
    }
    for ((service, method, route), tally) in routes {
        let Some(sample) = samples.get_mut(service) else {
            continue;
        };
        sample
            .routes
            .insert(route_label(method, route), tally.figures());
        tallies.entry(service).or_default().merge(&tally);
    }
    for edge in &traffic.edges {
        let Some(sample) = samples.get_mut(&edge.caller) else {
            continue;
        };
        let figures = Figures::measured(edge.calls, edge.errors, &edge.latency);
        sample.calls.insert(
            edge.callee.clone(),
            Call {
                figures,
                waiting: edge.waiting,
                oldest_wait_ms: edge.oldest_wait_ms,
                unread: edge.unread,
                rejected: edge.rejected as f64,
                is_lookup: edge.spoken == Some(Protocol::Dns),
            },
        );
    }
    tallies
}

fn client_figures(client: &ClientTraffic) -> Figures {
    let requests = client.requests as f64;
    Figures {
        requests: Some(requests),
        error_rate: Some(client.errors as f64 / requests),
        mean_ms: Some(client.first_byte_ms / requests),
        ..Figures::default()
    }
}

/// One bad event among many is an error, not an outage.
fn summary(events: &[&Event], tolerated_share: f64) -> Poll {
    let many = |is_bad: fn(&Event) -> bool| {
        events.iter().filter(|event| is_bad(event)).count() as f64
            > tolerated_share * events.len() as f64
    };
    if many(|event| event.status_code == 0) {
        Poll::Unreachable
    } else if many(|event| event.is_degraded) {
        Poll::Degraded
    } else if many(Event::failed) {
        Poll::Failed
    } else {
        Poll::Healthy
    }
}
