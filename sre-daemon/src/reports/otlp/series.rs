//! The metrics, as sums since each series began. So an export that is lost loses no request.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint, Sum,
};
use sre_capture::{RouteTraffic, Traffic};
use sre_model::{Latency, STANDARD_BOUNDS_MS, Signal, Tick, Unit};
use sre_wire::Protocol;

use super::{Attribute, attributes};
use crate::inventory::Inventory;

/// For the host. Further ones lose their route or callee.
const MAX_SERIES: usize = 5000;
/// A series that has had no request for this long is forgotten, and would begin anew.
const IDLE_NS: u64 = 3600 * 1_000_000_000;
const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;

type Attributes = Vec<(&'static str, Attribute)>;

#[derive(Default)]
struct Durations {
    began_ns: u64,
    used_ns: u64,
    seconds: f64,
    counts: [u64; STANDARD_BOUNDS_MS.len() + 1],
    /// Of calls, whose times aren't kept by outcome.
    errors: u64,
}

#[derive(Default)]
pub struct Series {
    /// By service and metric.
    durations: BTreeMap<(String, &'static str, Attributes), Durations>,
    /// Since the last export.
    readings: BTreeMap<(String, Signal), f64>,
    counted_ns: u64,
}

impl Series {
    pub fn count(&mut self, traffic: &Traffic, tick: &Tick, inventory: &Inventory, now_ns: u64) {
        for route in &traffic.routes {
            let is_secure = (inventory.service(&route.service))
                .is_some_and(|it| it.protocol() == Protocol::Https);
            let (metric, attributes) = describe(route, is_secure);
            self.add(&route.service, metric, attributes, &route.duration, now_ns);
        }
        for edge in traffic.edges.iter().filter(|it| it.calls > 0) {
            let callee = vec![("peer.service", edge.callee.as_str().into())];
            self.add(&edge.caller, CALLS, callee, &edge.latency, now_ns)
                .errors += edge.errors;
        }
        for (name, sample) in &tick.services {
            let readings = sample.readings.iter().filter(|it| it.1.is_finite());
            (self.readings)
                .extend(readings.map(|(&signal, &value)| ((name.clone(), signal), value)));
        }
        self.counted_ns = now_ns;
    }

    fn add(
        &mut self,
        service: &str,
        metric: &'static str,
        attributes: Attributes,
        latency: &Latency,
        now_ns: u64,
    ) -> &mut Durations {
        let mut key = (service.to_owned(), metric, attributes);
        if self.durations.len() >= MAX_SERIES && !self.durations.contains_key(&key) {
            key.2 = vec![("otel.metric.overflow", Attribute::Yes)];
        }
        let began_ns = if self.counted_ns == 0 {
            now_ns
        } else {
            self.counted_ns
        };
        let sums = self.durations.entry(key).or_insert_with(|| Durations {
            began_ns,
            ..Durations::default()
        });
        (sums.used_ns, sums.seconds) = (now_ns, sums.seconds + latency.total_ms() / 1e3);
        (sums.counts.iter_mut().zip(latency.standard_counts()))
            .for_each(|(sum, more)| *sum += more);
        sums
    }

    /// By service, with the number of points in all.
    pub fn take(&mut self, now_ns: u64) -> (BTreeMap<String, Vec<Metric>>, u64) {
        self.durations
            .retain(|_, it| now_ns.saturating_sub(it.used_ns) < IDLE_NS);
        let number = |value, began_ns, attributes| NumberDataPoint {
            attributes,
            start_time_unix_nano: began_ns,
            time_unix_nano: now_ns,
            value: Some(value),
            ..NumberDataPoint::default()
        };
        let (mut histograms, mut errors) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for ((service, name, own), sums) in &self.durations {
            let own = attributes(own.iter().cloned());
            if *name == CALLS {
                let count = Value::AsInt(sums.errors as i64);
                errors
                    .entry(service)
                    .or_default()
                    .push(number(count, sums.began_ns, own.clone()));
            }
            histograms
                .entry((service, *name))
                .or_default()
                .push(HistogramDataPoint {
                    attributes: own,
                    start_time_unix_nano: sums.began_ns,
                    time_unix_nano: now_ns,
                    count: sums.counts.iter().sum(),
                    sum: Some(sums.seconds),
                    bucket_counts: sums.counts.into(),
                    explicit_bounds: STANDARD_BOUNDS_MS.map(|it| it / 1e3).into(),
                    ..HistogramDataPoint::default()
                });
        }
        let (mut metrics, mut points) = (BTreeMap::<String, Vec<Metric>>::new(), 0);
        let mut add = |service: &str, name: &str, unit: &str, count: usize, data| {
            points += count as u64;
            let (name, unit, data) = (name.into(), unit.into(), Some(data));
            (metrics.entry(service.into()).or_default()).push(Metric {
                name,
                unit,
                data,
                ..Metric::default()
            });
        };
        let sum = |data_points, is_monotonic| {
            Data::Sum(Sum {
                data_points,
                aggregation_temporality: CUMULATIVE,
                is_monotonic,
            })
        };
        for ((service, name), data_points) in histograms {
            let count = data_points.len();
            add(
                service,
                name,
                "s",
                count,
                Data::Histogram(Histogram {
                    data_points,
                    aggregation_temporality: CUMULATIVE,
                }),
            );
        }
        for (service, data_points) in errors {
            add(
                service,
                "sre.client.errors",
                "{call}",
                data_points.len(),
                sum(data_points, true),
            );
        }
        for ((service, signal), value) in std::mem::take(&mut self.readings) {
            let (unit, factor) = match signal.row().unit {
                Unit::Milliseconds => ("s", 1e-3),
                Unit::Megabytes => ("By", 1e6),
                Unit::Share => ("1", 1.0),
                Unit::Cores => ("{cpu}", 1.0),
                Unit::Count => ("", 1.0),
            };
            let data_points = vec![number(Value::AsDouble(value * factor), 0, Vec::new())];
            match RESOURCES.iter().find(|it| it.0 == signal) {
                Some((_, name, unit)) => add(&service, name, unit, 1, sum(data_points, false)),
                None => add(
                    &service,
                    &format!("sre.{signal}"),
                    unit,
                    1,
                    Data::Gauge(Gauge { data_points }),
                ),
            }
        }
        (metrics, points)
    }
}

const CALLS: &str = "sre.client.duration";
/// The signals for which the semantic conventions have a metric, with its unit.
const RESOURCES: [(Signal, &str, &str); 3] = [
    (Signal::Memory, "process.memory.usage", "By"),
    (Signal::Threads, "process.thread.count", "{thread}"),
    (
        Signal::Descriptors,
        "process.unix.file_descriptor.count",
        "{file_descriptor}",
    ),
];

/// The conventions have no metric for the server's side of a database.
fn describe(route: &RouteTraffic, is_secure: bool) -> (&'static str, Attributes) {
    let is_http = matches!(
        route.spoken,
        Protocol::Http | Protocol::Https | Protocol::Grpc
    ) && route.method != "TLS";
    let (metric, mut attributes): (_, Attributes) = match is_http {
        true => (
            "http.server.request.duration",
            vec![
                ("http.request.method", route.method.into()),
                ("http.route", route.route.as_str().into()),
                (
                    "url.scheme",
                    if is_secure { "https" } else { "http" }.into(),
                ),
            ],
        ),
        false => (
            "sre.server.duration",
            vec![
                ("network.protocol.name", route.spoken.name().into()),
                ("sre.operation", route.method.into()),
            ],
        ),
    };
    if route.status != 0 {
        attributes.push((
            "http.response.status_code",
            Attribute::Number(route.status.into()),
        ));
    }
    let error = match (route.outcome, route.error) {
        (sre_wire::Outcome::Ok, _) => None,
        (sre_wire::Outcome::Error, "") if route.status != 0 => Some(route.status.to_string()),
        (outcome, "") => Some(outcome.name().into()),
        (_, error) => Some(error.into()),
    };
    attributes.extend(error.map(|it| ("error.type", Attribute::Text(it))));
    (metric, attributes)
}
