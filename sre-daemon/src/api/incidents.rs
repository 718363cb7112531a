//! Reading incidents. Those in memory are newer than their rows, and take their place.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};

use super::error::{Error, Result};
use super::model::{LearningReport, Range};
use super::{Api, Shared};
use crate::reports::period;
use sre_model::{Incident, Report};
use sre_store::IncidentFilter;

const DEFAULT_PAGE: usize = 200;
const MAX_PAGE: usize = 1000;

impl Api {
    pub(super) async fn incident(&self, id: u64) -> Result<Incident> {
        let known = self
            .daemon
            .view()
            .incidents()
            .find(|it| it.id == id)
            .cloned();
        let incident = match known {
            Some(incident) => Some(incident),
            None => self.read(move |store| store.incident(id)).await?,
        };
        incident.ok_or_else(|| Error::not_found(format!("incident {id}")))
    }

    pub(super) async fn incidents(&self, filter: IncidentFilter) -> Result<Vec<Incident>> {
        let limit = filter.limit.unwrap_or(DEFAULT_PAGE);
        if limit > MAX_PAGE {
            return Err(Error::invalid(format!(
                "limit: at most {MAX_PAGE}; page with `before`"
            )));
        }
        let copy = filter.clone();
        // What is in memory is still worth showing while DuckDB is in trouble.
        let stored = match self.read(move |store| store.incidents(&copy, limit)).await {
            Err(_) if self.daemon.view().overview.store_error.is_some() => Vec::new(),
            stored => stored?,
        };
        let mut merged: BTreeMap<_, _> = stored
            .into_iter()
            .map(|incident| (incident.id, incident))
            .collect();
        merged.extend(self.daemon.view().incidents().map(|it| (it.id, it.clone())));
        Ok(merged
            .into_values()
            .rev()
            .filter(|incident| filter.admits(incident))
            .take(limit)
            .collect())
    }
}

/// Newest first.
#[utoipa::path(get, path = "/incidents", params(IncidentFilter), responses((status = 200, body = Vec<Incident>)))]
pub async fn incidents(
    State(api): Shared,
    Query(filter): Query<IncidentFilter>,
) -> Result<Json<Vec<Incident>>> {
    api.incidents(filter).await.map(Json)
}

/// One incident, with its log patterns.
#[utoipa::path(get, path = "/incidents/{id}", params(("id" = u64, Path)), responses((status = 200, body = Incident)))]
pub async fn incident(State(api): Shared, Path(id): Path<u64>) -> Result<Json<Incident>> {
    let (incident, logs) = (api.incident(id).await?, api.daemon.logs.of_incident(id));
    let hint = api.daemon.view().overview.logs_hint(&incident.root_cause);
    Ok(Json(Incident {
        logs_hint: hint.filter(|_| logs.is_empty()),
        logs,
        ..incident
    }))
}

/// What was done or would have been, and which remedies have earned `auto`. The default is the last week.
#[utoipa::path(get, path = "/report", params(Range), responses((status = 200, body = Report)))]
pub async fn report(State(api): Shared, Query(range): Query<Range>) -> Result<Json<Report>> {
    let (from, to) = range.bounds_or(Duration::from_hours(7 * 24))?;
    api.daemon.sync().await;
    let inventory = api.daemon.view().inventory;
    api.read(move |store| period::report(store, (from, to), &inventory))
        .await
        .map(Json)
}

/// What the daemon has learned.
#[utoipa::path(get, path = "/learning", responses((status = 200, body = LearningReport)))]
pub async fn learning(State(api): Shared) -> Result<Json<LearningReport>> {
    api.daemon.sync().await;
    let learned = api.read(|store| {
        Ok(LearningReport {
            recurrences: store.recurrences()?,
            k_history: store.k_history()?,
            remedies: store.track_records()?,
        })
    });
    learned.await.map(Json)
}
