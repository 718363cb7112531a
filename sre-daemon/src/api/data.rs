//! Series in and out: charts, SQL, snapshots and ingest.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use jiff::Timestamp;
use serde_json::Value;

use super::error::{Error, Result};
use super::model::{Ingested, Range, Snapshot, SqlRequest};
use super::turns::Queue;
use super::{Api, Shared};
use crate::sources::parse_events;
use crate::support::blocking;
use sre_model::{Event, LogPattern, ServiceLevel};
use sre_store::{ChangeEffect, RouteFigures, Series, SignalSeries, SlowRecord, SqlFormat, Store};

const DEFAULT_RANGE: Duration = Duration::from_mins(15);

impl Api {
    pub(super) fn require_service(&self, name: &str) -> Result<()> {
        let known = self.daemon.view().inventory.service(name).is_some();
        known
            .then_some(())
            .ok_or_else(|| Error::not_found(format!("service called {name:?}")))
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.in_turn(&self.turns.reads, read).await
    }

    /// The turn ends with the work, even if the client leaves before that.
    async fn in_turn<T: Send + 'static>(
        &self,
        queue: &Queue,
        work: impl FnOnce(&Store) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (turn, store) = (queue.turn().await?, self.daemon.store.clone());
        let work = move || {
            let _turn = turn;
            work(&store)
        };
        Ok(blocking(work).await?)
    }

    /// A user's SQL. It is cancelled when the future is dropped.
    pub(super) async fn run_sql(&self, sql: &str, format: SqlFormat) -> Result<Vec<u8>> {
        let _turn = self.turns.sql.turn().await?;
        let query = sre_store::Query::new(sql, format);
        Ok(self.daemon.store.query(query).await?)
    }
}

impl Range {
    fn bounds(&self) -> Result<(Timestamp, Timestamp)> {
        self.bounds_or(DEFAULT_RANGE)
    }

    pub(super) fn bounds_or(&self, length: Duration) -> Result<(Timestamp, Timestamp)> {
        let to = self.to.unwrap_or_else(Timestamp::now);
        let from = self.from.or_else(|| to.checked_sub(length).ok());
        let from = from.filter(|from| (Timestamp::UNIX_EPOCH..to).contains(from));
        Ok((
            from.ok_or_else(|| Error::invalid("from: expected a time after 1970 and before `to`"))?,
            to,
        ))
    }
}

/// A service's figures over time, in at most 900 steps.
#[utoipa::path(get, path = "/services/{name}/series", params(("name" = String, Path), Range), responses((status = 200, body = Series)))]
pub async fn series(
    State(api): Shared,
    Path(name): Path<String>,
    Query(range): Query<Range>,
) -> Result<Json<Series>> {
    let (from, to) = range.bounds()?;
    api.read(move |store| store.series(&name, from, to))
        .await
        .map(Json)
}

/// Each of a service's signals that has readings, such as its CPU and memory, in at most 900 steps.
#[utoipa::path(get, path = "/services/{name}/signals", params(("name" = String, Path), Range), responses((status = 200, body = Vec<SignalSeries>)))]
pub async fn signals(
    State(api): Shared,
    Path(name): Path<String>,
    Query(range): Query<Range>,
) -> Result<Json<Vec<SignalSeries>>> {
    let (from, to) = range.bounds()?;
    api.read(move |store| store.signals(&name, from, to))
        .await
        .map(Json)
}

/// A service's availability and latency, and its error budget. The default range is its objective's window, or else 30 days.
#[utoipa::path(get, path = "/services/{name}/slo", params(("name" = String, Path), Range), responses((status = 200, body = ServiceLevel)))]
pub async fn service_level(
    State(api): Shared,
    Path(name): Path<String>,
    Query(range): Query<Range>,
) -> Result<Json<ServiceLevel>> {
    api.require_service(&name)?;
    let objective = api
        .daemon
        .view()
        .inventory
        .service(&name)
        .and_then(|it| it.slo);
    let range = range.bounds_or(objective.unwrap_or_default().window)?;
    api.read(move |store| store.service_level(&name, range, objective))
        .await
        .map(Json)
}

/// A service's routes, with percentiles over the whole range.
#[utoipa::path(get, path = "/services/{name}/routes", params(("name" = String, Path), Range), responses((status = 200, body = Vec<RouteFigures>)))]
pub async fn service_routes(
    State(api): Shared,
    Path(name): Path<String>,
    Query(range): Query<Range>,
) -> Result<Json<Vec<RouteFigures>>> {
    let (from, to) = range.bounds()?;
    api.read(move |store| store.routes(&name, from, to))
        .await
        .map(Json)
}

