//! Whether an action has had its chance. Only the detector can say that it worked.

use jiff::Timestamp;
use sre_core::Outage;

use super::{Action, Attempt};
use crate::clock::Now;
use crate::remediate::Scene;

/// Requests or bad signs that must be seen before an action is called failed.
/// On a quiet service, time alone shows nothing.
const ENOUGH_SIGNS: f64 = 5.0;
const MENDING_WINDOWS: u32 = 3;

pub(super) struct Verification {
    began: Timestamp,
    /// When the grace period ended.
    up_at: Option<Timestamp>,
    signs: f64,
    calm_ticks: u32,
}

#[derive(PartialEq)]
pub(super) enum Finding {
    Pending,
    /// The service came up after its restart.
    Up,
    Contained,
    Failed(&'static str),
}

impl Verification {
    pub fn new(now: Now) -> Self {
        Self {
            began: now.steady,
            up_at: None,
            signs: 0.0,
            calm_ticks: 0,
        }
    }

    pub fn review(
        &mut self,
        attempt: &Attempt,
        outage: &Outage,
        cautious: bool,
        scene: Scene,
    ) -> Finding {
        let (name, now) = (&attempt.service, scene.now);
        let window = scene.config.policy.verify * if cautious { 2 } else { 1 };
        let stuck = scene
            .sample(name)
            .is_some_and(|sample| sample.waiting > Some(0));
        self.signs += scene.requests(name) + f64::from(stuck || scene.poll_is_bad(name));
        let up_at = match (attempt.action, self.up_at) {
            (Action::TrafficShift, _) => {
                return self.review_shift(name, now.since(self.began) >= window, scene);
            }
            (Action::Restart, None) if scene.up.contains(name) => {
                (self.up_at, self.signs) = (Some(now.steady), 0.0);
                return Finding::Up;
            }
            (Action::Restart, None)
                if now.since(self.began) >= scene.config.grace_of(name)
                    && self.signs >= ENOUGH_SIGNS =>
            {
                return Finding::Failed("it was not healthy by the end of its grace period");
            }
            (Action::Restart, None) => return Finding::Pending,
            (_, up_at) => up_at.unwrap_or(self.began),
        };
        // A service that passes its polls and gets no traffic shows nothing more by waiting longer.
        let shown = self.signs >= ENOUGH_SIGNS || scene.is_healthy(name);
        // One that is neither blamed nor proven well is on the mend, and proof takes time on thin traffic.
        let blamed = outage
            .suspects
            .iter()
            .any(|suspect| suspect.supported && suspect.service == *name);
        let window = if blamed || scene.is_healthy(name) {
            window
        } else {
            window * MENDING_WINDOWS
        };
        if now.since(up_at) >= window && shown {
            Finding::Failed("the trouble goes on")
        } else {
            Finding::Pending
        }
    }

    /// A shift can't cure the replica. It has worked once the others carry the traffic well.
    fn review_shift(&mut self, name: &str, overdue: bool, scene: Scene) -> Finding {
        let Some(service) = scene.config.service(name) else {
            return Finding::Contained;
        };
        let mut replicas = scene.config.replicas_of(service);
        let well = replicas.any(|other| scene.is_healthy(&other.name));
        self.calm_ticks = if well { self.calm_ticks + 1 } else { 0 };
        match (self.calm_ticks >= 2, overdue) {
            (true, _) => Finding::Contained,
            (false, true) => Finding::Failed("the other replicas are not well under its traffic"),
            (false, false) => Finding::Pending,
        }
    }
}
