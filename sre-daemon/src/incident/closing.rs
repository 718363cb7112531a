//! Ends an incident, with its verdict, postmortem and case.

use sre_model::{ActionOutcome, Case, Health, Incident, OutageId, Stage, State, Trigger, between};

use super::postmortem;
use super::responder::{Effect, Responder};
use crate::executors::Scene;
use crate::learn::tuning;
use crate::notices::Occasion;

pub(super) enum Ending {
    Recovered,
    LevelAccepted(String),
    GaveUp(String),
    /// The detector no longer follows its outage.
    Unwatched(String),
}

impl Responder {
    pub(super) fn outage_ended(
        &mut self,
        outage: OutageId,
        new_level: Option<&[Trigger]>,
        scene: Scene,
    ) {
        let open = self
            .active
            .iter()
            .find(|(_, active)| active.outage == outage)
            .map(|(&id, _)| id);
        let Some(id) = open else {
            return self.lingering_ended(outage, new_level.is_some(), scene);
        };
        self.with_open(id, |this, incident, active| match new_level {
            None if scene.monitor.health(&incident.root_cause) == Health::Failing => {
                let text = format!("{} still fails, in another outage", incident.root_cause);
                this.close(incident, Ending::Unwatched(text), scene);
            }
            None => active.recovered = true,
            Some(triggers) => {
                let text = format!(
                    "a lasting new level is now the baseline: {}",
                    postmortem::describe_first(triggers)
                );
                this.close(incident, Ending::LevelAccepted(text), scene);
            }
        });
    }

    pub(super) fn close(&mut self, incident: &mut Incident, ending: Ending, scene: Scene) {
        let now = scene.now.wall;
        let healed = matches!(ending, Ending::Recovered);
        for attempt in &mut incident.actions {
            attempt.outcome = match attempt.outcome {
                ActionOutcome::Proposed => ActionOutcome::Skipped,
                ActionOutcome::Running | ActionOutcome::Verifying if healed => {
                    ActionOutcome::Succeeded
                }
                ActionOutcome::Running | ActionOutcome::Verifying => ActionOutcome::Failed,
                settled => settled,
            };
        }
        let seconds = between(incident.opened_at, now).as_secs_f64();
        (incident.state, incident.status) = match &ending {
            Ending::Recovered => {
                let how = match incident.remedies().last() {
                    Some(last) => {
                        format!("following a {} of {}", last.action.in_words(), last.service)
                    }
                    None => "with no action of the daemon's".into(),
                };
                (
                    State::Resolved,
                    format!("Resolved after {seconds:.1} s, {how}"),
                )
            }
            Ending::LevelAccepted(why) | Ending::GaveUp(why) | Ending::Unwatched(why) => {
                (State::Unresolved, format!("Unresolved: {why}"))
            }
        };
        if healed {
            incident.note(now, Stage::Verified, "Two healthy evaluations in a row");
        }
        incident.closed_at = Some(now);
        incident.note(now, Stage::Closed, incident.status.clone());
        if !matches!(ending, Ending::Unwatched(_)) {
            incident.verdict =
                tuning::verdict(incident, matches!(ending, Ending::LevelAccepted(_)));
        }
        incident.postmortem = Some(postmortem::write(incident));
        self.memory.keep(Case::of(incident));
        if let Some(verdict) = &incident.verdict {
            let reason = sre_model::name_of(verdict).replace('_', " ");
            self.effects.push(Effect::Retune {
                service: incident.root_cause.clone(),
                incident: incident.id,
                reason,
            });
        }
        if incident.announced {
            let fault_remains = matches!(ending, Ending::GaveUp(_));
            self.effects.push(Effect::Tell(
                incident.id,
                if fault_remains {
                    Occasion::GaveUp
                } else {
                    Occasion::Closed
                },
            ));
        }
        self.effects.push(Effect::Closed(incident.id));
    }
}
