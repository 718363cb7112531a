//! What may be done next about an incident.

use std::collections::BTreeSet;

use sre_model::{
    Action, ActionOutcome, Attempt, CauseRow, Disruption, Evidence, Fact, Hold, Implication,
    Incident, Nearness, Order, Proof,
};

use crate::facts::Facts;
use crate::guards::Turns;
use crate::hold_reason::{AlertWhen, HoldReason};
use crate::memory::PastCases;
use crate::rules::{Managed, RunbookRule};
use crate::saved::{Limits, Mitigations};
use crate::wait::Waited;

#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Act(Order, Proof),
    Hold(HoldReason),
    /// With the reason, in words.
    GiveUp(String),
}

pub struct Planner<'a> {
    pub facts: &'a Facts<'a>,
    pub limits: &'a Limits,
    pub turns: &'a Turns,
    pub incident: &'a Incident,
    pub recalled: &'a PastCases,
    pub waited: &'a Waited,
    /// What the model would try first.
    pub advised: Option<Action>,
    /// What the daemon has proposed, and a person has approved.
    pub approved: Option<Action>,
}

impl Planner<'_> {
    pub fn next(&self) -> Plan {
        let (incident, name) = (self.incident, &self.incident.root_cause);
        let evidence = self.facts.outage_of(name).map(|outage| &outage.evidence);
        let failed = || {
            incident
                .remedies()
                .filter(|it| it.outcome == ActionOutcome::Failed)
        };
        let has_failed = |kind| failed().any(|it| it.action.row().disruption == kind);
        let is_dead = evidence.is_some_and(Evidence::is_gone);
        match incident.remedies().count() {
            0 if incident.only_on_request => {
                return Plan::GiveUp("the remedy that a person asked for was not run".into());
            }
            _ if incident.only_on_request => {
                return Plan::GiveUp("the remedy that a person asked for did not heal it".into());
            }
            // One that was given up dead gets one attempt at a time, so that its budget lasts.
            1 if is_dead
                && has_failed(Disruption::Restarts)
                && self.limits.starts.revivals(name) > 0 =>
            {
                return Plan::GiveUp(format!("{name} still does not stay up"));
            }
            count if count < self.facts.rules.policy.max_attempts => {}
            1 => return Plan::GiveUp("1 attempt did not heal it".into()),
            count => return Plan::GiveUp(format!("{count} attempts did not heal it")),
        }
        if let Some(silence) = self.silence_of(name) {
            return Plan::Hold(silence);
        }
        if let Some(planned) = self.facts.planned_cause_of(name) {
            return Plan::Hold(HoldReason::planned(planned, self.facts));
        }
        let Some(evidence) = evidence else {
            let why = format!("another service now explains the trouble of {name}");
            return Plan::Hold(HoldReason {
                is_against: true,
                ..HoldReason::new(Hold::OwnDoing, AlertWhen::Never, why)
            });
        };
        if let Some(reason) = crate::fleet::owned_elsewhere(incident, evidence, self.facts) {
            return Plan::Hold(reason);
        }
        if has_failed(Disruption::Restarts) && evidence.has(Fact::CalleeDown) {
            let reason = HoldReason::of(Fact::CalleeDown, evidence, name);
            return Plan::Hold(HoldReason {
                tell: AlertWhen::Now,
                ..reason
            });
        }
        let orders = self.orders(evidence);
        if incident.after_deploy
            && has_failed(Disruption::Restarts)
            && !orders.iter().any(|it| it.action.is_specific())
        {
            return Plan::GiveUp(format!(
                "the trouble began just after {name} was deployed, and a restart did not help; consider rolling back"
            ));
        }
        self.choose(orders, evidence)
    }

    fn choose(&self, orders: Vec<Order>, evidence: &Evidence) -> Plan {
        let (incident, name) = (self.incident, &self.incident.root_cause);
        let (mut reason, mut awaits_specific, mut is_spent) = (None, false, false);
        for order in orders {
            if self.did_not_help(&order, evidence) {
                is_spent = true;
                continue;
            }
            // What has failed here waits with the others, and doesn't take their turn.
            // A restart waits for the remedy that was made for this cause.
            if reason.is_some() && incident.count(&order, ActionOutcome::Failed) > 0
                || awaits_specific && order.action.is_disruptive() && !order.action.is_specific()
            {
                break;
            }
            match self.allow(&order, evidence) {
                Ok(proof) => return Plan::Act(order, proof),
                Err(held) => {
                    awaits_specific |= order.action.is_specific() && !held.is_against;
                    reason.get_or_insert(held);
                }
            }
        }
        let against = || {
            Some(HoldReason::of(
                evidence.first(Implication::AGAINST)?,
                evidence,
                name,
            ))
        };
        let tried = incident
            .remedies()
            .filter(|it| it.outcome == ActionOutcome::Failed)
            .last();
        let is_spent =
            is_spent || tried.is_some_and(|it| it.action.row().disruption == Disruption::Reverts);
        match (reason.or_else(against), tried.filter(|_| is_spent)) {
            (Some(reason), _) => Plan::Hold(reason),
            (None, Some(it)) => Plan::GiveUp(format!(
                "a {} did not help, so another would not either",
                it.in_words()
            )),
            (None, None) if evidence.fresh => Plan::Hold(HoldReason::no_remedy(incident)),
            (None, None) => Plan::Hold(HoldReason::stale(name)),
        }
    }

    /// The remedies that fit the cause and that the configuration allows, in the order to try them.
    pub fn orders(&self, evidence: &Evidence) -> Vec<Order> {
        let (incident, cause) = (self.incident, CauseRow::of(evidence));
        let mut orders: Vec<Order> = (self.managed().into_iter().flat_map(|it| &it.remedies))
            .filter(|action| cause.remedies.contains(action))
            .filter_map(|&action| self.order(action).ok())
            .chain(self.runbooks(|it| it.when.contains(&cause.kind)))
            .filter(|order| incident.count(order, ActionOutcome::Rejected) == 0)
            .collect();
        orders.sort_by_key(|order| {
            let action = order.action;
            (
                incident.count(order, ActionOutcome::Failed),
                !action.is_specific(),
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

    /// A remedy that someone has asked for, or why it is not possible.
    pub fn asked_for(
        &self,
        action: Action,
        runbook: Option<&String>,
    ) -> Result<Order, &'static str> {
        match action {
            Action::Runbook => (self.runbooks(|it| Some(&it.name) == runbook).next())
                .ok_or("it has no runbook of that name"),
            _ if self.is_granted(action) && runbook.is_none() => self.order(action),
            _ => Err("its configuration does not allow that"),
        }
    }

    /// A person's approval stands in for the evidence, and for nothing else.
    pub fn on_request(&self, asked: &Attempt) -> Plan {
        let Ok(order) = self.asked_for(asked.action, asked.runbook.as_ref()) else {
            return Plan::Hold(HoldReason::no_remedy(self.incident));
        };
        let reason = self
            .hands_off(&order)
            .or_else(|| self.busy(&order))
            .or_else(|| self.against_restart(&order));
        reason.map_or(Plan::Act(order, Proof::Asked), Plan::Hold)
    }

    fn order(&self, action: Action) -> Result<Order, &'static str> {
        let (name, mitigations) = (&self.incident.root_cause, &self.limits.mitigations);
        let order = Order::new(action, name);
        match action.row().disruption {
            Disruption::Sheds => (self.shedding(action))
                .ok_or("no gateway that leads to it can be limited any further"),
            Disruption::Reversible if mitigations.has(action, name) => Err("it is drained already"),
            // So that a person's undrain stands.
            Disruption::Reversible if self.incident.count(&order, ActionOutcome::Contained) > 0 => {
                Err("an incident drains a replica only once")
            }
            Disruption::Reversible if !mitigations.has_healthy_replica(name, self.facts) => {
                Err("no other replica is healthy")
            }
            Disruption::Reverts
                if self
                    .managed()
                    .and_then(|it| it.means.get(&action))
                    .is_some_and(|it| it.takes_image) =>
            {
                let image = self.limits.versions.good_image(name).cloned();
                (image.is_some().then_some(Order { image, ..order }))
                    .ok_or("no earlier image of it was seen working")
            }
            Disruption::Reverts if !self.limits.versions.can_roll_back(name) => {
                Err("there is no recent change to undo, from a version that was seen working")
            }
            _ => Ok(order),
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
        // Another incident's limit serves this one too.
        if tighter.is_some() && self.incident.remedies().all(|it| it.action != action) {
            return None;
        }
        let rate = tighter.or(gateway.shed_to).or_else(usual)?;
        (rate > 0).then(|| Order {
            rate: Some(rate),
            ..Order::new(action, name)
        })
    }

    /// A restart, or a rollback with its restart, that the trouble outlived is no cure for it. A
    /// process that is gone or stopped can use one whatever came before, and one that brought it back did its job. A runbook has one try.
    fn did_not_help(&self, order: &Order, evidence: &Evidence) -> bool {
        let mut earlier = self.incident.remedies();
        if order.runbook.is_some() {
            return earlier.any(|it| it.is(order));
        }
        let includes =
            |it: &Attempt| it.is(order) || it.action.row().disruption == Disruption::Reverts;
        order.action.is_disruptive()
            && !evidence.has_any(&[Fact::Gone, Fact::Stopped])
            && earlier.any(|it| it.ineffective && includes(it) && it.proof != Some(Proof::Gone))
    }

    /// None unless a leak is all that is wrong, and the service allows a restart for that.
    fn foresee(&self, order: &Order, evidence: &Evidence) -> Option<Result<Proof, HoldReason>> {
        let (name, patience) = (&self.incident.root_cause, self.facts.rules.policy.patience);
        let is_leak = evidence.has(Fact::Foreseen)
            && evidence.has_any(&[Fact::OutOfMemory, Fact::OutOfDescriptors]);
        let is_planned = self.managed()?.plans_restarts && order.runbook.is_none();
        let now = self
            .facts
            .condition(name)
            .filter(|_| is_leak && is_planned)?;
        let is_quiet = now
            .usual_rate
            .is_none_or(|usual| now.requests <= usual / 2.0);
        let can_wait = now.shortage.as_ref()?.nearness() == Nearness::Foreseen;
        let waits = self.waited.steady(self.facts.now) < patience
            || can_wait && !is_quiet && order.action.is_disruptive();
        let why = format!("a planned restart of {name} waits for a quiet moment");
        Some(if waits {
            Err(HoldReason::new(Hold::Lasted, AlertWhen::Never, why))
        } else {
            Ok(Proof::Foreseen)
        })
    }

    fn allow(&self, order: &Order, evidence: &Evidence) -> Result<Proof, HoldReason> {
        let proof = (self.foresee(order, evidence)).unwrap_or_else(|| self.weigh(order, evidence));
        if proof.as_ref().is_err_and(|it| it.is_against) {
            return proof;
        }
        let reason = (self.hands_off(order))
            .or_else(|| self.deploy_under_way(order, evidence))
            .or_else(|| self.busy(order))
            .or_else(|| proof.is_ok().then(|| self.against_restart(order))?);
        reason.map_or(proof, Err)
    }
}
