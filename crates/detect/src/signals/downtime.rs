//! A client that gets no connection sends no request, so what a closed port costs is estimated.

use sre_model::{Downtime, Poll, Sample};

#[derive(Debug, Default)]
pub struct Closure {
    pub latest: Downtime,
    is_closed: bool,
    /// Its latest poll failed.
    fails_polls: bool,
}

impl Closure {
    /// `usual` are the requests that it would usually have served in this tick.
    pub fn observe(&mut self, sample: &Sample, usual: f64) {
        let (figures, was_closed) = (&sample.figures, self.is_closed);
        let serves = figures.errors() < figures.weight();
        self.is_closed = sample
            .poll
            .map_or(was_closed && !serves, |it| it == Poll::Unreachable);
        self.fails_polls = sample
            .poll
            .map_or(self.fails_polls && !serves, |it| it >= Poll::Failed);
        let is_stuck = sample.is_queue_full && !serves;
        // The tick in which it closed or opened is short of some requests, too.
        let turns_away = (self.is_closed || was_closed || is_stuck) && !sample.drained;
        let seen = figures.weight() + sample.abandoned as f64;
        self.latest = Downtime {
            is_down: !serves && (self.fails_polls || is_stuck),
            missed: match (turns_away, is_stuck) {
                (false, _) => 0.0,
                // Those that leave now had been in its queue.
                (true, true) => usual,
                (true, false) => (usual - seen).max(0.0),
            },
        };
    }
}
