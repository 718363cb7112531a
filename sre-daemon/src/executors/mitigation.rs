//! Shifts and limits stay in force until it is shown that they can go.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Order, Scene};

/// How long the load must stay under a limit before it is lifted.
const CALM: Duration = Duration::from_secs(5);
/// A limit goes after this long in any case, since the load may have grown for good.
const LONGEST_LIMIT: Duration = Duration::from_mins(10);
const BETWEEN_TRIALS: Duration = Duration::from_mins(1);
const BETWEEN_TRIES: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mitigation {
    pub incident: u64,
    pub order: Order,
    since: Timestamp,
    /// For a limit, the requests a second up to which the load is normal again.
    pub normal_load: f64,
    /// Its order failed, perhaps halfway. It counts for nothing, and is undone in the end.
    pub doubtful: bool,
    /// A drained replica has its traffic back, as a test, since this time.
    trial: Option<Timestamp>,
    /// The last trial, for a shift. The last excess load, for a limit.
    last_trouble: Option<Timestamp>,
    /// When it was last told to go. It stays on the books until that has worked.
    lifting: Option<Timestamp>,
}

pub enum Change {
    Lift,
    BeginTrial,
    EndTrial,
}

/// What the incidents say of a mitigation.
pub struct Standing {
    /// Its incident's outage goes on.
    pub outage: bool,
    /// An action on its service is running, or actions on it are held back.
    pub hands_off: bool,
    pub healthy_replica: bool,
    /// Only some routes failed, and checks say nothing of those.
    pub only_routes: bool,
}

impl Mitigation {
    pub fn new(incident: u64, order: Order, now: Timestamp) -> Self {
        Self {
            incident,
            order,
            since: now,
            normal_load: 0.0,
            doubtful: false,
            trial: None,
            last_trouble: Some(now),
            lifting: None,
        }
    }

    pub fn in_force(&self) -> bool {
        self.trial.is_none() && !self.doubtful
    }

    pub fn is_lifting(&self) -> bool {
        self.lifting.is_some()
    }

    /// The order to drain it again failed, so it still has its traffic.
    pub fn prolong_trial(&mut self, now: Timestamp) {
        self.trial = Some(now);
    }

    /// After a restart there is no reason to put off the test.
    pub fn hasten_trial(&mut self) {
        self.last_trouble = None;
    }

    pub fn review(&mut self, scene: Scene, standing: &Standing) -> Option<Change> {
        let now = scene.now;
        let quiet_for =
            |since: Option<Timestamp>, time| since.is_none_or(|at| now.since(at) >= time);
        let (needless, change) = match &self.order {
            Order::Limit(gateway, rate) => {
                if scene.requests(gateway) > self.normal_load.max(f64::from(*rate)) {
                    self.last_trouble = Some(now.steady);
                }
                let spent =
                    quiet_for(self.last_trouble, CALM) || now.since(self.since) >= LONGEST_LIMIT;
                (!standing.outage && spent, None)
            }
            Order::Shift(name) => {
                let service = scene.config.service(name);
                // With no checks to stand in for traffic, only traffic can show that it is well.
                let untested = standing.only_routes
                    || service.is_some_and(|service| service.checks.is_empty());
                let ready = scene.up.contains(name)
                    || service.is_some_and(|service| service.health.is_none());
                let change = match self.trial {
                    _ if self.doubtful => None,
                    None if untested
                        && ready
                        && standing.healthy_replica
                        && quiet_for(self.last_trouble, BETWEEN_TRIALS) =>
                    {
                        Some(Change::BeginTrial)
                    }
                    Some(began)
                        if now.since(began) >= scene.config.policy.verify
                            || scene.is_plainly_bad(name) =>
                    {
                        standing.healthy_replica.then_some(Change::EndTrial)
                    }
                    _ => None,
                };
                (
                    !standing.outage && (scene.is_healthy(name) || service.is_none()),
                    change,
                )
            }
            _ => (true, None),
        };
        if standing.hands_off {
            return None;
        }
        if needless {
            let due = quiet_for(self.lifting, BETWEEN_TRIES);
            if due {
                self.lifting = Some(now.steady);
            }
            return due.then_some(Change::Lift);
        }
        self.lifting = None;
        match change {
            Some(Change::BeginTrial) => self.trial = Some(now.steady),
            Some(Change::EndTrial) => (self.trial, self.last_trouble) = (None, Some(now.steady)),
            _ => {}
        }
        change
    }
}
