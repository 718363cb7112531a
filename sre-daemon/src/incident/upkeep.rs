//! What goes on beside open incidents: deploys, faults that linger, and mitigations.

use sre_model::{Health, Incident, OutageId, POLL_ROUTE, Stage, Trigger};

use super::closing::Ending;
use super::postmortem;
use super::responder::{Effect, Lingering, Phase, Responder};
use crate::executors::mitigation::{Change, Standing};
use crate::executors::{Failure, Order, Scene};
use crate::notices::Occasion;

/// The weight of the latest tick in a service's smoothed load.
const LOAD_WEIGHT: f64 = 0.3;

impl Responder {
    pub(super) fn track(&mut self, scene: Scene) {
        for name in scene.tick.services.keys() {
            let load = self.load.entry(name.clone()).or_default();
            // A shift moves load between replicas, so they are counted together.
            let replicas = scene
                .config
                .service(name)
                .into_iter()
                .flat_map(|service| scene.config.replicas_of(service));
            let requests = scene.requests(name)
                + replicas
                    .map(|other| scene.requests(&other.name))
                    .sum::<f64>();
            *load = (load.0 + LOAD_WEIGHT * (requests - load.0), requests);
            if matches!(
                scene.monitor.health(name),
                Health::Suspected | Health::Failing
            ) {
                self.bad_since
                    .entry(name.clone())
                    .or_insert(scene.now.steady);
            } else {
                self.bad_since.remove(name);
            }
            if let Some(history) = self.standing.ledger.services.get_mut(name) {
                history.starting &= !(scene.up.contains(name) && scene.is_healthy(name));
            }
        }
        self.standing
            .ledger
            .silences
            .retain(|silence| silence.until > scene.now.wall);
    }

    /// Harm that is no error of the service's, and so is not in its figures.
    pub fn count_losses(&mut self, service: &str, abandoned: u64, shed: u64) {
        for id in self.active.keys() {
            if let Some(impact) = self
                .incidents
                .get_mut(id)
                .and_then(|incident| incident.impact.get_mut(service))
            {
                impact.abandoned += abandoned;
                impact.shed += shed;
            }
        }
    }

    /// The detector has forgotten the service, so nothing can prove its incidents resolved.
    pub fn unwatch(&mut self, service: &str, scene: Scene) {
        let ids: Vec<_> = self
            .open_incidents()
            .filter(|open| open.root_cause == service)
            .map(|open| open.id)
            .collect();
        for id in ids {
            self.with_open(id, |this, incident, active| {
                this.close(
                    incident,
                    Ending::Unwatched(format!("{service} is no longer watched as it was")),
                    scene,
                );
                this.linger(incident, active.outage, incident.triggers.clone());
            });
        }
    }

    pub(super) fn linger(&mut self, incident: &Incident, outage: OutageId, triggers: Vec<Trigger>) {
        let root_cause = incident.root_cause.clone();
        self.standing.lingering.push(Lingering {
            incident: incident.id,
            root_cause,
            triggers,
            outage: Some(outage),
        });
        self.effects.push(Effect::SaveStanding);
    }

    /// A crash may have come between writing a shift or a limit down and applying it.
    /// A built-in gateway takes the same order twice without harm.
    pub fn reassert_routing(&mut self, scene: Scene) {
        let built_in = |name: &str| {
            scene
                .config
                .service(name)
                .is_some_and(|service| service.shift.is_none())
        };
        let standing = self
            .standing
            .ledger
            .mitigations
            .iter()
            .filter(|kept| kept.in_force() && built_in(kept.order.service()));
        self.effects.extend(standing.map(|kept| Effect::Run {
            incident: None,
            order: kept.order.clone(),
        }));
    }

    /// A new process took over the service's listener. That is a deploy, unless it was the daemon's doing.
    pub fn started(&mut self, service: &str, scene: Scene) {
        let busy = self.busy().contains(service);
        let history = self.standing.ledger.history(service);
        let own_start = history.restarts.last().copied().max(history.launch);
        if !busy && own_start.is_none_or(|at| scene.now.since(at) >= scene.config.grace_of(service))
        {
            self.deployed(service, scene);
        }
    }

    pub fn deployed(&mut self, service: &str, scene: Scene) {
        tracing::info!(service, "deployed");
        let history = self.standing.ledger.history(service);
        (history.deploy, history.starting) = (Some(scene.now.steady), true);
        self.effects
            .extend([Effect::SaveStanding, Effect::Deployed(service.into())]);
        let touched: Vec<_> = self
            .open_incidents()
            .filter(|open| open.affected.iter().any(|name| name == service))
            .map(|open| open.id)
            .collect();
        for id in touched {
            self.with_open(id, |_, incident, active| {
                active.stale |= incident.root_cause == service;
                incident.note(
                    scene.now.wall,
                    Stage::Deploy,
                    format!("{service} was started by someone else"),
                );
                incident.after_deploy |= incident.root_cause == service;
            });
        }
    }

    /// The daemon started it at its own start-up, so it gets a grace period but was not deployed.
    pub fn launched(&mut self, service: &str, now: sre_model::Now) {
        let history = self.standing.ledger.history(service);
        (history.launch, history.starting) = (Some(now.steady), true);
    }

