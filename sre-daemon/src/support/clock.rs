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

/// The time until the wall clock next shows this millisecond.
pub fn until_millisecond(millisecond: i16) -> Duration {
    let wait = i32::from(millisecond) - Timestamp::now().subsec_millisecond();
    Duration::from_millis(((wait - 1).rem_euclid(1000) + 1).unsigned_abs().into())
}

/// The time since the boot, in the clock ticks of a process's start time.
pub fn ticks_since_boot() -> u64 {
    let uptime = nix::time::ClockId::CLOCK_BOOTTIME
        .now()
        .map_or(Duration::ZERO, Duration::from);
    (uptime.as_secs_f64() * procfs::ticks_per_second() as f64) as u64
}
