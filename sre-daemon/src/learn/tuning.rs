//! Each service's `k` follows from the verdicts on its incidents.

use std::time::Duration;

use sre_model::{Incident, State, Verdict};

use super::Memory;

const FLOOR: f64 = 1.5;
const CAP: f64 = 4.0;
/// Trouble that passes by itself within this time needed no incident.
const BLIP: Duration = Duration::from_secs(30);

/// Replayed from the start each time, so that a correction replaces the earlier step.
pub fn k(configured: f64, service: &str, memory: &Memory) -> f64 {
    let verdicts = memory
        .cases()
        .filter(|case| case.root_cause == service)
        .filter_map(|case| case.verdict);
    verdicts.fold(configured, |k, verdict| {
        let next = match verdict {
            Verdict::TruePositive => (k - 0.1).max(FLOOR.min(k)),
            Verdict::FalsePositive => (k + 0.2).min(CAP.max(k)),
        };
        (next * 1e6).round() / 1e6
    })
}

/// The verdict that the record of a closed incident supports, if any.
pub fn verdict(incident: &Incident, level_accepted: bool) -> Option<Verdict> {
    let crossed_a_threshold = incident
        .triggers
        .iter()
        .any(|trigger| trigger.score.is_none());
    let acted = incident.remedies().next().is_some();
    let brief = incident
        .seconds_open()
        .is_some_and(|seconds| seconds < BLIP.as_secs_f64());
    if crossed_a_threshold {
        Some(Verdict::TruePositive)
    } else if level_accepted || incident.host_cause.is_some() {
        None
    } else if incident.state == State::Unresolved || (acted && !incident.load_fell) {
        Some(Verdict::TruePositive)
    } else {
        (!acted && brief).then_some(Verdict::FalsePositive)
    }
}
