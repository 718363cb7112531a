//! What may be done next about an incident.

use std::collections::BTreeSet;
use std::time::Duration;

use sre_model::{
    Action, ActionOutcome, Attempt, CauseKind, Disruption, Evidence, Harm, Incident, Nearness,
    Order, ProcessState, Proof,
};

use crate::facts::Facts;
use crate::memory::Recollection;
use crate::proof::{self, Wait};
use crate::reason::{Defeat, Reason};
use crate::rules::{Managed, RunbookRule};
use crate::saved::{Limits, Mitigations};
use crate::{cause, fleet};

/// However often a pattern has passed by itself, it gets no more than this many times the patience.
const MOST_PATIENCE: u32 = 6;

#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Act(Order, Proof),
    Hold(Reason),
    GiveUp(Defeat),
}

/// What is under way for all incidents.
#[derive(Debug, Default)]
pub struct Turns {
    /// The targets of orders that are running, or whose effect is being verified.
    pub busy: BTreeSet<String>,
    /// The service that is being restarted, and is not up yet.
    pub restarting: Option<String>,
    /// In the last hour.
    pub restarts: usize,
}

pub struct Planner<'a> {
    pub facts: &'a Facts<'a>,
    pub limits: &'a Limits,
    pub turns: &'a Turns,
    pub incident: &'a Incident,
    pub recalled: &'a Recollection,
    /// What the model would try first.
    pub advised: Option<Action>,
    /// What a person has approved. Its patience was served before it was proposed.
    pub approved: Option<Action>,
    /// For how long nothing has spoken against a restart.
    pub undoubted: Duration,
    /// For how long the cause has been the same.
    pub steady: Duration,
}

