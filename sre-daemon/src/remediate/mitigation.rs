//! Shifts and limits stay in force until it is shown that they can go.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Order;
use super::policy::Scene;

/// How long the load must stay under a limit before it is lifted.
const CALM: Duration = Duration::from_secs(5);
const BETWEEN_TRIALS: Duration = Duration::from_mins(1);
const BETWEEN_TRIES: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mitigation {
    pub incident: u64,
    pub order: Order,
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
}

impl Mitigation {
    pub fn new(incident: u64, order: Order, now: Timestamp) -> Self {
        Self {
            incident,
            order,
            trial: None,
            last_trouble: Some(now),
            lifting: None,
        }
    }

    pub fn in_force(&self) -> bool {
        self.trial.is_none()
    }

    pub fn is_lifting(&self) -> bool {
        self.lifting.is_some()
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
                if scene.requests(gateway) > f64::from(*rate) {
                    self.last_trouble = Some(now.steady);
                }
                (!standing.outage && quiet_for(self.last_trouble, CALM), None)
            }
            Order::Shift(name) => {
                let service = scene.config.service(name);
                // With no checks to stand in for traffic, only traffic can show that it is well.
                let untested = service.is_some_and(|service| service.checks.is_empty());
                let ready = scene.up.contains(name)
                    || service.is_some_and(|service| service.health.is_none());
                let change = match self.trial {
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