/// The 20 slowest of the requests that were kept, which are each second's slowest and each minute's five.
#[utoipa::path(get, path = "/services/{name}/slowest", params(("name" = String, Path), Range), responses((status = 200, body = Vec<SlowRecord>)))]
pub async fn slowest(
    State(api): Shared,
    Path(name): Path<String>,
    Query(range): Query<Range>,
) -> Result<Json<Vec<SlowRecord>>> {
    let (from, to) = range.bounds()?;
    api.read(move |store| store.slowest(&name, from, to))
        .await
        .map(Json)
}

/// A service's log patterns in the range, worst and commonest first. Only those since its `logs_read_since` are known.
#[utoipa::path(get, path = "/services/{name}/logs", params(("name" = String, Path), Range), responses((status = 200, body = Vec<LogPattern>)))]
pub async fn logs(
    State(api): Shared,
    Path(name): Path<String>,
    Query(range): Query<Range>,
) -> Result<Json<Vec<LogPattern>>> {
    api.require_service(&name)?;
    let (logs, (from, to)) = (api.daemon.logs.clone(), range.bounds()?);
    api.read(move |_| Ok(logs.patterns(&name, from, to)))
        .await
        .map(Json)
}

/// A service's latest 200 changes in the range, newest first.
#[utoipa::path(get, path = "/services/{name}/changes", params(("name" = String, Path), Range), responses((status = 200, body = Vec<ChangeEffect>)))]
pub async fn changes(
    State(api): Shared,
    Path(name): Path<String>,
    Query(range): Query<Range>,
) -> Result<Json<Vec<ChangeEffect>>> {
    let (from, to) = range.bounds()?;
    api.read(move |store| store.changes(Some(&name), from, to))
        .await
        .map(Json)
}

/// Runs one SELECT.
#[utoipa::path(post, path = "/sql", request_body = SqlRequest, responses((status = 200, content(
    (Vec<Object> = "application/json"), (String = "text/csv"), (String = "application/vnd.apache.arrow.stream")
))))]
pub async fn sql(State(api): Shared, Json(request): Json<SqlRequest>) -> Result<impl IntoResponse> {
    let kind = match request.format {
        SqlFormat::Json | SqlFormat::All => "application/json",
        SqlFormat::Csv => "text/csv; charset=utf-8",
        SqlFormat::Arrow => "application/vnd.apache.arrow.stream",
    };
    let body = api.run_sql(&request.sql, request.format).await?;
    Ok(([(header::CONTENT_TYPE, kind)], body))
}

/// Writes a consistent copy of the database on the daemon's host, for `sre-daemon snapshot` to take.
#[utoipa::path(post, path = "/snapshot", responses((status = 200, body = Snapshot)))]
pub async fn snapshot(State(api): Shared) -> Result<Json<Snapshot>> {
    api.daemon.sync().await;
    Ok(Json(Snapshot {
        path: api.in_turn(&api.turns.sql, Store::snapshot).await?,
    }))
}

/// Takes one event, an array, or `{"events": [...]}`. Its bearer token is the ingest secret.
#[utoipa::path(post, path = "/ingest", request_body = Vec<Event>, responses((status = 200, body = Ingested)))]
pub async fn ingest(State(api): Shared, Json(body): Json<Value>) -> Result<Json<Ingested>> {
    take(&api, body, None)
}

/// As `/ingest`, for events that don't name their service.
#[utoipa::path(post, path = "/ingest/{service}", params(("service" = String, Path)), request_body = Vec<Event>, responses((status = 200, body = Ingested)))]
pub async fn ingest_for(
    State(api): Shared,
    Path(service): Path<String>,
    Json(body): Json<Value>,
) -> Result<Json<Ingested>> {
    take(&api, body, Some(&service))
}

fn take(api: &Api, body: Value, service: Option<&str>) -> Result<Json<Ingested>> {
    let events =
        parse_events(body, service, &api.daemon.view().inventory).map_err(Error::invalid)?;
    let sent = events.len();
    let accepted = api.daemon.inbox.ingest(events);
    let accepted = accepted.ok_or_else(|| {
        Error(
            StatusCode::TOO_MANY_REQUESTS,
            "over 50,000 events a second; send these again".into(),
        )
    })?;
    Ok(Json(Ingested {
        accepted,
        duplicates: sent - accepted,
    }))
}
