//! The series of some ticks, as rows. Each row is a tuple, in the order of its table's columns.

use std::collections::HashMap;

use duckdb::Connection;
use jiff::Timestamp;
use serde::Serialize;
use sre_capture::Traffic;
use sre_model::{Downtime, Evaluation, Event, Signal, Tick};

#[derive(Default)]
pub struct Second {
    /// The end of the interval.
    pub time: Timestamp,
    pub seconds: f64,
    pub traffic: Traffic,
    pub tick: Tick,
    pub events: Vec<Event>,
    pub evaluations: Vec<Evaluation>,
    /// Each service's `k`, in the order of [`Tick::services`].
    pub ks: Vec<f64>,
    /// Of the services that had any.
    pub downtimes: HashMap<String, Downtime>,
}

pub fn append(connection: &Connection, seconds: &[Second]) -> anyhow::Result<()> {
    append_rows(connection, "request_seconds", seconds, requests)?;
    append_rows(connection, "service_seconds", seconds, services)?;
    append_rows(connection, "signal_seconds", seconds, signals)?;
    append_rows(connection, "slow_records", seconds, slowest)?;
    append_rows(connection, "call_seconds", seconds, calls)?;
    append_rows(connection, "events", seconds, events)?;
    append_rows(connection, "evaluations", seconds, evaluations)?;
    append_rows(connection, "host", seconds, host)
}

fn append_rows<'a, Rows: Iterator<Item: Serialize>>(
    connection: &Connection,
    table: &str,
    seconds: &'a [Second],
    rows_of: impl Fn(i64, &'a Second) -> Rows,
) -> anyhow::Result<()> {
    let rows = Vec::from_iter(
        seconds
            .iter()
            .flat_map(|it| rows_of(it.time.as_microsecond(), it)),
    );
    if rows.is_empty() {
        return Ok(());
    }
    let mut columns = connection.prepare_cached(&format!("FROM {table} LIMIT 0"))?;
    let schema = columns.query_arrow([])?.get_schema();
    let mut appender = connection.appender(table)?;
    appender.append_record_batch(serde_arrow::to_record_batch(schema.fields(), &rows)?)?;
    Ok(appender.flush()?)
}

fn requests(time: i64, second: &Second) -> impl Iterator<Item: Serialize> {
    second.traffic.routes.iter().map(move |it| {
        let (middles, counts): (Vec<f64>, Vec<u64>) = it.duration.buckets().unzip();
        (
            time,
            &it.service,
            it.method,
            &*it.route,
            it.status,
            it.outcome.name(),
            it.spoken.name(),
            Some(it.error).filter(|error| !error.is_empty()),
            it.duration.count(),
            it.duration.total_ms(),
            middles,
            counts,
            it.outcome.is_failure(),
        )
    })
}

fn services(time: i64, second: &Second) -> impl Iterator<Item: Serialize> {
    let latencies: HashMap<_, _> = (second.evaluations.iter())
        .filter(|it| it.signal == Signal::Latency)
        .map(|it| (&it.service, (it.baseline, it.spread)))
        .collect();
    let loads = second.traffic.services.iter();
    let abandoned: HashMap<_, _> = loads.map(|it| (&it.service, it.abandoned as f64)).collect();
    (second.tick.services.iter().zip(&second.ks)).map(move |((name, sample), k)| {
        let downtime = second.downtimes.get(name).copied().unwrap_or_default();
        let (it, (baseline, spread)) = (
            &sample.figures,
            latencies.get(name).copied().unwrap_or_default(),
        );
        (
            time,
            name,
            second.seconds,
            it.requests,
            it.requests
                .zip(it.error_rate)
                .map(|(all, share)| (all * share).round()),
            it.mean_ms,
            it.p50_ms,
            it.p95_ms,
            it.p99_ms,
            it.mean_ms
                .zip(sample.own_share)
                .map(|(ms, share)| ms * share),
            sample.waiting.map(f64::from),
            baseline,
            baseline.zip(spread).map(|(ms, spread)| ms + spread * k),
            abandoned.get(name).copied(),
            downtime.missed,
            second.seconds * f64::from(downtime.is_down),
        )
    })
}

fn signals(time: i64, second: &Second) -> impl Iterator<Item: Serialize> {
    second.tick.services.iter().flat_map(move |(name, sample)| {
        let known = (sample.readings.iter()).filter(|(_, value)| (**value as f32).is_finite());
        known.map(move |(signal, value)| (time, name, signal.name(), value, 1))
    })
}

fn slowest(time: i64, second: &Second) -> impl Iterator<Item: Serialize> {
    second.traffic.services.iter().flat_map(move |load| {
        load.slowest.iter().map(move |it| {
            let ms = it.wait.as_secs_f64() * 1e3;
            (time, &load.service, it.method, &*it.template, it.status, ms)
        })
    })
}

fn calls(time: i64, second: &Second) -> impl Iterator<Item: Serialize> {
    let used = second.traffic.edges.iter().filter(|it| it.calls > 0);
    used.map(move |it| {
        let ms = it.latency.total_ms();
        (
            time,
            &it.caller,
            &it.callee,
            it.external,
            it.calls,
            it.errors,
            ms,
        )
    })
}

fn events(_: i64, second: &Second) -> impl Iterator<Item: Serialize> {
    second.events.iter().map(|it| {
        (
            it.timestamp.as_microsecond(),
            &it.service,
            &it.event_id,
            &it.endpoint,
            it.latency_ms,
            it.status_code,
            it.error_rate_1m,
            it.is_degraded,
            &it.error_detail,
            &it.source,
            &it.schema_version,
        )
    })
}

fn evaluations(time: i64, second: &Second) -> impl Iterator<Item: Serialize> {
    second.evaluations.iter().map(move |it| {
        (
            time,
            &it.service,
            it.signal.name(),
            it.value,
            it.baseline,
            it.spread,
            it.score,
            it.learned,
            it.history,
        )
    })
}

fn host(time: i64, second: &Second) -> impl Iterator<Item: Serialize> {
    let it = second.tick.host;
    std::iter::once((
        time,
        it.cpu_pressure,
        it.memory_pressure,
        it.io_pressure,
        it.disk_used,
        it.oom_kills,
    ))
}
