//! The present state.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::{Extension, Json};

use super::Shared;
use super::error::Result;
use super::guard::Right;
use super::model::{Liveness, TokenRights};
use crate::fleet::FleetHost;
use crate::reports::status::{Overview, ServiceStatus};

/// Whether the loop is ticking, and the probe's state.
#[utoipa::path(get, path = "/health", responses((status = 200, body = Liveness), (status = 503, body = Liveness)))]
pub async fn health(State(api): Shared) -> (StatusCode, Json<Liveness>) {
    let overview = api.daemon.view().overview;
    let (code, status) = if api.daemon.is_stalled() {
        (StatusCode::SERVICE_UNAVAILABLE, "stalled")
    } else {
        (StatusCode::OK, "ok")
    };
    let (probe, store_error) = (overview.probe.clone(), overview.store_error.clone());
    (
        code,
        Json(Liveness {
            status,
            version: env!("CARGO_PKG_VERSION"),
            probe,
            store_error,
            store_damage: overview.store_damage.clone(),
            failing_receivers: overview.failing_receivers.clone(),
            fleet: overview.fleet.clone(),
        }),
    )
}

/// What the request's token may do.
#[utoipa::path(get, path = "/token", responses((status = 200, body = TokenRights)))]
pub async fn token(Extension(right): Extension<Right>) -> Json<TokenRights> {
    Json(TokenRights {
        read_only: right != Right::Change,
    })
}

/// All that changes from second to second.
#[utoipa::path(get, path = "/overview", responses((status = 200, body = Overview)))]
pub async fn overview(State(api): Shared) -> impl IntoResponse {
    Json(&*api.daemon.view().overview).into_response()
}

/// Server-sent events called `overview`: at once, then each second and at each change.
#[utoipa::path(get, path = "/events", responses((status = 200, content_type = "text/event-stream", body = String)))]
pub async fn events(State(api): Shared) -> impl IntoResponse {
    let mut views = api.daemon.watch();
    views.mark_changed();
    Sse::new(futures_util::stream::unfold(views, async |mut views| {
        views.changed().await.ok()?;
        let view = views.borrow_and_update().clone();
        (!view.stopping).then(|| {
            (
                Event::default()
                    .event("overview")
                    .json_data(&*view.overview),
                views,
            )
        })
    }))
}

/// Each service's state and figures.
#[utoipa::path(get, path = "/services", responses((status = 200, body = Vec<ServiceStatus>)))]
pub async fn services(State(api): Shared) -> impl IntoResponse {
    Json(&api.daemon.view().overview.services).into_response()
}

/// Each host's services, their calls and their incidents, this host first. Empty without `[fleet]`.
#[utoipa::path(get, path = "/fleet", responses((status = 200, body = Vec<FleetHost>)))]
pub async fn fleet(State(api): Shared) -> Json<Vec<FleetHost>> {
    match &api.daemon.fleet {
        Some(fleet) => Json(fleet.hosts().await),
        None => Json(Vec::new()),
    }
}

/// OpenMetrics.
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "application/openmetrics-text", body = String)))]
pub async fn metrics(State(api): Shared) -> Result<impl IntoResponse> {
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, kind)], api.daemon.render_metrics()?))
}
