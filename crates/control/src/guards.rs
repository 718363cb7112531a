//! What holds a remedy back whatever the evidence: people's holds, turns, budgets and replicas.

use std::collections::{BTreeMap, BTreeSet};

use sre_model::constants::SETTLE;
use sre_model::{
    Action, ActionOutcome, Announcement, Disruption, Evidence, Fact, Hold, Incident, Intent, Order,
    Pattern,
};

use crate::hold_reason::{AlertWhen, HoldReason};
use crate::plan::Planner;
use crate::record;

/// What is under way for all incidents.
#[derive(Debug, Default)]
pub struct Turns {
    /// The targets of orders that are running, or whose effect is being verified.
    pub busy: BTreeSet<String>,
    /// The service that is being restarted, and is not up yet.
    pub restarting: Option<String>,
    /// In the last hour.
    pub restarts: usize,
    /// By service, the restarts that have yet to help, each with how the fault looked.
    pub trials: BTreeMap<String, (Action, BTreeSet<Pattern>)>,
}

impl Turns {
    pub fn note_trial(&mut self, incident: &Incident) {
        let last = incident
            .remedies()
            .filter(|it| it.action.is_disruptive())
            .last();
        let is_open =
            |outcome| matches!(outcome, ActionOutcome::Running | ActionOutcome::Verifying);
        if let Some(attempt) = last.filter(|it| it.ineffective || is_open(it.outcome)) {
            let trial = (attempt.action, incident.patterns.clone());
            self.trials.insert(incident.root_cause.clone(), trial);
        }
    }
}

