use std::time::{Duration, Instant};

use jiff::Timestamp;
use sre_model::Now;

#[derive(Clone, Copy)]
pub struct Clock {
    started: Instant,
    started_at: Timestamp,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            started: Instant::now(),
            started_at: Timestamp::now(),
        }
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn now(&self) -> Now {
        Now {
            wall: Timestamp::now(),
            steady: self.started_at + self.uptime(),
        }
    }
}
