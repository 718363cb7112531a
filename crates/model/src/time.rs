//! The two kinds of time that the daemon needs.

use std::time::Duration;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For the record.
    pub wall: Timestamp,
    /// For timers: the wall time at start-up plus monotonic time since. A clock step
    /// doesn't move it, and times stored by an earlier run compare with it.
    pub steady: Timestamp,
}

impl Now {
    pub fn since(self, earlier: Timestamp) -> Duration {
        between(earlier, self.steady)
    }
}

/// Zero if `later` is the earlier one.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}
