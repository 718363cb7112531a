//! What is believed of an incident's root cause, from the evidence, the memory and the model.

use sre_model::{CAUSES, DiagnosedBy, Fact, Incident, Outage, Pattern, Stage};

use super::advice::Advice;
use crate::facts::Facts;
use crate::memory::{Memory, PastCases};
use crate::record;
use crate::saved::Starts;
use crate::wait::Waited;

#[derive(Debug, Default)]
pub struct Diagnosis {
    /// The model has been asked, and has not answered.
    pub asking: bool,
    pub advice: Advice,
    pub recalled: PastCases,
    recalled_for: Option<Pattern>,
    pub waited: Waited,
    /// The row of the cause that the incident shows.
    shown: Option<usize>,
}

impl Diagnosis {
    /// What the memory knows needs no model, nor does one that `follows` the first of a crowd.
    pub fn begin(
        incident: &mut Incident,
        outage: &Outage,
        starts: &Starts,
        (memory, follows): (&Memory, bool),
        facts: &Facts,
    ) -> Self {
        let mut diagnosis = Self::default();
        name_deploy(incident, starts, facts);
        diagnosis.recall(incident, outage, memory, facts);
        let is_planned = facts.planned_cause_of(outage.culprit()).is_some();
        let supported = !is_planned && outage.suspects.iter().any(|suspect| suspect.supported);
        if let Some(action) = diagnosis.recalled.worked.filter(|_| supported) {
            let why = format!("a {} cured the same fault before", action.in_words());
            record::diagnosed(incident, DiagnosedBy::Memory, &why, facts);
        } else if facts.rules.has_model && !follows && !is_planned {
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
        (incident.patterns, incident.doubted_seconds, incident.stacks) = Default::default();
        record::describe(incident, outage, facts);
        let text = format!(
            "The evidence now points to {}: {}",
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
        let (evidence, now, waited) = (&outage.evidence, facts.now, &mut self.waited);
        waited.observe(evidence, &incident.root_cause, now);
        let lasted = waited.lasted(evidence, now).as_secs_f64();
        if evidence.fresh && !evidence.is_gone() && lasted > 0.0 {
            incident.doubted_seconds = Some(lasted.max(incident.doubted_seconds.unwrap_or(0.0)));
        }
        let is_warning = evidence.has_any(&[Fact::OnlyWarning, Fact::Foreseen]);
        if !evidence.fresh && !is_warning && evidence.remote.is_none() {
            return;
        }
        // As trouble ends it looks like many things, and a new process has none of the evidence. So
        // a weaker cause takes the place of a stronger one only once it has lasted.
        let place = waited.cause.map(|it| it.0);
        let has_lasted =
            waited.steady(now) > facts.rules.policy.patience && !evidence.has(Fact::Fading);
        // What goes on after a planned stop has another cause.
        let was_planned = self.shown.is_some_and(|it| {
            matches!(
                CAUSES[it].needs,
                [Fact::StoppedOnPurpose | Fact::StartedOnPurpose]
            )
        });
        let stands = self.shown.is_none()
            || was_planned
            || place <= self.shown
            || has_lasted
            || evidence.remote.is_some();
        if stands && incident.remedies().all(|it| !it.action.is_disruptive()) {
            self.shown = place;
            record::describe(incident, outage, facts);
        }
        self.recall(incident, outage, memory, facts);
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
