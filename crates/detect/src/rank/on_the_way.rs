//! Time that a request spends before a callee's own timer starts, on the way or waiting for a CPU,
//! looks like the callers' own. This asks how well one such fault would explain all that changed.

use std::collections::{BTreeMap, BTreeSet};

use sre_model::constants::UNSEEN;
use sre_model::{Tick, weighted_mean};

use super::Ranking;
use super::comparison::Change;
use super::stretch::Stretch;
use crate::graph::Graph;

pub type Callers<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// By service, how far its requests fell short of their usual share of its callers', in deviations.
pub fn shortfalls<'a>(
    callers: &Callers<'a>,
    before: &[Tick],
    during: &[Tick],
) -> BTreeMap<&'a str, f64> {
    let shortfall = |name: &str, callers: &BTreeSet<&str>| {
        let counts = |tick: &Tick| {
            let requests = |name: &str| tick.services.get(name)?.figures.requests;
            let sent: f64 = callers.iter().filter_map(|it| requests(it)).sum();
            Some((requests(name)? / sent, sent)).filter(|_| sent > 0.0)
        };
        let sent: f64 = during.iter().filter_map(counts).map(|it| it.1).sum();
        let usual = weighted_mean(before.iter().filter_map(counts))?;
        let by_chance = (usual / sent).sqrt();
        let now = weighted_mean(during.iter().filter_map(counts));
        let change = Change::in_level(
            before.iter().filter_map(counts).map(|it| it.0),
            now,
            by_chance,
        )?;
        let fall = Change {
            value: change.usual?,
            usual: now,
            ..change
        };
        fall.is_significant().then(|| fall.score())
    };
    let known = callers
        .iter()
        .filter_map(|(&name, its)| Some((name, shortfall(name, its)?)));
    known.collect()
}

pub struct Scene<'a> {
    pub ranking: &'a Ranking<'a>,
    pub graph: &'a Graph,
    pub callers: &'a Callers<'a>,
    pub stretches: &'a BTreeMap<&'a str, Stretch<'a>>,
    pub shortfalls: &'a BTreeMap<&'a str, f64>,
}

impl Scene<'_> {
    /// The score of a fault on the way to `name`, and what speaks for it. One slow caller is likelier
    /// to be at fault itself. Each further one would be a coincidence, as would the fall in its requests.
    pub fn suspicion(&self, name: &str) -> Option<(f64, Vec<String>)> {
        let (ranking, cases) = (self.ranking, self.ranking.cases());
        let is_busy = |name: &str| cases.get(name).is_some_and(|it| !it.is_silent());
        let callers = Vec::from_iter(
            self.callers
                .get(name)?
                .iter()
                .copied()
                .filter(|it| is_busy(it)),
        );
        let suffers =
            |caller: &&str| cases[*caller].shift.slowness() > 0.0 && self.can_reach(name, caller);
        let (slow, explained): (Vec<&str>, Vec<&str>) =
            (callers.iter().copied().filter(suffers)).partition(|it| ranking.is_origin(it));
        let worst = *slow
            .iter()
            .max_by(|a, b| ranking.score(a).total_cmp(&ranking.score(b)))?;
        (is_busy(name) || self.shortfalls.contains_key(name)).then_some(())?;

        // A caller that is slow through another callee speaks neither for it nor against it.
        let agreement = (slow.len() as f64 + explained.len() as f64 / 2.0) / callers.len() as f64;
        let others = slow.iter().filter(|it| **it != worst);
        let coincidence: f64 = others.map(|it| self.surprise(it, worst)).sum();
        let shortfall = self.own_shortfall(name, worst);
        let blame: f64 = slow.iter().map(|it| ranking.score(it)).sum();
        let mut evidence = vec![format!(
            "{} of {name}'s {} callers slowed down ({}), as they would if time were lost before it",
            slow.len(),
            callers.len(),
            slow.join(", ")
        )];
        evidence.extend(
            (shortfall > 0.0).then(|| format!("fewer of its callers' requests reach {name}")),
        );
        let odds = agreement * (1.0 + agreement * coincidence + shortfall);
        Some((UNSEEN * odds * blame, evidence))
    }

    /// What most of a caller's requests never call can't have slowed most of them.
    fn can_reach(&self, name: &str, caller: &str) -> bool {
        let (Some(callee), Some(caller)) = (self.stretches.get(name), self.stretches.get(caller))
        else {
            return false;
        };
        !caller.has_slowed_throughout() || 2.0 * callee.usual_requests() >= caller.usual_requests()
    }

    /// How unlikely it is that `other` would slow down as well, if `worst` were at fault itself.
    fn surprise(&self, other: &str, worst: &str) -> f64 {
        let (cases, calls) = (self.ranking.cases(), |a: &str, b: &str| {
            self.graph.below(a).contains(b)
        });
        let (shift, timeliness) = (cases[other].shift, cases[other].timeliness);
        // A slowdown may grow on its way up, and percentiles don't add up at all.
        let explains_little = |upper: &str, lower: &str| {
            cases[upper].shift.mean.is_some() || !self.can_reach(lower, upper)
        };
        let odds = match (calls(other, worst), calls(worst, other)) {
            (false, false) => {
                (shift.mean.iter().chain(&shift.tail).map(Change::excess)).fold(0.0, f64::max)
            }
            (true, _) => shift.slowness() * f64::from(explains_little(other, worst)),
            (_, true) => shift.slowness() * f64::from(explains_little(worst, other)),
        };
        odds * timeliness
    }

    /// A caller in trouble of its own makes fewer calls to all of its callees.
    fn own_shortfall(&self, name: &str, caller: &str) -> f64 {
        let of = |name: &str| self.shortfalls.get(name).copied().unwrap_or(0.0);
        let siblings = self.graph.all_callees(caller).filter(|it| *it != name);
        let of_siblings = weighted_mean(siblings.map(|it| (of(it), 1.0)));
        // With no other callee to compare, it tells half as much.
        (of(name) - of_siblings.unwrap_or(of(name) / 2.0)).max(0.0)
    }
}
