//! Machine code, unwound by its `.eh_frame`, or else by its frame pointers.

mod binary;
mod pause;

use std::collections::HashSet;
use std::sync::Arc;

use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, Unwinder, UnwinderNative};
use procfs::process::{MMPermissions, MemoryMap, Process};
use sre_model::{Frame, MAX_FRAMES, Origin};

pub use self::binary::Binaries;
use self::pause::Sample;
use crate::Trace;
use crate::activity::Activities;

pub fn traces(
    process: &Process,
    maps: &[MemoryMap],
    activities: &Activities,
    binaries: &mut Binaries,
) -> anyhow::Result<Vec<Trace>> {
    let memory = process.mem()?;
    let mut walker = Walker {
        pid: process.pid,
        maps,
        binaries,
        unwinder: UnwinderNative::new(),
        cache: CacheNative::new(),
        added: HashSet::new(),
    };
    let traces = activities.0.iter().filter_map(|(&tid, activity)| {
        Some(Trace {
            tid: Some(tid),
            frames: walker.frames(&Sample::of(activity, &memory, maps)?),
        })
    });
    Ok(traces.collect())
}

fn map_at(maps: &[MemoryMap], address: u64) -> Option<&MemoryMap> {
    let map = maps.get(maps.partition_point(|it| it.address.1 <= address));
    map.filter(|it| it.address.0 <= address)
}

struct Walker<'a> {
    pid: i32,
    maps: &'a [MemoryMap],
    binaries: &'a mut Binaries,
    unwinder: UnwinderNative<Arc<[u8]>, MayAllocateDuringUnwind>,
    cache: CacheNative<MayAllocateDuringUnwind>,
    /// The mappings that the unwinder knows. Most of a process's are on no stack.
    added: HashSet<u64>,
}

impl Walker<'_> {
    fn frames(&mut self, sample: &Sample) -> Vec<Frame> {
        let (mut frames, mut registers) = (Vec::new(), sample.registers);
        let mut next = Some(FrameAddress::from_instruction_pointer(sample.pc));
        while let Some(place) = next.filter(|_| frames.len() < MAX_FRAMES) {
            let address = place.address_for_lookup();
            let code =
                map_at(self.maps, address).filter(|it| it.perms.contains(MMPermissions::EXECUTE));
            let Some(map) = code else { break };
            match self.binaries.mapped_at(self.pid, map) {
                Ok(binary) => {
                    frames.extend(binary.frames(address, map));
                    if self.added.insert(map.address.0) {
                        (binary.module(address, map).into_iter())
                            .for_each(|it| self.unwinder.add_module(it));
                    }
                }
                // A JIT compiler's, or the kernel's vDSO.
                Err(_) => frames.push(Frame::new("(generated code)", None, None, Origin::Runtime)),
            }
            let mut read = |address| sample.word(address).ok_or(());
            let caller =
                (self.unwinder).unwind_frame(place, &mut registers, &mut self.cache, &mut read);
            next = caller
                .ok()
                .flatten()
                .and_then(FrameAddress::from_return_address);
        }
        frames
    }
}
