//! What is amiss with the machine that the services share.

use std::collections::VecDeque;

use sre_model::constants::{CPU_PRESSURE, MIN_VALUES, STALL_PRESSURE};
use sre_model::{FULL_DISK, Host, Unit};

use crate::clock::TickTime;
use crate::statistics::{Sorted, push_bounded};

#[derive(Debug, Default)]
pub struct Machine {
    latest: VecDeque<Host>,
    pub last_oom_kill: Option<TickTime>,
}

impl Machine {
    pub fn observe(&mut self, host: Host, now: TickTime) {
        push_bounded(&mut self.latest, host, MIN_VALUES);
        self.last_oom_kill = (host.oom_kills > 0).then_some(now).or(self.last_oom_kill);
    }

    pub fn full_disk(&self) -> Option<String> {
        let used = self
            .latest
            .back()?
            .disk_used
            .filter(|&used| used >= FULL_DISK)?;
        Some(format!(
            "a disk of the host is {} full",
            Unit::Share.show(used)
        ))
    }

    fn pressure(&self, name: &str, read: fn(&Host) -> Option<f64>, high: f64) -> Option<String> {
        let share = Sorted::new(self.latest.iter().rev().take(3).filter_map(read))?.median();
        (share >= high)
            .then(|| format!("the host's {name} pressure is {}", Unit::Share.show(share)))
    }

    pub fn memory_stall(&self) -> Option<String> {
        self.pressure("memory", |host| host.memory_pressure, STALL_PRESSURE)
    }

    pub fn io_stall(&self) -> Option<String> {
        self.pressure("I/O", |host| host.io_pressure, STALL_PRESSURE)
    }

    pub fn contention(&self) -> Option<String> {
        self.pressure("CPU", |host| host.cpu_pressure, CPU_PRESSURE)
    }

    /// Whatever is amiss, whether or not it explains anything.
    pub fn troubles(&self) -> impl Iterator<Item = String> {
        let all = [
            self.full_disk(),
            self.memory_stall(),
            self.io_stall(),
            self.contention(),
        ];
        all.into_iter().flatten()
    }
}
