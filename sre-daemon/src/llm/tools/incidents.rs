//! The tools that look at incidents.

use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};
use sre_model::Incident;
use sre_store::IncidentFilter;

use super::arguments::Arguments;
use super::{Toolbox, page};
use crate::llm::prompt;

fn summary(incident: &Incident) -> Value {
    let remedies = incident.actions.iter().filter(|it| it.action.is_remedy());
    json!({
        "id": incident.id, "opened_at": format!("{:.0}", incident.opened_at), "seconds_open": incident.seconds_open(),
        "root_cause": incident.root_cause, "root_cause_host": incident.root_cause_host, "cause": incident.cause,
        "state": incident.state, "status": incident.status, "next": incident.next,
        "requests_lost": incident.requests_lost, "verdict": incident.verdict,
        "remedies": Vec::from_iter(remedies.map(|it| format!("{}: {}", it.in_words(), it.outcome))),
    })
}

fn find(toolbox: &Toolbox, id: Option<u64>) -> anyhow::Result<Incident> {
    let id = id.unwrap_or_default();
    toolbox
        .store
        .incident(id)?
        .with_context(|| format!("there is no incident {id}; see list_incidents"))
}

pub fn list(toolbox: &Toolbox, arguments: &Arguments) -> anyhow::Result<Value> {
    let (from, to) = arguments.range(Duration::MAX)?;
    let filter = IncidentFilter {
        service: arguments.service.clone(),
        state: arguments.state.clone(),
        ..IncidentFilter::default()
    };
    let incidents = toolbox.store.incidents_between(from, to)?;
    Ok(page::of(
        incidents.iter().filter(|it| filter.admits(it)).map(summary),
        arguments.offset,
    ))
}

pub fn one(toolbox: &Toolbox, arguments: &Arguments) -> anyhow::Result<Value> {
    let incident = find(toolbox, arguments.id)?;
    let suspects = incident
        .suspects
        .iter()
        .take(5)
        .map(|it| json!({"suspect": it.service, "evidence": it.evidence}));
    let impact = incident
        .impact
        .iter()
        .map(|(service, it)| json!({"service": service, "impact": it}));
    let actions = incident.actions.iter().map(|it| json!({"attempt": it}));
    let processes = incident
        .snapshots
        .iter()
        .flat_map(|it| &it.processes)
        .map(|it| json!({"process_before_the_action": it}));
    let circumstances = json!({
        "just_deployed": incident.after_deploy, "overloaded": incident.overloaded, "host_trouble": incident.host_cause,
        "affected": incident.affected, "similar_cases": incident.similar_cases, "to_heal_it_next_time": incident.suggestion,
    });
    let triggers = Vec::from_iter(incident.triggers.iter().take(10).map(ToString::to_string));
    let rows = [summary(&incident), circumstances]
        .into_iter()
        .chain(prompt::stacks(&incident.stacks))
        .chain(logs(toolbox, &incident))
        .chain(suspects)
        .chain([json!({"what_fired": triggers})])
        .chain(impact)
        .chain(actions)
        .chain(processes);
    Ok(page::of(
        rows.chain(incident.timeline.iter().map(|it| json!(it))),
        arguments.offset,
    ))
}

/// The first few patterns, or else why there are none to see.
fn logs(toolbox: &Toolbox, incident: &Incident) -> Option<Value> {
    let patterns = toolbox.logs.of_incident(incident.id);
    let found = match patterns.len() {
        0 => json!(toolbox.overview.as_ref()?.logs_hint(&incident.root_cause)?),
        count if toolbox.shows_logs => json!(patterns[..count.min(5)]),
        count => json!(format!(
            "{count} were new or rose, and may name the cause. A person can let you read them: \
             with `logs = true` under [mcp] for an agent, and under [llm] for the daemon's own model."
        )),
    };
    Some(json!({"log_patterns": found}))
}

pub fn similar(toolbox: &Toolbox, arguments: &Arguments) -> anyhow::Result<Value> {
    let ids = find(toolbox, arguments.id)?.similar_cases;
    let cases = ids
        .iter()
        .map(|&id| Ok(summary(&find(toolbox, Some(id))?)))
        .collect::<anyhow::Result<Vec<_>>>()?;
    Ok(page::of(cases.into_iter(), arguments.offset))
}
