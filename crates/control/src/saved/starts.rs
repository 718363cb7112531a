//! When each service was started, and by whom.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::constants::{AMPLE_REQUESTS, BUDGET_PERIOD, PROVING, USUAL_START_UP};
use sre_model::{Change, ChangeKind, Now};

use crate::facts::Facts;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Starts(BTreeMap<String, History>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct History {
    restarts: Vec<Timestamp>,
    failed_restart: Option<Timestamp>,
    deploy: Option<Timestamp>,
    /// The latest deploy that was more than a start of the same thing.
    new_version: Option<Timestamp>,
    /// When the daemon started it as part of its own start-up.
    launch: Option<Timestamp>,
    /// It has not been seen healthy since its deploy or launch.
    starting: bool,
    /// What was deployed has not yet served for a while, and stayed well.
    unproven: bool,
    /// The requests since, while it is unproven.
    #[serde(skip)]
    served: f64,
    /// How long its last restart kept it away.
    start_up: Option<Duration>,
    /// How often it was given up dead, and tried again, since it was last well.
    revivals: u32,
}

impl Starts {
    fn of(&mut self, service: &str) -> &mut History {
        self.0.entry(service.into()).or_default()
    }

    /// What is left of `span` since such a time of the service's.
    fn left(
        &self,
        service: &str,
        span: Duration,
        now: Now,
        time: impl Fn(&History) -> Option<Timestamp>,
    ) -> Option<Duration> {
        let passed = now.since(self.0.get(service).and_then(time)?);
        (passed < span).then(|| span - passed)
    }

    pub fn came_up(&mut self, service: &str, took: Duration) {
        self.of(service).start_up = Some(took);
    }

    pub fn start_up(&self, service: &str) -> Duration {
        (self.0.get(service).and_then(|it| it.start_up)).unwrap_or(USUAL_START_UP)
    }

    pub fn revivals(&self, service: &str) -> u32 {
        self.0.get(service).map_or(0, |it| it.revivals)
    }

    pub fn set_revivals(&mut self, service: &str, count: u32) {
        self.of(service).revivals = count;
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

    pub fn deployed(&mut self, change: &Change, now: Now) {
        let history = self.of(&change.service);
        if change.kind == ChangeKind::Version {
            history.new_version = Some(now.steady);
        }
        (history.deploy, history.starting, history.unproven) = (Some(now.steady), true, true);
        history.served = 0.0;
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
            let (is_well, is_tested) = (facts.is_healthy(name), history.served >= AMPLE_REQUESTS);
            let is_proven =
                is_well && age >= PROVING && (is_tested || age >= facts.rules.grace_of(name));
            history.unproven &= age < policy.deploy_window.max(policy.doubt) && !is_proven;
            history.served += facts.requests(name) * f64::from(history.unproven && !is_tested);
            history.revivals *= u32::from(!is_well);
            let matters =
                (policy.deploy_window.max(policy.cooldown)).max(facts.rules.grace_of(name));
            let latest = history
                .deploy
                .max(history.launch)
                .max(history.failed_restart);
            history.unproven
                || history.revivals > 0
                || history.start_up.is_some() && facts.rules.services.contains_key(name)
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

    pub fn cooldown_left(&self, service: &str, facts: &Facts) -> Option<Duration> {
        self.left(service, facts.rules.policy.cooldown, facts.now, |it| {
            it.failed_restart
        })
    }

    /// The grace ends early once it is seen well, unless the `whole` of it is asked for.
    pub fn grace_left(&self, service: &str, whole: bool, facts: &Facts) -> Option<Duration> {
        self.left(service, facts.rules.grace_of(service), facts.now, |it| {
            it.deploy.max(it.launch).filter(|_| it.starting || whole)
        })
    }

    pub fn is_unproven(&self, service: &str) -> bool {
        self.0.get(service).is_some_and(|it| it.unproven)
    }

    pub fn is_launching(&self, service: &str, grace: Duration, now: Now) -> bool {
        self.left(service, grace, now, |it| it.launch.filter(|_| it.starting))
            .is_some()
    }

    /// Whether a process that appears now is one that the daemon started.
    pub fn is_own_start(&self, service: &str, facts: &Facts) -> bool {
        self.left(service, facts.rules.grace_of(service), facts.now, |it| {
            it.restarts.last().copied().max(it.launch)
        })
        .is_some()
    }

    /// How long ago, if within the window in which trouble is put down to it. A plain restart
    /// counts only until it has proved to work.
    pub fn recent_deploy(&self, service: &str, facts: &Facts) -> Option<Duration> {
        let it = self.0.get(service)?;
        let age = (facts.now).since(it.deploy.filter(|_| it.unproven).or(it.new_version)?);
        (age < facts.rules.policy.deploy_window).then_some(age)
    }
}
