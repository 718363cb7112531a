//! What earlier incidents say of a new one.

use std::collections::BTreeMap;
use std::time::Duration;

use sre_model::constants::{ALIKE, CITED, PRECEDENT_LASTS, SEARCHED, SETTLE};
use sre_model::{
    Action, Case, Incident, Now, Pattern, Proof, RemedyRecord, Symptoms, Verdict, between,
};

#[derive(Debug, Default)]
pub struct Memory {
    cases: BTreeMap<u64, Case>,
}

#[derive(Clone, Debug, Default)]
pub struct PastCases {
    /// The likest first.
    pub similar: Vec<u64>,
    /// What worked, the last time that it was tried on the same fault.
    pub worked: Option<Action>,
    /// What failed, the last time that it was tried on the same fault.
    pub failed: Vec<Action>,
    /// What worked the last time, and has cured this fault after it had proved to last.
    pub cured: Vec<Action>,
    /// The longest that this pattern has lasted before it passed by itself.
    pub passed_after: Duration,
    /// Of each remedy on this service, whatever the fault.
    pub record: Vec<RemedyRecord>,
}

impl Memory {
    /// Replaces an earlier version of the case.
    pub fn keep(&mut self, case: Case) {
        self.cases.insert(case.id, case);
    }

    pub fn case(&self, id: u64) -> Option<&Case> {
        self.cases.get(&id)
    }

    /// Oldest first.
    pub fn cases(&self) -> impl DoubleEndedIterator<Item = &Case> {
        self.cases.values()
    }

    /// Another culprit's case is only cited, however alike it looks from the callers' side.
    pub fn recall(&self, incident: &Incident, pattern: Pattern, now: Now) -> PastCases {
        let culprit = &incident.root_cause;
        let symptoms = Symptoms::new(&incident.triggers, culprit, incident.overloaded);
        let latest = || self.cases().rev().take(SEARCHED);
        let same_fault =
            |case: &Case| case.root_cause == *culprit && case.patterns.contains(&pattern);
        let is_recent = |case: &Case| {
            (case.closed_at).is_some_and(|at| between(at, now.wall) < PRECEDENT_LASTS)
        };
        let mut similar: Vec<(f64, u64)> = latest()
            .map(|case| {
                (
                    f64::from(same_fault(case)) + case.symptoms.likeness(&symptoms),
                    case.id,
                )
            })
            .filter(|&(likeness, _)| likeness >= ALIKE)
            .collect();
        similar.sort_by(|a, b| b.0.total_cmp(&a.0));
        // What any trouble followed at once may not have passed, so it teaches no patience. A wait
        // is carried on only for the same kind of cause, since that brings a restart nearer.
        let mut next_opened = incident.opened_at;
        let passed = latest()
            .filter(|case| case.root_cause == *culprit)
            .filter(|case| {
                let Some((opened, closed)) = case.span() else {
                    return false;
                };
                let calm = between(closed, std::mem::replace(&mut next_opened, opened));
                calm >= SETTLE && same_fault(case) && is_recent(case)
            });
        let passed = passed.filter_map(|case| Duration::try_from_secs_f64(case.passed_after?).ok());
        let mut past = PastCases {
            similar: similar.iter().take(CITED).map(|it| it.1).collect(),
            passed_after: passed.max().unwrap_or_default(),
            record: record(latest().filter(|case| case.root_cause == *culprit)),
            ..PastCases::default()
        };

        // Once such symptoms have misled, what came before counts no more.
        let misled = |case: &Case| match same_fault(case) {
            true => case.verdict == Some(Verdict::FalsePositive),
            false => case.mistaken && case.symptoms.likeness(&symptoms) >= ALIKE,
        };
        for case in latest()
            .take_while(|case| !misled(case))
            .filter(|case| same_fault(case))
        {
            past.add(case, is_recent(case));
        }
        past
    }
}

fn record<'a>(cases: impl Iterator<Item = &'a Case>) -> Vec<RemedyRecord> {
    let mut counts: BTreeMap<_, (u64, u64)> = BTreeMap::new();
    for tried in cases.flat_map(|case| &case.remedies) {
        let count = counts.entry((&tried.service, tried.action)).or_default();
        *count = (count.0 + 1, count.1 + u64::from(tried.worked));
    }
    let record = |((service, action), (tried, worked)): ((&String, _), _)| RemedyRecord {
        service: service.clone(),
        action,
        tried,
        worked,
    };
    counts.into_iter().map(record).collect()
}

impl PastCases {
    /// Takes the cases of the same fault, newest first. A cure after a shortened wait sets no new
    /// precedent, since the trouble had less time to pass by itself.
    fn add(&mut self, case: &Case, is_recent: bool) {
        let own = || {
            case.remedies
                .iter()
                .filter(|it| it.service == case.root_cause && !it.is_unproven)
        };
        for tried in own() {
            let action = tried.action;
            let is_known = self.worked == Some(action) || self.cured.contains(&action);
            if self.failed.contains(&action) {
                continue;
            } else if tried.worked {
                self.worked.get_or_insert(action);
                self.cured
                    .extend((is_recent && tried.proof == Some(Proof::Lasted)).then_some(action));
            } else if !is_known && !own().any(|other| other.action == action && other.worked) {
                self.failed.push(action);
            }
        }
    }
}
