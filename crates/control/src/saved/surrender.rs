//! An unresolved incident whose fault is still there. It keeps that fault from opening another.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::{Incident, Symptom, Symptoms, Trigger};

use crate::facts::Facts;

const EXPIRES_AFTER: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Surrender {
    pub incident: u64,
    pub root_cause: String,
    pub triggers: Vec<Trigger>,
    since: Option<Timestamp>,
    /// Its process ran when it was given up.
    #[serde(default)]
    was_alive: bool,
}

pub enum Review {
    Stands,
    /// The service is well again.
    Over,
    /// The service fails in a way in which it did not before.
    NewFault,
    Expired,
}

impl Surrender {
    pub fn new(incident: &Incident, facts: &Facts) -> Self {
        let outage = facts.outage_of(&incident.root_cause);
        // What its own restarts stirred up is among the outage's triggers, and is no part of the fault.
        let of_the_fault = |trigger: &&Trigger| {
            let symptom = Symptom::of(trigger);
            outage.is_some_and(|it| symptom.is_some_and(|own| it.evidence.symptoms.contains(&own)))
        };
        let latest = outage
            .iter()
            .flat_map(|it| &it.triggers)
            .filter(of_the_fault);
        Self {
            incident: incident.id,
            root_cause: incident.root_cause.clone(),
            triggers: incident.triggers.iter().chain(latest).cloned().collect(),
            since: Some(facts.now.steady),
            was_alive: outage.is_some_and(|it| !it.evidence.condition.is_gone()),
        }
    }

    pub fn review(&mut self, facts: &Facts) -> Review {
        let since = *self.since.get_or_insert(facts.now.steady);
        let Some(outage) = facts.outage_of(&self.root_cause) else {
            return match facts.is_in_trouble(&self.root_cause) {
                true => Review::Stands,
                false => Review::Over,
            };
        };
        let evidence = &outage.evidence;
        let known: BTreeSet<Symptom> = Symptoms::new(&self.triggers, &self.root_cause, true).own;
        let has_died = self.was_alive && evidence.condition.is_gone();
        if evidence.fresh && (has_died || !evidence.symptoms.is_subset(&known)) {
            Review::NewFault
        } else if facts.now.since(since) >= EXPIRES_AFTER {
            Review::Expired
        } else {
            Review::Stands
        }
    }
}
