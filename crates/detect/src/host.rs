//! What is amiss with the machine that the services share.

use std::collections::VecDeque;

use sre_model::{FULL_DISK, Host, HostTrouble};

use crate::signals::MIN_VALUES;
use crate::statistics::{Sorted, push_bounded};

/// CPU pressure counts when any task waits, and the others only when all do.
const CPU_PRESSURE: f64 = 0.6;
const STALL_PRESSURE: f64 = 0.2;

#[derive(Debug, Default)]
pub struct Machine(VecDeque<Host>);

impl Machine {
    pub fn observe(&mut self, host: Host) {
        push_bounded(&mut self.0, host, MIN_VALUES);
    }

    pub fn has_killed_for_memory(&self) -> bool {
        self.0.iter().any(|host| host.oom_kills > 0)
    }

    pub fn full_disk(&self) -> Option<HostTrouble> {
        let used = self.0.back()?.disk_used?;
        (used >= FULL_DISK).then_some(HostTrouble::DiskFull(used))
    }

    fn pressure(&self, read: fn(&Host) -> Option<f64>, high: f64) -> Option<f64> {
        let latest = Sorted::new(self.0.iter().rev().take(3).filter_map(read))?;
        Some(latest.median()).filter(|&share| share >= high)
    }

    /// All running tasks wait for memory, or for I/O.
    pub fn stall(&self) -> Option<HostTrouble> {
        let memory = self.pressure(|host| host.memory_pressure, STALL_PRESSURE);
        let io = self.pressure(|host| host.io_pressure, STALL_PRESSURE);
        (memory.map(HostTrouble::Memory)).or(io.map(HostTrouble::Io))
    }

    pub fn contention(&self) -> Option<HostTrouble> {
        (self.pressure(|host| host.cpu_pressure, CPU_PRESSURE)).map(HostTrouble::Cpu)
    }

    /// Whatever is amiss, whether or not it explains anything.
    pub fn troubles(&self) -> impl Iterator<Item = HostTrouble> {
        [self.full_disk(), self.stall(), self.contention()]
            .into_iter()
            .flatten()
    }
}
