//! A queue in front of simulated workers. It overloads as a real one does, but burns no CPU.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const WORK: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Capacity {
    spacing: Duration,
    next_start: Mutex<Instant>,
}

impl Capacity {
    pub(super) fn per_second(requests: NonZeroU32) -> Self {
        Self {
            spacing: Duration::from_secs(1) / requests.get(),
            next_start: Instant::now().into(),
        }
    }

    /// When a request that arrives `now` will be done, or `None` if the queue is full.
    pub(super) fn book(&self, now: Instant) -> Option<Instant> {
        let mut next_start = self
            .next_start
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let start = now.max(*next_start);
        if start - now > LONGEST_WAIT {
            return None;
        }
        *next_start = start + self.spacing;
        Some(start + WORK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(offered_per_second: u32) -> Vec<Option<Duration>> {
        let capacity = Capacity::per_second(NonZeroU32::new(250).unwrap());
        let began = Instant::now();
        (0..10 * offered_per_second)
            .map(|n| began + Duration::from_secs(1) * n / offered_per_second)
            .map(|now| capacity.book(now).map(|done| done - now))
            .collect()
    }

    #[test]
    fn below_capacity_nothing_waits() {
        assert!(waits(200).iter().all(|wait| *wait == Some(WORK)));
    }

    #[test]
    fn above_capacity_the_queue_fills_and_the_excess_is_refused() {
        let served: Vec<Duration> = waits(500).into_iter().flatten().collect();
        assert_eq!(
            served.len(),
            250 * (10 + 2),
            "ten seconds of work, and a full queue"
        );
        assert_eq!(served.iter().max(), Some(&(LONGEST_WAIT + WORK)));
    }
}
