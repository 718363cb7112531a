//! `/break-it`. The fault goes straight to the service: the engine never hears of it.

use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::json;

use super::Shared;
use super::error::{Error, Result};
use super::model::{Fault, FaultMode};
use crate::config::{self, Service};
use crate::support::outbound;

/// A fault that opens no incident within this time no longer holds up the next.
const NOTICED_WITHIN: Duration = Duration::from_secs(30);
/// Those that any service can have, and so those that are chosen at random.
const MODES: [FaultMode; 5] = [
    FaultMode::Latency,
    FaultMode::Errors,
    FaultMode::Degraded,
    FaultMode::Hang,
    FaultMode::Crash,
];

pub struct Injection {
    at: Instant,
    newest_incident: Option<u64>,
}

/// Injects a fault into a service that has `chaos` configured, one at a time.
#[utoipa::path(post, path = "/break-it", request_body = Fault, responses((status = 200, body = Fault)))]
pub async fn break_it(State(api): Shared, body: Bytes) -> Result<Json<Fault>> {
    let fault: Fault = if body.is_empty() {
        Fault::default()
    } else {
        Json::from_bytes(&body)
            .map_err(|rejection| Error::invalid(rejection.body_text()))?
            .0
    };
    let view = api.daemon.view();
    let wanted = |service: &&Service| {
        service.chaos.is_some()
            && fault
                .service
                .as_ref()
                .is_none_or(|name| *name == service.name)
    };
    let service = fastrand::choice(
        view.inventory
            .services()
            .iter()
            .filter(wanted)
            .collect::<Vec<_>>(),
    );
    let service =
        service.ok_or_else(|| Error::not_found("such service with `chaos` configured"))?;
    let mode = fault.mode.unwrap_or(MODES[fastrand::usize(..MODES.len())]);

    let mut latest = api.injection.lock().await;
    let newest_incident = api.daemon.view().incidents().map(|it| it.id).max();
    let unnoticed = latest.as_ref().is_some_and(|last| {
        last.newest_incident == newest_incident && last.at.elapsed() < NOTICED_WITHIN
    });
    if unnoticed || !api.daemon.view().overview.open_incidents.is_empty() {
        return Err(Error(
            StatusCode::CONFLICT,
            "one fault at a time; wait until the last one has healed".into(),
        ));
    }
    inject(service, mode).await.map_err(|error| {
        tracing::warn!(
            service = service.name,
            "the fault was not injected: {error:#}"
        );
        Error(
            StatusCode::BAD_GATEWAY,
            format!(
                "{} did not take the fault; see the daemon's log",
                service.name
            ),
        )
    })?;
    *latest = Some(Injection {
        at: Instant::now(),
        newest_incident,
    });
    Ok(Json(Fault {
        service: Some(service.name.clone()),
        mode: Some(mode),
    }))
}

async fn inject(service: &Service, mode: FaultMode) -> anyhow::Result<()> {
    let (Some(url), Some(chaos)) = (service.url_of("/chaos/enable"), &service.chaos) else {
        anyhow::bail!("it has no address")
    };
    let body = match mode {
        FaultMode::Latency => json!({"mode": mode, "latency_min": 2.0, "latency_max": 5.0}),
        FaultMode::Errors => json!({"mode": mode, "error_rate": 0.5}),
        _ => json!({"mode": mode}),
    };
    let client = outbound::client()
        .no_proxy()
        .timeout(Duration::from_secs(3))
        .build()?;
    client
        .post(url)
        .bearer_auth(config::secret(&chaos.secret_env)?)
        .json(&body)
        .send()
        .await?
        .error_for_status()?;
    Ok(())
}
