//! What a person can tell the daemon.

use std::time::Duration;

use sre_model::{ActionOutcome, Case, Incident, Seen, Silence, Stage, Verdict};

use super::postmortem;
use super::responder::{Effect, Phase, Responder};
use crate::executors::Scene;

const MAX_SILENCES: usize = 1000;

/// The request doesn't fit the present state.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl Responder {
    pub fn approve(&mut self, id: u64, seen: &Seen, scene: Scene) -> Result<(), Refused> {
        self.answer_proposal(id, seen, true, scene)
    }

    pub fn reject(&mut self, id: u64, seen: &Seen, scene: Scene) -> Result<(), Refused> {
        self.answer_proposal(id, seen, false, scene)
    }

    fn answer_proposal(
        &mut self,
        id: u64,
        seen: &Seen,
        approves: bool,
        scene: Scene,
    ) -> Result<(), Refused> {
        let proposal = self.incidents.get(&id).and_then(Incident::proposal);
        if let Some(other) = proposal.filter(|proposal| !seen.is(proposal)) {
            return Err(Refused(format!(
                "incident {id} proposes something else: a {} of {}",
                other.action.in_words(),
                other.service
            )));
        }
        let answered = self.with_open(id, |_, incident, active| {
            let Phase::Proposed {
                order,
                approved: approved @ false,
            } = &mut active.phase
            else {
                return false;
            };
            let verb = if approves { "approved" } else { "rejected" };
            incident.note(
                scene.now.wall,
                Stage::Operator,
                format!("A person {verb}: {order}"),
            );
            *approved = approves;
            if !approves {
                incident.conclude(ActionOutcome::Rejected, None);
                active.phase = Phase::Deciding;
            }
            true
        });
        if answered != Some(true) {
            return Err(Refused(format!(
                "incident {id} has no action that awaits approval just now"
            )));
        }
        self.decide_now(id, scene);
        Ok(())
    }

    /// Opens a new incident, with fresh attempts, for a fault that lingers.
    pub fn retry(&mut self, id: u64, scene: Scene) -> Result<(), Refused> {
        let at = self
            .standing
            .lingering
            .iter()
            .position(|lingering| lingering.incident == id);
        let outage = at.and_then(|at| {
            scene
                .monitor
                .outage(self.standing.lingering.remove(at).outage?)
        });
        let outage = outage.ok_or_else(|| {
            Refused(format!(
                "incident {id} is not an unresolved one whose fault is still there"
            ))
        })?;
        self.annotate(
            id,
            Stage::Operator,
            "A person asked for a new try, as a new incident".into(),
            scene,
        );
        self.open(&outage, scene);
        if let Some(&successor) = self.active.keys().next_back() {
            let mitigations = self.standing.ledger.mitigations.iter_mut();
            mitigations
                .filter(|mitigation| mitigation.incident == id)
                .for_each(|mitigation| mitigation.incident = successor);
        }
        self.effects.extend([
            Effect::Tell(id, crate::notices::Occasion::Cleared),
            Effect::SaveStanding,
        ]);
        Ok(())
    }

    /// `stored` serves when the incident is no longer in memory.
    pub fn correct(
        &mut self,
        stored: Incident,
        verdict: Option<Verdict>,
        root_cause: Option<String>,
        scene: Scene,
    ) -> Result<(), Refused> {
        let id = stored.id;
        let incident = self.incidents.entry(id).or_insert(stored);
        if incident.closed_at.is_none() {
            return Err(Refused(format!(
                "incident {id} is still open; correct it once it has closed"
            )));
        }
        let blamed = incident.root_cause.clone();
        let mut changes = Vec::new();
        if let Some(verdict) = verdict {
            incident.verdict = Some(verdict);
            changes.push(format!(
                "a {}",
                sre_model::name_of(&verdict).replace('_', " ")
            ));
        }
        if let Some(root_cause) = root_cause {
            changes.push(format!("the root cause is {root_cause}"));
            incident.root_cause = root_cause;
        }
        let reason = format!("A person corrected it: {}", changes.join(", and "));
        (incident.corrected, incident.narrative) = (true, None);
        incident.note(scene.now.wall, Stage::Operator, reason.clone());
        incident.postmortem = Some(postmortem::write(incident));
        self.memory.keep(Case::of(incident));
        self.effects.push(Effect::Save(id));
        for service in [blamed, incident.root_cause.clone()] {
            self.effects.push(Effect::Retune {
                service,
                incident: id,
                reason: reason.clone(),
            });
        }
        Ok(())
    }

    pub fn pause(&mut self, paused: bool) {
        tracing::info!(
            "actions are {}",
            if paused { "paused" } else { "allowed again" }
        );
        self.standing.ledger.paused = paused;
        self.effects.push(Effect::SaveStanding);
    }

    pub fn silence(
        &mut self,
        service: Option<String>,
        length: Duration,
        reason: String,
        scene: Scene,
    ) -> Result<Silence, Refused> {
        let ledger = &mut self.standing.ledger;
        if ledger.silences.len() >= MAX_SILENCES {
            return Err(Refused(format!(
                "there are {MAX_SILENCES} silences already; end some"
            )));
        }
        ledger.last_silence_id += 1;
        let silence = Silence {
            id: ledger.last_silence_id,
            service,
            until: scene.now.wall + length,
            reason,
        };
        ledger.silences.push(silence.clone());
        self.effects.push(Effect::SaveStanding);
        Ok(silence)
    }

    /// False if there is none with this id.
    pub fn end_silence(&mut self, id: u64) -> bool {
        self.effects.push(Effect::SaveStanding);
        self.standing
            .ledger
            .silences
            .extract_if(.., |silence| silence.id == id)
            .count()
            > 0
    }
}
