//! Writes what happens into an incident.

use std::collections::BTreeSet;

use sre_model::constants::MAX_TRIGGERS;
use sre_model::{
    Action, ActionOutcome, Cause, CauseRow, DiagnosedBy, Fact, Incident, Outage, Pattern, Stack,
    Stage, State, Symptom, Trigger,
};

use crate::facts::Facts;
use crate::{postmortem, tuning, words};

pub enum Ending {
    /// With whether the trouble ended as the last action took effect.
    Recovered {
        promptly: bool,
    },
    LevelAccepted(Vec<Trigger>),
    /// No request has come to show whether it is well.
    Idle,
    /// With the reason, in words.
    GaveUp(String),
    /// The detector no longer follows its root cause.
    Unwatched,
}

pub fn open(id: u64, outage: &Outage, facts: &Facts) -> Incident {
    let first_sign = (outage.members.iter()).filter_map(|member| facts.condition(member)?.hurt_for);
    let mut incident = Incident {
        id,
        service: outage.culprit().into(),
        root_cause: outage.culprit().into(),
        opened_at: facts.now.wall,
        detect_seconds: first_sign.max().map(|age| age.as_secs_f64()),
        status: "Diagnosing".into(),
        ..Incident::default()
    };
    describe(&mut incident, outage, facts);
    absorb(&mut incident, outage);
    let text = format!("Detected: {}", words::triggers(&outage.triggers));
    incident.note(facts.now.wall, Stage::Detected, text);
    incident
}

/// Another host's word stands for its own services.
pub fn cause(outage: &Outage) -> Cause {
    let (name, evidence) = (outage.culprit(), &outage.evidence);
    if let Some(owned) = evidence.remote.as_ref().and_then(|it| it.incident()) {
        let summary = format!("on {}, {}", owned.host, owned.cause.summary);
        return Cause {
            summary,
            ..owned.cause
        };
    }
    let row = CauseRow::of(evidence);
    let headline = outage.suspects.first().and_then(|it| it.evidence.first());
    let summary = match (row.needs.first(), headline) {
        (None | Some(Fact::Outside | Fact::NameServer | Fact::Demand), Some(figures)) => {
            figures.clone()
        }
        (Some(&fact), _) => evidence.sentence(fact, name),
        (None, None) => name.into(),
    };
    Cause {
        kind: row.kind,
        summary,
    }
}

/// With where its threads are, if it is slow for a cause that they can tell more of.
fn cause_with_place(incident: &Incident, outage: &Outage) -> Cause {
    let mut cause = cause(outage);
    if let Some(place) =
        Stack::headline(&incident.stacks).filter(|_| cause.kind.shows_in_stacks(&outage.evidence))
    {
        cause.summary += &format!("; {place}");
    }
    cause
}

/// Those of a later process say less of the fault, so they are kept only where there are no others.
pub fn take_stacks(incident: &mut Incident, service: &str, stacks: Vec<Stack>, facts: &Facts) {
    let is_first_process = (incident.remedies().filter(|it| it.action.is_disruptive()))
        .all(|it| it.outcome == ActionOutcome::Running);
    if incident.root_cause != service || !is_first_process && !incident.stacks.is_empty() {
        return;
    }
    incident.stacks = stacks;
    let cause = facts
        .outage_of(service)
        .map(|it| cause_with_place(incident, it));
    if let Some(cause) = cause.filter(|it| it.kind == incident.cause.kind) {
        incident.cause = cause;
    }
}

pub fn pattern(outage: &Outage) -> Pattern {
    Pattern {
        cause: cause(outage).kind,
        symptom: (outage.evidence.symptoms.first().copied()).unwrap_or(Symptom::Warning),
    }
}

/// Takes the diagnosis as it stands now.
pub fn describe(incident: &mut Incident, outage: &Outage, facts: &Facts) {
    let (evidence, pattern) = (&outage.evidence, pattern(outage));
    incident.suspects.clone_from(&outage.suspects);
    incident.root_cause_host = facts.host_of(outage);
    incident.owner = evidence
        .remote
        .as_ref()
        .and_then(|it| it.incident())
        .cloned();
    incident.overloaded = evidence.has(Fact::Surge);
    incident.cause = cause_with_place(incident, outage);
    let of_host = [
        Fact::HostDiskFull,
        Fact::HostWaitsForIo,
        Fact::HostWaitsForMemory,
        Fact::Starved,
    ];
    incident.host_cause = of_host
        .iter()
        .find_map(|it| evidence.facts.get(it))
        .cloned();
    incident.patterns.insert(pattern);
}

