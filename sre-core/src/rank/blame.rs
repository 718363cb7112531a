//! Passes blame down the call graph.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::case::Case;
use super::evidence::evidence;
use super::explain::{Symptom, dependencies, symptoms};
use crate::Suspect;
use crate::graph::Graph;

/// Callees that account for less than this share of a symptom take none of its blame, and those
/// that leave less than this share take all of it.
const NEGLIGIBLE: f64 = 0.25;
/// A service keeps this share of the blame that it passes on, which orders the victims.
const RESIDUE: f64 = 0.05;

#[derive(Debug, Default)]
struct Node {
    /// The blame for its own symptoms.
    weight: f64,
    /// The share of its blame that goes to each callee.
    passes: BTreeMap<String, f64>,
    score: f64,
}

impl Node {
    fn new(case: &Case, symptoms: &[Symptom]) -> Self {
        let strength: f64 = symptoms.iter().map(|symptom| symptom.strength).sum();
        let mut passes: BTreeMap<String, f64> = BTreeMap::new();
        for symptom in symptoms {
            let explained: f64 = symptom.causes.values().sum();
            let passed = ((explained - NEGLIGIBLE) / (1.0 - 2.0 * NEGLIGIBLE)).min(1.0);
            for (&callee, share) in symptom.causes.iter().filter(|_| passed > 0.0) {
                *passes.entry(callee.to_owned()).or_default() +=
                    symptom.strength / strength * passed * share / explained;
            }
        }
        // Of two equally unusual changes, the one that did more harm is likelier the one in question.
        let reach = (2.0 + case.shift.harm()).log10();
        Self {
            weight: strength * reach * case.timeliness,
            passes,
            score: 0.0,
        }
    }

    fn kept(&self) -> f64 {
        (1.0 - self.passes.values().sum::<f64>()).max(0.0)
    }
}

pub struct Ranking<'a> {
    cases: BTreeMap<String, Case>,
    graph: &'a Graph,
    nodes: BTreeMap<String, Node>,
}

impl<'a> Ranking<'a> {
    pub fn new(cases: BTreeMap<String, Case>, graph: &'a Graph) -> Self {
        let nodes = cases.iter().map(|(name, case)| {
            let symptoms = symptoms(case, &dependencies(name, &cases, graph));
            (name.clone(), Node::new(case, &symptoms))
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

    /// Orders the services so that blame flows forward, and cuts each cycle just after its
    /// likeliest origin: the member whose own time rose most, or else the first to suffer.
    fn callers_first(&mut self) -> Vec<String> {
        loop {
            match self.sort() {
                Ok(order) => return order,
                Err(cycle) => {
                    let origin = (0..cycle.len()).max_by_key(|&at| self.origin_key(&cycle[at]));
                    let at = origin.unwrap_or(0);
                    if let Some(node) = self.nodes.get_mut(&cycle[at]) {
                        node.passes.remove(&cycle[(at + 1) % cycle.len()]);
                    }
                }
            }
        }
    }

    fn origin_key(&self, name: &str) -> (u64, Reverse<u64>, u64) {
        let case = &self.cases[name];
        let own = case.own.filter(|own| own.is_significant());
        let harm = case.tail_rise_ms().unwrap_or(0.0) + case.shift.extra_failures();
        (
            own.map_or(0, |own| own.rise() as u64),
            Reverse(case.onset.unwrap_or(u64::MAX)),
            harm as u64,
        )
    }

    /// A topological order, or a cycle that prevents one.
    fn sort(&self) -> Result<Vec<String>, Vec<String>> {
        let mut finished: BTreeMap<&str, bool> = BTreeMap::new();
        let mut order: Vec<String> = Vec::new();
        for (start, node) in &self.nodes {
            if finished.contains_key(start.as_str()) {
                continue;
            }
            finished.insert(start, false);
            let mut path = vec![(start, node.passes.keys())];
            while let Some((name, callees)) = path.last_mut() {
                let Some(callee) = callees.next() else {
                    finished.insert(name, true);
                    order.push(name.clone());
                    path.pop();
                    continue;
                };
                match (finished.get(callee.as_str()), self.nodes.get(callee)) {
                    (Some(false), _) => {
                        let names = path.iter().map(|(name, _)| *name);
                        return Err(names.skip_while(|&name| name != callee).cloned().collect());
                    }
                    (None, Some(node)) => {
                        finished.insert(callee, false);
                        path.push((callee, node.passes.keys()));
                    }
                    _ => {}
                }
            }
        }
        order.reverse();
        Ok(order)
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

    pub fn cases(&self) -> &BTreeMap<String, Case> {
        &self.cases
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

    /// It gets far more requests than usual, and suffers in the way that this would cause.
    pub fn is_overloaded(&self, name: &str) -> bool {
        (self.cases.get(name))
            .is_some_and(|case| case.surge.is_some() && case.is_slow() && !case.down)
    }

    pub fn suspect(&self, name: &str) -> Suspect {
        let known = self.cases.get(name);
        Suspect {
            service: name.to_owned(),
            score: self.nodes.get(name).map_or(0.0, |node| node.score),
            evidence: known.map_or_else(Vec::new, |_| evidence(name, &self.cases, self.graph)),
            supported: false,
        }
    }

    /// Every service with any blame, likeliest first.
    pub fn suspects(&self) -> Vec<Suspect> {
        let blamed = self.nodes.iter().filter(|(_, node)| node.score > 0.0);
        let mut suspects: Vec<Suspect> = blamed.map(|(name, _)| self.suspect(name)).collect();
        suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
        suspects
    }
}
