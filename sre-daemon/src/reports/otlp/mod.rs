//! Exports by OpenTelemetry's protocol. The loop only adds to sums and to a bounded queue, and tasks send them.

mod send;
mod series;
mod settings;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber};
use opentelemetry_proto::tonic::metrics::v1::{ResourceMetrics, ScopeMetrics};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use sre_capture::Traffic;
use sre_model::{Change, Incident, Stage, State, Tick};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use self::series::Series;
use self::settings::Endpoint;
use super::metrics::Metrics;
use crate::config::Config;
use crate::inventory::Inventory;
use crate::support::locked;

/// Past this, the oldest are dropped.
const MAX_QUEUED_RECORDS: usize = 2048;
/// Unlike sums, records don't come again with the next export.
const RECORDS_PATIENCE: Duration = Duration::from_mins(5);

/// Each record with its service.
type Queue = Mutex<VecDeque<(String, LogRecord)>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Attribute {
    Text(String),
    Number(i64),
    Yes,
}

impl From<&str> for Attribute {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

fn attributes<Key: Into<String>>(
    pairs: impl IntoIterator<Item = (Key, Attribute)>,
) -> Vec<KeyValue> {
    let pairs = pairs.into_iter().map(|(key, value)| KeyValue {
        key: key.into(),
        value: Some(any(value)),
        ..KeyValue::default()
    });
    pairs.collect()
}

fn any(value: Attribute) -> AnyValue {
    AnyValue {
        value: Some(match value {
            Attribute::Text(text) => Value::StringValue(text),
            Attribute::Number(number) => Value::IntValue(number),
            Attribute::Yes => Value::BoolValue(true),
        }),
    }
}

fn now_ns() -> u64 {
    Timestamp::now().as_nanosecond() as u64
}

/// Its exports run for as long as it lives. With no endpoint it does nothing.
#[derive(Default)]
pub struct Exporter {
    series: Option<Arc<Mutex<Series>>>,
    records: Option<(Arc<Queue>, Arc<Metrics>)>,
    tasks: JoinSet<()>,
}

impl Exporter {
    /// A mistake in a variable that was meant for other programs must not stop the daemon.
    pub fn start(config: &Config, metrics: &Arc<Metrics>) -> Self {
        let mut exporter = Self::default();
        let export = |signal| {
            let endpoint = settings::endpoint(&config.otlp, signal);
            let endpoint = endpoint
                .inspect_err(|error| tracing::error!("no {signal} are exported: {error:#}"));
            let mut host = BTreeMap::from([("host.name".into(), config.host())]);
            host.extend(settings::resource_attributes());
            Some(Export {
                signal,
                endpoint: endpoint.ok()??,
                interval: settings::interval(&config.otlp),
                metrics: metrics.clone(),
                host,
            })
        };
        if let Some(export) = export("metrics") {
            let (series, patience) = (
                exporter.series.insert(Arc::default()).clone(),
                export.interval,
            );
            (exporter.tasks).spawn(export.run(patience, move |it| it.encode_series(&series)));
        }
        if let Some(export) = export("logs") {
            let queue = exporter
                .records
                .insert((Arc::default(), metrics.clone()))
                .0
                .clone();
            (exporter.tasks)
                .spawn(export.run(RECORDS_PATIENCE, move |it| it.encode_records(&queue)));
        }
        exporter
    }

    pub fn count(&self, traffic: &Traffic, tick: &Tick, inventory: &Inventory) {
        if let Some(series) = &self.series {
            locked(series).count(traffic, tick, inventory, now_ns());
        }
    }

    /// A line of an incident's timeline.
    pub fn noted(&self, incident: &Incident, stage: Stage, text: &str) {
        let severity = match (stage, incident.state) {
            (Stage::Closed, State::Unresolved) => SeverityNumber::Error,
            (Stage::Detected, _) => SeverityNumber::Warn,
            _ => SeverityNumber::Info,
        };
        let mut own = vec![
            ("sre.incident.id", Attribute::Number(incident.id as i64)),
            (
                "sre.incident.stage",
                Attribute::Text(format!("{stage:?}").to_lowercase()),
            ),
            (
                "sre.incident.state",
                Attribute::Text(incident.state.to_string()),
            ),
            (
                "sre.incident.cause",
                Attribute::Text(incident.cause.kind.to_string()),
            ),
        ];
        let action = incident.actions.last().filter(|_| stage == Stage::Action);
        own.extend(action.map(|it| ("sre.action", it.action.name().into())));
        let event = if stage == Stage::Action {
            "sre.action"
        } else {
            "sre.incident"
        };
        self.record(&incident.root_cause, event, severity, text, own);
    }

