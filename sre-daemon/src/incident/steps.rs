//! Moves an open incident on: decide, act, verify, and again.

use std::time::Duration;

use sre_core::{Outage, Signal};

use super::responder::{Active, Effect, Ending, Phase, Responder};
use super::verify::{Finding, Verification};
use super::{Action, ActionOutcome, Incident, Stage, State};
use crate::config::Mode;

use crate::notify::Occasion;
use crate::remediate::mitigation::Mitigation;
use crate::remediate::policy::{Judge, Scene, Step};
use crate::remediate::{Failure, Order};

/// The pause after the last check declined an action, as for a unit that is starting.
const AFTER_DECLINE: Duration = Duration::from_secs(10);
/// Below this many requests a second, a fall by half is chance.
const TELLING_LOAD: f64 = 10.0;
/// The impact grows with every tick.
const SAVE_EVERY_SECONDS: u64 = 10;
const MAX_TRIGGERS: usize = 100;

impl Responder {
    pub(super) fn advance(&mut self, id: u64, scene: Scene) {
        self.with_open(id, |this, incident, active| {
            active.load.1 = this.load_on(incident);
            count_impact(incident, scene);
            if scene.tick.at.as_secs().is_multiple_of(SAVE_EVERY_SECONDS) {
                this.effects.push(Effect::Save(id));
            }
            // A rule speaks anew in every tick, so it is never stale.
            let by_rule = incident
                .triggers
                .iter()
                .any(|trigger| trigger.signal == Signal::Rule);
            active.stale &= !by_rule && !scene.shows_trouble(&incident.root_cause);
            if !incident.announced
                && !this
                    .standing
                    .ledger
                    .is_silenced(&incident.root_cause, scene.config, scene.now)
            {
                incident.announced = true;
                this.effects
                    .extend([Effect::Save(id), Effect::Tell(id, Occasion::Opened)]);
            }
            match scene.monitor.outage(active.outage) {
                // The action's own result comes first, so that it is recorded truly.
                _ if matches!(active.phase, Phase::Acting) => {}
                _ if active.recovered => {
                    incident.load_fell =
                        active.load.0 >= TELLING_LOAD && active.load.1 < active.load.0 / 2.0;
                    // A remedy that cured it shows that the host was not the cause.
                    incident
                        .host_cause
                        .take_if(|_| matches!(active.phase, Phase::Verifying(_)));
                    this.close(incident, Ending::Recovered, scene);
                }
                None => this.close(
                    incident,
                    Ending::Unwatched("its services are no longer watched".into()),
                    scene,
                ),
                Some(outage) => {
                    absorb(incident, &outage);
                    if let Some(cause) = &outage.host_cause {
                        active.host_cause = Some((cause.clone(), scene.now.steady));
                    }
                    this.verify(incident, active, &outage, scene);
                    this.decide(incident, active, &outage, scene);
                }
            }
        });
    }

    /// Between ticks, when an answer has come.
    pub(super) fn decide_now(&mut self, id: u64, scene: Scene) {
        self.with_open(id, |this, incident, active| {
            if let Some(outage) = scene.monitor.outage(active.outage) {
                this.decide(incident, active, &outage, scene);
            }
        });
    }

    fn verify(
        &mut self,
        incident: &mut Incident,
        active: &mut Active,
        outage: &Outage,
        scene: Scene,
    ) {
        let (Phase::Verifying(verification), Some(attempt)) =
            (&mut active.phase, incident.actions.last())
        else {
            return;
        };
        let service = attempt.service.clone();
        match verification.review(attempt, outage, active.cautious, scene) {
            Finding::Pending => return,
            Finding::Up => {
                let shifts = self.standing.ledger.mitigations.iter_mut();
                shifts
                    .filter(|shift| shift.order.service() == service)
                    .for_each(Mitigation::hasten_trial);
                return;
            }
            Finding::Contained => {
                incident.conclude(ActionOutcome::Contained, None);
                incident.note(
                    scene.now.wall,
                    Stage::Verified,
                    format!("The other replicas carry {service}'s traffic"),
                );
            }
            Finding::Failed(why) => self.fail(incident, why.into(), scene),
        }
        (active.phase, active.sure_at) = (Phase::Deciding, scene.now.steady);
    }

