//! Plain questions. The model reads figures and returns text, so it can change nothing.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;

use super::Shared;
use super::error::{Error, Result};
use super::model::{Question, Reply};
use crate::llm::prompt;
use crate::reports::status::ModelTask;
use crate::reports::status::ServiceStatus;
use sre_model::{Health, Incident, between};
use sre_store::IncidentFilter;

const INCIDENTS_SEARCHED: usize = 100;

/// Answers from the present state, and from what the model looks up.
#[utoipa::path(post, path = "/query", request_body = Question, responses((status = 200, body = Reply)))]
pub async fn query(
    State(api): Shared,
    Json(Question { question }): Json<Question>,
) -> Result<Json<Reply>> {
    if question.trim().is_empty() || question.chars().count() > prompt::MAX_QUESTION_CHARACTERS {
        return Err(Error::invalid(format!(
            "question: expected 1 to {} characters",
            prompt::MAX_QUESTION_CHARACTERS
        )));
    }
    let overview = api.daemon.view().overview;
    let lower_case = question.to_lowercase();
    let is_named = |name: &str| lower_case.contains(&name.to_lowercase());
    let mut services = overview.services.clone();
    services.sort_by_key(|service| (!is_named(&service.name), service.state != Health::Failing));
    let mut incidents = api
        .incidents(IncidentFilter {
            limit: Some(INCIDENTS_SEARCHED),
            ..Default::default()
        })
        .await?;
    incidents.sort_by_key(|incident| {
        (
            !is_named(&incident.root_cause),
            incident.closed_at.is_some(),
        )
    });

    let mut excuse = "No model is configured".to_owned();
    if let Some(model) = api.daemon.view().model {
        let prompt = prompt::question(&question, overview.time, &services, &incidents);
        let (mut inquiry, toolbox) = (
            model.inquire(&prompt),
            api.daemon.toolbox(overview.clone(), model.may_read_logs()),
        );
        let answer = inquiry.prose(Some(&toolbox)).await;
        api.daemon.model_called(
            ModelTask::Question,
            answer.as_ref().err().map(String::as_str),
        );
        match answer {
            Ok(answer) => {
                return Ok(Json(Reply {
                    answer,
                    model: Some(model.name().into()),
                    steps: inquiry.steps,
                }));
            }
            Err(why) => excuse = format!("The model failed ({why})"),
        }
    }
    Ok(Json(Reply {
        answer: format!(
            "{excuse}, so here is the record.\n{}",
            summary(&services, &incidents, overview.time)
        ),
        model: None,
        steps: Vec::new(),
    }))
}

/// Its times are ages, which need no time zone.
fn summary(services: &[ServiceStatus], incidents: &[Incident], now: Timestamp) -> String {
    let failing: Vec<_> = services
        .iter()
        .filter(|service| service.state == Health::Failing)
        .map(|service| &*service.name)
        .collect();
    let mut lines = vec![match failing[..] {
        [] => "No service is failing.".into(),
        _ => format!("Failing: {}.", failing.join(", ")),
    }];
    let timed = (services.iter()).filter_map(|it| Some((it.figures.p95_ms?, &it.name)));
    let slowest = timed.max_by(|a, b| a.0.total_cmp(&b.0));
    lines.extend(
        slowest
            .map(|(ms, name)| format!("The slowest service is {name}, with a p95 of {ms:.1} ms.")),
    );
    lines.extend(incidents.iter().take(5).map(|incident| {
        let Incident {
            id,
            root_cause,
            status,
            ..
        } = incident;
        let age = Duration::from_secs(between(incident.opened_at, now).as_secs());
        let age = humantime_serde::re::humantime::format_duration(age);
        format!("Incident {id} opened {age} ago, with the root cause {root_cause}. {status}.")
    }));
    if incidents.is_empty() {
        lines.push("There have been no incidents.".into());
    }
    lines.join("\n")
}
