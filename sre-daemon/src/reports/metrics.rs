//! What `/metrics` exports.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use prometheus_client::encoding::{
    EncodeLabelValue, EncodeMetric, LabelValueEncoder, MetricEncoder, NoLabelSet, text,
};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::{MetricType, TypedMetric};
use prometheus_client::registry::{Registry, Unit};
use sre_capture::Traffic;
use sre_model::{Failure, Health, Incident, Latency, Order, STANDARD_BOUNDS_MS, State};

use crate::config::Protocol;
use crate::inventory::Inventory;
use crate::reports::status::ModelTask;
use crate::reports::status::Overview;
use crate::sources::ProbeState;
use crate::support::locked;

/// Histograms for the host, each of a route, a method and a status. Further ones are `{other}`.
const MAX_HISTOGRAMS: usize = 2500;
/// Once there is no room, one that has been idle for this long makes way.
const IDLE: Duration = Duration::from_hours(1);

/// The library writes label values as they are, and routes come from strangers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Escaped(String);

impl EncodeLabelValue for Escaped {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> std::fmt::Result {
        encoder.write_str(
            &self
                .0
                .replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n"),
        )
    }
}

type Labels = Vec<(&'static str, Escaped)>;

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs
        .map(|(name, value)| (name, Escaped(value.into())))
        .into()
}

/// A histogram that takes a second's requests at once. The library's takes one at a time.
#[derive(Debug, Default)]
struct Durations(Mutex<(f64, [u64; STANDARD_BOUNDS_MS.len() + 1])>);

impl Durations {
    fn add(&self, latency: &Latency) {
        let (seconds, counts) = &mut *locked(&self.0);
        *seconds += latency.total_ms() / 1e3;
        counts
            .iter_mut()
            .zip(latency.standard_counts())
            .for_each(|(count, more)| *count += more);
    }
}

impl TypedMetric for Durations {
    const TYPE: MetricType = MetricType::Histogram;
}

impl EncodeMetric for Durations {
    fn encode(&self, mut encoder: MetricEncoder) -> std::fmt::Result {
        let (seconds, counts) = *locked(&self.0);
        let bounds = STANDARD_BOUNDS_MS
            .iter()
            .map(|ms| ms / 1e3)
            .chain([f64::MAX]);
        encoder.encode_histogram::<NoLabelSet>(
            seconds,
            counts.iter().sum(),
            &bounds.zip(counts).collect::<Vec<_>>(),
            None,
        )
    }

    fn metric_type(&self) -> MetricType {
        Self::TYPE
    }
}

#[derive(Default)]
struct Histograms {
    family: Family<Labels, Durations>,
    used_at: Mutex<HashMap<Labels, Instant>>,
}

impl Histograms {
    fn make_room(&self, now: Instant) {
        let mut used_at = locked(&self.used_at);
        if used_at.len() >= MAX_HISTOGRAMS {
            for (key, _) in used_at.extract_if(|_, at| now - *at >= IDLE) {
                self.family.remove(&key);
            }
        }
    }

    fn add(&self, key_of: impl Fn(&str) -> Labels, route: &str, latency: &Latency, now: Instant) {
        let (mut used_at, mut key) = (locked(&self.used_at), key_of(route));
        if used_at.len() >= MAX_HISTOGRAMS && !used_at.contains_key(&key) {
            key = key_of("{other}");
        }
        self.family.get_or_create(&key).add(latency);
        used_at.insert(key, now);
    }
}

