//! What a period's incidents say of each remedy. It only informs: no mode ever changes by itself.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sre_model::constants::{EARNS_AUTO, FEWEST_CURES};
use sre_model::{Incident, Mode, Report, ReportedCase, ReportedRemedy, TrackRecord};

use crate::rules::Managed;

pub fn report(
    incidents: &[Incident],
    (from, to): (Timestamp, Timestamp),
    services: &BTreeMap<String, Managed>,
) -> Report {
    let mut incidents = Vec::from_iter(
        incidents
            .iter()
            .filter(|it| (from..to).contains(&it.opened_at)),
    );
    incidents.sort_by_key(|it| it.id);
    let mut records = BTreeMap::new();
    for incident in &incidents {
        for attempt in incident.actions.iter().filter(|it| it.action.is_remedy()) {
            let key = (&attempt.service, attempt.action, &attempt.runbook);
            let record = records.entry(key).or_insert_with(|| TrackRecord {
                service: attempt.service.clone(),
                action: attempt.action,
                runbook: attempt.runbook.clone(),
                mode: (services.get(&attempt.service)).map(|it| it.mode_of(attempt.action)),
                ran: 0,
                tried: 0,
                worked: 0,
                not_run: 0,
                needless: 0,
                earned_auto: false,
            });
            let was_run = attempt.outcome.was_run();
            record.ran += u32::from(was_run);
            record.tried += u32::from(incident.counts(attempt));
            record.not_run += u32::from(!was_run);
            record.needless += u32::from(incident.had_no_need_of(attempt));
            record.worked += u32::from(incident.credits(attempt));
            record.earned_auto = record.needless == 0
                && record.worked >= FEWEST_CURES
                && f64::from(record.worked) >= EARNS_AUTO * f64::from(record.tried);
        }
    }
    let remedies = Vec::from_iter(records.into_values());
    let suggestions = services
        .iter()
        .filter_map(|(name, it)| Some((name.clone(), modes_line(name, it, &remedies)?)));
    Report {
        availability: Vec::new(),
        from,
        to,
        cases: incidents.iter().map(|it| case(it)).collect(),
        suggestions: suggestions.collect(),
        remedies,
    }
}

/// It keeps the modes that are set. Runbooks share one mode, so all of them must have earned it.
fn modes_line(name: &str, service: &Managed, remedies: &[TrackRecord]) -> Option<String> {
    let own = || remedies.iter().filter(|it| it.service == name);
    let earned: BTreeSet<_> = own()
        .map(|it| it.action)
        .filter(|&action| service.mode_of(action) != Mode::Auto)
        .filter(|&action| own().all(|it| it.action != action || it.earned_auto))
        .collect();
    let mut modes = service.modes.clone();
    modes.extend(earned.iter().map(|&action| (action, Mode::Auto)));
    let pairs =
        (modes.iter()).map(|(action, mode)| format!("{} = {:?}", action.name(), mode.to_string()));
    (!earned.is_empty()).then(|| format!("modes = {{ {} }}", Vec::from_iter(pairs).join(", ")))
}

fn case(incident: &Incident) -> ReportedCase {
    let remedies = incident.actions.iter().filter(|it| it.action.is_remedy());
    ReportedCase {
        id: incident.id,
        opened_at: incident.opened_at,
        root_cause: incident.root_cause.clone(),
        cause: incident.cause.clone(),
        remedies: remedies
            .map(|it| ReportedRemedy {
                service: it.service.clone(),
                action: it.action,
                runbook: it.runbook.clone(),
                outcome: it.outcome,
            })
            .collect(),
        outcome: incident.outcome(),
        state: incident.state,
        verdict: incident.verdict,
        seconds_open: incident.seconds_open(),
        passed_by_itself: incident.passed_by_itself(),
    }
}
