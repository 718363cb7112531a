//! Whether an action has had its chance, and whether it deserves the credit.

use std::time::Duration;

use jiff::Timestamp;
use sre_model::constants::{AMPLE_REQUESTS, AMPLE_WINDOWS, ENOUGH_TROUBLE, WORSE};
use sre_model::{Action, Attempt, Disruption, Fact, Now};

use crate::facts::Facts;

const GOES_ON: &str = "the trouble goes on";

#[derive(Debug)]
pub struct Verification {
    action: Action,
    /// When the action began by the wall clock, and when it ended by the steady one.
    ordered: Timestamp,
    began: Timestamp,
    /// When the service came up after its restart.
    up_at: Option<Timestamp>,
    troubled_ticks: u32,
    requests: f64,
    errors: f64,
    errors_before: Option<f64>,
    calm_ticks: u32,
}

#[derive(PartialEq)]
pub enum Progress {
    Pending,
    /// It answers again, this long after its restart began.
    Up(Duration),
    /// The other replicas carry its traffic.
    Contained,
    /// The service is well, though its callers still suffer.
    Cured,
    Failed(&'static str),
    /// Its time is up, and there was too little traffic to tell.
    Untested,
}

impl Verification {
    pub fn new(attempt: &Attempt, now: Now) -> Self {
        Self {
            action: attempt.action,
            errors: 0.0,
            errors_before: attempt.errors_before,
            ordered: attempt.at,
            began: now.steady,
            up_at: None,
            troubled_ticks: 0,
            requests: 0.0,
            calm_ticks: 0,
        }
    }

    /// Another restart waits for this, but not for ever on a service that doesn't come up.
    pub fn holds_the_turn(&self, facts: &Facts) -> bool {
        self.action.is_disruptive()
            && self.up_at.is_none()
            && facts.now.since(self.began) < facts.rules.policy.verify
    }

    /// Whether the trouble ended as the action took effect.
    pub fn was_prompt(&self) -> bool {
        !self.action.is_disruptive() || self.up_at.is_none() || self.troubled_ticks < ENOUGH_TROUBLE
    }

    /// `cautious` gives the action twice as long.
    pub fn review(&mut self, name: &str, cautious: bool, facts: &Facts) -> Progress {
        let now = facts.now;
        let window = facts.rules.policy.verify * if cautious { 2 } else { 1 };
        let evidence = facts.outage_of(name).map(|outage| &outage.evidence);
        self.troubled_ticks += u32::from(facts.is(name, |it| it.harmed));
        self.requests += facts.requests(name);
        self.errors += facts.condition(name).map_or(0.0, |it| it.errors);
        if self.action.row().disruption == Disruption::Runs {
            return self.review_runbook(name, now.since(self.began) >= window, facts);
        }
        if self.action.row().disruption == Disruption::Reversible {
            return self.review_drain(name, now.since(self.began) >= window, facts);
        }
        if self.action.is_disruptive() && self.up_at.is_none() {
            if facts.is(name, |it| it.up) {
                (self.up_at, self.troubled_ticks) = (Some(now.steady), 0);
                (self.requests, self.errors) = (0.0, 0.0);
                return Progress::Up(sre_model::between(self.ordered, now.wall));
            }
            let is_starting = evidence.is_some_and(|it| it.has(Fact::Starting));
            let overdue = now.since(self.began) >= facts.rules.grace_of(name) && !is_starting;
            match (overdue, self.troubled_ticks >= ENOUGH_TROUBLE) {
                (false, _) => return Progress::Pending,
                (true, true) => {
                    return Progress::Failed("it was not healthy by the end of its grace period");
                }
                (true, false) => {}
            }
        }
        let waited = now.since(self.up_at.unwrap_or(self.began));
        // Trouble that another explains says nothing against the action.
        let is_own = evidence.is_some_and(|it| {
            it.fresh
                && !it.has_any(&[
                    Fact::BlamedOn,
                    Fact::CalleeSettling,
                    Fact::CalleeFails,
                    Fact::NewRoute,
                    Fact::OneClient,
                ])
        });
        let is_late = waited >= window * AMPLE_WINDOWS;
        let is_shown = self.troubled_ticks >= ENOUGH_TROUBLE || is_late && self.troubled_ticks > 0;
        if waited < window || evidence.is_some_and(|it| it.has(Fact::Fading)) {
            Progress::Pending
        } else if facts.is_healthy(name) && self.action.is_disruptive() {
            Progress::Cured
        } else if is_shown && is_own {
            Progress::Failed(GOES_ON)
        } else if waited >= facts.rules.policy.doubt.max(window * AMPLE_WINDOWS)
            && (self.troubled_ticks > 0 || self.requests == 0.0)
        {
            Progress::Untested
        } else {
            Progress::Pending
        }
    }

    /// Until the action is judged, if the trouble goes on.
    pub fn left(&self, name: &str, facts: &Facts) -> Duration {
        let allowed = match self.action.is_disruptive() && self.up_at.is_none() {
            true => facts.rules.grace_of(name),
            false => facts.rules.policy.verify,
        };
        allowed.saturating_sub(facts.now.since(self.up_at.unwrap_or(self.began)))
    }

    pub fn errors_after(&self) -> Option<f64> {
        (self.requests > 0.0).then(|| self.errors / self.requests)
    }

    /// A runbook has failed if its cause is still there, whatever else may explain that.
    fn review_runbook(&self, name: &str, overdue: bool, facts: &Facts) -> Progress {
        let rise = self
            .errors_after()
            .zip(self.errors_before)
            .map(|(after, before)| after - before);
        let is_fading = facts
            .outage_of(name)
            .is_some_and(|it| it.evidence.has(Fact::Fading));
        if self.requests >= AMPLE_REQUESTS
            && self.troubled_ticks >= ENOUGH_TROUBLE
            && rise >= Some(WORSE)
        {
            Progress::Failed("more requests fail than before")
        } else if overdue && !is_fading && facts.is(name, |it| it.harmed || it.shortage.is_some()) {
            Progress::Failed(GOES_ON)
        } else if overdue && facts.is_healthy(name) {
            Progress::Cured
        } else {
            Progress::Pending
        }
    }

    /// A drain can't cure the replica. It has worked once the others carry the traffic well.
    fn review_drain(&mut self, name: &str, overdue: bool, facts: &Facts) -> Progress {
        let well = (facts.rules.replicas_of(name).iter()).any(|other| facts.is_healthy(other));
        self.calm_ticks = if well { self.calm_ticks + 1 } else { 0 };
        match (self.calm_ticks >= 2, overdue) {
            (true, _) => Progress::Contained,
            (false, true) => Progress::Failed("the other replicas are not well under its traffic"),
            (false, false) => Progress::Pending,
        }
    }
}
