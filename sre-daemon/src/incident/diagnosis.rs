//! Who names the root cause: the memory, the model or the evidence.

use sre_model::{
    Action, ActionOutcome, Consultation, DiagnosedBy, Incident, Outage, Stage, Symptoms, name_of,
};

use super::postmortem;
use super::responder::{Active, Effect, Phase, Responder};
use crate::executors::Scene;

/// Below this confidence, the daemon watches before it acts.
const SURE: f64 = 0.5;
/// What is left of a model's confidence when its pick is supported, but not the likeliest.
const PARTIAL_AGREEMENT: f64 = 0.5;

impl Responder {
    /// The remedies that policy would consider on the root cause.
    pub fn possible_actions(&self, incident: &Incident, scene: Scene) -> Vec<Action> {
        let outage = self
            .active
            .get(&incident.id)
            .and_then(|active| scene.monitor.outage(active.outage));
        outage
            .map(|outage| self.possible_in(incident, &outage, scene))
            .unwrap_or_default()
    }

    fn possible_in(&self, incident: &Incident, outage: &Outage, scene: Scene) -> Vec<Action> {
        let Some(service) = scene.config.service(&incident.root_cause) else {
            return Vec::new();
        };
        self.judge(scene)
            .possible(service, outage)
            .iter()
            .map(|order| order.action())
            .collect()
    }

    pub(super) fn diagnose(
        &mut self,
        incident: &mut Incident,
        active: &mut Active,
        outage: &Outage,
        scene: Scene,
    ) {
        if scene.config.learning.enabled {
            let symptoms = Symptoms::new(
                &incident.triggers,
                &incident.root_cause,
                incident.overloaded,
            );
            let recollection = self.memory.recall(&symptoms, &incident.root_cause);
            incident.similar_cases = recollection.similar;
            active.advice.last = recollection.failed;
            let agrees = outage
                .suspects
                .first()
                .is_some_and(|suspect| suspect.supported)
                && outage.host_cause.is_none();
            let possible = self.possible_in(incident, outage, scene);
            if let Some(action) = recollection
                .worked
                .filter(|action| agrees && possible.contains(action))
            {
                active.advice.first = Some(action);
                let why = format!("{} worked on the same fault before", name_of(&action));
                return settle(incident, active, DiagnosedBy::Memory, &why, scene);
            }
        }
        if scene.config.llm.is_some() {
            self.effects.push(Effect::Consult(incident.id));
        } else {
            settle_by_evidence(incident, active, scene);
        }
    }

    pub fn model_answered(&mut self, id: u64, consultation: Consultation, scene: Scene) {
        let mut unused = Some(consultation);
        self.with_open(id, |this, incident, active| {
            if let (Phase::Diagnosing, Some(outage)) =
                (&active.phase, scene.monitor.outage(active.outage))
            {
                incident.model = unused.take();
                this.follow_evidence(incident, &outage, scene);
                this.weigh_answer(incident, active, &outage, scene);
            }
        });
        // The incident ended first. What the model said is still part of the record.
        if let (Some(consultation), Some(incident)) = (unused, self.incidents.get_mut(&id)) {
            incident.model = Some(consultation);
            self.effects.push(Effect::Save(id));
        }
        self.decide_now(id, scene);
    }

    fn weigh_answer(
        &mut self,
        incident: &mut Incident,
        active: &mut Active,
        outage: &Outage,
        scene: Scene,
    ) {
        let now = scene.now;
        let Some(consultation) = &mut incident.model else {
            return;
        };
        let Some(answer) = consultation.answer.clone() else {
            let text = format!(
                "The model gave no usable answer: {}",
                consultation.error.as_deref().unwrap_or_default()
            );
            incident.note(now.wall, Stage::Diagnosed, text);
            return settle_by_evidence(incident, active, scene);
        };
        let rank = outage
            .suspects
            .iter()
            .position(|suspect| suspect.supported && suspect.service == answer.root_cause);
        consultation.followed = rank.is_some();
        let Some(rank) = rank else {
            let text = format!(
                "The model blamed {}, which the evidence does not support; overruled",
                answer.root_cause
            );
            incident.note(now.wall, Stage::Diagnosed, text);
            return settle_by_evidence(incident, active, scene);
        };
        let confidence = answer.confidence * if rank == 0 { 1.0 } else { PARTIAL_AGREEMENT };
        incident.root_cause = answer.root_cause;
        self.name_deploy(incident, scene);
        active.advice.first = Some(answer.action);
        active.cautious = confidence < SURE;
        let why = format!(
            "it advises {}, with a confidence of {confidence:.2} after weighing",
            name_of(&answer.action)
        );
        settle(incident, active, DiagnosedBy::Llm, &why, scene);

        if answer.action == Action::Alert {
            self.alert(
                incident,
                "the model advises that a person looks at it",
                scene,
            );
        }
        if active.cautious || !answer.action.is_remedy() {
            let wait = scene.config.policy.verify;
            incident.attempt(now.wall, Action::Monitor, ActionOutcome::Done, None);
            incident.hold(now.wall, format!("Watching for {wait:?} before any action"));
            active.phase = Phase::Resting(now.steady + wait);
        }
    }

    pub fn narrated(&mut self, id: u64, narrative: String) {
        let Some(incident) = self
            .incidents
            .get_mut(&id)
            .filter(|incident| !incident.corrected)
        else {
            return;
        };
        incident.narrative = Some(narrative);
        incident.postmortem = Some(postmortem::write(incident));
        self.effects.push(Effect::Save(id));
    }
}

fn settle_by_evidence(incident: &mut Incident, active: &mut Active, scene: Scene) {
    let evidence = incident
        .suspects
        .first()
        .and_then(|suspect| suspect.evidence.first())
        .cloned();
    settle(
        incident,
        active,
        DiagnosedBy::Evidence,
        &evidence.unwrap_or_default(),
        scene,
    );
}

fn settle(incident: &mut Incident, active: &mut Active, by: DiagnosedBy, why: &str, scene: Scene) {
    incident.diagnosed_by = by;
    let source = match by {
        DiagnosedBy::Llm => "The model",
        DiagnosedBy::Evidence => "The evidence",
        DiagnosedBy::Memory => "The memory",
    };
    incident.note(
        scene.now.wall,
        Stage::Diagnosed,
        format!("{source} names {}: {why}", incident.root_cause),
    );
    active.phase = Phase::Deciding;
}
