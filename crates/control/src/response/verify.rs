//! Whether an action has had its chance, and whether it deserves the credit.

use jiff::Timestamp;
use sre_model::{Action, Attempt, Disruption, Now};

use crate::facts::Facts;
use crate::reason::Setback;

/// Ticks with trouble that must be seen before an action is called failed, and fewer than which
/// may follow one that worked. On a quiet service, time alone shows nothing.
const ENOUGH_TROUBLE: u32 = 4;
/// Trouble may be too slight to show in one tick. These many windows and requests
/// are more than the detector needs to prove a recovery.
const AMPLE_WINDOWS: u32 = 3;
const AMPLE_REQUESTS: f64 = 30.0;
/// A rise in the share of errors that is harm of the action's own.
const WORSE: f64 = 0.25;

#[derive(Debug)]
pub struct Verification {
    action: Action,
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
    Up,
    /// The other replicas carry its traffic.
    Contained,
    /// The service is well, though its callers still suffer.
    Cured,
    Failed(Setback),
}

impl Verification {
    pub fn new(attempt: &Attempt, now: Now) -> Self {
        Self {
            action: attempt.action,
            errors: 0.0,
            errors_before: attempt.errors_before,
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
        self.troubled_ticks += u32::from(facts.is(name, |it| it.harmed));
        self.requests += facts.requests(name);
        self.errors += facts.condition(name).map_or(0.0, |it| it.errors);
        if self.action == Action::Runbook {
            return self.review_runbook(name, now.since(self.began) >= window, facts);
        }
        if self.action.row().disruption == Disruption::Reversible {
            return self.review_drain(name, now.since(self.began) >= window, facts);
        }
        if self.action.is_disruptive() && self.up_at.is_none() {
            if facts.is(name, |it| it.up) {
                (self.up_at, self.troubled_ticks) = (Some(now.steady), 0);
                (self.requests, self.errors) = (0.0, 0.0);
                return Progress::Up;
            }
            let overdue = now.since(self.began) >= facts.rules.grace_of(name);
            return match overdue && self.troubled_ticks >= ENOUGH_TROUBLE {
                true => Progress::Failed(Setback::NotUp),
                false => Progress::Pending,
            };
        }
        let waited = now.since(self.up_at.unwrap_or(self.began));
        let evidence = facts.outage_of(name).map(|outage| &outage.evidence);
        let shown = self.troubled_ticks >= ENOUGH_TROUBLE
            && evidence.is_some_and(|it| it.fresh && it.alibi.is_none());
        let ample = self.requests >= AMPLE_REQUESTS && waited >= window * AMPLE_WINDOWS;
        if waited < window || evidence.is_some_and(|it| it.fading) {
            Progress::Pending
        } else if facts.is_healthy(name) && self.action.is_disruptive() {
            Progress::Cured
        } else if shown || ample {
            Progress::Failed(Setback::TroubleGoesOn)
        } else {
            Progress::Pending
        }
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
        let is_fading = facts.outage_of(name).is_some_and(|it| it.evidence.fading);
        if self.requests >= AMPLE_REQUESTS
            && self.troubled_ticks >= ENOUGH_TROUBLE
            && rise >= Some(WORSE)
        {
            Progress::Failed(Setback::Worse)
        } else if overdue && !is_fading && facts.is(name, |it| it.harmed || it.shortage.is_some()) {
            Progress::Failed(Setback::TroubleGoesOn)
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
            (false, true) => Progress::Failed(Setback::ReplicasUnwell),
            (false, false) => Progress::Pending,
        }
    }
}
