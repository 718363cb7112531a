//! Decides how many of each service's connections are skimmed: timed by turns, and not read.

use foldhash::HashMap;
use sre_ebpf::hint::PARTS;
use sre_wire::Protocol;

use crate::Target;
use crate::host::SECOND;

/// What a service pays for a segment, in seconds of CPU, as the benchmarks have it.
const COPIED: f64 = 0.8e-6;
const SKIMMED: f64 = 0.6e-6;
const DECRYPTED: f64 = 8e-6;
/// A change costs the requests in flight their outcome, so reading comes back slowly.
const CALM_NS: u64 = 10 * SECOND;

/// Of every [`PARTS`] connections.
#[derive(Clone, Copy, Default)]
struct Level {
    skimmed: u8,
    needed_ns: u64,
}

impl Level {
    fn aim(&mut self, wanted: u8, now_ns: u64) {
        if wanted >= self.skimmed || now_ns - self.needed_ns >= CALM_NS {
            (self.skimmed, self.needed_ns) = (wanted, now_ns);
        }
    }
}

#[derive(Default)]
pub struct Budget {
    /// In cores, for the whole process.
    pub max_cpu: Option<f64>,
    /// When it last looked, and the CPU time used until then.
    last: Option<(u64, u64)>,
    all: Level,
    services: HashMap<String, Level>,
}

impl Budget {
    /// Takes each target with its segments of the interval.
    pub fn observe<'a>(
        &mut self,
        now_ns: u64,
        cpu_ns: u64,
        loads: impl Iterator<Item = (&'a Target, u64)>,
    ) {
        let Some((then_ns, cpu_then_ns)) = self.last.replace((now_ns, cpu_ns)) else {
            return;
        };
        let interval_ns = (now_ns - then_ns).max(1) as f64;
        if let Some(most) = self.max_cpu {
            let (used, read) = (
                (cpu_ns - cpu_then_ns) as f64 / interval_ns,
                PARTS - self.all.skimmed,
            );
            // One part is always read, so that errors are still seen.
            let read = if used > most {
                read.div_ceil(2)
            } else {
                PARTS.min(2 * read)
            };
            self.all.aim(PARTS - read, now_ns);
        }
        let before = std::mem::take(&mut self.services);
        for (target, segments) in loads {
            if let Some(most) = target.max_overhead {
                let mut level = before.get(&target.name).copied().unwrap_or_default();
                let for_each = most * interval_ns / SECOND as f64 / segments as f64;
                level.aim(skimmed_to_afford(for_each, target.protocol), now_ns);
                self.services.insert(target.name.clone(), level);
            }
        }
    }

    pub fn skimmed(&self, service: &str) -> u8 {
        let own = self.services.get(service).map_or(0, |it| it.skimmed);
        own.max(self.all.skimmed)
    }
}

/// A uprobe is paid for on every connection of its process, so HTTPS is read whole or not at all.
fn skimmed_to_afford(seconds_for_each: f64, protocol: Protocol) -> u8 {
    if protocol == Protocol::Https {
        return PARTS * u8::from(seconds_for_each < DECRYPTED);
    }
    let read = (seconds_for_each - SKIMMED) / (COPIED - SKIMMED) * f64::from(PARTS);
    PARTS - (read as u8).clamp(1, PARTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_cap_reading_halves_at_once_and_doubles_after_a_calm() {
        let mut budget = Budget {
            max_cpu: Some(0.5),
            ..Budget::default()
        };
        let mut cpu_ns = 0;
        let read = Vec::from_iter((0..26).map(|second| {
            cpu_ns += SECOND / if second <= 5 { 1 } else { 10 };
            budget.observe(second * SECOND, cpu_ns, std::iter::empty());
            PARTS - budget.skimmed("web")
        }));
        assert_eq!(read[..6], [16, 8, 4, 2, 1, 1]);
        assert_eq!([read[14], read[15], read[24], read[25]], [1, 2, 2, 4]);
    }
}
