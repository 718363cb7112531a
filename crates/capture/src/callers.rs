//! Which service each connecting process belongs to, mirrored in the probe so that it drops
//! the packets of all others.

use aya::maps::{HashMap as KernelMap, MapData};
use foldhash::{HashMap, HashSet};
use sre_ebpf::{MAX_PROCESSES, interest};

use crate::Error;
use crate::probe::Probe;
use crate::topology::{ServiceId, Topology};

pub struct Callers {
    services: HashMap<u32, Vec<ServiceId>>,
    interests: KernelMap<MapData, u32, u8>,
}

impl Callers {
    pub fn new(probe: &mut Probe) -> Result<Self, Error> {
        let mut interests: KernelMap<MapData, u32, u8> = probe.take_map("PROCESSES")?;
        (interests.insert(std::process::id(), interest::SYN_ONLY, 0))
            .map_err(Error::refused("exempt the daemon"))?;
        Ok(Self {
            services: HashMap::default(),
            interests,
        })
    }

    /// None if the table is full.
    pub fn services_of(&mut self, pid: u32, topology: &Topology) -> Option<&[ServiceId]> {
        let has_room = self.services.len() + 1 < MAX_PROCESSES as usize;
        if !self.services.contains_key(&pid) && has_room {
            self.remember(pid, topology.services_of(pid));
        }
        self.services.get(&pid).map(Vec::as_slice)
    }

    pub fn known(&self) -> Vec<u32> {
        self.services.keys().copied().collect()
    }

    /// Takes fresh answers, where None is a process that has ended. Returns those that changed.
    pub fn revise(&mut self, answers: Vec<(u32, Option<Vec<ServiceId>>)>) -> HashSet<u32> {
        let mut changed: HashSet<u32> = HashSet::default();
        for (pid, services) in answers {
            if self.services.get(&pid) == services.as_ref() {
                continue;
            }
            changed.insert(pid);
            if let Some(services) = services {
                self.remember(pid, services);
            } else {
                self.services.remove(&pid);
                // It can only be missing already.
                let _ = self.interests.remove(&pid);
            }
        }
        changed
    }

    fn remember(&mut self, pid: u32, services: Vec<ServiceId>) {
        let interest = if services.is_empty() {
            interest::NONE
        } else {
            interest::ALL
        };
        // Without the entry the probe reports too much, which costs time and changes no figure.
        let _ = self.interests.insert(pid, interest, 0);
        self.services.insert(pid, services);
    }
}
