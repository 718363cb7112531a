//! What is known of an outage's likeliest culprit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::{Fact, Implication, Symptom};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// Each with its detail, such as a callee's name, which is only ever shown.
    pub facts: BTreeMap<Fact, String>,
    /// What is wrong with it at present.
    pub symptoms: BTreeSet<Symptom>,
    /// The user's rules that fire.
    pub rules: Vec<String>,
    /// Set if it runs on another host. Policy fills it in.
    pub remote: Option<crate::Remote>,
    /// From the first sign of trouble that is its own to the latest.
    pub lasted: Duration,
    /// Since the latest, which is long only for a drained replica.
    pub unseen_for: Duration,
    /// Since the first sign. None if no request suffers.
    pub age: Option<Duration>,
    /// It showed in the latest ticks.
    pub fresh: bool,
    /// How many services and outside callees lie behind it.
    pub depth: usize,
}

impl Evidence {
    pub fn add(&mut self, fact: Fact, holds: bool) {
        self.add_detail(fact, holds.then_some(""));
    }

    /// The fact holds if there is a detail. The first detail stays.
    pub fn add_detail(&mut self, fact: Fact, detail: Option<impl ToString>) {
        if let Some(detail) = detail {
            self.facts.entry(fact).or_insert(detail.to_string());
        }
    }

    pub fn has(&self, fact: Fact) -> bool {
        self.facts.contains_key(&fact)
    }

    pub fn has_any(&self, facts: &[Fact]) -> bool {
        facts.iter().any(|&fact| self.has(fact))
    }

    pub fn is_gone(&self) -> bool {
        self.has(Fact::Gone)
    }

    /// The first fact that has one of these bearings.
    pub fn first(&self, bearings: &[Implication]) -> Option<Fact> {
        (self.facts.keys().copied()).find(|fact| bearings.contains(&fact.row().implication))
    }

    pub fn sentence(&self, fact: Fact, name: &str) -> String {
        let detail = self.facts.get(&fact).map_or("", String::as_str);
        let parts = fact.row().words.split("{detail}");
        Vec::from_iter(parts.map(|part| part.replace("{name}", name))).join(detail)
    }
}
