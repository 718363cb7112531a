//! The operator's verbs. Each replies once its change is on disk.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;

use super::error::{Error, Result};
use super::model::{Correction, NewProposal, NewSilence};
use super::{Api, Shared};
use crate::engine::View;
use sre_control::Command;
use sre_model::{Incident, Seen, Silence};

const LONGEST_SILENCE: Duration = Duration::from_hours(30 * 24);
const MAX_REASON_CHARACTERS: usize = 500;

impl Api {
    async fn command(&self, command: Command) -> Result<View> {
        Ok(self.daemon.command(command).await??)
    }

    pub(super) async fn change_incident(
        &self,
        id: u64,
        command: Command,
    ) -> Result<Json<Incident>> {
        self.incident(id).await?;
        self.command(command).await?;
        self.incident(id).await.map(Json)
    }
}

/// Runs the proposed action, if it is still needed.
#[utoipa::path(post, path = "/incidents/{id}/approve", params(("id" = u64, Path), Seen), responses((status = 200, body = Incident)))]
pub async fn approve(
    State(api): Shared,
    Path(id): Path<u64>,
    Query(seen): Query<Seen>,
) -> Result<Json<Incident>> {
    api.change_incident(id, Command::Approve(id, seen)).await
}

/// Rules out the proposed action for this incident.
#[utoipa::path(post, path = "/incidents/{id}/reject", params(("id" = u64, Path), Seen), responses((status = 200, body = Incident)))]
pub async fn reject(
    State(api): Shared,
    Path(id): Path<u64>,
    Query(seen): Query<Seen>,
) -> Result<Json<Incident>> {
    api.change_incident(id, Command::Reject(id, seen)).await
}

/// Makes one of the root cause's remedies the proposal, whatever the evidence says. It waits for approval. For an unresolved incident, it opens a new one that tries nothing else.
#[utoipa::path(post, path = "/incidents/{id}/propose", params(("id" = u64, Path)), request_body = NewProposal, responses((status = 200, body = Incident)))]
pub async fn propose(
    State(api): Shared,
    Path(id): Path<u64>,
    Json(proposal): Json<NewProposal>,
) -> Result<Json<Incident>> {
    api.change_incident(id, Command::Propose(id, proposal.action, proposal.runbook))
        .await
}

/// Opens a new incident for an unresolved one whose fault is still there.
#[utoipa::path(post, path = "/incidents/{id}/retry", params(("id" = u64, Path)), responses((status = 200, body = Incident)))]
pub async fn retry(State(api): Shared, Path(id): Path<u64>) -> Result<Json<Incident>> {
    api.change_incident(id, Command::Retry(id)).await
}

/// Changes a closed incident's verdict or root cause.
#[utoipa::path(post, path = "/incidents/{id}/correct", params(("id" = u64, Path)), request_body = Correction, responses((status = 200, body = Incident)))]
pub async fn correct(
    State(api): Shared,
    Path(id): Path<u64>,
    Json(correction): Json<Correction>,
) -> Result<Json<Incident>> {
    let incident = api.incident(id).await?;
    let Correction {
        verdict,
        root_cause,
    } = correction;
    match &root_cause {
        None if verdict.is_none() => {
            return Err(Error::invalid("give a verdict, a root_cause or both"));
        }
        Some(name)
            if !incident
                .suspects
                .iter()
                .any(|suspect| suspect.service == *name) =>
        {
            api.require_service(name)?
        }
        _ => {}
    }
    let stored = Box::new(incident);
    api.command(Command::Correct {
        stored,
        verdict,
        root_cause,
    })
    .await?;
    api.incident(id).await.map(Json)
}

/// Stops all actions. Detection and notices go on.
#[utoipa::path(post, path = "/pause", responses((status = 204)))]
pub async fn pause(State(api): Shared) -> Result<StatusCode> {
    api.command(Command::Pause(true)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Allows actions again.
#[utoipa::path(post, path = "/resume", responses((status = 204)))]
pub async fn resume(State(api): Shared) -> Result<StatusCode> {
    api.command(Command::Pause(false)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Holds back actions and notices for a time.
#[utoipa::path(post, path = "/silences", request_body = NewSilence, responses((status = 200, body = Silence)))]
pub async fn silence(State(api): Shared, Json(request): Json<NewSilence>) -> Result<Json<Silence>> {
    let length = Duration::from_secs(request.seconds.into());
    if length.is_zero() || length > LONGEST_SILENCE {
        return Err(Error::invalid("seconds: expected 1 second to 30 days"));
    }
    if request.reason.chars().count() > MAX_REASON_CHARACTERS {
        return Err(Error::invalid(format!(
            "reason: over the limit of {MAX_REASON_CHARACTERS} characters"
        )));
    }
    request
        .service
        .iter()
        .try_for_each(|name| api.require_service(name))?;
    let NewSilence {
        service, reason, ..
    } = request;
    let view = api
        .command(Command::Silence {
            service,
            length,
            reason,
        })
        .await?;
    let newest = view.overview.silences.last().cloned();
    newest.map(Json).ok_or_else(|| Error::not_found("silence"))
}

/// Ends a silence early.
#[utoipa::path(delete, path = "/silences/{id}", params(("id" = u64, Path)), responses((status = 204)))]
pub async fn end_silence(State(api): Shared, Path(id): Path<u64>) -> Result<StatusCode> {
    api.command(Command::EndSilence(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Says that the service was just deployed, which begins its grace period.
#[utoipa::path(post, path = "/services/{name}/deployed", params(("name" = String, Path)), responses((status = 204)))]
pub async fn deployed(State(api): Shared, Path(name): Path<String>) -> Result<StatusCode> {
    api.require_service(&name)?;
    api.command(Command::Deployed(name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Gives a drained replica its traffic back. The same incident does not drain it again.
#[utoipa::path(post, path = "/services/{name}/undrain", params(("name" = String, Path)), responses((status = 204)))]
pub async fn undrain(State(api): Shared, Path(name): Path<String>) -> Result<StatusCode> {
    api.require_service(&name)?;
    api.command(Command::Undrain(name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Takes the service's stacks now: the commonest first, and the idle last.
#[utoipa::path(post, path = "/services/{name}/stacks", params(("name" = String, Path)), responses((status = 200, body = Vec<sre_model::Stack>)))]
pub async fn stacks(
    State(api): Shared,
    Path(name): Path<String>,
) -> Result<Json<Vec<sre_model::Stack>>> {
    api.require_service(&name)?;
    let stacks = api.daemon.stacks(name.clone()).await?;
    let why = match api.daemon.view().config.stacks.enabled {
        true => format!(
            "no process of {name} could be read in time; it must run on this host, and the daemon as root"
        ),
        false => "stacks.enabled is false in the configuration".into(),
    };
    (!stacks.is_empty())
        .then_some(Json(stacks))
        .ok_or(Error(StatusCode::CONFLICT, why))
}
