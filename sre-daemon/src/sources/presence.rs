//! Whether each service is there at all. That shows deploys, and the end of one that isn't polled.

use sre_capture::ServiceLoad;
use sre_model::Poll;

use crate::config::Service;

/// For this many ticks, one that has come back counts as reachable.
const PROVING_TICKS: u32 = 10;

#[derive(Default)]
pub struct Presence {
    /// Its listener's holders or a worker's processes, oldest first. Empty while it is absent.
    pub pids: Vec<u32>,
    /// None where nothing can tell.
    pub present: Option<bool>,
    /// It has had requests or callers, or has outlived any job.
    pub is_used: bool,
    /// A new process has taken over in this tick.
    pub has_started: bool,
    master: Option<u32>,
    ever_present: bool,
    ticks_running: u32,
}

impl Presence {
    /// `found` are its processes as the inventory has them, if that is known.
    pub fn update(&mut self, found: Option<&Vec<u32>>, load: Option<&ServiceLoad>) {
        self.present = (load.and_then(|it| it.listening)).or(found.map(|pids| !pids.is_empty()));
        if self.present.is_none() {
            self.has_started = false;
            return;
        }
        let holders = load.map(|it| &it.pids).filter(|pids| !pids.is_empty());
        self.pids = holders
            .or(found)
            .filter(|_| self.present == Some(true))
            .cloned()
            .unwrap_or_default();
        self.ever_present |= self.present == Some(true);
        // The first process, as at boot, replaces nothing.
        let before = self.master;
        self.master = self.pids.first().copied().or(before);
        self.has_started = before.is_some() && before != self.master;
    }

    /// What never was there is more likely a mistake than an outage, and what nobody has asked for
    /// or used may go as it came.
    pub fn as_poll(&mut self, service: &Service, is_stopped: bool) -> Option<Poll> {
        let present = self.present.filter(|_| self.ever_present)?;
        self.ticks_running = if present && !is_stopped {
            self.ticks_running.saturating_add(1)
        } else {
            0
        };
        match self.ticks_running {
            0 if service.found.only_discovered && !self.is_used => None,
            0 if present => Some(Poll::TimedOut),
            0 => Some(Poll::Unreachable),
            ticks => {
                (ticks <= PROVING_TICKS || service.place.address.is_none()).then_some(Poll::Healthy)
            }
        }
    }
}