pub struct Metrics {
    registry: Registry,
    durations: Histograms,
    requests: Family<Labels, Counter>,
    lost: Family<Labels, Counter>,
    incidents: Family<Labels, Counter>,
    actions: Family<Labels, Counter>,
    model_calls: Family<Labels, Counter>,
    not_exported: Family<Labels, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new()
    }
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::default();
        let durations = Histograms::default();
        registry.register_with_unit(
            "http_server_request_duration",
            "From a request's first byte to its reply's last",
            Unit::Seconds,
            durations.family.clone(),
        );
        let mut counter = |name, help| {
            let family = Family::default();
            registry.register(name, help, family.clone());
            family
        };
        let metrics = Self {
            requests: counter("sre_requests", "Requests that the probe saw"),
            lost: counter("sre_probe_events_lost", "Events that the probe lost"),
            incidents: counter("sre_incidents", "Closed incidents, by root cause"),
            actions: counter(
                "sre_actions",
                "Actions carried out, and those that undo them",
            ),
            model_calls: counter("sre_model_calls", "Questions put to the model"),
            not_exported: counter(
                "sre_otlp_dropped",
                "Points and log records that no OTLP receiver took",
            ),
            durations,
            registry,
        };
        metrics
            .lost
            .get_or_create(&labels([("reason", "ring_full")]))
            .inc_by(0);
        (["metrics", "logs"].iter()).for_each(|it| metrics.not_exported(it, 0));
        metrics
    }

    pub fn count(&self, traffic: &Traffic, inventory: &Inventory) {
        let now = Instant::now();
        self.durations.make_room(now);
        for route in &traffic.routes {
            let service = ("service_name", &*route.service);
            let protocol = match route.spoken.name() {
                "http"
                    if inventory
                        .service(&route.service)
                        .is_some_and(|found| found.protocol() == Protocol::Https) =>
                {
                    "https"
                }
                spoken => spoken,
            };
            let outcome = ("outcome", route.outcome.name());
            self.requests
                .get_or_create(&labels([service, ("protocol", protocol), outcome]))
                .inc_by(route.duration.count());
            if route.status != 0 {
                let status = ("http_response_status_code", &*route.status.to_string());
                let method = ("http_request_method", route.method);
                let key_of = |name: &str| labels([service, method, ("http_route", name), status]);
                self.durations
                    .add(key_of, &route.route, &route.duration, now);
            }
        }
        for &(reason, count) in &traffic.lost {
            self.lost
                .get_or_create(&labels([("reason", reason)]))
                .inc_by(count);
        }
    }

    pub fn not_exported(&self, signal: &str, count: u64) {
        (self
            .not_exported
            .get_or_create(&labels([("signal", signal)])))
        .inc_by(count);
    }

    pub fn closed(&self, incident: &Incident) {
        self.incidents
            .get_or_create(&labels([
                ("service_name", &incident.root_cause),
                ("state", &incident.state.to_string()),
            ]))
            .inc();
    }

    pub fn acted(&self, order: &Order, result: &Result<(), Failure>) {
        let result = match result {
            Ok(()) if order.undo => "undone",
            Ok(()) => "done",
            Err(Failure::Declined(_) | Failure::OutOfTurn(_)) => "declined",
            Err(Failure::Failed(_)) => "failed",
        };
        let key = labels([
            ("service_name", &order.target),
            ("action", order.action.name()),
            ("result", result),
        ]);
        self.actions.get_or_create(&key).inc();
    }

    pub fn model_called(&self, purpose: ModelTask, answered: bool) {
        let result = if answered { "ok" } else { "failed" };
        self.model_calls
            .get_or_create(&labels([
                ("purpose", &purpose.to_string()),
                ("result", result),
            ]))
            .inc();
    }

    pub fn render(
        &self,
        overview: &Overview,
        tick_age: Duration,
        dropped_seconds: u64,
    ) -> anyhow::Result<String> {
        // Prometheus sees no increase in a counter that is born above zero.
        for service in &overview.services {
            let key = labels([
                ("service_name", &service.name),
                ("action", "restart"),
                ("result", "done"),
            ]);
            self.actions.get_or_create(&key).inc_by(0);
        }
        let mut text = String::new();
        text::encode_registry(&mut text, &self.registry)?;
        text::encode(
            &mut text,
            &present_state(overview, tick_age, dropped_seconds),
        )?;
        Ok(text)
    }
}

