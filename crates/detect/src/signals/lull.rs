//! Traffic that stops arriving at a busy service.

use std::time::Duration;

use sre_model::constants::{FEWEST_DUE, SHORTEST_LULL};
use sre_model::{Sample, Signal, Trigger};

use super::Context;
use super::track::{Judgement, Track};

#[derive(Debug, Default)]
pub struct Lull {
    pub track: Track,
    quiet: Duration,
    /// Requests a second when they last came.
    usual: f64,
    /// All its requests so far. A handful in one second is no usual rate.
    seen: f64,
    /// The longest silence that ended by itself, which fades by half each day.
    longest: Duration,
}

impl Lull {
    /// `expected` is false where a caller's trouble or silence explains this one.
    pub fn observe(&mut self, sample: &Sample, usual: f64, expected: bool, context: Context) {
        let span = context.step.interval;
        self.longest = (self.longest).mul_f64(0.5_f64.powf(span.as_secs_f64() / 86_400.0));
        if sample.figures.requests.is_none() {
            return;
        }
        if sample.is_active() {
            self.longest = self.longest.max(std::mem::take(&mut self.quiet));
            (self.usual, self.seen) = (usual, self.seen + sample.figures.weight());
            return self.track.record(Judgement::Good, context);
        }
        if !expected || sample.drained {
            self.quiet = Duration::ZERO;
            return self.track.record(Judgement::Good, context);
        }
        self.quiet += span;
        let due = self.usual * self.quiet.as_secs_f64();
        let caution = context.settings.caution();
        let was_busy = self.usual >= 1.0 && self.seen >= FEWEST_DUE;
        if was_busy
            && self.quiet >= SHORTEST_LULL.max(2 * self.longest)
            && due >= FEWEST_DUE * caution
        {
            let trigger = Trigger {
                baseline: Some(self.usual),
                score: Some(-due.sqrt()),
                ..context.trigger(Signal::Lull, 0.0, context.settings.k)
            };
            self.track.record(Judgement::Bad(trigger), context);
        }
    }

    /// No traffic is its usual level from now on.
    pub fn accept(&mut self) {
        self.track.clear();
        (self.usual, self.seen) = (0.0, 0.0);
    }
}
