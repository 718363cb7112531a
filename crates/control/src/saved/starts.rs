//! When each service was started, and by whom.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::Now;

use crate::facts::Facts;

const BUDGET_PERIOD: Duration = Duration::from_hours(1);
/// Long enough for a bad release to show.
pub const PROVING: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Starts(BTreeMap<String, History>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct History {
    restarts: Vec<Timestamp>,
    failed_restart: Option<Timestamp>,
    deploy: Option<Timestamp>,
    /// When the daemon started it as part of its own start-up.
    launch: Option<Timestamp>,
    /// It has not been seen healthy since its deploy or launch.
    starting: bool,
    /// What was deployed has not yet stayed well for [`PROVING`].
    unproven: bool,
}

impl Starts {
    fn of(&mut self, service: &str) -> &mut History {
        self.0.entry(service.into()).or_default()
    }

    /// Whether such a time of the service's lies less than `span` back.
    fn within(
        &self,
        service: &str,
        span: Duration,
        now: Now,
        time: fn(&History) -> Option<Timestamp>,
    ) -> bool {
        (self.0.get(service).and_then(time)).is_some_and(|at| now.since(at) < span)
    }

    pub fn restarted(&mut self, service: &str, now: Now) {
        self.of(service).restarts.push(now.steady);
    }

    /// The last restart did not take place after all.
    pub fn refund(&mut self, service: &str) {
        self.of(service).restarts.pop();
    }

    pub fn failed(&mut self, service: &str, now: Now) {
        self.of(service).failed_restart = Some(now.steady);
    }

    pub fn deployed(&mut self, service: &str, now: Now) {
        let history = self.of(service);
        (history.deploy, history.starting, history.unproven) = (Some(now.steady), true, true);
    }

    pub fn launched(&mut self, service: &str, now: Now) {
        let history = self.of(service);
        (history.launch, history.starting) = (Some(now.steady), true);
    }

    pub fn review(&mut self, facts: &Facts) {
        let (now, policy) = (facts.now, &facts.rules.policy);
        self.0.retain(|name, history| {
            history.starting &= !(facts.is(name, |it| it.up) && facts.is_healthy(name));
            history.restarts.retain(|&at| now.since(at) < BUDGET_PERIOD);
            let age = history.deploy.map_or(Duration::MAX, |at| now.since(at));
            history.unproven &= age < BUDGET_PERIOD && !(age >= PROVING && facts.is_healthy(name));
            let matters =
                (policy.deploy_window.max(policy.cooldown)).max(facts.rules.grace_of(name));
            let latest = history
                .deploy
                .max(history.launch)
                .max(history.failed_restart);
            history.unproven
                || !history.restarts.is_empty()
                || latest.is_some_and(|at| now.since(at) < matters)
        });
    }

    /// In the last hour.
    pub fn restarts_of(&self, service: &str) -> usize {
        self.0.get(service).map_or(0, |it| it.restarts.len())
    }

    pub fn all_restarts(&self) -> usize {
        self.0.values().map(|it| it.restarts.len()).sum()
    }

    pub fn is_cooling_down(&self, service: &str, facts: &Facts) -> bool {
        self.within(service, facts.rules.policy.cooldown, facts.now, |it| {
            it.failed_restart
        })
    }

    pub fn is_starting(&self, service: &str, facts: &Facts) -> bool {
        self.within(service, facts.rules.grace_of(service), facts.now, |it| {
            it.deploy.max(it.launch).filter(|_| it.starting)
        })
    }

    pub fn is_unproven(&self, service: &str) -> bool {
        self.0.get(service).is_some_and(|it| it.unproven)
    }

    pub fn is_launching(&self, service: &str, grace: Duration, now: Now) -> bool {
        self.within(service, grace, now, |it| it.launch.filter(|_| it.starting))
    }

    /// Whether a process that appears now is one that the daemon started.
    pub fn is_own_start(&self, service: &str, facts: &Facts) -> bool {
        self.within(service, facts.rules.grace_of(service), facts.now, |it| {
            it.restarts.last().copied().max(it.launch)
        })
    }

    /// How long ago, if within the window in which trouble is put down to it.
    pub fn recent_deploy(&self, service: &str, facts: &Facts) -> Option<Duration> {
        let age = facts.now.since(self.0.get(service)?.deploy?);
        (age < facts.rules.policy.deploy_window).then_some(age)
    }
}
