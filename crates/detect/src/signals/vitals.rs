//! What a service's processes have been doing during its trouble.

use std::collections::VecDeque;
use std::time::Duration;

use sre_model::constants::{MOSTLY, REMEMBERED_TICKS};
use sre_model::{Intent, LockHolder, Processes, Role, Sample};

use crate::statistics::push_bounded;

#[derive(Clone, Copy, Debug)]
struct Look {
    processes: Option<Processes>,
    completed: f64,
    /// How many requests it had in hand, on average.
    in_hand: f64,
    accept_queue: u32,
    is_queue_full: bool,
}

#[derive(Debug, Default)]
pub struct Vitals {
    pub role: Role,
    pub drained: bool,
    pub intent: Intent,
    /// As last seen.
    pub processes: Option<Processes>,
    pub lock: Option<LockHolder>,
    pub connections: Option<String>,
    looks: VecDeque<Look>,
}

impl Vitals {
    pub fn observe(&mut self, sample: &Sample, troubled: bool, interval: Duration) {
        (self.role, self.drained, self.processes) = (sample.role, sample.drained, sample.processes);
        self.intent = sample.intent;
        self.lock.clone_from(&sample.lock);
        if !troubled {
            self.connections = None;
            return self.looks.clear();
        }
        self.connections = sample.connections.clone().or(self.connections.take());
        let figures = &sample.figures;
        let busy_seconds = figures.weight() * figures.mean_ms.unwrap_or(0.0) / 1e3;
        let look = Look {
            processes: sample.processes,
            completed: figures.weight() - figures.errors(),
            in_hand: (busy_seconds / interval.as_secs_f64())
                .max(sample.waiting.unwrap_or(0).into()),
            accept_queue: sample.accept_queue,
            is_queue_full: sample.is_queue_full,
        };
        push_bounded(&mut self.looks, look, REMEMBERED_TICKS);
    }

    /// The first tick is left out, since the trouble began within it.
    fn since_onset(&self) -> impl Iterator<Item = &Look> + Clone {
        self.looks.iter().skip(usize::from(self.looks.len() > 1))
    }

    /// In any of the latest looks, since a connection that times out is soon replaced.
    pub fn unheard_by(&self) -> Option<core::net::SocketAddr> {
        self.looks
            .iter()
            .rev()
            .find_map(|look| look.processes?.unheard_by)
    }

    /// The longest that its accept queue has been, if that was seldom empty. A free worker empties it at once.
    pub fn backlog(&self) -> Option<u32> {
        let queues = self.since_onset().map(|look| look.accept_queue);
        let filled = queues.clone().filter(|&it| it > 0).count() as f64;
        (queues.clone().max()).filter(|_| filled >= MOSTLY * queues.count() as f64)
    }

    pub fn has_overflowed(&self) -> bool {
        self.since_onset().any(|look| look.is_queue_full)
    }

    pub fn is_halted(&self) -> bool {
        self.processes.is_some_and(|it| it.stopped || it.paused)
    }

    pub fn completes_requests(&self) -> bool {
        self.since_onset().any(|look| look.completed > 0.0)
    }

    /// A tick, on average.
    pub fn completed_rate(&self) -> f64 {
        let looks = self.since_onset();
        looks.clone().map(|look| look.completed).sum::<f64>() / looks.count().max(1) as f64
    }

    pub fn successor_advances(&self) -> bool {
        let mut work = self
            .looks
            .iter()
            .filter_map(|look| look.processes?.successor_work);
        (work.next().zip(self.processes)).is_some_and(|(first, it)| it.successor_work > Some(first))
    }

    /// Of the time in which it had a request in hand, the share in which such a thread was seen.
    /// None where that time is too short for a few looks to tell.
    pub fn share(&self, threads: fn(Processes) -> u32) -> Option<f64> {
        let looks = (self.since_onset()).filter_map(|look| Some((look.processes?, look.in_hand)));
        let in_hand: f64 = looks.clone().map(|look| look.1.min(1.0)).sum();
        let seen = looks.clone().filter(|look| threads(look.0) > 0).count() as f64;
        (in_hand > looks.count() as f64 / 2.0).then(|| seen / in_hand)
    }
}
