//! Moves an open incident on: decide, act, verify, and again.

use sre_model::{Action, ActionOutcome, Incident, Outage, Signal, Stage};

use super::closing::Ending;
use super::responder::{Active, Effect, Phase, Responder};
use super::verify::Finding;

use crate::executors::mitigation::Mitigation;
use crate::executors::policy::{Judge, Step};
use crate::executors::{Order, Scene};
use crate::notices::Occasion;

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
        let proposal = incident.proposal();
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
        let same = |known: &sre_model::Trigger| {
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
