//! The maps through which flows steer the probe and learn of its losses.

use aya::maps::{HashMap, MapData, PerCpuArray};
use sre_ebpf::Losses;

use crate::Error;
use crate::probe::Probe;

pub struct Kernel {
    skips: HashMap<MapData, [u64; 2], [u32; 2]>,
    losses: PerCpuArray<MapData, [u64; 3]>,
}

impl Kernel {
    pub fn new(probe: &mut Probe) -> Result<Self, Error> {
        Ok(Self {
            skips: probe.take_map("SKIPS")?,
            losses: probe.take_map("LOSSES")?,
        })
    }

    /// Sets or lifts the range of sequence numbers whose payload is not copied.
    pub fn skip(&mut self, socket: u64, stream: u32, range: Option<[u32; 2]>) {
        let key = [socket, stream.into()];
        // A range that was not set costs only copying, and one that cannot be removed was evicted.
        let _ = match range {
            Some(range) => self.skips.insert(key, range, 0),
            None => self.skips.remove(&key),
        };
    }

    /// Since the probe was loaded.
    pub fn losses(&self) -> Losses {
        let per_cpu = self
            .losses
            .get(&0, 0)
            .expect("an array has its first entry");
        per_cpu.iter().fold(Losses::default(), |sum, &words| {
            let cpu: Losses = bytemuck::cast(words);
            Losses {
                ring_full: sum.ring_full + cpu.ring_full,
                last_ring_full_ns: sum.last_ring_full_ns.max(cpu.last_ring_full_ns),
                untagged: sum.untagged + cpu.untagged,
            }
        })
    }
}
