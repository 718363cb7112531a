//! Judges a service's polls.

use sre_model::{POLL_ROUTE, Poll, Sample, Signal};

use super::Context;
use super::track::{Judgement, Track};
use crate::clock::TickTime;

#[derive(Debug, Default)]
pub struct Polls {
    pub track: Track,
    last_bad: Option<Poll>,
    /// The latest real requests were served, although the poll was failing by then.
    pub refuted: bool,
}

impl Polls {
    pub fn observe(&mut self, sample: &Sample, context: Context) {
        if sample.is_active() {
            let served = sample.figures.error_rate.is_some_and(|rate| rate < 1.0);
            self.refuted = self.track.suspected && served;
        }
        let settings = context.settings;
        let bad = |signal: Signal, route: Option<&str>| {
            Judgement::Bad(Context { route, ..context }.trigger(signal, 1.0, 0.0))
        };
        let judgement = match sample.poll {
            None if context.step.after_pause => Judgement::Doubtful,
            None => return,
            Some(Poll::Degraded) if settings.on_degraded => bad(Signal::Degraded, None),
            Some(Poll::Failed) if settings.on_unreachable => bad(Signal::Errors, Some(POLL_ROUTE)),
            Some(Poll::TimedOut | Poll::Unreachable) if settings.on_unreachable => {
                bad(Signal::Unreachable, None)
            }
            Some(_) => Judgement::Good,
        };
        if matches!(judgement, Judgement::Bad(_)) {
            self.last_bad = sample.poll;
        }
        self.track.record(judgement, context);
    }

    pub fn is_refused(&self, now: TickTime) -> bool {
        self.track.alarm(now).is_some() && self.last_bad == Some(Poll::Unreachable)
    }
}
