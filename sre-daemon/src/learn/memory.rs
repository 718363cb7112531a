use std::collections::BTreeMap;

use sre_model::{Action, Case, RemedyRecord, Symptoms, Verdict};

const CITED: usize = 3;
/// A case is cited when it shares this much of the symptoms, or is the same fault.
const ALIKE: f64 = 0.5;

#[derive(Default)]
pub struct Memory {
    cases: BTreeMap<u64, Case>,
}

#[derive(Clone, Debug, Default)]
pub struct Recollection {
    /// The likest first.
    pub similar: Vec<u64>,
    /// What worked, the last time that it was tried on the same fault.
    pub worked: Option<Action>,
    /// What failed, the last time that it was tried on the same fault.
    pub failed: Vec<Action>,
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

    /// The same fault is the same culprit with the same main symptom. Another
    /// culprit's case is only cited, however alike it looks from the callers' side.
    pub fn recall(&self, symptoms: &Symptoms, culprit: &str) -> Recollection {
        let same_fault =
            |case: &Case| case.root_cause == culprit && case.symptoms.main() == symptoms.main();
        let mut similar: Vec<_> = (self.cases())
            .map(|case| {
                (
                    f64::from(same_fault(case)) + case.symptoms.likeness(symptoms),
                    case,
                )
            })
            .filter(|(likeness, _)| *likeness >= ALIKE)
            .collect();
        similar.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.id.cmp(&a.1.id)));

        let mut recollection = Recollection::default();
        let mut judged = Vec::new();
        for case in self.cases().rev() {
            // A person said that such symptoms misled. What came before counts no more.
            let misled =
                case.mistaken && !same_fault(case) && case.symptoms.likeness(symptoms) >= ALIKE;
            if misled || (same_fault(case) && case.verdict == Some(Verdict::FalsePositive)) {
                break;
            }
            if !same_fault(case) {
                continue;
            }
            for tried in case
                .remedies
                .iter()
                .filter(|tried| tried.service == culprit)
            {
                if judged.contains(&tried.action) {
                    continue;
                }
                judged.push(tried.action);
                if case.remedies.iter().any(|other| {
                    other.action == tried.action && other.service == culprit && other.worked
                }) {
                    recollection.worked.get_or_insert(tried.action);
                } else {
                    recollection.failed.push(tried.action);
                }
            }
        }
        recollection.similar = similar
            .iter()
            .take(CITED)
            .map(|(_, case)| case.id)
            .collect();
        recollection
    }

    pub fn remedies(&self) -> Vec<RemedyRecord> {
        let mut counts: BTreeMap<_, (u64, u64)> = BTreeMap::new();
        for tried in self.cases().flat_map(|case| &case.remedies) {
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
}
