//! The rule: a remedy runs once no fact rules it out, its wait is over, and waiting has lost more
//! requests than it will. With no knowledge of when the trouble would pass, that loses at most twice
//! what hindsight would.

use std::time::Duration;

use jiff::Timestamp;
use sre_model::constants::{DATA_PRICE, MOST_PATIENCE};
use sre_model::{CauseRow, Disruption, Evidence, Fact, Hold, Implication, Now, Order, Proof};

use crate::hold_reason::{AlertWhen, HoldReason};
use crate::plan::Planner;

/// What an incident's wait has come to.
#[derive(Debug, Default)]
pub struct Waited {
    /// When evidence against a restart was last seen, and the requests that had been lost by then.
    began: Option<(Timestamp, f64)>,
    /// The latest doubt, and when it was last seen.
    doubt: Option<(Timestamp, HoldReason)>,
    /// The row of the present cause, and since when it has been that.
    pub cause: Option<(usize, Timestamp)>,
    /// It has been seen to fail together with others.
    pub in_crowd: bool,
    pub lost: f64,
    pub earlier: Bout,
}

/// What the same trouble had come to before a calm spell, which closed its incident.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bout {
    pub lasted: Duration,
    pub lost: f64,
    /// For how long it was open without waking anyone.
    pub unpaged: Duration,
}

impl Waited {
    /// The requests lost with nothing against a restart.
    pub fn lost_unopposed(&self) -> f64 {
        self.lost - self.began.map_or(-self.earlier.lost, |it| it.1)
    }

    pub fn observe(&mut self, evidence: &Evidence, name: &str, now: Now) {
        let place = CauseRow::place_of(evidence);
        self.cause = self
            .cause
            .filter(|it| it.0 == place)
            .or(Some((place, now.steady)));
        self.in_crowd |= evidence.has(Fact::OthersFail);
        if evidence.first(Implication::AGAINST).is_some() {
            self.began = Some((now.steady, self.lost));
        }
        if let Some(fact) = evidence.first(&[Implication::Doubt]) {
            self.doubt = Some((now.steady, HoldReason::of(fact, evidence, name)));
        }
    }

    pub fn begin_anew(&mut self, now: Now) {
        (self.began, self.cause) = (Some((now.steady, self.lost)), None);
    }

    /// For how long the trouble has shown, with nothing against a restart.
    pub fn lasted(&self, evidence: &Evidence, now: Now) -> Duration {
        let unopposed = self.began.map_or(Duration::MAX, |it| now.since(it.0));
        (evidence.lasted + self.earlier.lasted).min(unopposed.saturating_sub(evidence.unseen_for))
    }

    /// For how long the cause has been the same.
    pub fn steady(&self, now: Now) -> Duration {
        self.cause.map_or(Duration::ZERO, |it| now.since(it.1))
    }
}

impl Planner<'_> {
    pub fn weigh(&self, order: &Order, evidence: &Evidence) -> Result<Proof, HoldReason> {
        let (name, row) = (&self.incident.root_cause, order.action.row());
        if let Some(fact) = evidence.first(row.ruled_out_by) {
            return Err(HoldReason::of(fact, evidence, name));
        }
        // A runbook may be for one route, or for what has yet to run out.
        let shows = self.facts.is(name, |it| it.harmed || it.shortage.is_some());
        if !(evidence.fresh || order.runbook.is_some() && shows) {
            return Err(HoldReason::stale(name));
        }
        let (proof, wait, doubt) = self.wait_for(order, evidence);
        // The wait of what is approved was served before it was proposed.
        if self.approved == Some(order.action) {
            return Ok(proof);
        }
        let (lasted, lost) = match order.action.is_specific() {
            true => (self.waited.steady(self.facts.now), self.waited.lost),
            false => (
                self.waited.lasted(evidence, self.facts.now),
                self.waited.lost_unopposed(),
            ),
        };
        let (seconds, price) = (wait.as_secs_f64(), self.price(order, evidence));
        let hold = |hold, why: String, left| {
            Err(HoldReason::new(hold, AlertWhen::IfOverdue, why).lasting(order, left))
        };
        match doubt {
            Some(HoldReason {
                hold: kind, why, ..
            }) if lasted < wait => hold(
                *kind,
                format!("{why}, so the daemon waits {seconds:.0} s before it acts"),
                wait - lasted,
            ),
            None if lasted < wait => {
                let why = format!(
                    "the daemon gives the trouble {seconds:.0} s to pass by itself before it acts"
                );
                hold(Hold::Lasted, why, wait - lasted)
            }
            _ if lost < price.floor() => {
                let action = order.action.in_words();
                let why = format!(
                    "a {action} would lose about {price:.0} requests, and the trouble has lost only {lost:.0} so far"
                );
                hold(
                    Hold::Lasted,
                    why,
                    lasted.mul_f64(price / lost.max(1.0) - 1.0),
                )
            }
            _ => Ok(proof),
        }
    }

    /// Doubts don't add up, and learning shortens a wait but never removes it.
    fn wait_for(
        &self,
        order: &Order,
        evidence: &Evidence,
    ) -> (Proof, Duration, Option<&HoldReason>) {
        let (policy, name) = (&self.facts.rules.policy, &self.incident.root_cause);
        if order.action.is_specific() {
            return (Proof::Fits, policy.patience, None);
        }
        if !order.action.is_disruptive() {
            // A drained replica can't show that it was only warming up.
            let is_mild = order.action.row().disruption == Disruption::Reversible
                && evidence.has(Fact::OnlySlower);
            return (
                Proof::Reversible,
                policy.patience * u32::from(is_mild),
                None,
            );
        }
        let doubted = policy.doubt.max(policy.patience);
        let is_first = self
            .incident
            .remedies()
            .all(|it| !it.action.is_disruptive());
        let doubt = self.waited.doubt.as_ref().filter(|_| is_first);
        if evidence.is_gone() {
            let doubt = doubt
                .filter(|_| evidence.has(Fact::CleanExit))
                .map(|it| &it.1);
            return (Proof::Gone, doubted * u32::from(doubt.is_some()), doubt);
        }
        // A doubt that comes and goes is a doubt. A drained replica has nothing to lose by a trial.
        let doubt = doubt
            .filter(|it| {
                self.facts.now.since(it.0) <= policy.patience
                    && !self.limits.mitigations.is_drained(name)
            })
            .map(|it| &it.1);
        let (proof, wait) = match (self.recalled.cured.contains(&order.action), doubt) {
            (true, Some(_)) => (Proof::Precedent, policy.patience),
            (true, None) => (Proof::Precedent, policy.patience / 2),
            (false, Some(_)) => (Proof::Lasted, doubted),
            (false, None) => (Proof::Lasted, policy.patience),
        };
        let learned = (2 * self.recalled.passed_after).min(MOST_PATIENCE * policy.patience);
        (proof, wait.max(learned), doubt)
    }

    /// The requests that the remedy would lose.
    fn price(&self, order: &Order, evidence: &Evidence) -> f64 {
        let name = &self.incident.root_cause;
        let is_serving = !evidence.is_gone() && !self.limits.mitigations.is_drained(name);
        self.facts
            .condition(name)
            .filter(|_| is_serving)
            .map_or(0.0, |it| {
                let away =
                    self.limits.starts.start_up(name).as_secs_f64() * order.action.row().price;
                it.served * away * if it.holds_data { DATA_PRICE } else { 1.0 }
            })
    }
}
