//! Tells a body that has stopped from one that comes slowly.

use crate::{SECOND_NS, Stall};

const SHORTEST_STALL_NS: u64 = SECOND_NS;

#[derive(Clone, Copy, Default)]
pub struct Progress {
    latest_ns: u64,
    longest_pause_ns: u64,
}

impl Progress {
    pub fn starting(now_ns: u64) -> Self {
        Self {
            latest_ns: now_ns,
            longest_pause_ns: 0,
        }
    }

    pub fn advance(&mut self, now_ns: u64) {
        let pause_ns = now_ns.saturating_sub(self.latest_ns);
        self.longest_pause_ns = self.longest_pause_ns.max(pause_ns);
        self.latest_ns += pause_ns;
    }

    /// A throttled download sets its own pace, and may take twice its longest pause.
    pub fn stall(&self, declared: bool, now_ns: u64) -> Option<Stall> {
        let limit_ns = SHORTEST_STALL_NS.max(self.longest_pause_ns.saturating_mul(2));
        (now_ns.saturating_sub(self.latest_ns) >= limit_ns).then_some(Stall {
            since_ns: self.latest_ns,
            declared,
        })
    }
}
