//! What clients got over a period.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use sre_model::{Availability, BURN_RULES, IncidentCost, Objective, ServiceLevel, between};

use crate::retention::{REQUEST_SUMS, SERVICE_SUMS};
use crate::{Store, literal, schema, time_literal};

/// The first with the columns that this needs. A stopped daemon's store may be older.
const LEAST_SCHEMA: usize = 7;

impl Store {
    /// Of one service, or of all, by name. A request that takes no longer than `latency` is fast.
    pub fn availability(
        &self,
        service: Option<&str>,
        (from, to): (Timestamp, Timestamp),
        latency: Option<Duration>,
    ) -> anyhow::Result<Vec<Availability>> {
        if schema::version(&*self.connection()?)? < LEAST_SCHEMA {
            return Ok(Vec::new());
        }
        let (services, requests) = (
            self.quickest(&SERVICE_SUMS, from, to)?,
            self.quickest(&REQUEST_SUMS, from, to)?,
        );
        let wanted = format!(
            "time >= {} AND time < {} AND {}",
            time_literal(from),
            time_literal(to),
            service.map_or("true".into(), |it| format!("service = {}", literal(it)))
        );
        let fast = latency.map_or("NULL".into(), |it| {
            let ms = it.as_secs_f64() * 1e3;
            format!("coalesce(sum(count) FILTER (ms <= {ms}), 0) / sum(count)")
        });
        self.rows(
            &format!(
                "WITH counts AS (
                     SELECT service, sent_requests(requests, abandoned, missed) AS requests,
                         failed_requests(errors, abandoned, missed) AS failed,
                         coalesce(sum(down_seconds), 0) AS down_seconds, sum(seconds) AS seen_seconds
                     FROM {services} WHERE {wanted} GROUP BY service
                 ), buckets AS (
                     SELECT service, ms, sum(count) AS count FROM (
                         SELECT service, unnest(bucket_ms) AS ms, unnest(bucket_count) AS count FROM {requests} WHERE {wanted}
                     ) GROUP BY ALL
                 ), running AS (
                     SELECT *, sum(count) OVER (PARTITION BY service ORDER BY ms) AS seen,
                         sum(count) OVER (PARTITION BY service) AS total FROM buckets
                 ), times AS (
                     SELECT service, bucket_quantile(ms, seen, total, 0.5) AS p50_ms,
                         bucket_quantile(ms, seen, total, 0.95) AS p95_ms,
                         bucket_quantile(ms, seen, total, 0.99) AS p99_ms, ({fast})::DOUBLE AS fast
                     FROM running GROUP BY service
                 )
                 SELECT *, available_share(failed, requests, down_seconds, seen_seconds) AS availability
                 FROM counts LEFT JOIN times USING (service) ORDER BY service"
            ),
            [],
        )
    }

    /// Over the time up to `to`.
    pub fn availability_of(
        &self,
        service: &str,
        (length, to): (Duration, Timestamp),
        latency: Option<Duration>,
    ) -> anyhow::Result<Availability> {
        let from = to
            .checked_sub(length)
            .unwrap_or_default()
            .max(Timestamp::UNIX_EPOCH);
        let found = self.availability(Some(service), (from, to), latency)?.pop();
        Ok(Availability {
            service: service.into(),
            ..found.unwrap_or_default()
        })
    }

    pub fn service_level(
        &self,
        service: &str,
        (from, to): (Timestamp, Timestamp),
        objective: Option<Objective>,
    ) -> anyhow::Result<ServiceLevel> {
        let (length, latency) = (between(from, to), objective.and_then(|it| it.latency));
        let served = self.availability_of(service, (length, to), latency)?;
        let burn_rate = match objective {
            Some(it) => it.burn_rate(&self.availability_of(
                service,
                (BURN_RULES[0].times(&it).0, to),
                latency,
            )?),
            None => None,
        };
        let target = objective.and_then(|it| it.availability);
        let budget = target
            .map(|it| (1.0 - it) * served.requests)
            .filter(|&it| it > 0.0);
        let incidents = self.failures_by_incident(service, (from, to))?.into_iter();
        Ok(ServiceLevel {
            from,
            to,
            unknown_seconds: (length.as_secs_f64() - served.seen_seconds).max(0.0),
            objective,
            budget_left: objective.and_then(|it| Some(1.0 - it.burn_rate(&served)?)),
            burn_rate,
            incidents: Vec::from_iter(incidents.map(|Failures { id, failed }| IncidentCost {
                id,
                failed,
                budget: budget.map(|it| failed / it),
            })),
            served,
        })
    }

    fn failures_by_incident(
        &self,
        service: &str,
        (from, to): (Timestamp, Timestamp),
    ) -> anyhow::Result<Vec<Failures>> {
        let (service, from, to) = (literal(service), time_literal(from), time_literal(to));
        self.rows(
            &format!(
                "WITH spans AS (
                     SELECT id, greatest(opened_at - to_seconds(coalesce(detect_seconds, 0) + 2), {from}) AS since,
                         least(closed_at, {to}) AS until
                     FROM incident_records WHERE id IN (
                         SELECT id FROM incident_records WHERE opened_at < {to} AND coalesce(closed_at >= {from}, true)
                     ) AND (list_contains(affected::VARCHAR[], {service}) OR list_contains(json_keys(record, '$.impact'), {service}))
                     ORDER BY id DESC LIMIT 50
                 )
                 SELECT id, failed_requests(errors, abandoned, missed) AS failed FROM spans
                 JOIN (FROM service_series WHERE service = {service} AND time BETWEEN {from} AND {to}) ON time BETWEEN since AND until
                 GROUP BY id ORDER BY id DESC"
            ),
            [],
        )
    }
}

#[derive(Deserialize)]
struct Failures {
    id: u64,
    failed: f64,
}
