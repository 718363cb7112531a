//! Ranks the suspects for a stretch of recorded history.

use std::collections::{BTreeMap, BTreeSet};

use sre_model::{Figures, Sample, Suspect, Tick};

use super::Ranking;
use super::comparison::{Change, Comparison};
use crate::graph::Graph;

/// How many ticks before the stretch are worth passing to [`diagnose`].
pub const HINDSIGHT_TICKS: usize = 240;

/// The weight left to a change that was already there before the stretch.
const OLD_NEWS: f64 = 0.25;
/// The share of its callers' blame that a callee gets with no change of its own.
const WIRE: f64 = 0.25;

/// The services that changed between `before` and `during`, likeliest cause first.
pub fn diagnose(before: &[Tick], during: &[Tick], calls: &[(String, String)]) -> Vec<Suspect> {
    let mut graph = Graph::default();
    for (caller, callee) in calls {
        graph.add(caller, callee);
    }
    let names: BTreeSet<&String> = during
        .iter()
        .flat_map(|tick| tick.services.keys())
        .collect();
    let cases: BTreeMap<String, Comparison> = (names.into_iter())
        .map(|name| {
            let (usual, recent) = (samples(name, before), samples(name, during));
            (name.clone(), timed_case(&usual, &recent))
        })
        .collect();
    let ranking = Ranking::new(cases, &graph);
    let mut suspects = ranking.likeliest(ranking.cases().keys().map(String::as_str), usize::MAX);
    for suspect in &mut suspects {
        suspect.supported = ranking.is_origin(&suspect.service);
    }
    add_wire_suspects(&mut suspects, ranking.cases(), calls);
    suspects
}

/// Time lost on the way to a callee is in no figure of the callee, so history without per-call
/// figures shows it as the callers' own. It would slow every caller, so a callee is suspected as
/// far as its callers agree.
fn add_wire_suspects(
    suspects: &mut Vec<Suspect>,
    cases: &BTreeMap<String, Comparison>,
    calls: &[(String, String)],
) {
    let slow: BTreeMap<&str, f64> = (suspects.iter())
        .filter(|suspect| suspect.supported && cases[&suspect.service].shift.slowness() > 0.0)
        .map(|suspect| (suspect.service.as_str(), suspect.score))
        .collect();
    let is_busy = |name: &String| cases.get(name).is_some_and(|case| !case.is_silent());
    let mut callers: BTreeMap<&String, Vec<&str>> = BTreeMap::new();
    for (caller, callee) in calls {
        if is_busy(caller) && is_busy(callee) && suspects.iter().all(|it| it.service != *callee) {
            callers.entry(callee).or_default().push(caller);
        }
    }
    let hidden = callers.into_iter().filter_map(|(callee, callers)| {
        let agreeing: Vec<&str> = (callers.iter().copied()).filter(|it| slow.contains_key(it)).collect();
        let agreement = agreeing.len() as f64 / callers.len() as f64;
        let blame: f64 = agreeing.iter().map(|caller| slow[caller]).sum();
        (blame > 0.0).then(|| Suspect {
            service: callee.clone(),
            score: WIRE * agreement * blame,
            evidence: vec![format!(
                "{callee} shows no change, but {} of its {} callers slowed down ({}), as they would if the way to it were slow",
                agreeing.len(), callers.len(), agreeing.join(", ")
            )],
            supported: false,
        })
    });
    let hidden: Vec<Suspect> = hidden.collect();
    suspects.extend(hidden);
    // Of equal suspects, the one that is called more often can do more harm.
    let requests = |suspect: &Suspect| cases[&suspect.service].shift.requests;
    suspects
        .sort_by(|a, b| (b.score.total_cmp(&a.score)).then(requests(b).total_cmp(&requests(a))));
}

fn samples<'a>(name: &str, ticks: &'a [Tick]) -> Vec<&'a Sample> {
    let all = ticks.iter().filter_map(|tick| tick.services.get(name));
    all.filter(|sample| sample.is_active()).collect()
}

/// A cause begins with the stretch and lasts through it. Noise comes and goes.
fn timed_case(usual: &[&Sample], recent: &[&Sample]) -> Comparison {
    let mut case = Comparison::compare(usual, recent);
    let shift = case.shift;
    let shows = |sample: &&Sample| {
        let Figures {
            mean_ms,
            error_rate,
            ..
        } = sample.figures;
        reaches(shift.mean, mean_ms)
            || reaches(shift.tail, sample.figures.tail_ms())
            || reaches(shift.errors, error_rate)
    };
    let lasting = recent.iter().copied().filter(shows).count() as f64 / recent.len().max(1) as f64;
    // The last sample before the stretch may already overlap it, so ask the one before too.
    let old = usual
        .last_chunk::<2>()
        .is_some_and(|last| last.iter().all(shows));
    case.timeliness = lasting * if old { OLD_NEWS } else { 1.0 };
    case.onset = recent.iter().position(shows).map(|at| at as u64);
    case
}

/// Whether a single value shows a fair part of the change.
fn reaches(change: Option<Change>, value: Option<f64>) -> bool {
    change.zip(value).is_some_and(|(change, value)| {
        let single = Change { value, ..change };
        single.is_significant() && single.rise() >= 0.25 * change.rise()
    })
}