fn present_state(overview: &Overview, tick_age: Duration, dropped_seconds: u64) -> Registry {
    let mut registry = Registry::default();
    let (failing, waiting) = (
        Family::<Labels, Gauge>::default(),
        Family::<Labels, Gauge>::default(),
    );
    let [ks, signals] =
        [(); 2].map(|()| Family::<Labels, Gauge<f64, std::sync::atomic::AtomicU64>>::default());
    for service in &overview.services {
        let key = labels([("service_name", &service.name)]);
        failing
            .get_or_create(&key)
            .set((service.state == Health::Failing).into());
        ks.get_or_create(&key).set(service.k);
        for reading in &service.signals {
            let key = labels([
                ("service_name", &service.name),
                ("signal", reading.signal.name()),
                ("unit", &reading.unit.to_string()),
            ]);
            signals.get_or_create(&key).set(reading.value);
        }
        service
            .waiting
            .map(|count| waiting.get_or_create(&key).set(count.into()));
    }
    registry.register(
        "sre_service_failing",
        "1 while the service is failing",
        failing,
    );
    registry.register(
        "sre_waiting_requests",
        "Requests and connections with no reply yet",
        waiting,
    );
    registry.register(
        "sre_signal",
        "The latest value of a signal of the service",
        signals,
    );
    registry.register(
        "sre_detector_k",
        "The z-score at which the service is suspected",
        ks,
    );

    let process = procfs::process::Process::myself()
        .and_then(|process| process.stat())
        .ok();
    let resident = process
        .as_ref()
        .map_or(0, |stat| stat.rss * procfs::page_size());
    let cpu_ticks = process.as_ref().map_or(0, |stat| stat.utime + stat.stime);
    let awaiting = overview
        .open_incidents
        .iter()
        .filter(|incident| incident.state == State::AwaitingApproval);
    for (name, help, value) in [
        (
            "sre_incidents_open",
            "Open incidents",
            overview.open_incidents.len() as f64,
        ),
        (
            "sre_incidents_awaiting_approval",
            "Incidents that wait for a person",
            awaiting.count() as f64,
        ),
        (
            "sre_incidents_still_broken",
            "Unresolved incidents whose fault remains",
            overview.still_broken.len() as f64,
        ),
        (
            "sre_probe_active",
            "1 while the probe works",
            f64::from(overview.probe.state == ProbeState::Active),
        ),
        (
            "sre_store_failing",
            "1 while DuckDB refuses writes",
            f64::from(overview.store_error.is_some()),
        ),
        (
            "sre_receivers_failing",
            "Receivers that did not take their last notice",
            overview.failing_receivers.len() as f64,
        ),
        (
            "sre_paused",
            "1 while actions are paused",
            f64::from(overview.paused),
        ),
        (
            "sre_tick_age_seconds",
            "Time since the loop last ran",
            tick_age.as_secs_f64(),
        ),
        (
            "process_resident_memory_bytes",
            "The daemon's memory",
            resident as f64,
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    registry.register(
        "process_cpu_seconds",
        "The daemon's CPU time",
        ConstCounter::new(cpu_ticks as f64 / procfs::ticks_per_second() as f64),
    );
    registry.register(
        "sre_store_seconds_dropped",
        "Seconds of series that were not stored",
        ConstCounter::new(dropped_seconds),
    );
    registry
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn histograms_past_the_limit_are_one_until_idle_ones_make_way() {
        let (histograms, start) = (Histograms::default(), Instant::now());
        let key_of = |route: &str| labels([("http_route", route)]);
        let is_kept = |route: &str, now| {
            histograms.make_room(now);
            histograms.add(key_of, route, &Latency::default(), now);
            histograms.family.get(&key_of(route)).is_some()
        };
        assert!((0..MAX_HISTOGRAMS).all(|number| is_kept(&format!("/{number}"), start)));
        assert!(!is_kept("/late", start) && is_kept("{other}", start));
        assert!(is_kept("/late", start + IDLE) && histograms.family.get(&key_of("/0")).is_none());
    }
}
