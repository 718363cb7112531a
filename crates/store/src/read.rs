//! The daemon's own queries.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use duckdb::{Params, params};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sre_model::{BASELINE_VALUES, Case, Incident, KChange, RemedyRecord, Signal};

use super::retention::{REQUEST_SUMS, SERVICE_SUMS, Sums};
use super::{Backlog, Rows, Store, literal, locked, time_literal};
use crate::{ChangeEffect, Hour, IncidentFilter, Recurrence, RouteFigures, Series, SlowRecord};

const MAX_POINTS: i64 = 900;

/// A notice that a receiver has not yet taken.
#[derive(Clone, Serialize, Deserialize)]
pub struct QueuedNotice {
    pub id: String,
    pub body: String,
}

impl Store {
    pub(super) fn rows<Row: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> anyhow::Result<Vec<Row>> {
        self.catch_up();
        let connection = self.connection()?;
        let mut statement = connection.prepare(sql)?;
        let result = statement.query_arrow(params)?;
        Rows {
            schema: result.get_schema(),
            batches: result.collect(),
        }
        .deserialize()
    }

    /// For a query whose one column is JSON.
    fn documents<Document: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> anyhow::Result<Vec<Document>> {
        let connection = self.connection()?;
        let mut statement = connection.prepare(sql)?;
        let documents = statement.query_and_then(params, |row| {
            Ok(serde_json::from_str(&row.get::<_, String>(0)?)?)
        })?;
        documents.collect()
    }

