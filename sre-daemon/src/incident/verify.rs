//! Whether an action has had its chance. Only the detector can say that it worked.

use jiff::Timestamp;
use sre_model::{Action, Attempt, Now, Outage};

use crate::executors::Scene;

/// Ticks with trouble that must be seen before an action is called failed.
/// On a quiet service, time alone shows nothing.
const ENOUGH_TROUBLE: u32 = 5;
/// Trouble may be too slight to show in one tick. These many windows and requests
/// are more than the detector needs to prove a recovery.
const AMPLE_WINDOWS: u32 = 3;
const AMPLE_REQUESTS: f64 = 30.0;

pub(super) struct Verification {
    began: Timestamp,
    /// When the grace period ended.
    up_at: Option<Timestamp>,
    troubled_ticks: u32,
    requests: f64,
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
            troubled_ticks: 0,
            requests: 0.0,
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
        self.troubled_ticks += u32::from(scene.shows_trouble(name));
        self.requests += scene.requests(name);
        let up_at = match (attempt.action, self.up_at) {
            (Action::TrafficShift, _) => {
                return self.review_shift(name, now.since(self.began) >= window, scene);
            }
            (Action::Restart, None) if scene.up.contains(name) => {
                *self = Self {
                    up_at: Some(now.steady),
                    ..Self::new(now)
                };
                return Finding::Up;
            }
            (Action::Restart, None)
                if now.since(self.began) >= scene.config.grace_of(name)
                    && self.troubled_ticks >= ENOUGH_TROUBLE =>
            {
                return Finding::Failed("it was not healthy by the end of its grace period");
            }
            (Action::Restart, None) => return Finding::Pending,
            (_, up_at) => up_at.unwrap_or(self.began),
        };
        let blamed = outage
            .suspects
            .iter()
            .any(|suspect| suspect.supported && suspect.service == *name);
        // A service that is well while its outage goes on shows nothing more by waiting longer.
        let shown = (blamed && self.troubled_ticks >= ENOUGH_TROUBLE) || scene.is_healthy(name);
        let waited = now.since(up_at);
        if (shown && waited >= window)
            || (self.requests >= AMPLE_REQUESTS && waited >= window * AMPLE_WINDOWS)
        {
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