impl Planner<'_> {
    pub fn silence_of(&self, service: &str) -> Option<HoldReason> {
        let is_silenced =
            (self.limits.holds).is_silenced(service, self.facts.rules, self.facts.now);
        is_silenced.then(|| {
            HoldReason::new(
                Hold::Silence,
                AlertWhen::Never,
                format!("{service} is silenced"),
            )
        })
    }

    pub fn hands_off(&self, order: &Order) -> Option<HoldReason> {
        let paused = || HoldReason::new(Hold::Pause, AlertWhen::Never, "actions are paused");
        (self
            .silence_of(&self.incident.root_cause)
            .or_else(|| self.silence_of(&order.target)))
        .or_else(|| self.limits.holds.paused.then(paused))
    }

    /// A deploy has its grace to finish. Its new process, once it answers or keeps ending, has had its chance.
    pub fn deploy_under_way(&self, order: &Order, evidence: &Evidence) -> Option<HoldReason> {
        let (name, starts) = (&self.incident.root_cause, &self.limits.starts);
        let answers = !evidence.has_any(&[Fact::Gone, Fact::Refusing, Fact::Stalled]);
        let has_shown = evidence.has(Fact::CrashLoop)
            || self.facts.is(name, |it| it.intent == Intent::Failed)
            || answers && self.limits.versions.starts(name) > 0;
        let left = match order.action.row().disruption {
            Disruption::Reverts | Disruption::Reversible if has_shown => None,
            Disruption::Reverts => starts.grace_left(name, true, self.facts),
            _ => starts.grace_left(name, false, self.facts),
        };
        let why = format!("{name} was just started or changed, and gets time to come up");
        Some(HoldReason::new(Hold::Grace, AlertWhen::IfOverdue, why).lasting(order, left?))
    }

    pub fn busy(&self, order: &Order) -> Option<HoldReason> {
        let mut touched = [&self.incident.root_cause, &order.target].into_iter();
        touched
            .find(|&it| self.turns.busy.contains(it))
            .map(|it| HoldReason::turn(it))
    }

    pub fn against_restart(&self, order: &Order) -> Option<HoldReason> {
        let (facts, name, starts) = (self.facts, &self.incident.root_cause, &self.limits.starts);
        let (policy, own) = (&facts.rules.policy, facts.rules.policy.restarts_per_hour);
        let for_host = (policy.host_restarts_per_hour).unwrap_or(own.saturating_mul(3));
        let spent = |who: &str, most| {
            let why = format!("{who} has used up its budget of {most} restarts an hour");
            Some(HoldReason::new(Hold::Budget, AlertWhen::Now, why))
        };
        if !order.action.is_disruptive() {
            None
        } else if starts.restarts_of(name) >= own {
            spent(name, own)
        } else if self.turns.restarts >= for_host {
            spent("the host", for_host)
        } else if let Some(left) = starts.cooldown_left(name, facts) {
            let why = format!("{name} is cooling down after a failed restart");
            Some(HoldReason::new(Hold::Cooldown, AlertWhen::IfOverdue, why).lasting(order, left))
        } else if let Some(other) = &self.turns.restarting {
            Some(HoldReason::turn(other))
        } else if facts
            .outage_of(name)
            .is_some_and(|it| it.evidence.is_gone())
        {
            // It serves nothing, so no replica can need it.
            None
        } else {
            self.tried_elsewhere(order)
                .or_else(|| self.among_replicas())
        }
    }

    /// Of several that fail alike, one is tried, and the others follow only if that helped.
    fn tried_elsewhere(&self, order: &Order) -> Option<HoldReason> {
        let (facts, name) = (self.facts, &self.incident.root_cause);
        let pattern = record::pattern(facts.outage_of(name)?);
        let hurt_for = |name: &str| facts.condition(name)?.hurt_for;
        let here = self
            .turns
            .trials
            .iter()
            .filter(|(other, (action, patterns))| {
                (self.waited.in_crowd || facts.rules.replicas_of(name).contains(other))
                    && *other != name
                    && *action == order.action
                    && patterns.contains(&pattern)
                    && hurt_for(name)
                        .zip(hurt_for(other))
                        .is_some_and(|(a, b)| a.abs_diff(b) <= SETTLE)
            });
        let here = here.map(|(other, _)| (other.clone(), self.turns.busy.contains(other)));
        let away = self.peers().iter().filter(|it| {
            let cause = it.incident.as_ref().map(|it| it.cause.kind);
            it.acting || it.failed.contains(&order.action) && cause == Some(pattern.cause)
        });
        let away = away.map(|it| (format!("{} on {}", it.service, it.host), it.acting));
        let (other, is_under_way) = here.chain(away).min_by_key(|it| it.1)?;
        let action = order.action.in_words();
        Some(match is_under_way {
            true => HoldReason::turn(&other),
            false => HoldReason::new(
                Hold::Curable,
                AlertWhen::Now,
                format!("a {action} did not help {other}, so it would not help here"),
            ),
        })
    }

    fn among_replicas(&self) -> Option<HoldReason> {
        let (facts, name, mitigations) = (
            self.facts,
            &self.incident.root_cause,
            &self.limits.mitigations,
        );
        let replicas = facts.rules.replicas_of(name);
        if let Some(other) = replicas.iter().find(|&it| self.turns.busy.contains(it)) {
            return Some(HoldReason::turn(other));
        }
        let wanted = replicas
            .iter()
            .filter(|it| !facts.is(it, |it| it.intent == Intent::Stopped));
        let others = wanted.map(|it| mitigations.serves(it, facts));
        let others = Vec::from_iter(others.chain(self.peers().iter().map(|it| it.serving)));
        let is_last = !others.is_empty()
            && facts.answers(name)
            && !mitigations.is_drained(name)
            && !others.contains(&true);
        let why = format!("{name} is the last replica that still serves");
        is_last.then(|| HoldReason::new(Hold::LastReplica, AlertWhen::Now, why))
    }

    /// Its replicas on other hosts.
    fn peers(&self) -> &[Announcement] {
        let group = self
            .facts
            .findings
            .fleet
            .groups
            .get(&self.incident.root_cause);
        group.map_or(&[], |it| &it.peers)
    }
}
