//! Ranks the suspects for a stretch of recorded history.

use std::collections::{BTreeMap, BTreeSet};

use sre_model::constants::{OLD_NEWS, UNSEEN};
use sre_model::{Suspect, Tick};

use super::Ranking;
use super::stretch::{Since, Stretch};
use crate::graph::Graph;

/// How many ticks before the stretch are worth passing to [`diagnose`].
pub const HINDSIGHT_TICKS: usize = 240;

/// The services that changed between `before` and `during`, likeliest cause first.
pub fn diagnose(before: &[Tick], during: &[Tick], calls: &[(String, String)]) -> Vec<Suspect> {
    let mut graph = Graph::default();
    let mut callers: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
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
    let mut suspects = Vec::new();
    for (since, weight) in [(Since::JustBefore, 1.0), (Since::Ever, OLD_NEWS)] {
        let found = rank(&stretches, since, &graph, &callers).into_iter();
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

/// Time that a request spends before a callee's own timer starts, on the way or waiting for a CPU,
/// looks like the callers' own. It would slow every caller, so a callee is suspected as far as its
/// callers agree. A rise in what a service uses multiplies whatever speaks against it.
fn rank(
    stretches: &BTreeMap<&str, Stretch>,
    since: Since,
    graph: &Graph,
    callers: &BTreeMap<&str, BTreeSet<&str>>,
) -> Vec<Suspect> {
    let cases = stretches
        .iter()
        .map(|(&name, stretch)| (name.to_owned(), stretch.compare(since)));
    let ranking = Ranking::new(cases.collect(), graph);
    let cases = ranking.cases();
    let is_busy = |name: &str| cases.get(name).is_some_and(|case| !case.is_silent());
    let is_slow = |name: &str| ranking.is_origin(name) && cases[name].shift.slowness() > 0.0;
    let suspects = stretches.iter().map(|(&name, stretch)| {
        let mut suspect = ranking.suspect(name);
        let has_changed = suspect.score > 0.0;
        let callers: Vec<&str> = (callers.get(name).into_iter().flatten().copied())
            .filter(|caller| is_busy(name) && is_busy(caller))
            .collect();
        let slow: Vec<&str> = callers.iter().copied().filter(|caller| is_slow(caller)).collect();
        let agreement = slow.len() as f64 / callers.len().max(1) as f64;
        let unseen = UNSEEN * agreement * slow.iter().map(|caller| ranking.score(caller)).sum::<f64>();
        if unseen > suspect.score {
            suspect.evidence.push(format!(
                "{} of {name}'s {} callers slowed down ({}), as they would if time were lost before it",
                slow.len(), callers.len(), slow.join(", ")
            ));
        }
        let usage_rise = stretch.usage_rise(since);
        let odds = usage_rise.as_ref().map_or(0.0, |usage_rise| usage_rise.odds);
        suspect.score = suspect.score.max(unseen) * (1.0 + odds) + UNSEEN * odds;
        suspect.supported = has_changed && ranking.is_origin(name);
        if let Some(usage_rise) = usage_rise {
            let place = if has_changed { suspect.evidence.len() } else { 0 };
            suspect.evidence.insert(place, format!("{name}'s {usage_rise}"));
        }
        suspect
    });
    suspects.filter(|suspect| suspect.score > 0.0).collect()
}
