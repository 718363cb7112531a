//! Actions that can be undone stay in force until it is shown that they can go.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::constants::{BETWEEN_TRIALS, CALM, LONGEST_LIMIT, NORMAL_LOAD};
use sre_model::{Action, Disruption, Evidence, Failure, Now, Order};

use crate::facts::Facts;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mitigations(Vec<Mitigation>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Mitigation {
    incident: u64,
    order: Order,
    since: Timestamp,
    /// For a limit, the requests a second up to which the load is normal again.
    normal_load: f64,
    /// Its order failed, perhaps halfway. It counts for nothing, and is undone in the end.
    doubtful: bool,
    /// A drained replica has its traffic back, as a test, since this time.
    trial: Option<Timestamp>,
    /// The last trial, for a drain. The last excess load, for a limit.
    last_trouble: Option<Timestamp>,
    /// When it was last told to go. It stays on the books until that has worked.
    lifting: Option<Timestamp>,
    /// A person has said that it must go.
    #[serde(default)]
    released: bool,
}

/// What the incidents say of a mitigation.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// An action on its target is running.
    Busy,
    /// A person holds back the actions on its target.
    HandsOff,
    /// Its incident's fault is still there.
    Needed,
    Over,
}

/// The replicas that carry a drained one's traffic.
#[derive(Clone, Copy, PartialEq)]
enum Cover {
    Healthy,
    Unwell,
    /// They serve nothing, so the drain can only do harm.
    None,
}

impl Mitigations {
    pub fn normal_load(service: &str, facts: &Facts) -> Option<f64> {
        Some(facts.condition(service)?.usual_rate? * NORMAL_LOAD)
    }

    fn find(&mut self, order: &Order) -> Option<usize> {
        (self.0.iter()).position(|kept| kept.order.undoing() == order.undoing())
    }

    /// It takes the place of an earlier one of its kind.
    pub fn add(&mut self, incident: u64, order: &Order, facts: &Facts) {
        let earlier = self.find(order).map(|at| self.0.remove(at).normal_load);
        self.0.push(Mitigation {
            incident,
            order: order.clone(),
            since: facts.now.steady,
            normal_load: (earlier.or(Self::normal_load(&order.target, facts))).unwrap_or_default(),
            doubtful: false,
            trial: None,
            last_trouble: Some(facts.now.steady),
            lifting: None,
            released: false,
        });
    }

    pub fn attempt_ended(&mut self, order: &Order, result: &Result<(), Failure>) {
        match (self.find(order), result) {
            (Some(at), Err(Failure::Declined(_))) if order.rate.is_none() => {
                drop(self.0.remove(at))
            }
            (Some(at), Err(_)) => self.0[at].doubtful = true,
            _ => {}
        }
    }

    /// Takes the result of an order of [`Self::review`]. Returns the incident whose mitigation is now gone.
    pub fn upkeep_ended(
        &mut self,
        order: &Order,
        result: &Result<(), Failure>,
        now: Now,
    ) -> Option<u64> {
        let at = self.find(order)?;
        match result {
            // It was to be drained again, and still has its traffic.
            Err(Failure::Failed(_)) if !order.undo && self.0[at].is_drain() => {
                self.0[at].trial = Some(now.steady)
            }
            Err(Failure::Failed(_)) => {}
            _ if order.undo && self.0[at].lifting.is_some() => {
                return Some(self.0.remove(at).incident);
            }
            _ => {}
        }
        None
    }

