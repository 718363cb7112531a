//! What may be done next about an outage. No I/O and no clock.

use std::collections::BTreeSet;

use sre_model::{Action, ActionOutcome, Health, Incident, Outage, Signal, Trigger};

use super::ledger::{BUDGET_PERIOD, History};
use super::{Ledger, Order, Scene};
use crate::config::Service;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Act(Order),
    /// It will pass, and needs no one.
    Wait(String),
    /// The evidence supports no action on the root cause just now.
    Unsure,
    /// Only a person can help, for now.
    Alert(String),
    GiveUp(String),
}

/// What the diagnosis and the memory say of the remedies.
#[derive(Clone, Debug, Default)]
pub struct Advice {
    pub first: Option<Action>,
    pub last: Vec<Action>,
}

pub struct Judge<'a> {
    pub scene: Scene<'a>,
    pub ledger: &'a Ledger,
    /// Services on which an action is under way, for another incident.
    pub busy: BTreeSet<String>,
    /// The root causes of other incidents, where that is an overload.
    pub overloaded: BTreeSet<String>,
}

impl Judge<'_> {
    pub fn next_step(&self, incident: &Incident, outage: &Outage, advice: &Advice) -> Step {
        let Scene { config, now, .. } = self.scene;
        let name = &incident.root_cause;
        let attempts = incident.remedies().count();
        if attempts >= config.policy.max_attempts {
            return Step::GiveUp(format!("{attempts} attempts did not heal it"));
        }
        if incident.after_deploy && incident.count(Action::Restart, name, ActionOutcome::Failed) > 0
        {
            return Step::GiveUp(format!(
                "the trouble began just after {name} was deployed, and a restart did not help; consider rolling back"
            ));
        }
        if self.ledger.is_silenced(name, config, now) {
            return Step::Wait(format!("{name} is silenced"));
        }
        if let Some(cause) = &outage.host_cause {
            return Step::Alert(format!("the host explains the trouble: {cause}"));
        }
        let Some(service) = config.service(name) else {
            return Step::Alert(format!("{name} is outside the watched services"));
        };
        let supported = outage
            .suspects
            .iter()
            .any(|suspect| suspect.service == *name && suspect.supported);
        if !supported || self.scene.monitor.health(name) != Health::Failing {
            return Step::Unsure;
        }
        let history = self.ledger.services.get(name).cloned().unwrap_or_default();
        if history.starting
            && history
                .deploy
                .max(history.launch)
                .is_some_and(|at| now.since(at) < self.scene.config.grace_of(name))
        {
            return Step::Wait(format!(
                "{name} was just started, and is in its grace period"
            ));
        }
        if self.ledger.paused {
            return Step::Wait("actions are paused".into());
        }
        if self.busy.contains(name) {
            return Step::Wait(format!("another action on {name} is under way"));
        }

        let only_slow = (outage
            .triggers
            .iter()
            .filter(|trigger| trigger.service == *name))
        .all(|trigger| {
            matches!(
                trigger.signal,
                Signal::Latency | Signal::Waiting | Signal::Surge
            )
        });
        if only_slow
            && config
                .replicas_of(service)
                .any(|other| self.overloaded.contains(&other.name))
        {
            return Step::Wait(format!(
                "a replica of {name} is overloaded, and shares its traffic"
            ));
        }

        let may_heal = |trigger: &Trigger| {
            trigger.signal != Signal::Rule
                || config
                    .rules
                    .iter()
                    .any(|rule| rule.heal && trigger.route.as_ref() == Some(&rule.name))
        };
        let own: Vec<_> = outage
            .triggers
            .iter()
            .filter(|trigger| trigger.service == *name)
            .collect();
        if !own.is_empty() && !own.iter().copied().any(may_heal) {
            return Step::Alert(format!("{name} breaks a rule"));
        }

        let mut orders = self.possible(service, outage);
        orders.retain(|order| incident.count(order.action(), name, ActionOutcome::Rejected) == 0);
        orders.sort_by_key(|order| {
            let action = order.action();
            (
                incident.count(action, name, ActionOutcome::Failed),
                advice.last.contains(&action),
                advice.first != Some(action),
            )
        });
        let mut obstacles = Vec::new();
        for order in orders {
            match self.obstacle(&order, service, &history) {
                Some(obstacle) => obstacles.push(obstacle),
                None => return Step::Act(order),
            }
        }
        obstacles
            .into_iter()
            .next()
            .unwrap_or_else(|| Step::Alert(format!("no remedy is left that is allowed on {name}")))
    }

    /// The remedies that fit the fault and that the configuration allows, gentlest first.
    pub fn possible(&self, service: &Service, outage: &Outage) -> Vec<Order> {
        let name = &service.name;
        let mut orders = Vec::new();
        if outage.overloaded {
            // A restart or a shift would take capacity away.
            orders.extend(self.shedding_for(name));
        } else {
            let can_shift = service.shift.is_some() || self.scene.config.gateway_of(name).is_some();

            if can_shift
                && !self.ledger.is_shifted(name)
                && self.ledger.has_healthy_replica(service, self.scene)
            {
                orders.push(Order::Shift(name.clone()));
            }
            if service.restart.is_some() || service.is_owned() {
                orders.push(Order::Restart(name.clone()));
            }
        }
        orders.retain(|order| service.allows(order.action()));
        orders
    }

    /// A limit on the gateway from which calls lead to the service. A second one halves the first.
    fn shedding_for(&self, name: &str) -> Option<Order> {
        let Scene {
            config, monitor, ..
        } = self.scene;
        let leads_there = |gateway: &Service| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![gateway.name.clone()]);
            while let Some(caller) = next.pop() {
                if seen.insert(caller.clone()) {
                    next.extend(monitor.calls(&caller));
                }
            }
            seen.contains(name)
        };
        let gateway = config
            .services
            .iter()
            .find(|service| service.gateway.is_some() && leads_there(service))?;
        let usual = || Some(self.scene.normal_load(&gateway.name)?.ceil() as u32);
        let tighter = self.ledger.limit_on(&gateway.name).map(|rate| rate / 2);
        let rate = tighter
            .or(gateway.gateway.as_ref()?.shed_to)
            .or_else(usual)?;
        (rate > 0).then(|| Order::Limit(gateway.name.clone(), rate))
    }

    fn obstacle(&self, order: &Order, service: &Service, history: &History) -> Option<Step> {
        let Order::Restart(name) = order else {
            return None;
        };
        let Scene { config, now, .. } = self.scene;
        let replicas: Vec<_> = config
            .replicas_of(service)
            .map(|other| &other.name)
            .collect();
        let takes_traffic = |name: &str| {
            self.scene.serves(name) && !self.ledger.is_shifted(name) && !self.busy.contains(name)
        };
        let spent = history
            .restarts
            .iter()
            .filter(|&&at| now.since(at) < BUDGET_PERIOD)
            .count();
        if spent >= config.policy.restarts_per_hour {
            Some(Step::Alert(format!(
                "{name} has spent its budget of {} restarts an hour",
                config.policy.restarts_per_hour
            )))
        } else if history
            .failed_restart
            .is_some_and(|at| now.since(at) < config.policy.cooldown)
        {
            Some(Step::Wait(format!(
                "{name} is cooling down after a failed restart"
            )))
        } else if replicas.iter().any(|other| self.busy.contains(*other)) {
            Some(Step::Wait(format!(
                "an action on a replica of {name} is under way"
            )))
        } else if !replicas.is_empty()
            && takes_traffic(name)
            && !replicas.iter().any(|other| takes_traffic(other))
        {
            Some(Step::Alert(format!(
                "{name} is the last replica that still serves"
            )))
        } else {
            None
        }
    }
}
