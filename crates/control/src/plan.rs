//! What may be done next about an incident.

use std::collections::BTreeSet;
use std::time::Duration;

use sre_model::{
    Action, ActionOutcome, Disruption, Evidence, Incident, Order, ProcessState, Proof,
};

use crate::cause;
use crate::facts::Facts;
use crate::memory::Recollection;
use crate::proof::{self, Wait};
use crate::reason::{Defeat, Reason};
use crate::saved::{Limits, Mitigations};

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
}

impl Planner<'_> {
    pub fn next(&self) -> Plan {
        let (incident, rules) = (self.incident, self.facts.rules);
        let name = &incident.root_cause;
        let attempts = incident.remedies().count();
        if attempts >= rules.policy.max_attempts {
            return Plan::GiveUp(Defeat::AttemptsSpent(attempts));
        }
        if incident.after_deploy && incident.count(Action::Restart, name, ActionOutcome::Failed) > 0
        {
            return Plan::GiveUp(Defeat::AfterDeploy);
        }
        if self.is_silenced(name) {
            return Plan::Hold(Reason::Silenced(name.clone()));
        }
        let Some(evidence) = self.facts.outage_of(name).map(|outage| &outage.evidence) else {
            return Plan::Hold(Reason::BlamedElsewhere);
        };
        let (spent, orders): (Vec<Order>, Vec<Order>) = (self.orders(evidence).into_iter())
            .partition(|order| self.did_not_help(order.action, evidence));
        let mut obstacle = None;
        for order in orders {
            // What has failed here waits with the others, and doesn't take their turn.
            if obstacle.is_some() && incident.count(order.action, name, ActionOutcome::Failed) > 0 {
                break;
            }
            match self.allow(&order, evidence) {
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
        let name = &incident.root_cause;
        let allowed = self
            .facts
            .rules
            .services
            .get(name)
            .into_iter()
            .flat_map(|it| &it.remedies);
        let mut orders: Vec<Order> = allowed
            .filter(|action| action.row().fits.contains(&cause))
            .filter(|&&action| incident.count(action, name, ActionOutcome::Rejected) == 0)
            .filter_map(|&action| self.order(action))
            .collect();
        orders.sort_by_key(|&Order { action, .. }| {
            (
                incident.count(action, name, ActionOutcome::Failed),
                self.recalled.failed.contains(&action),
                self.advised.or(self.recalled.worked) != Some(action),
                action.row().disruption,
            )
        });
        orders
    }

    fn order(&self, action: Action) -> Option<Order> {
        let (name, mitigations) = (&self.incident.root_cause, &self.limits.mitigations);
        match action.row().disruption {
            Disruption::Sheds => self.shedding(action),
            Disruption::Reversible if mitigations.has(action, name) => None,
            Disruption::Reversible if !mitigations.has_healthy_replica(name, self.facts) => None,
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

    /// A restart that the trouble outlived is no cure for it.
    fn did_not_help(&self, action: Action, evidence: &Evidence) -> bool {
        let mut earlier = self.incident.remedies().filter(|it| it.action == action);
        action.is_disruptive() && runs(evidence) && earlier.any(|it| it.ineffective)
    }

    fn allow(&self, order: &Order, evidence: &Evidence) -> Result<Proof, Reason> {
        let (facts, name) = (self.facts, &self.incident.root_cause);
        let (patience, precedent) = (
            facts.rules.policy.patience,
            self.recalled.cured.contains(&order.action),
        );
        let learned = (2 * self.recalled.passed_after).min(MOST_PATIENCE * patience);
        let wait = Wait {
            lasted: evidence.lasted.min(self.undoubted),
            patience: match (self.approved == Some(order.action), precedent) {
                (true, _) => Duration::ZERO,
                (false, true) => learned,
                (false, false) => learned.max(patience),
            },
            precedent,
        };
        let proof = proof::prove(order.action.row().disruption, evidence, wait, facts.rules);
        let touched = [name, &order.target];
        let obstacle = if proof.as_ref().is_err_and(Reason::refutes) {
            None
        } else if self.is_silenced(&order.target) {
            Some(Reason::Silenced(order.target.clone()))
        } else if self.limits.holds.paused {
            Some(Reason::Paused)
        } else if self.limits.starts.is_starting(name, facts) {
            Some(Reason::Starting)
        } else if order.action.is_disruptive()
            && runs(evidence)
            && self.limits.starts.is_unproven(name)
        {
            Some(Reason::NotWellSinceDeploy)
        } else if let Some(&busy) = touched.iter().find(|&&it| self.turns.busy.contains(it)) {
            Some(Reason::Turn(busy.clone()))
        } else {
            (proof.is_ok() && order.action.is_disruptive())
                .then(|| self.against_restart())
                .flatten()
        };
        obstacle.map_or(proof, Err)
    }

    fn against_restart(&self) -> Option<Reason> {
        let (facts, name, starts) = (self.facts, &self.incident.root_cause, &self.limits.starts);
        let policy = &facts.rules.policy;
        let for_host =
            (policy.host_restarts_per_hour).unwrap_or(policy.restarts_per_hour.saturating_mul(3));
        let replicas = facts.rules.replicas_of(name);
        let serves = |name: &String| {
            (facts.is_healthy(name) || facts.is(name, |it| it.errors < it.requests))
                && !self.limits.mitigations.has(Action::TrafficShift, name)
        };
        let busy_replica = replicas.iter().find(|&it| self.turns.busy.contains(it));
        if starts.restarts_of(name) >= policy.restarts_per_hour {
            Some(Reason::Budget(policy.restarts_per_hour))
        } else if self.turns.restarts >= for_host {
            Some(Reason::HostBudget(for_host))
        } else if starts.is_cooling_down(name, facts) {
            Some(Reason::Cooldown)
        } else if let Some(other) = self.turns.restarting.as_ref().or(busy_replica) {
            Some(Reason::Turn(other.clone()))
        } else {
            let is_last = !replicas.is_empty() && serves(name) && !replicas.iter().any(serves);
            is_last.then_some(Reason::LastReplica)
        }
    }

    fn is_silenced(&self, service: &str) -> bool {
        (self.limits.holds).is_silenced(service, self.facts.rules, self.facts.now)
    }
}

/// A process that is gone or frozen can use a restart, whatever came before.
fn runs(evidence: &Evidence) -> bool {
    !evidence.condition.is_gone() && evidence.condition != ProcessState::Frozen
}