    pub fn changed(&self, change: &Change) {
        let own = vec![("sre.change.kind", Attribute::Text(change.kind.to_string()))];
        self.record(
            &change.service,
            "sre.change",
            SeverityNumber::Info,
            &change.what,
            own,
        );
    }

    fn record(
        &self,
        service: &str,
        event: &str,
        severity: SeverityNumber,
        text: &str,
        own: Vec<(&str, Attribute)>,
    ) {
        let Some((queue, metrics)) = &self.records else {
            return;
        };
        let mut queue = locked(queue);
        if queue.len() == MAX_QUEUED_RECORDS {
            queue.pop_front();
            metrics.not_exported("logs", 1);
        }
        let record = LogRecord {
            time_unix_nano: now_ns(),
            observed_time_unix_nano: now_ns(),
            severity_number: severity as i32,
            body: Some(any(text.into())),
            attributes: attributes(own),
            event_name: event.into(),
            ..LogRecord::default()
        };
        queue.push_back((service.into(), record));
    }
}

/// One signal's way out.
struct Export {
    signal: &'static str,
    endpoint: Endpoint,
    interval: Duration,
    metrics: Arc<Metrics>,
    /// The attributes that all services' resources share.
    host: BTreeMap<String, String>,
}

impl Export {
    /// `encode` gives a request, and the number of items in it.
    async fn run(self, patience: Duration, encode: impl Fn(&Self) -> (Vec<u8>, u64)) {
        let (mut interval, mut was_failing) = (tokio::time::interval(self.interval), false);
        interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            interval.tick().await;
            let (body, count) = encode(&self);
            if count == 0 {
                continue;
            }
            let result = send::send(&self.endpoint, body, count, patience).await;
            if let Err((dropped, why)) = &result {
                self.metrics.not_exported(self.signal, *dropped);
                if !was_failing {
                    tracing::warn!("the OTLP receiver does not take all {}: {why}", self.signal);
                }
            }
            was_failing = result.is_err();
        }
    }

    fn resource(&self, service: String) -> Option<Resource> {
        let mut all = self.host.clone();
        // Prometheus tells the replicas of a service apart by it.
        let instance = all.get("host.name").cloned().unwrap_or_default();
        all.entry("service.instance.id".into()).or_insert(instance);
        all.insert("service.name".into(), service);
        Some(Resource {
            attributes: attributes(
                all.into_iter()
                    .map(|(key, value)| (key, Attribute::Text(value))),
            ),
            ..Resource::default()
        })
    }

    fn encode_series(&self, series: &Mutex<Series>) -> (Vec<u8>, u64) {
        let (services, count) = locked(series).take(now_ns());
        let resource_metrics =
            Vec::from_iter(
                services
                    .into_iter()
                    .map(|(service, metrics)| ResourceMetrics {
                        resource: self.resource(service),
                        scope_metrics: vec![ScopeMetrics {
                            scope: scope(),
                            metrics,
                            ..ScopeMetrics::default()
                        }],
                        ..ResourceMetrics::default()
                    }),
            );
        (
            ExportMetricsServiceRequest { resource_metrics }.encode_to_vec(),
            count,
        )
    }

    fn encode_records(&self, queue: &Queue) -> (Vec<u8>, u64) {
        let (records, mut services) = (
            std::mem::take(&mut *locked(queue)),
            BTreeMap::<_, Vec<_>>::new(),
        );
        let count = records.len() as u64;
        for (service, record) in records {
            services.entry(service).or_default().push(record);
        }
        let resource_logs =
            Vec::from_iter(
                services
                    .into_iter()
                    .map(|(service, log_records)| ResourceLogs {
                        resource: self.resource(service),
                        scope_logs: vec![ScopeLogs {
                            scope: scope(),
                            log_records,
                            ..ScopeLogs::default()
                        }],
                        ..ResourceLogs::default()
                    }),
            );
        (
            ExportLogsServiceRequest { resource_logs }.encode_to_vec(),
            count,
        )
    }
}

fn scope() -> Option<InstrumentationScope> {
    Some(InstrumentationScope {
        name: "sre-daemon".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..InstrumentationScope::default()
    })
}