    fn fail(&mut self, incident: &mut Incident, why: String, scene: Scene) {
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

    /// The root cause stays while the evidence supports it, and moves only to a service that it does support.
    pub(super) fn follow_evidence(
        &mut self,
        incident: &mut Incident,
        outage: &Outage,
        scene: Scene,
    ) {
        let holds = outage
            .suspects
            .iter()
            .any(|suspect| suspect.supported && suspect.service == incident.root_cause);
        let Some(likeliest) = outage
            .suspects
            .first()
            .filter(|suspect| suspect.supported || holds)
        else {
            return;
        };
        let moved = !holds && likeliest.service != incident.root_cause;
        if moved {
            incident.root_cause = likeliest.service.clone();
            let evidence = likeliest.evidence.first().map_or("", String::as_str);
            incident.note(
                scene.now.wall,
                Stage::Diagnosed,
                format!("The evidence now names {}: {evidence}", likeliest.service),
            );
            incident.after_deploy = false;
            self.name_deploy(incident, scene);
        }
        if moved || incident.actions.is_empty() {
            incident.suspects = outage.suspects.clone();
            incident.overloaded = outage.overloaded;
        }
    }

    pub(super) fn judge<'a>(&'a self, scene: Scene<'a>) -> Judge<'a> {
        let overloaded = self
            .open_incidents()
            .filter(|open| open.overloaded)
            .map(|open| open.root_cause.clone());
        Judge {
            scene,
            ledger: &self.standing.ledger,
            busy: self.busy(),
            overloaded: overloaded.collect(),
        }
    }

    fn next_step(
        &self,
        incident: &Incident,
        active: &Active,
        outage: &Outage,
        scene: Scene,
    ) -> Step {
        // Pressure comes in waves, and a calm second between two is no reason to blame a service.
        let held = active
            .host_cause
            .clone()
            .filter(|(_, at)| scene.now.since(*at) < scene.config.policy.verify);
        let outage = Outage {
            host_cause: outage.host_cause.clone().or(held.map(|(cause, _)| cause)),
            ..outage.clone()
        };
        match self
            .judge(scene)
            .next_step(incident, &outage, &active.advice)
        {
            Step::Act(_) if active.stale => Step::Unsure,
            step => step,
        }
    }

    fn decide(
        &mut self,
        incident: &mut Incident,
        active: &mut Active,
        outage: &Outage,
        scene: Scene,
    ) {
        let now = scene.now;
        match active.phase {
            Phase::Resting(until) if now.steady >= until => active.phase = Phase::Deciding,
            Phase::Deciding | Phase::Proposed { .. } => {}
            _ => return,
        }
        self.follow_evidence(incident, outage, scene);
        let step = self.next_step(incident, active, outage, scene);
        let proposal = incident
            .actions
            .last()
            .filter(|attempt| attempt.outcome == ActionOutcome::Proposed);
        let is_proposed = |order: &Order| {
            proposal.is_some_and(|proposal| {
                order.action() == proposal.action && incident.root_cause == proposal.service
            })
        };
        let holds = matches!(&step, Step::Act(order) if is_proposed(order));
        if holds || (proposal.is_none() && step != Step::Unsure) {
            active.sure_at = now.steady;
        }
        let unsure_for_long = now.since(active.sure_at) >= scene.config.policy.verify;
        if proposal.is_some() {
            match &step {
                Step::Act(order) if holds => {
                    let order = order.clone();
                    if matches!(active.phase, Phase::Proposed { approved: true, .. }) {
                        incident.conclude(ActionOutcome::Running, None);
                        return self.act(incident, active, order, scene);
                    }
                    active.phase = Phase::Proposed {
                        order,
                        approved: false,
                    };
                    return;
                }
                // A person must not be asked afresh for every waver in the evidence.
                _ if !unsure_for_long => return,
                _ => incident.conclude(
                    ActionOutcome::Skipped,
                    Some("no longer the next step".into()),
                ),
            }
            active.phase = Phase::Deciding;
        }
        match step {
            Step::Act(order) => self.propose(incident, active, order, scene),
            Step::Wait(why) => incident.hold(now.wall, format!("Waiting: {why}")),
            Step::Unsure if !unsure_for_long => incident.hold(
                now.wall,
                "Waiting: no service is shown to be at fault now".into(),
            ),
            Step::Unsure => self.alert(
                incident,
                "the evidence shows no service to be at fault",
                scene,
            ),
            Step::Alert(why) => self.alert(incident, &why, scene),
            Step::GiveUp(why) => {
                if incident.after_deploy {
                    incident.attempt(
                        now.wall,
                        Action::Alert,
                        ActionOutcome::Done,
                        Some(why.clone()),
                    );
                }
                self.close(incident, Ending::GaveUp(why), scene);
                self.linger(incident, outage.id, outage.triggers.clone());
            }
        }
    }

    /// People are told once for each kind of reason. The figures in one may change from tick to tick.
    pub(super) fn alert(&mut self, incident: &mut Incident, why: &str, scene: Scene) {
        let kind = |reason: &str| reason.split(':').next().map(String::from);
        let told = |attempt: &super::Attempt| {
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

    fn propose(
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
    fn act(&mut self, incident: &mut Incident, active: &mut Active, order: Order, scene: Scene) {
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
}

fn count_impact(incident: &mut Incident, scene: Scene) {
    for service in &incident.affected {
        let Some(figures) = scene.sample(service).map(|sample| sample.figures) else {
            continue;
        };
        let requests = figures.requests.unwrap_or(0.0);
        let impact = incident.impact.entry(service.clone()).or_default();
        impact.requests += requests as u64;
        impact.errors += (requests * figures.error_rate.unwrap_or(0.0)).round() as u64;
    }
}

fn absorb(incident: &mut Incident, outage: &Outage) {
    for member in &outage.members {
        if !incident.affected.contains(member) {
            incident.affected.push(member.clone());
        }
    }
    incident.host_cause = incident
        .host_cause
        .take()
        .or_else(|| outage.host_cause.clone());
    // What the daemon's own actions stir up is no symptom of the fault.
    if incident.remedies().next().is_some() {
        return;
    }
    for trigger in &outage.triggers {
        let same = |known: &sre_core::Trigger| {
            (
                &known.service,
                &known.route,
                known.signal,
                known.score.is_some(),
            ) == (
                &trigger.service,
                &trigger.route,
                trigger.signal,
                trigger.score.is_some(),
            )
        };
        if incident.triggers.len() < MAX_TRIGGERS && !incident.triggers.iter().any(same) {
            incident.triggers.push(trigger.clone());
        }
    }
}
