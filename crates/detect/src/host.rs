//! Whether the machine, rather than a service, explains a fault.

use std::collections::{BTreeMap, VecDeque};

use sre_model::{Host, Signal, Unit};

use crate::rank::Case;
use crate::statistics::{Sorted, push_bounded};

const FULL_DISK: f64 = 0.995;
/// An OOM kill takes a few polls to show.
const RECENT_TICKS: usize = 10;
const CALM_TICKS: usize = 60;
/// A smaller rise in a service's own time doesn't show that it is starved.
const STARVED_MS: f64 = 20.0;
/// This many services that slow down each on its own are no coincidence.
const CROWD: usize = 3;
/// At this pressure the baselines may have been learned while starved, and own time counts whole.
const SATURATED: f64 = 0.85;
/// On a saturated host, this much own time is mostly a wait for the machine.
const SATURATED_MS: f64 = 40.0;

struct Strain {
    text: String,
    /// Far above its usual level.
    risen: bool,
    saturated: bool,
}

struct Pressure {
    resource: &'static str,
    read: fn(&Host) -> Option<f64>,
    high: f64,
}

/// CPU pressure counts when any task waits, and the others only when all do.
const PRESSURES: [Pressure; 3] = [
    Pressure {
        resource: "memory",
        read: |host| host.memory_pressure,
        high: 0.2,
    },
    Pressure {
        resource: "I/O",
        read: |host| host.io_pressure,
        high: 0.2,
    },
    Pressure {
        resource: "CPU",
        read: |host| host.cpu_pressure,
        high: 0.6,
    },
];

#[derive(Debug, Default)]
pub struct Machine {
    recent: VecDeque<Host>,
    calm: VecDeque<Host>,
}

impl Machine {
    pub fn observe(&mut self, host: Host, calm: bool) {
        push_bounded(&mut self.recent, host, RECENT_TICKS);
        if calm {
            push_bounded(&mut self.calm, host, CALM_TICKS);
        }
    }

    fn oom_kills(&self) -> Option<String> {
        let kills: u64 = self.recent.iter().map(|host| host.oom_kills).sum();
        (kills > 0).then(|| format!("the host ran out of memory (OOM kills: {kills})"))
    }

    fn full_disk(&self) -> Option<String> {
        let used = self.recent.back()?.disk_used?;
        (used >= FULL_DISK)
            .then(|| format!("a disk of the host is {} full", Unit::Share.show(used)))
    }

    /// Each high pressure.
    fn pressures(&self) -> impl Iterator<Item = Strain> {
        PRESSURES.iter().filter_map(|pressure| {
            let latest = self.recent.iter().rev().take(3).filter_map(pressure.read);
            let now = Sorted::new(latest)?.median();
            let usual = Sorted::new(self.calm.iter().filter_map(pressure.read));
            let risen = usual.is_some_and(|usual| now - usual.median() >= pressure.high / 2.0);
            let text = || {
                format!(
                    "the host's {} pressure is {}",
                    pressure.resource,
                    Unit::Share.show(now)
                )
            };
            (now >= pressure.high).then(|| Strain {
                text: text(),
                risen,
                saturated: now >= SATURATED,
            })
        })
    }

    pub fn is_strained(&self) -> bool {
        self.pressures().next().is_some()
    }

    /// Whatever is amiss, whether or not it explains anything.
    pub fn evidence(&self) -> impl Iterator<Item = String> {
        let pressures = self.pressures().map(|strain| strain.text);
        (self.oom_kills().into_iter().chain(self.full_disk())).chain(pressures)
    }

    /// An OOM kill explains a death, a full disk explains errors, and pressure explains slowness
    /// that several services have each on its own.
    pub fn cause(
        &self,
        culprit: &Case,
        cases: &BTreeMap<String, Case>,
        is_origin: impl Fn(&str) -> bool,
    ) -> Option<String> {
        if culprit.down {
            return self.oom_kills();
        }
        if culprit.has_alarm(Signal::Errors)
            && let Some(disk) = self.full_disk()
        {
            return Some(disk);
        }
        if !culprit.is_slow() {
            return None;
        }
        let busy = cases.iter().filter(|(_, case)| !case.is_silent());
        let starved = busy.clone().filter(|(name, case)| match case.own {
            Some(own) => own.is_significant() && own.rise() >= STARVED_MS,
            None => is_origin(name) && case.tail_rise_ms().is_some_and(|ms| ms >= STARVED_MS),
        });
        let starved = starved.count();
        let most = 2 * starved > busy.clone().count();
        let crawling = busy.filter(|(name, case)| {
            case.own.is_some_and(|own| own.value >= SATURATED_MS)
                || case.is_slow() && is_origin(name)
        });
        let crawling = crawling.count();
        (self.pressures())
            .find(|strain| {
                most && (strain.risen || starved >= CROWD) || strain.saturated && crawling >= CROWD
            })
            .map(|strain| strain.text)
    }
}
