//! Says what a remedy will do, before it does.

use sre_model::{Incident, Order, Preview, Proof};

use crate::facts::Facts;
use crate::memory::PastCases;
use crate::rules::Means;
use crate::words;

/// What the order would run now.
pub fn means(order: &Order, facts: &Facts) -> Means {
    let of_service = || (facts.rules.services.get(&order.target)?.means).get(&order.action);
    let of_runbook = facts
        .rules
        .runbook(order)
        .map(|it| Means::command(&it.command));
    // A limit's rate is the order's own.
    let mut means = (of_runbook.or_else(|| of_service().filter(|_| order.rate.is_none()).cloned()))
        .unwrap_or_else(|| Means::built_in(order));
    if let Some(image) = &order.image {
        means.text += &format!(" ({})", sre_model::short_id(image));
    }
    means
}

pub fn preview(
    incident: &Incident,
    order: &Order,
    proof: Proof,
    recalled: &PastCases,
    facts: &Facts,
) -> Preview {
    let callers = facts
        .findings
        .services
        .iter()
        .filter(|(_, it)| it.calls.contains(&order.target));
    let record = recalled.record.iter().find(|it| it.action == order.action);
    let means = means(order, facts);
    Preview {
        command: means.text,
        is_built_in: means.is_built_in,
        why: format!("{}, and {}", incident.cause.summary, words::proof(proof)),
        disturbs: callers
            .filter(|_| order.action.is_disruptive())
            .map(|(name, _)| name.clone())
            .chain(means.disturbs)
            .collect(),
        tried: record.map_or(0, |it| it.tried),
        worked: record.map_or(0, |it| it.worked),
    }
}
