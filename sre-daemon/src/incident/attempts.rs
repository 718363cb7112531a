//! One attempt, from its proposal to its result.

use std::time::Duration;

use sre_model::{Action, ActionOutcome, Incident, Stage, State};

use super::responder::{Active, Effect, Phase, Responder};
use super::verify::Verification;
use crate::config::Mode;
use crate::executors::mitigation::Mitigation;
use crate::executors::{Failure, Order, Scene};
use crate::notices::Occasion;

/// The pause after the last check declined an action, as for a unit that is starting.
const AFTER_DECLINE: Duration = Duration::from_secs(10);

impl Responder {
    /// People are told once for each kind of reason. The figures in one may change from tick to tick.
    pub(super) fn alert(&mut self, incident: &mut Incident, why: &str, scene: Scene) {
        let kind = |reason: &str| reason.split(':').next().map(String::from);
        let told = |attempt: &sre_model::Attempt| {
            attempt.action == Action::Alert && attempt.detail.as_deref().and_then(kind) == kind(why)
        };
        let earlier = incident
            .actions
            .iter()
            .find(|attempt| told(attempt))
            .and_then(|attempt| attempt.detail.clone());
        if earlier.is_none() {
            incident.attempt(
                scene.now.wall,
                Action::Alert,
                ActionOutcome::Done,
                Some(why.into()),
            );
            // The notice of the opening, if it has yet to go out, will say it.
            let opening = |effect: &Effect| matches!(effect, Effect::Tell(id, Occasion::Opened) if *id == incident.id);
            if incident.announced && !self.effects.iter().any(opening) {
                self.effects
                    .push(Effect::Tell(incident.id, Occasion::Alert));
            }
        }
        incident.hold(
            scene.now.wall,
            format!("A person is needed: {}", earlier.as_deref().unwrap_or(why)),
        );
    }

    pub(super) fn propose(
        &mut self,
        incident: &mut Incident,
        active: &mut Active,
        order: Order,
        scene: Scene,
    ) {
        let (config, now, action) = (scene.config, scene.now.wall, order.action());
        // A limit touches the gateway as well as the overloaded service, and the stricter mode holds.
        let touched = [incident.root_cause.as_str(), order.service()];
        let modes = touched.map(|name| config.service(name).map(|service| config.mode_of(service)));
        if modes.contains(&Some(Mode::Observe)) {
            if incident.count(action, &incident.root_cause, ActionOutcome::WouldRun) == 0 {
                incident.attempt(now, action, ActionOutcome::WouldRun, None);
            }
            incident.hold(now, format!("Observing: it would {order}"));
        } else if modes.contains(&Some(Mode::Approve)) {
            incident.attempt(now, action, ActionOutcome::Proposed, None);
            incident.enter(
                now,
                State::AwaitingApproval,
                Stage::Policy,
                format!("Awaiting approval to {order}"),
            );
            self.effects
                .push(Effect::Tell(incident.id, Occasion::Approval));
            active.phase = Phase::Proposed {
                order,
                approved: false,
            };
        } else {
            // A declined action that is tried again stays one line in the record.
            incident.actions.retain(|earlier| {
                (earlier.action, earlier.outcome) != (action, ActionOutcome::Skipped)
            });
            incident.attempt(now, action, ActionOutcome::Running, None);
            self.act(incident, active, order, scene);
        }
    }

    /// The attempt is in the record already.
    pub(super) fn act(
        &mut self,
        incident: &mut Incident,
        active: &mut Active,
        order: Order,
        scene: Scene,
    ) {
        let ledger = &mut self.standing.ledger;
        if let Order::Restart(service) = &order {
            ledger.spend_restart(service, scene.now);
        } else {
            let earlier = ledger
                .mitigations
                .extract_if(.., |earlier| earlier.order.undoing() == order.undoing())
                .last();
            let mut mitigation = Mitigation::new(incident.id, order.clone(), scene.now.steady);
            let normal_load = earlier
                .map(|earlier| earlier.normal_load)
                .or(scene.normal_load(order.service()));
            mitigation.normal_load = normal_load.unwrap_or_default();
            ledger.mitigations.push(mitigation);
        }
        let status = format!("Attempt {}: {order}", incident.remedies().count());
        if incident.timeline.iter().any(|moment| moment.text == status) {
            (incident.state, incident.status) = (State::Remediating, status);
        } else {
            incident.enter(scene.now.wall, State::Remediating, Stage::Action, status);
        }
        active.phase = Phase::Acting;
        self.effects.extend([
            Effect::Save(incident.id),
            Effect::SaveStanding,
            Effect::Run {
                incident: Some(incident.id),
                order,
            },
        ]);
    }

    pub fn attempt_ended(
        &mut self,
        id: u64,
        order: &Order,
        result: Result<(), Failure>,
        scene: Scene,
    ) {
        let ledger = &mut self.standing.ledger;
        if let Some(at) = ledger
            .mitigations
            .iter()
            .position(|mitigation| mitigation.order == *order)
        {
            match (&result, order) {
                (Ok(()), _) => {}
                (Err(Failure::Declined(_)), Order::Shift(_)) => drop(ledger.mitigations.remove(at)),
                (Err(_), _) => ledger.mitigations[at].doubtful = true,
            }
        }
        if let (Err(Failure::Declined(_)), Order::Restart(service)) = (&result, order) {
            ledger.history(service).restarts.pop();
        }
        self.effects.push(Effect::SaveStanding);
        self.with_open(id, |this, incident, active| match result {
            Ok(()) => {
                incident.conclude(ActionOutcome::Verifying, None);
                incident.enter(
                    scene.now.wall,
                    State::Verifying,
                    Stage::Action,
                    format!("Done: {order}. Verifying"),
                );
                active.phase = Phase::Verifying(Verification::new(scene.now));
            }
            Err(Failure::Failed(why)) => {
                this.fail(incident, why, scene);
                active.phase = Phase::Deciding;
            }
            Err(Failure::Declined(why)) => {
                incident.conclude(ActionOutcome::Skipped, Some(why.clone()));
                this.alert(incident, &why, scene);
                active.phase = Phase::Resting(scene.now.steady + AFTER_DECLINE);
            }
        });
    }

    pub(super) fn fail(&mut self, incident: &mut Incident, why: String, scene: Scene) {
        let Some(attempt) = incident.actions.last() else {
            return;
        };
        if attempt.action == Action::Restart {
            self.standing
                .ledger
                .history(&attempt.service)
                .failed_restart = Some(scene.now.steady);
            self.effects.push(Effect::SaveStanding);
        }
        let text = format!(
            "The {} of {} failed: {why}",
            attempt.action.in_words(),
            attempt.service
        );
        incident.note(scene.now.wall, Stage::Action, text);
        incident.conclude(ActionOutcome::Failed, Some(why));
    }
}