    pub(super) fn name_deploy(&self, incident: &mut Incident, scene: Scene) {
        if let Some(at) = self
            .standing
            .ledger
            .recent_deploy(&incident.root_cause, scene)
            .filter(|_| !incident.after_deploy)
        {
            incident.after_deploy = true;
            let text = format!(
                "{} was deployed {} s earlier",
                incident.root_cause,
                scene.now.since(at).as_secs()
            );
            incident.note(scene.now.wall, Stage::Deploy, text);
        }
    }

    pub(super) fn lingering_ended(&mut self, outage: OutageId, level_accepted: bool, scene: Scene) {
        // A root cause that has passed into a callee's outage is not cured by the end of its own.
        let Some(at) = self.standing.lingering.iter().position(|lingering| {
            lingering.outage == Some(outage)
                && scene.monitor.health(&lingering.root_cause) != Health::Failing
        }) else {
            return;
        };
        let id = self.standing.lingering.remove(at).incident;
        let text = if level_accepted {
            "A lasting new level is now the baseline"
        } else {
            "The fault is gone"
        };
        self.annotate(id, Stage::Verified, text.into(), scene);
        if self
            .incidents
            .get(&id)
            .is_some_and(|incident| incident.announced)
        {
            self.effects.push(Effect::Tell(id, Occasion::Cleared));
        }
        self.effects.push(Effect::SaveStanding);
    }

    /// Another culprit is another fault, whether or not the one that was given up on is well.
    pub(super) fn review_lingering(&mut self, scene: Scene) {
        for lingering in self.standing.lingering.clone() {
            let Some(id) = lingering.outage else { continue };
            let outage = scene.monitor.outage(id);
            let other_culprit = outage
                .as_ref()
                .and_then(|outage| outage.suspects.first())
                .is_some_and(|suspect| {
                    suspect.supported && suspect.service != lingering.root_cause
                });
            if outage.is_none() || other_culprit {
                self.lingering_ended(id, false, scene);
            }
            if let Some(outage) = outage.filter(|_| other_culprit) {
                self.open_if_unattended(&outage, scene);
            }
        }
    }

    pub(super) fn review_mitigations(&mut self, scene: Scene) {
        for index in 0..self.standing.ledger.mitigations.len() {
            let ledger = &self.standing.ledger;
            let (id, order) = (
                ledger.mitigations[index].incident,
                ledger.mitigations[index].order.clone(),
            );
            let name = order.service();
            let triggers = self
                .incidents
                .get(&id)
                .into_iter()
                .flat_map(|incident| &incident.triggers);
            let routes: Vec<_> = triggers
                .filter(|trigger| trigger.service == name)
                .map(|trigger| trigger.route.as_deref())
                .collect();
            let standing = Standing {
                only_routes: !routes.contains(&None)
                    && routes.iter().any(|&route| route != Some(POLL_ROUTE)),
                outage: self.active.contains_key(&id)
                    || self
                        .standing
                        .lingering
                        .iter()
                        .any(|lingering| lingering.incident == id),
                hands_off: ledger.paused
                    || ledger.is_silenced(name, scene.config, scene.now)
                    || self
                        .active
                        .get(&id)
                        .is_some_and(|active| matches!(active.phase, Phase::Acting)),
                healthy_replica: scene
                    .config
                    .service(name)
                    .is_some_and(|service| ledger.has_healthy_replica(service, scene)),
            };
            let Some(change) = self.standing.ledger.mitigations[index].review(scene, &standing)
            else {
                continue;
            };
            let next = match change {
                Change::EndTrial => Some(order),
                Change::Lift | Change::BeginTrial => order.undoing(),
            };
            self.effects.push(Effect::SaveStanding);
            self.effects.extend(next.map(|order| Effect::Run {
                incident: None,
                order,
            }));
        }
    }

    pub fn upkeep_ended(&mut self, order: &Order, result: Result<(), Failure>, scene: Scene) {
        if let Err(Failure::Failed(why)) = result {
            let unapplied = self
                .standing
                .ledger
                .mitigations
                .iter_mut()
                .filter(|kept| kept.order == *order && matches!(order, Order::Shift(_)));
            unapplied.for_each(|shift| shift.prolong_trial(scene.now.steady));
            return tracing::warn!("cannot {order}: {why}");
        }
        let mitigations = &mut self.standing.ledger.mitigations;
        let Some(at) = mitigations
            .iter()
            .position(|kept| kept.order.undoing().as_ref() == Some(order))
        else {
            return;
        };
        if mitigations[at].is_lifting() {
            let id = mitigations.remove(at).incident;
            self.annotate(id, Stage::Action, format!("Done: {order}"), scene);
            self.effects.push(Effect::SaveStanding);
        } else {
            tracing::info!("{} has its traffic back, on trial", order.service());
        }
    }

    /// Adds to the timeline of an incident that may be closed.
    pub(super) fn annotate(&mut self, id: u64, stage: Stage, text: String, scene: Scene) {
        let Some(incident) = self.incidents.get_mut(&id) else {
            return tracing::info!("{text}");
        };
        incident.note(scene.now.wall, stage, text);
        if incident.closed_at.is_some() {
            incident.postmortem = Some(postmortem::write(incident));
        }
        self.effects.push(Effect::Save(id));
    }
}
