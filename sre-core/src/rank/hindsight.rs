//! Ranks the suspects for a stretch of recorded history.

use std::collections::{BTreeMap, BTreeSet};

use super::Ranking;
use super::case::{Case, Change};
use crate::graph::Graph;
use crate::{Figures, Sample, Suspect, Tick};

/// How many ticks before the stretch are worth passing to [`diagnose`].
pub const HINDSIGHT_TICKS: usize = 240;

/// The weight left to a change that was already there before the stretch.
const OLD_NEWS: f64 = 0.25;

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
    let cases: BTreeMap<String, Case> = (names.into_iter())
        .map(|name| {
            let (usual, recent) = (samples(name, before), samples(name, during));
            (name.clone(), timed_case(&usual, &recent))
        })
        .collect();
    let ranking = Ranking::new(cases, &graph);
    let mut suspects = ranking.suspects();
    for suspect in &mut suspects {
        suspect.supported = ranking.is_origin(&suspect.service);
    }
    suspects
}

fn samples<'a>(name: &str, ticks: &'a [Tick]) -> Vec<&'a Sample> {
    let all = ticks.iter().filter_map(|tick| tick.services.get(name));
    all.filter(|sample| sample.is_active()).collect()
}

/// A cause begins with the stretch and lasts through it. Noise comes and goes.
fn timed_case(usual: &[&Sample], recent: &[&Sample]) -> Case {
    let mut case = Case::compare(usual, recent);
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
