//! Passes blame down the call graph.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sre_model::Suspect;
use sre_model::constants::{NEGLIGIBLE, RESIDUE};

use super::comparison::Comparison;
use super::evidence::evidence;
use super::explain::{Degradation, Harm, degradations, dependencies};
use super::order::{Edges, downstream};
use crate::graph::Graph;

/// The most harm that any one service suffers. That is usually an entry point, where harm adds up.
#[derive(Clone, Copy)]
struct Worst {
    seconds: f64,
    failures: f64,
}

impl Worst {
    fn among(cases: &BTreeMap<String, Comparison>) -> Self {
        let most = |harm: fn(&Comparison) -> f64| cases.values().map(harm).fold(0.0, f64::max);
        Self {
            seconds: most(|case| case.shift.extra_seconds() + case.seconds_in_transit()),
            failures: most(|case| case.shift.extra_failures()),
        }
    }

    /// A change counts by how much of the worst harm it can account for, so that a rarely called
    /// service doesn't lead by being unusual. The root allows for harm that grows on its way up.
    fn reach(self, harm: Harm) -> f64 {
        let (own, worst) = match harm {
            Harm::Seconds(own) => (own, self.seconds),
            Harm::Failures(own) => (own, self.failures),
        };
        (2.0 + worst).log10() * ((1.0 + own) / (1.0 + worst)).sqrt()
    }
}

#[derive(Debug, Default)]
struct Node {
    /// The blame for its own symptoms.
    weight: f64,
    /// The share of its blame that goes to each callee.
    passes: BTreeMap<String, f64>,
    score: f64,
}

impl Node {
    fn new(case: &Comparison, degradations: &[Degradation], worst: Worst) -> Self {
        let strength: f64 = degradations
            .iter()
            .map(|degradation| degradation.strength)
            .sum();
        let mut passes: BTreeMap<String, f64> = BTreeMap::new();
        for degradation in degradations {
            let explained: f64 = degradation.causes.values().sum();
            let passed = ((explained - NEGLIGIBLE) / (1.0 - 2.0 * NEGLIGIBLE)).min(1.0);
            for (&callee, share) in degradation.causes.iter().filter(|_| passed > 0.0) {
                *passes.entry(callee.to_owned()).or_default() +=
                    degradation.strength / strength * passed * share / explained;
            }
        }
        let weights = (degradations.iter())
            .map(|degradation| degradation.strength * worst.reach(degradation.harm));
        Self {
            weight: weights.sum::<f64>() * case.timeliness,
            passes,
            score: 0.0,
        }
    }

    fn kept(&self) -> f64 {
        (1.0 - self.passes.values().sum::<f64>()).max(0.0)
    }
}

pub struct Ranking<'a> {
    cases: BTreeMap<String, Comparison>,
    graph: &'a Graph,
    nodes: BTreeMap<String, Node>,
}

impl<'a> Ranking<'a> {
    pub fn new(cases: BTreeMap<String, Comparison>, graph: &'a Graph) -> Self {
        let worst = Worst::among(&cases);
        let nodes = cases.iter().map(|(name, case)| {
            let degradations = degradations(case, &dependencies(name, &cases, graph));
            (name.clone(), Node::new(case, &degradations, worst))
        });
        let nodes = nodes.collect();
        let mut ranking = Self {
            cases,
            graph,
            nodes,
        };
        let order = ranking.callers_first();
        ranking.pass_blame(&order);
        ranking
    }

    /// Orders the services so that blame flows forward. Services that blame each other in a circle
    /// are made to point toward the likeliest origin among them.
    fn callers_first(&mut self) -> Vec<String> {
        let edges: Edges = (self.nodes.iter())
            .map(|(name, node)| {
                (
                    name.as_str(),
                    node.passes.keys().map(String::as_str).collect(),
                )
            })
            .collect();
        let order: Vec<String> = (downstream(&edges, |name| self.origin_key(name)).into_iter())
            .map(str::to_owned)
            .collect();
        let places: BTreeMap<&String, usize> = order.iter().zip(0..).collect();
        for (name, node) in &mut self.nodes {
            let before: f64 = node.passes.values().sum();
            node.passes
                .retain(|callee, _| places[callee] > places[name]);
            let after: f64 = node.passes.values().sum();
            node.passes
                .values_mut()
                .for_each(|share| *share *= before / after);
        }
        order
    }

    /// The one whose own time rose most, or else the first to suffer, or else the worst hit.
    fn origin_key(&self, name: &str) -> (u64, Reverse<u64>, u64) {
        let Some(case) = self.cases.get(name) else {
            return (0, Reverse(u64::MAX), 0);
        };
        let own = case.own.filter(|own| own.is_significant());
        let harm = case.tail_rise_ms().unwrap_or(0.0) + case.shift.extra_failures();
        (
            own.map_or(0, |own| own.rise() as u64),
            Reverse(case.onset.unwrap_or(u64::MAX)),
            harm as u64,
        )
    }

    fn pass_blame(&mut self, order: &[String]) {
        let mut inherited: BTreeMap<String, f64> = BTreeMap::new();
        for name in order {
            let Some(node) = self.nodes.get_mut(name) else {
                continue;
            };
            let blame = node.weight + inherited.get(name).unwrap_or(&0.0);
            node.score = blame * node.kept().max(RESIDUE);
            for (callee, share) in &node.passes {
                *inherited.entry(callee.clone()).or_default() += blame * share;
            }
        }
    }

    pub fn cases(&self) -> &BTreeMap<String, Comparison> {
        &self.cases
    }

    pub fn comparison(&self, name: &str) -> Option<&Comparison> {
        self.cases.get(name)
    }

    /// Whether callees account for less than half of the service's trouble.
    pub fn is_origin(&self, name: &str) -> bool {
        self.nodes.get(name).is_none_or(|node| node.kept() > 0.5)
    }

    /// Where most of the service's blame ends up.
    pub fn origin_of<'b>(&'b self, mut name: &'b str) -> &'b str {
        while !self.is_origin(name) {
            let passes = self.nodes[name].passes.iter();
            match passes.max_by(|a, b| a.1.total_cmp(b.1)) {
                Some((callee, _)) => name = callee,
                None => break,
            }
        }
        name
    }

    pub fn score(&self, name: &str) -> f64 {
        self.nodes.get(name).map_or(0.0, |node| node.score)
    }

    pub fn suspect(&self, name: &str) -> Suspect {
        let known = self.cases.get(name);
        Suspect {
            service: name.to_owned(),
            score: self.score(name),
            evidence: known.map_or_else(Vec::new, |_| evidence(name, &self.cases, self.graph)),
            supported: false,
        }
    }

    /// The most blamed of `names`, likeliest first.
    pub fn likeliest<'b>(
        &self,
        names: impl IntoIterator<Item = &'b str>,
        most: usize,
    ) -> Vec<Suspect> {
        let mut blamed: Vec<(&str, f64)> = (names.into_iter())
            .filter_map(|name| Some((name, self.nodes.get(name)?.score)))
            .filter(|&(_, score)| score > 0.0)
            .collect();
        blamed.sort_by(|a, b| b.1.total_cmp(&a.1));
        (blamed.iter().take(most).map(|(name, _)| self.suspect(name))).collect()
    }
}