    pub fn incidents(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|it| it.incident)
    }

    pub fn hand_over(&mut self, from: u64, to: u64) {
        (self.0.iter_mut().filter(|it| it.incident == from)).for_each(|it| it.incident = to);
    }

    pub fn in_force(&self) -> impl Iterator<Item = &Order> {
        let applied = self
            .0
            .iter()
            .filter(|it| it.trial.is_none() && !it.doubtful);
        applied.map(|it| &it.order)
    }

    pub fn is_drained(&self, service: &str) -> bool {
        (self.in_force()).any(|it| it.action == Action::TrafficShift && it.target == service)
    }

    /// In force, or lifted only on trial.
    pub fn has(&self, action: Action, target: &str) -> bool {
        (self.0.iter())
            .any(|it| !it.doubtful && it.order.action == action && it.order.target == target)
    }

    pub fn limit_on(&self, gateway: &str) -> Option<u32> {
        (self.in_force().filter(|it| it.target == gateway)).find_map(|it| it.rate)
    }

    /// A person wants it back in the pool. Returns its incident, or None if it is not drained.
    pub fn release(&mut self, service: &str) -> Option<u64> {
        let drain = (self.0.iter_mut()).find(|it| it.is_drain() && it.order.target == service)?;
        drain.released = true;
        Some(drain.incident)
    }

    pub fn serves(&self, service: &str, facts: &Facts) -> bool {
        facts.answers(service) && !self.has(Action::TrafficShift, service)
    }

    /// Whether other replicas can take this one's traffic.
    pub fn has_healthy_replica(&self, service: &str, facts: &Facts) -> bool {
        let replicas = facts.rules.replicas_of(service).iter();
        let mut serving = replicas.filter(|other| !self.is_drained(other)).peekable();
        serving.peek().is_some() && serving.all(|other| facts.is_healthy(other))
    }

    /// After a restart there is no reason to put off the test.
    pub fn hasten_trial(&mut self, service: &str) {
        let drains = self
            .0
            .iter_mut()
            .filter(|it| it.is_drain() && it.order.target == service);
        drains.for_each(|drain| drain.last_trouble = None);
    }

    /// The orders that lift mitigations, or begin and end their trials: one at most for each target.
    pub fn review(&mut self, facts: &Facts, need: impl Fn(u64, &str) -> Need) -> Vec<Order> {
        let mut orders: Vec<Order> = Vec::new();
        for at in 0..self.0.len() {
            let target = &self.0[at].order.target;
            let need = match orders.iter().any(|order| order.target == *target) {
                true => Need::Busy,
                false => need(self.0[at].incident, target),
            };
            let mut others = facts.rules.replicas_of(target).iter();
            let cover = match others.any(|it| !self.is_drained(it) && !facts.is_out(it)) {
                true if self.has_healthy_replica(target, facts) => Cover::Healthy,
                true => Cover::Unwell,
                false => Cover::None,
            };
            orders.extend(self.0[at].review(facts, need, cover));
        }
        orders
    }
}

impl Mitigation {
    fn is_drain(&self) -> bool {
        self.order.action.row().disruption == Disruption::Reversible
    }

    fn review(&mut self, facts: &Facts, need: Need, cover: Cover) -> Option<Order> {
        let (now, target) = (facts.now, self.order.target.as_str());
        let quiet_for =
            |since: Option<Timestamp>, time| since.is_none_or(|at| now.since(at) >= time);
        let can_go = match self.order.rate {
            Some(rate) => {
                if facts.requests(target) > self.normal_load.max(f64::from(rate)) {
                    self.last_trouble = Some(now.steady);
                }
                quiet_for(self.last_trouble, CALM) || now.since(self.since) >= LONGEST_LIMIT
            }
            None => !facts.is_in_trouble(target),
        };
        if need == Need::Busy || need == Need::HandsOff && !self.released {
            return None;
        }
        let is_needless = self.order.rate.is_some() && quiet_for(self.last_trouble, CALM);
        if need == Need::Over && can_go || is_needless || self.released {
            let due = quiet_for(self.lifting, CALM);
            self.lifting = if due { Some(now.steady) } else { self.lifting };
            return due.then(|| self.order.undoing());
        }
        self.lifting = None;
        (self.is_drain() && !self.doubtful).then(|| self.try_out(facts, cover))?
    }

    /// Only real traffic can show whether it is well. A trial lasts until it shows harm.
    fn try_out(&mut self, facts: &Facts, cover: Cover) -> Option<Order> {
        let (now, policy, target) = (facts.now, &facts.rules.policy, &self.order.target);
        let is_harmed = facts.is(target, |it| it.harmed);
        if self.trial.is_some() {
            let ends = is_harmed && cover == Cover::Healthy;
            return ends.then(|| {
                (self.trial, self.last_trouble) = (None, Some(now.steady));
                self.order.clone()
            });
        }
        let is_first = self.last_trouble == Some(self.since);
        let pause = if is_first {
            policy.patience
        } else {
            BETWEEN_TRIALS
        };
        let service = facts.rules.services.get(target)?;
        let is_up = facts.is(target, |it| it.up) || !service.has_health;
        // Checks that have shown the trouble to last need no real request to suffer. They may have
        // begun to fail only after the drain, so while they still do, they get a patience of their own.
        let may_show =
            |it: &Evidence| it.unseen_for < CALM && now.since(self.since) < 2 * policy.patience;
        let evidence = facts.outage_of(target).map(|it| &it.evidence);
        let is_shown = service.has_checks
            && is_first
            && evidence.is_some_and(|it| it.lasted >= policy.patience || may_show(it));
        let is_due =
            self.last_trouble.is_none_or(|at| now.since(at) >= pause) && !is_harmed && !is_shown;
        (cover == Cover::None || is_up && is_due).then(|| {
            self.trial = Some(now.steady);
            self.order.undoing()
        })
    }
}
