//! Tells what needs a person now from what was healed or can wait. A fault pages once.

use std::time::Duration;

use sre_model::{Fact, Hold, Implication, Incident, Nearness, Severity, Symptom};

use crate::facts::Facts;
use crate::hold_reason::{AlertWhen, HoldReason};

/// The severity of a notice that asks for a person. It marks the incident.
pub fn ask_for_person(incident: &mut Incident, is_urgent: bool) -> Severity {
    let pages = is_urgent && incident.announced && incident.paged_as.is_none();
    incident.paged_as = incident.paged_as.or(pages.then_some(incident.id));
    let severity = if pages {
        Severity::Page
    } else {
        Severity::Warning
    };
    incident.severity = incident.severity.max(severity);
    severity
}

/// Whether clients lose what they used to get, or are about to, and no other incident answers for it.
pub fn hurts(incident: &Incident, facts: &Facts) -> bool {
    let name = &incident.root_cause;
    let Some(evidence) = facts.outage_of(name).map(|it| &it.evidence) else {
        return false;
    };
    let runs_out = facts.is(name, |it| {
        it.shortage
            .as_ref()
            .is_some_and(|it| it.nearness() >= Nearness::Imminent)
    });
    let is_only_slow = evidence.symptoms.iter().all(|it| *it == Symptom::Slow);
    let is_mild = evidence
        .first(&[
            Implication::Harmless,
            Implication::UsualServed,
            Implication::Unproven,
        ])
        .is_some()
        || evidence.has_any(&[Fact::OnlySlower, Fact::Intended])
        || is_only_slow && evidence.has_any(&[Fact::OneRoute, Fact::SomeHurt]);
    let is_anothers =
        incident.owner.is_some() || evidence.has_any(&[Fact::BlamedOn, Fact::CalleeSettling]);
    (runs_out || evidence.fresh && !is_mild)
        && !is_anothers
        && facts.planned_cause_of(name).is_none()
}

/// Whether a hold has left clients hurt for longer than trouble takes to pass by itself.
pub fn is_overdue(
    incident: &Incident,
    open_for: Duration,
    reason: &HoldReason,
    facts: &Facts,
) -> bool {
    let (policy, name) = (&facts.rules.policy, &incident.root_cause);
    let doubt = policy.doubt.max(policy.patience);
    let is_dead = (facts.outage_of(name))
        .is_some_and(|it| it.evidence.is_gone() && !it.evidence.has(Fact::CleanExit));
    let wait = match reason.hold {
        Hold::Silence => Duration::MAX,
        // It should end by itself, or the daemon may yet heal it, so it waits for its alert.
        hold if reason.tell == AlertWhen::IfOverdue
            && incident.actions.iter().all(|it| it.hold != Some(hold)) =>
        {
            Duration::MAX
        }
        Hold::Curable | Hold::Budget | Hold::Mode if is_dead => policy.patience,
        _ => doubt,
    };
    open_for >= wait && hurts(incident, facts)
}
