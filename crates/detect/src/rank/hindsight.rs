//! Ranks the suspects for a stretch of recorded history.

use std::collections::{BTreeMap, BTreeSet};

use sre_model::constants::{OLD_NEWS, UNSEEN};
use sre_model::{Suspect, Tick};

use super::Ranking;
use super::on_the_way::{Callers, Scene, shortfalls};
use super::stretch::{Since, Stretch};
use crate::graph::Graph;

/// How many ticks before the stretch are worth passing to [`diagnose`].
pub const HINDSIGHT_TICKS: usize = 240;

/// The services that changed between `before` and `during`, likeliest cause first.
pub fn diagnose(before: &[Tick], during: &[Tick], calls: &[(String, String)]) -> Vec<Suspect> {
    let mut graph = Graph::default();
    let mut callers = Callers::new();
    for (caller, callee) in calls.iter().filter(|(caller, callee)| caller != callee) {
        graph.add(caller, callee);
        callers.entry(callee).or_default().insert(caller);
    }
    let names: BTreeSet<&String> = during
        .iter()
        .flat_map(|tick| tick.services.keys())
        .collect();
    let stretches: BTreeMap<&str, Stretch> = (names.into_iter())
        .map(|name| (name.as_str(), Stretch::of(name, before, during)))
        .collect();
    let (shortfalls, mut suspects) = (shortfalls(&callers, before, during), Vec::new());
    for (since, weight) in [(Since::JustBefore, 1.0), (Since::Ever, OLD_NEWS)] {
        let found = rank(&stretches, since, &graph, &callers, &shortfalls).into_iter();
        suspects.extend(found.map(|suspect| Suspect {
            score: weight * suspect.score,
            ..suspect
        }));
    }
    // Of equal suspects, the one that is called more often can do more harm.
    let requests = |suspect: &Suspect| stretches[suspect.service.as_str()].requests();
    suspects
        .sort_by(|a, b| (b.score.total_cmp(&a.score)).then(requests(b).total_cmp(&requests(a))));
    let mut listed = BTreeSet::new();
    suspects.retain(|suspect| listed.insert(suspect.service.clone()));
    suspects
}

/// A rise in what a service uses multiplies whatever speaks against it.
fn rank(
    stretches: &BTreeMap<&str, Stretch>,
    since: Since,
    graph: &Graph,
    callers: &Callers,
    shortfalls: &BTreeMap<&str, f64>,
) -> Vec<Suspect> {
    let cases = stretches
        .iter()
        .map(|(&name, stretch)| (name.to_owned(), stretch.compare(since)));
    let ranking = Ranking::new(cases.collect(), graph);
    let scene = Scene {
        ranking: &ranking,
        graph,
        callers,
        stretches,
        shortfalls,
    };
    let suspects = stretches.iter().map(|(&name, stretch)| {
        let mut suspect = ranking.suspect(name);
        let has_changed = suspect.score > 0.0;
        let (unseen, evidence) = scene.suspicion(name).unwrap_or_default();
        if unseen > suspect.score {
            suspect.evidence.extend(evidence);
        }
        let usage_rise = stretch.usage_rise(since);
        let odds = usage_rise
            .as_ref()
            .map_or(0.0, |usage_rise| usage_rise.odds);
        suspect.score = suspect.score.max(unseen) * (1.0 + odds) + UNSEEN * odds;
        suspect.supported = has_changed && ranking.is_origin(name);
        if let Some(usage_rise) = usage_rise {
            let place = if has_changed {
                suspect.evidence.len()
            } else {
                0
            };
            suspect
                .evidence
                .insert(place, format!("{name}'s {usage_rise}"));
        }
        suspect
    });
    suspects.filter(|suspect| suspect.score > 0.0).collect()
}
