//! Each service's `k` follows from the verdicts on its incidents.

use sre_model::constants::{BLIP, HIGHEST_K, LOWEST_K, VERDICT_LASTS};
use sre_model::{ActionOutcome, Incident, Now, Verdict, between};

use crate::memory::Memory;

/// Replayed from the start each time, so that a correction replaces the earlier step.
pub fn k(configured: f64, service: &str, memory: &Memory, now: Now) -> f64 {
    let verdicts = (memory.cases())
        .filter(|case| case.root_cause == service && !case.is_retry)
        .filter(|case| !case.patterns.iter().all(|it| it.cause.is_certain()))
        .filter(|case| (case.closed_at).is_none_or(|at| between(at, now.wall) < VERDICT_LASTS))
        .filter_map(|case| case.verdict);
    verdicts.fold(configured, |k, verdict| {
        let next = match verdict {
            Verdict::TruePositive => (k - 0.1).max(LOWEST_K.min(k)),
            Verdict::FalsePositive => (k + 0.2).min(HIGHEST_K.max(k)),
        };
        (next * 1e6).round() / 1e6
    })
}

/// The verdict that the record of a closed incident supports, if any.
pub fn verdict(incident: &Incident, gave_up: bool) -> Option<Verdict> {
    let cured = !incident.load_fell
        && (incident.remedies()).any(|it| it.outcome == ActionOutcome::Succeeded);
    if incident.passed_by_itself() {
        // Someone may have mended it unseen.
        let was_real = incident.cause.kind.is_certain();
        (!was_real && incident.seconds_open() < Some(BLIP.as_secs_f64()))
            .then_some(Verdict::FalsePositive)
    } else {
        (cured || gave_up).then_some(Verdict::TruePositive)
    }
}
