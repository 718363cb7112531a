//! What is believed of an incident's root cause, from the evidence, the memory and the model.

use std::time::Duration;

use jiff::Timestamp;
use sre_model::{CauseKind, DiagnosedBy, Disruption, Harm, Incident, Now, Outage, Pattern, Stage};

use super::advice::Advice;
use crate::facts::Facts;
use crate::memory::{Memory, Recollection};
use crate::saved::Starts;
use crate::{cause, proof, record};

#[derive(Debug, Default)]
pub struct Diagnosis {
    /// The model has been asked, and has not answered.
    pub asking: bool,
    pub advice: Advice,
    pub recalled: Recollection,
    recalled_for: Option<Pattern>,
    /// The last time that anything spoke against a restart.
    doubted_at: Option<Timestamp>,
    /// The present kind of cause, and since when it has been that.
    cause: Option<(CauseKind, Timestamp)>,
}

impl Diagnosis {
    /// What the memory knows needs no model.
    pub fn begin(
        incident: &mut Incident,
        outage: &Outage,
        starts: &Starts,
        memory: &Memory,
        facts: &Facts,
    ) -> Self {
        let mut diagnosis = Self::default();
        name_deploy(incident, starts, facts);
        diagnosis.recall(incident, outage, memory, facts);
        let supported = outage.suspects.iter().any(|suspect| suspect.supported);
        if let Some(action) = diagnosis.recalled.worked.filter(|_| supported) {
            let why = format!("{} worked on the same fault before", action.name());
            record::diagnosed(incident, DiagnosedBy::Memory, &why, facts);
        } else if facts.rules.has_model {
            diagnosis.asking = true;
        } else {
            let why = incident.cause.summary.clone();
            record::diagnosed(incident, DiagnosedBy::Evidence, &why, facts);
        }
        diagnosis
    }

    /// The blame has moved within its outage.
    pub fn revise(
        &mut self,
        incident: &mut Incident,
        outage: &Outage,
        starts: &Starts,
        facts: &Facts,
    ) {
        (incident.root_cause, incident.after_deploy) = (outage.culprit().into(), false);
        (incident.patterns, incident.doubted_seconds) = Default::default();
        record::describe(incident, outage, facts);
        let text = format!(
            "The evidence now names {}: {}",
            incident.root_cause, incident.cause.summary
        );
        incident.note(facts.now.wall, Stage::Diagnosed, text);
        name_deploy(incident, starts, facts);
        *self = Self {
            asking: self.asking,
            ..Self::default()
        };
    }

    pub fn weigh(
        &mut self,
        incident: &mut Incident,
        outage: &Outage,
        memory: &Memory,
        facts: &Facts,
    ) {
        let (evidence, kind) = (&outage.evidence, cause::kind(&outage.evidence));
        self.cause = self
            .cause
            .filter(|it| it.0 == kind)
            .or(Some((kind, facts.now.steady)));
        if proof::doubt(Disruption::Restarts, evidence, facts.rules).is_some_and(|it| it.refutes())
        {
            self.doubted_at = Some(facts.now.steady);
        } else if evidence.fresh && !evidence.condition.is_gone() {
            let lasted = evidence.lasted.min(self.undoubted(facts.now)).as_secs_f64();
            incident.doubted_seconds = Some(lasted.max(incident.doubted_seconds.unwrap_or(0.0)));
        }
        if evidence.fresh || evidence.harm == Harm::Warning || evidence.remote.is_some() {
            self.recall(incident, outage, memory, facts);
            // A new process has none of the evidence, whoever has started it.
            let is_deployed = || {
                incident
                    .timeline
                    .iter()
                    .any(|it| it.stage == Stage::Deploy && it.at > incident.opened_at)
            };
            if incident.remedies().all(|it| !it.action.is_disruptive())
                && !(kind == CauseKind::Unknown && is_deployed())
            {
                record::describe(incident, outage, facts);
            }
        }
    }

    /// The patience begins anew.
    pub fn doubt(&mut self, now: Now) {
        (self.doubted_at, self.cause) = (Some(now.steady), None);
    }

    pub fn steady(&self, now: Now) -> Duration {
        self.cause
            .map_or(Duration::ZERO, |(_, since)| now.since(since))
    }

    pub fn undoubted(&self, now: Now) -> Duration {
        self.doubted_at.map_or(Duration::MAX, |at| now.since(at))
    }

    fn recall(&mut self, incident: &mut Incident, outage: &Outage, memory: &Memory, facts: &Facts) {
        let pattern = record::pattern(outage);
        if facts.rules.learning && self.recalled_for.replace(pattern) != Some(pattern) {
            self.recalled = memory.recall(incident, pattern, facts.now);
            if incident.similar_cases.is_empty() {
                incident.similar_cases.clone_from(&self.recalled.similar);
            }
        }
    }
}

fn name_deploy(incident: &mut Incident, starts: &Starts, facts: &Facts) {
    if let Some(age) = starts.recent_deploy(&incident.root_cause, facts) {
        incident.after_deploy = true;
        let text = format!(
            "{} was deployed {} s earlier",
            incident.root_cause,
            age.as_secs()
        );
        incident.note(incident.opened_at, Stage::Deploy, text);
    }
}