    pub fn incidents(
        &self,
        filter: &IncidentFilter,
        limit: usize,
    ) -> anyhow::Result<Vec<Incident>> {
        // The ids come first, so that only this page's long records are read.
        self.documents(
            "SELECT record FROM incident_records WHERE id IN (
                 SELECT id FROM incident_records
                 WHERE coalesce(id < $1, true) AND coalesce(root_cause = $2, true)
                     AND coalesce(state = $3 OR ($3 = 'open' AND closed_at IS NULL), true)
                 ORDER BY id DESC LIMIT $4
             ) ORDER BY id DESC",
            params![filter.before, filter.service, filter.state, limit],
        )
    }

    /// To be taken before a query, so that what is written meanwhile is in one or the other.
    fn refused(&self) -> Arc<Backlog> {
        locked(&self.refused).clone()
    }

    pub fn incident(&self, id: u64) -> anyhow::Result<Option<Incident>> {
        if let Some(incident) = self.refused().incidents.get(&id) {
            return Ok(Some(incident.clone()));
        }
        Ok(self
            .documents("SELECT record FROM incident_records WHERE id = ?", [id])?
            .pop())
    }

    pub fn open_incidents(&self) -> anyhow::Result<Vec<Incident>> {
        let refused = self.refused();
        let stored: Vec<Incident> = self.documents(
            "SELECT record FROM incident_records WHERE closed_at IS NULL",
            [],
        )?;
        let mut latest = BTreeMap::from_iter(stored.into_iter().map(|it| (it.id, it)));
        latest.extend(refused.incidents.clone());
        Ok(Vec::from_iter(
            latest.into_values().filter(|it| it.closed_at.is_none()),
        ))
    }

    pub fn cases(&self) -> anyhow::Result<Vec<Case>> {
        let refused = self.refused();
        let stored: Vec<Case> = self.documents(
            "SELECT case_summary FROM incident_records WHERE closed_at IS NOT NULL",
            [],
        )?;
        let closed = refused
            .incidents
            .values()
            .filter(|it| it.closed_at.is_some());
        let mut latest = BTreeMap::from_iter(stored.into_iter().map(|it| (it.id, it)));
        latest.extend(closed.map(|it| (it.id, Case::of(it))));
        Ok(latest.into_values().collect())
    }

    pub fn state<State: DeserializeOwned>(&self, key: &str) -> anyhow::Result<Option<State>> {
        if let Some(value) = self.refused().states.get(key) {
            return Ok(Some(State::deserialize(value)?));
        }
        Ok(self
            .documents("SELECT value FROM daemon_state WHERE key = ?", [key])?
            .pop())
    }

    /// The values in each baseline, oldest first. Those of more than a day ago may no longer hold.
    pub fn baselines(&self) -> anyhow::Result<BTreeMap<(String, Signal), Vec<f64>>> {
        #[derive(Deserialize)]
        struct Row {
            service: String,
            signal: Signal,
            learned: Vec<f64>,
        }
        let rows: Vec<Row> = self.rows(
            &format!(
                "SELECT service, signal, list_reverse(max_by(value, time, {BASELINE_VALUES})) AS learned FROM evaluations
                 WHERE learned AND time > now() - INTERVAL 1 DAY
                     AND time > (SELECT max(time) FROM evaluations) - INTERVAL 2 HOUR GROUP BY ALL"
            ),
            [],
        )?;
        Ok(rows
            .into_iter()
            .map(|row| ((row.service, row.signal), row.learned))
            .collect())
    }

    /// Each route's share of the requests that were served well, in each service's latest calm minutes.
    pub fn usual_routes(&self) -> anyhow::Result<BTreeMap<String, Vec<(String, f64)>>> {
        let rows: Vec<(String, String, String, f64)> = self.documents(
&format!(
                "WITH calm AS (
                     SELECT service, unnest(max(time, {BASELINE_VALUES})) AS time FROM evaluations
                     WHERE learned AND signal = 'surge'
                         AND time > (SELECT max(time) FROM evaluations) - INTERVAL 2 HOUR GROUP BY service
                 )
                 SELECT json_array(service, coalesce(method, ''), coalesce(route, ''),
                     sum(count) / sum(sum(count)) OVER (PARTITION BY service))
                 FROM request_seconds JOIN calm USING (service, time)
                 WHERE time > (SELECT max(time) FROM evaluations) - INTERVAL 2 HOUR
                     AND outcome IN ('ok', 'rejected') AND coalesce(status, 0) // 100 <> 4 AND count > 0
                 GROUP BY service, method, route"
), [])?;
        let mut shares: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (service, method, route, share) in rows {
            shares
                .entry(service)
                .or_default()
                .push((sre_model::route_label(&method, &route), share));
        }
        Ok(shares)
    }

    /// The service and id of the latest ingested events, oldest first.
    pub fn ingested_ids(&self, limit: usize) -> anyhow::Result<Vec<(String, String)>> {
        let mut ids = self.documents(
            "SELECT json_array(service, event_id) FROM (
                 SELECT service, event_id FROM events WHERE source <> 'poller' ORDER BY rowid DESC LIMIT ?
             )",
            [limit],
        )?;
        ids.reverse();
        Ok(ids)
    }

    pub fn notices(&self, receiver: &str) -> anyhow::Result<Vec<QueuedNotice>> {
        let refused = self.refused();
        let mut notices: Vec<QueuedNotice> = self.rows("SELECT id::VARCHAR AS id, body FROM outbox WHERE receiver = ? ORDER BY queued_at, rowid", [receiver])?;
        notices.retain(|it| !refused.delivered.contains(&it.id));
        for (_, notice) in refused.notices.iter().filter(|it| it.0 == receiver) {
            if !notices.iter().any(|it| it.id == notice.id) {
                notices.push(notice.clone());
            }
        }
        Ok(notices)
    }

    /// The services that have a stored poll that passed.
    pub fn polled_well(&self) -> anyhow::Result<Vec<String>> {
        self.documents(
            "SELECT to_json(service) FROM polls
             WHERE status_code // 100 IN (2, 4) AND NOT is_degraded GROUP BY service ORDER BY service",
            [],
        )
    }

    /// Each service's hours with traffic in the last 14 days, oldest first.
    pub fn hours(&self) -> anyhow::Result<BTreeMap<String, Vec<Hour>>> {
        #[derive(Deserialize)]
        struct Row {
            service: String,
            hours: Vec<Hour>,
        }
        let now = Timestamp::now();
        let from = Timestamp::from_second((now.as_second() / 3600 - 14 * 24) * 3600)?;
        let rows: Vec<Row> = self.rows(
            &format!(
                "WITH periods AS (
                     SELECT service, epoch_ms(time) // {period}000 * {period} AS start, sum(seconds) AS seconds,
                         sum(requests) AS requests, mean_by(mean_ms, requests) AS ms
                     FROM {} WHERE time >= {} GROUP BY 1, 2
                 ), hours AS (
                     SELECT service, to_timestamp(start // 3600 * 3600) AS time, quantile_cont(ms, 0.75) AS ms,
                         sum(requests) / sum(seconds) AS requests_per_second
                     FROM periods GROUP BY 1, 2
                 )
                 SELECT service, list_sort(list(struct_pack(time, ms, requests_per_second))) AS hours
                 FROM hours WHERE isfinite(ms) AND isfinite(requests_per_second) GROUP BY service",
                self.quickest(&SERVICE_SUMS, from, now)?,
                time_literal(from),
                period = SERVICE_SUMS.period,
            ),
            [],
        )?;
        Ok(BTreeMap::from_iter(
            rows.into_iter().map(|row| (row.service, row.hours)),
        ))
    }

    /// The seconds in a step of a chart, and the service's rows for it in SQL.
    pub(super) fn in_steps(
        &self,
        sums: &Sums,
        service: &str,
        from: Timestamp,
        to: Timestamp,
    ) -> anyhow::Result<(i64, String)> {
        let mut step = (to.as_second() - from.as_second()) / (MAX_POINTS + 1) + 1;
        let mut source = sums.series.to_owned();
        if step > 60 {
            step = (step + sums.period - 1) / sums.period * sums.period;
            source = self.quickest(sums, from, to)?;
        } else if Timestamp::now().duration_since(from).unsigned_abs() > self.settings.keep_seconds
        {
            step = 60;
        }
        let (service, from, to) = (literal(service), time_literal(from), time_literal(to));
        let rows = format!("{source} WHERE service = {service} AND time BETWEEN {from} AND {to}");
        Ok((step, rows))
    }

    pub fn series(&self, service: &str, from: Timestamp, to: Timestamp) -> anyhow::Result<Series> {
        let (step, source) = self.in_steps(&SERVICE_SUMS, service, from, to)?;
        let points = self.rows(
            &format!(
                "SELECT epoch_ms(time) // {step}000 * {step} AS time,
                     sum(requests) / sum(seconds) AS requests_per_second,
                     sum(requests - coalesce(errors, 0)) / sum(seconds) AS served_per_second,
                     sum(errors) / sum(seconds) AS failed_per_second,
                     mean_by(if(own_ms > mean_ms, 0, mean_ms - own_ms), requests) AS calls_ms,
                     sum(coalesce(errors, 0)) / nullif(sum(requests), 0) AS error_rate,
                     mean_by(mean_ms, requests) AS mean_ms, mean_by(own_ms, requests) AS own_ms,
                     max(p50_ms) AS p50_ms, max(p95_ms) AS p95_ms, max(p99_ms) AS p99_ms, max(waiting) AS waiting,
                     mean_by(baseline_ms, seconds) AS baseline_ms, mean_by(band_ms, seconds) AS band_ms
                 FROM {source} GROUP BY 1 ORDER BY 1"
            ),
            [],
        )?;
        let incidents = self.rows(
            "SELECT id, root_cause, opened_at, closed_at FROM incidents
             WHERE opened_at <= $3::TIMESTAMPTZ AND coalesce(closed_at >= $2::TIMESTAMPTZ, true)
                 AND (root_cause = $1 OR list_contains(affected, $1::VARCHAR))
             ORDER BY id DESC LIMIT 200",
            [service, &from.to_string(), &to.to_string()],
        )?;
        Ok(Series {
            step_seconds: step,
            points,
            incidents,
        })
    }

    pub fn routes(
        &self,
        service: &str,
        from: Timestamp,
        to: Timestamp,
    ) -> anyhow::Result<Vec<RouteFigures>> {
        let mut range = format!("{}, {}", time_literal(from), time_literal(to));
        if let Some(Range { start, end }) = self.summed_within(&REQUEST_SUMS, from, to)? {
            range +=
                &format!(", hours_from := to_timestamp({start}), hours_to := to_timestamp({end})");
        }
        self.rows(
            &format!(
                "FROM route_latency({range}) WHERE service = {} ORDER BY requests DESC",
                literal(service)
            ),
            [],
        )
    }

    pub fn slowest(
        &self,
        service: &str,
        from: Timestamp,
        to: Timestamp,
    ) -> anyhow::Result<Vec<SlowRecord>> {
        let (from, to) = (time_literal(from), time_literal(to));
        let sql = format!(
            "FROM slow_records WHERE service = ? AND time >= {from} AND time < {to} ORDER BY wait_ms DESC LIMIT 20"
        );
        self.rows(&sql, [service])
    }

    /// The latest 200, newest first.
    pub fn changes(
        &self,
        service: Option<&str>,
        from: Timestamp,
        to: Timestamp,
    ) -> anyhow::Result<Vec<ChangeEffect>> {
        let range = format!("{}, {}", time_literal(from), time_literal(to));
        self.rows(&format!("FROM change_effects({range}) WHERE coalesce(service = ?, true) ORDER BY time DESC LIMIT 200"), [service])
    }

    /// The latest 5,000 that opened in the range, newest first, without their long texts.
    pub fn incidents_between(
        &self,
        from: Timestamp,
        to: Timestamp,
    ) -> anyhow::Result<Vec<Incident>> {
        self.documents(
            r#"SELECT json_merge_patch(record, '{"postmortem": null, "model": null, "snapshots": [], "stacks": [], "suspects": []}')::VARCHAR
             FROM incident_records WHERE id IN (
                 SELECT id FROM incident_records WHERE opened_at >= ?::TIMESTAMPTZ AND opened_at < ?::TIMESTAMPTZ
                 ORDER BY id DESC LIMIT 5000
             ) ORDER BY id DESC"#,
            [from.to_string(), to.to_string()],
        )
    }

    pub fn recurrences(&self) -> anyhow::Result<Vec<Recurrence>> {
        self.rows(
            "FROM (FROM recurrences ORDER BY id DESC LIMIT 2000) ORDER BY id",
            [],
        )
    }

    pub fn track_records(&self) -> anyhow::Result<Vec<RemedyRecord>> {
        self.rows("FROM action_success ORDER BY service, action", [])
    }

    pub fn k_history(&self) -> anyhow::Result<Vec<KChange>> {
        self.rows(
            "FROM (FROM k_history ORDER BY time DESC LIMIT 2000) ORDER BY time",
            [],
        )
    }
}
