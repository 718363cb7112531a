//! Gives a new outage its incident.

use std::collections::BTreeMap;

use sre_model::{DiagnosedBy, Incident, Outage, Stage, State};

use super::postmortem;
use super::responder::{Active, Effect, Phase, Responder};
use crate::executors::Scene;

impl Responder {
    /// Blame may leave an incident's root cause and come back as a new outage. The incident goes
    /// with it, or the old outage's end would pass for a cure and renew the attempts.
    pub(super) fn outage_began(&mut self, outage: &Outage, scene: Scene) {
        let culprit = outage.suspects.first().map(|suspect| &suspect.service);
        let open = self.active.iter_mut().filter(|(id, active)| {
            !active.recovered && self.incidents.get(id).map(|open| &open.root_cause) == culprit
        });
        let given_up = (self.standing.lingering.iter_mut())
            .filter(|lingering| Some(&lingering.root_cause) == culprit)
            .filter_map(|lingering| lingering.outage.as_mut());
        let mut unhealed = open.map(|(_, active)| &mut active.outage).chain(given_up);
        let Some(followed) = unhealed.next() else {
            return self.open(outage, scene);
        };
        let left = std::mem::replace(followed, outage.id);
        if let Some(left) = scene.monitor.outage(left) {
            self.open_if_unattended(&left, scene);
        }
    }

    pub(super) fn open_if_unattended(&mut self, outage: &Outage, scene: Scene) {
        let culprit = outage.suspects.first().map(|suspect| &suspect.service);
        let given_up = self.standing.lingering.iter().any(|lingering| {
            lingering.outage == Some(outage.id) && Some(&lingering.root_cause) == culprit
        });
        if !given_up && self.active.values().all(|it| it.outage != outage.id) {
            self.open(outage, scene);
        }
    }

    pub(super) fn open(&mut self, outage: &Outage, scene: Scene) {
        let Some(culprit) = outage
            .suspects
            .first()
            .map(|suspect| suspect.service.clone())
        else {
            return;
        };
        let now = scene.now;
        self.last_id += 1;
        let first_sign = outage
            .members
            .iter()
            .filter_map(|member| self.bad_since.get(member))
            .min();
        let mut incident = Incident {
            id: self.last_id,
            service: culprit.clone(),
            root_cause: culprit,
            state: State::Diagnosing,
            opened_at: now.wall,
            closed_at: None,
            detect_seconds: first_sign.map(|&at| now.since(at).as_secs_f64()),
            diagnosed_by: DiagnosedBy::Evidence,
            status: "Diagnosing".into(),
            affected: outage.members.clone(),
            triggers: outage.triggers.clone(),
            suspects: outage.suspects.clone(),
            overloaded: outage.overloaded,
            host_cause: outage.host_cause.clone(),
            after_deploy: false,
            model: None,
            similar_cases: Vec::new(),
            actions: Vec::new(),
            timeline: Vec::new(),
            impact: BTreeMap::new(),
            load_fell: false,
            verdict: None,
            corrected: false,
            announced: false,
            narrative: None,
            postmortem: None,
        };
        self.name_deploy(&mut incident, scene);
        incident.note(
            now.wall,
            Stage::Detected,
            format!("Detected: {}", postmortem::describe_first(&outage.triggers)),
        );
        let mut active = Active::new(outage.id, Phase::Diagnosing, self.load_on(&incident), now);
        self.diagnose(&mut incident, &mut active, outage, scene);
        self.effects.push(Effect::Save(incident.id));
        self.active.insert(incident.id, active);
        self.incidents.insert(incident.id, incident);
    }
}