impl Planner<'_> {
    pub fn next(&self) -> Plan {
        let (incident, rules) = (self.incident, self.facts.rules);
        let name = &incident.root_cause;
        let attempts = incident.remedies().count();
        if attempts >= rules.policy.max_attempts {
            return Plan::GiveUp(Defeat::AttemptsSpent(attempts));
        }
        let has_failed =
            |action| incident.count(&Order::new(action, name), ActionOutcome::Failed) > 0;
        let can_roll_back =
            self.is_granted(Action::Rollback) && self.order(Action::Rollback).is_some();
        if has_failed(Action::Rollback)
            && self
                .facts
                .outage_of(name)
                .is_some_and(|it| runs(&it.evidence))
        {
            return Plan::GiveUp(Defeat::DidNotHelp(Action::Rollback));
        }
        if incident.after_deploy && has_failed(Action::Restart) && !can_roll_back {
            return Plan::GiveUp(Defeat::AfterDeploy);
        }
        if self.is_silenced(name) {
            return Plan::Hold(Reason::Silenced(name.clone()));
        }
        let Some(evidence) = self.facts.outage_of(name).map(|outage| &outage.evidence) else {
            return Plan::Hold(Reason::BlamedElsewhere);
        };
        if let Some(remote) = evidence
            .remote
            .as_ref()
            .filter(|_| !self.facts.is_ours_to_tell(incident))
        {
            let owned = remote.incident();
            return Plan::Hold(Reason::OwnedBy(
                owned.map_or(&remote.host, |it| &it.host).clone(),
                owned.map(|it| it.id),
            ));
        }
        let (spent, orders): (Vec<Order>, Vec<Order>) = (self.orders(evidence).into_iter())
            .partition(|order| self.did_not_help(order, evidence));
        let (mut obstacle, mut awaits_specific) = (None, false);
        for order in orders {
            // What has failed here waits with the others, and doesn't take their turn.
            if obstacle.is_some() && incident.count(&order, ActionOutcome::Failed) > 0 {
                break;
            }
            // A restart waits for the remedy that was made for this cause.
            if awaits_specific && order.action.is_disruptive() && !is_specific(&order) {
                break;
            }
            let allowed = self.allow(&order, evidence);
            awaits_specific |=
                is_specific(&order) && allowed.as_ref().is_err_and(|it| !it.refutes());
            match allowed {
                Ok(proof) => return Plan::Act(order, proof),
                Err(reason) => drop(obstacle.get_or_insert(reason)),
            }
        }
        let doubt = proof::doubt(Disruption::Restarts, evidence, rules)
            .filter(|doubt| doubt.refutes() || *doubt == Reason::LooksWell && spent.is_empty());
        match (obstacle.or(doubt), spent.last()) {
            (Some(reason), _) => Plan::Hold(reason),
            (None, Some(order)) => Plan::GiveUp(Defeat::DidNotHelp(order.action)),
            (None, None) => Plan::Hold(Reason::NoRemedy),
        }
    }

    /// The remedies that fit the cause and that the configuration allows, in the order to try them.
    pub fn orders(&self, evidence: &Evidence) -> Vec<Order> {
        let (incident, cause) = (self.incident, cause::kind(evidence));
        let mut orders: Vec<Order> = (self.managed().into_iter().flat_map(|it| &it.remedies))
            .filter(|action| action.row().fits.contains(&cause))
            .filter_map(|&action| self.order(action))
            .chain(self.runbooks(|it| it.when.contains(&cause)))
            .filter(|order| incident.count(order, ActionOutcome::Rejected) == 0)
            .collect();
        orders.sort_by_key(|order| {
            let action = order.action;
            (
                incident.count(order, ActionOutcome::Failed),
                !is_specific(order),
                self.recalled.failed.contains(&action),
                self.advised.or(self.recalled.worked) != Some(action),
                action.row().disruption,
            )
        });
        orders
    }

    fn managed(&self) -> Option<&Managed> {
        self.facts.rules.services.get(&self.incident.root_cause)
    }

    fn is_granted(&self, action: Action) -> bool {
        self.managed()
            .is_some_and(|it| it.remedies.contains(&action))
    }

    fn runbooks(&self, is_wanted: impl Fn(&RunbookRule) -> bool) -> impl Iterator<Item = Order> {
        let all = self
            .managed()
            .filter(|_| self.is_granted(Action::Runbook))
            .into_iter()
            .flat_map(|it| &it.runbooks);
        all.filter(move |it| is_wanted(it)).map(|it| Order {
            runbook: Some(it.name.clone()),
            ..Order::new(Action::Runbook, &self.incident.root_cause)
        })
    }

    /// A remedy that someone has asked for, if the configuration grants it.
    pub fn asked_for(&self, action: Action, runbook: Option<&String>) -> Option<Order> {
        match action {
            Action::Runbook => self.runbooks(|it| Some(&it.name) == runbook).next(),
            _ => self
                .order(action)
                .filter(|_| self.is_granted(action) && runbook.is_none()),
        }
    }

    /// A person's approval stands in for the evidence, and for nothing else.
    pub fn on_request(&self, asked: &Attempt) -> Plan {
        let Some(order) = self.asked_for(asked.action, asked.runbook.as_ref()) else {
            return Plan::Hold(Reason::NoRemedy);
        };
        let obstacle = self
            .hands_off(&order)
            .or_else(|| self.out_of_turn(&order, true));
        obstacle.map_or(Plan::Act(order, Proof::Asked), Plan::Hold)
    }

    fn order(&self, action: Action) -> Option<Order> {
        let (name, mitigations) = (&self.incident.root_cause, &self.limits.mitigations);
        match action.row().disruption {
            Disruption::Sheds => self.shedding(action),
            Disruption::Reversible if mitigations.has(action, name) => None,
            Disruption::Reversible if !mitigations.has_healthy_replica(name, self.facts) => None,
            Disruption::Reverts if !self.limits.versions.can_roll_back(name) => None,
            _ => Some(Order::new(action, name)),
        }
    }

    /// A limit on the gateway from which calls lead to the service. A second one halves the first.
    fn shedding(&self, action: Action) -> Option<Order> {
        let leads_there = |gateway: &str| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![gateway]);
            while let Some(caller) = next.pop() {
                let callees = self.facts.condition(caller).filter(|_| seen.insert(caller));
                next.extend(callees.iter().flat_map(|it| &it.calls).map(String::as_str));
            }
            seen.contains(self.incident.root_cause.as_str())
        };
        let mut services = self.facts.rules.services.iter();
        let (name, gateway) = services.find(|(name, it)| it.is_gateway && leads_there(name))?;
        let usual = || Some(Mitigations::normal_load(name, self.facts)?.ceil() as u32);
        let tighter = self.limits.mitigations.limit_on(name).map(|rate| rate / 2);
        let rate = tighter.or(gateway.shed_to).or_else(usual)?;
        (rate > 0).then(|| Order {
            rate: Some(rate),
            ..Order::new(action, name)
        })
    }

    /// A restart that the trouble outlived is no cure for it. A runbook has one try.
    fn did_not_help(&self, order: &Order, evidence: &Evidence) -> bool {
        let mut earlier = self.incident.remedies().filter(|it| it.is(order));
        match order.runbook {
            Some(_) => earlier.next().is_some(),
            None => {
                order.action.is_disruptive() && runs(evidence) && earlier.any(|it| it.ineffective)
            }
        }
    }

    fn wait(&self, order: &Order, evidence: &Evidence) -> Wait {
        let (patience, precedent) = (
            self.facts.rules.policy.patience,
            self.recalled.cured.contains(&order.action),
        );
        let learned = (2 * self.recalled.passed_after).min(MOST_PATIENCE * patience);
        Wait {
            lasted: evidence.lasted.min(self.undoubted),
            steady: self.steady,
            patience: match (self.approved == Some(order.action), precedent) {
                (true, _) => Duration::ZERO,
                (false, true) => learned,
                (false, false) => learned.max(patience),
            },
            precedent,
            shows: self.facts.is(&self.incident.root_cause, |it| {
                it.harmed || it.shortage.is_some()
            }),
        }
    }

    /// None unless a leak is all that is wrong, and the service allows a restart for that.
    fn foresee(&self, order: &Order, evidence: &Evidence) -> Option<Result<Proof, Reason>> {
        let is_leak = matches!(
            cause::kind(evidence),
            CauseKind::MemoryLeak | CauseKind::Descriptors
        );
        let is_planned = self.managed()?.plans_restarts && order.runbook.is_none();
        let shortage = evidence
            .shortage
            .as_ref()
            .filter(|_| is_leak && is_planned && evidence.harm == Harm::Warning)?;
        let (name, patience) = (&self.incident.root_cause, self.facts.rules.policy.patience);
        let is_quiet = self.facts.is(name, |it| {
            it.usual_rate.is_none_or(|usual| it.requests <= usual / 2.0)
        });
        let can_wait = shortage.nearness() == Nearness::Foreseen;
        Some(if self.steady < patience {
            Err(Reason::Young(patience))
        } else if can_wait && !is_quiet && order.action.is_disruptive() {
            Err(Reason::Unquiet)
        } else {
            Ok(Proof::Foreseen)
        })
    }

    fn allow(&self, order: &Order, evidence: &Evidence) -> Result<Proof, Reason> {
        let (facts, name, starts) = (self.facts, &self.incident.root_cause, &self.limits.starts);
        let proof = self.foresee(order, evidence).unwrap_or_else(|| {
            proof::prove(
                order.action.row().disruption,
                evidence,
                self.wait(order, evidence),
                facts.rules,
            )
        });
        if proof.as_ref().is_err_and(Reason::refutes) {
            return proof;
        }
        // What answers, however badly, has come up.
        let is_up =
            order.action == Action::Rollback && evidence.condition == ProcessState::Answering;
        let starts_the_same = order.action.is_disruptive() && order.action != Action::Rollback;
        let obstacle = (self.hands_off(order))
            .or_else(|| (starts.is_starting(name, facts) && !is_up).then_some(Reason::Starting))
            .or_else(|| {
                (starts_the_same && runs(evidence) && starts.is_unproven(name))
                    .then_some(Reason::NotWellSinceDeploy)
            })
            .or_else(|| self.out_of_turn(order, proof.is_ok()));
        obstacle.map_or(proof, Err)
    }

    fn hands_off(&self, order: &Order) -> Option<Reason> {
        let silenced = [&self.incident.root_cause, &order.target]
            .into_iter()
            .find(|it| self.is_silenced(it));
        (silenced.map(|it| Reason::Silenced(it.clone()))).or(self
            .limits
            .holds
            .paused
            .then_some(Reason::Paused))
    }

    fn out_of_turn(&self, order: &Order, is_proven: bool) -> Option<Reason> {
        let touched = [&self.incident.root_cause, &order.target];
        match touched.into_iter().find(|&it| self.turns.busy.contains(it)) {
            Some(busy) => Some(Reason::Turn(busy.clone())),
            None => {
                (is_proven && order.action.is_disruptive()).then(|| self.against_restart(order))?
            }
        }
    }

    fn against_restart(&self, order: &Order) -> Option<Reason> {
        let (facts, name, starts) = (self.facts, &self.incident.root_cause, &self.limits.starts);
        let policy = &facts.rules.policy;
        let for_host =
            (policy.host_restarts_per_hour).unwrap_or(policy.restarts_per_hour.saturating_mul(3));
        let replicas = facts.rules.replicas_of(name);
        let serves = |name: &String| self.limits.mitigations.serves(name, facts);
        let peers = facts
            .findings
            .fleet
            .groups
            .get(name)
            .map_or(&[][..], |it| &it.peers);
        let is_gone = facts
            .outage_of(name)
            .is_some_and(|it| it.evidence.condition.is_gone());
        let busy_replica = replicas.iter().find(|&it| self.turns.busy.contains(it));
        if starts.restarts_of(name) >= policy.restarts_per_hour {
            Some(Reason::Budget(policy.restarts_per_hour))
        } else if self.turns.restarts >= for_host {
            Some(Reason::HostBudget(for_host))
        } else if starts.is_cooling_down(name, facts) {
            Some(Reason::Cooldown)
        } else if let Some(other) = self.turns.restarting.as_ref().or(busy_replica) {
            Some(Reason::Turn(other.clone()))
        } else if let Some(reason) = fleet::against_restart(order, facts).filter(|_| !is_gone) {
            Some(reason)
        } else {
            let others = Vec::from_iter(
                replicas
                    .iter()
                    .map(serves)
                    .chain(peers.iter().map(|it| it.serving)),
            );
            // On trial it carries traffic, though no other replica may count on it.
            let is_last = !others.is_empty()
                && facts.answers(name)
                && !self.limits.mitigations.is_drained(name)
                && !others.contains(&true);
            is_last.then_some(Reason::LastReplica)
        }
    }

    fn is_silenced(&self, service: &str) -> bool {
        (self.limits.holds).is_silenced(service, self.facts.rules, self.facts.now)
    }
}

fn is_specific(order: &Order) -> bool {
    matches!(
        order.action.row().disruption,
        Disruption::Runs | Disruption::Reverts
    )
}

/// A process that is gone or frozen can use a restart, whatever came before.
fn runs(evidence: &Evidence) -> bool {
    !evidence.condition.is_gone() && evidence.condition != ProcessState::Frozen
}
