//! Who listens on each watched address. That shows deploys, and the crash of a service that isn't polled.

use std::collections::HashMap;

use sre_capture::ServiceLoad;
use sre_model::Poll;

/// For this many ticks, a listener that has come back counts as proof of being reachable.
const PROVING_TICKS: u32 = 10;

#[derive(Default)]
pub struct Listeners(HashMap<String, Listener>);

#[derive(Default)]
struct Listener {
    pid: Option<u32>,
    ever_present: bool,
    absent: bool,
    ticks_present: u32,
}

impl Listeners {
    /// True if a new process now holds the listener.
    pub fn update(&mut self, load: &ServiceLoad) -> bool {
        let Some(present) = load.listening else {
            return false;
        };
        let listener = self.0.entry(load.service.clone()).or_default();
        // The first process, as at boot, replaces nothing.
        let replaced = listener
            .pid
            .zip(load.listener_pid)
            .is_some_and(|(old, new)| old != new);
        listener.pid = load.listener_pid.or(listener.pid);
        listener.ever_present |= present;
        listener.absent = !present;
        listener.ticks_present = if present {
            listener.ticks_present.saturating_add(1)
        } else {
            0
        };
        replaced
    }

    pub fn is_absent(&self, service: &str) -> bool {
        self.0.get(service).is_some_and(|listener| listener.absent)
    }

    /// An address that never had a listener is more likely a mistake than an outage.
    pub fn as_poll(&self, service: &str) -> Option<Poll> {
        let listener = self
            .0
            .get(service)
            .filter(|listener| listener.ever_present)?;
        match listener.ticks_present {
            0 => Some(Poll::Unreachable),
            1..=PROVING_TICKS => Some(Poll::Healthy),
            _ => None,
        }
    }

    pub fn forget(&mut self, service: &str) {
        self.0.remove(service);
    }
}