/// Adds the services and the signals that have suffered since.
pub fn absorb(incident: &mut Incident, outage: &Outage) {
    incident.affected.extend(outage.members.iter().cloned());
    incident.affected.sort();
    incident.affected.dedup();
    // What the daemon's own restarts stir up is no symptom of the fault.
    if incident.remedies().any(|it| it.action.is_disruptive()) {
        return;
    }
    for trigger in &outage.triggers {
        let is_same = |known: &Trigger| {
            (
                &known.service,
                &known.route,
                known.signal,
                known.score.is_some(),
            ) == (
                &trigger.service,
                &trigger.route,
                trigger.signal,
                trigger.score.is_some(),
            )
        };
        if incident.triggers.len() < MAX_TRIGGERS && !incident.triggers.iter().any(is_same) {
            incident.triggers.push(trigger.clone());
        }
    }
}

pub fn count_impact(incident: &mut Incident, facts: &Facts) {
    // A caller's requests may fail without its ever becoming unusual.
    let mut hit: BTreeSet<&String> = incident
        .affected
        .iter()
        .chain(incident.impact.keys())
        .collect();
    let callers = || facts.failing_callers.iter().copied();
    while let Some((name, _)) = callers().find(|(name, it)| {
        !hit.contains(name) && it.calls.iter().any(|callee| hit.contains(callee))
    }) {
        hit.insert(name);
    }
    for service in &Vec::from_iter(hit.into_iter().cloned()) {
        let managed = facts.rules.services.contains_key(service);
        let Some(condition) = facts.condition(service).filter(|_| managed) else {
            continue;
        };
        let impact = incident.impact.entry(service.clone()).or_default();
        impact.requests += condition.requests as u64;
        impact.errors += condition.errors.round() as u64;
        impact.abandoned += condition.abandoned;
        impact.shed += condition.shed;
        impact.slow += condition.slow.round() as u64;
    }
}

pub fn diagnosed(incident: &mut Incident, by: DiagnosedBy, why: &str, facts: &Facts) {
    incident.diagnosed_by = by;
    let text = words::diagnosis(by, &incident.root_cause, why);
    incident.note(facts.now.wall, Stage::Diagnosed, text);
}

pub fn close(incident: &mut Incident, ending: &Ending, facts: &Facts) {
    let (now, name) = (facts.now.wall, incident.root_cause.clone());
    let last_word = match ending {
        Ending::Recovered { promptly: true } => ActionOutcome::Succeeded,
        Ending::Recovered { promptly: false } | Ending::Idle | Ending::Unwatched => {
            ActionOutcome::Inconclusive
        }
        Ending::LevelAccepted(_) | Ending::GaveUp(_) => ActionOutcome::Failed,
    };
    for attempt in &mut incident.actions {
        attempt.outcome = match attempt.outcome {
            ActionOutcome::Proposed => ActionOutcome::Skipped,
            ActionOutcome::Running | ActionOutcome::Verifying => last_word,
            settled => settled,
        };
    }
    (incident.closed_at, incident.hold, incident.next) = (Some(now), None, None);
    let unresolved = match ending {
        Ending::Recovered { .. } => None,
        Ending::LevelAccepted(triggers) => Some(format!(
            "the change has lasted within the fixed limits, so it now counts as normal: {}",
            words::triggers(triggers)
        )),
        Ending::Idle => Some(format!(
            "no request has come to show whether {name} is well again"
        )),
        Ending::GaveUp(why) => Some(why.clone()),
        Ending::Unwatched => Some(format!(
            "{name} has been removed from the watched services, or has moved"
        )),
    };
    if matches!(ending, Ending::GaveUp(_)) && incident.after_deploy {
        incident
            .attempt(now, Action::Alert, ActionOutcome::Done)
            .detail
            .clone_from(&unresolved);
    }
    let (state, status) = match unresolved {
        Some(why) => (State::Unresolved, format!("Unresolved: {why}")),
        None => {
            incident.note(
                now,
                Stage::Verified,
                "The signals that failed are healthy again",
            );
            (State::Resolved, words::resolved(incident))
        }
    };
    incident.enter(now, state, Stage::Closed, status);
    incident.verdict = tuning::verdict(incident, matches!(ending, Ending::GaveUp(_)));
    incident.postmortem = Some(postmortem::write(incident));
}
