//! The maps that tell the probe which sockets to report: watched ports, and older sockets.

use aya::maps::{Array, HashMap as KernelMap, MapData};
use foldhash::{HashMap, HashSet};
use sre_ebpf::{Tag, hint};
use sre_wire::Protocol;

use crate::Error;
use crate::probe::Probe;
use crate::topology::Site;

pub struct Filter {
    kernel_ports: KernelMap<MapData, [u64; 2], u8>,
    kernel_seeds: KernelMap<MapData, u64, [u64; 2]>,
    kernel_hints: Array<MapData, u8>,
    /// Hints by namespace and port.
    ports: HashMap<(u64, u16), u8>,
    /// Local ports by cookie.
    seeds: HashMap<u64, u16>,
    hints: HashMap<u16, u8>,
}

impl Filter {
    pub fn new(probe: &mut Probe) -> Result<Self, Error> {
        Ok(Self {
            kernel_ports: probe.take_map("PORTS")?,
            kernel_seeds: probe.take_map("SEEDS")?,
            kernel_hints: probe.take_map("HINTS")?,
            ports: HashMap::default(),
            seeds: HashMap::default(),
            hints: HashMap::default(),
        })
    }

    /// Returns whether any port is new.
    pub fn watch<'a>(&mut self, sites: impl Iterator<Item = &'a Site>) -> Result<bool, Error> {
        let mut wanted: HashMap<(u64, u16), u8> = HashMap::default();
        for site in sites {
            let Some(netns) = site.netns else {
                continue;
            };
            for port in site.ports() {
                let hints = wanted.entry((netns, port)).or_insert(hint::WATCHED);
                *hints = with(*hints, site.skimmed << hint::SKIMMED_SHIFT);
                if site.protocol_on(port) == Protocol::Https {
                    *hints |= hint::TLS;
                }
            }
        }
        if wanted == self.ports {
            return Ok(false);
        }
        for ((netns, port), _) in self
            .ports
            .extract_if(|place, _| !wanted.contains_key(place))
        {
            let removed = self.kernel_ports.remove(&[netns, port.into()]);
            removed.map_err(Error::refused("release a port"))?;
        }
        for &(netns, port) in wanted.keys() {
            let added = self.kernel_ports.insert([netns, port.into()], 1, 0);
            added.map_err(Error::refused("watch a port"))?;
        }
        let any_new = wanted.len() > self.ports.len();
        self.ports = wanted;
        self.publish_hints().map(|()| any_new)
    }

    /// Adds seeds, and removes those that are no longer `open`. Returns how many did not fit.
    pub fn update_seeds(
        &mut self,
        new: Vec<(u64, Tag)>,
        open: &HashSet<u64>,
    ) -> Result<u64, Error> {
        for (closed, _) in self.seeds.extract_if(|cookie, _| !open.contains(cookie)) {
            (self.kernel_seeds.remove(&closed)).map_err(Error::refused("forget a socket"))?;
        }
        let mut refused = 0;
        for (cookie, tag) in new {
            if !self.seeds.contains_key(&cookie) {
                let words: [u64; 2] = bytemuck::cast(tag);
                match self.kernel_seeds.insert(cookie, words, 0) {
                    Ok(()) => drop(self.seeds.insert(cookie, tag.port)),
                    Err(_) => refused += 1,
                }
            }
        }
        self.publish_hints().map(|()| refused)
    }

    fn publish_hints(&mut self) -> Result<(), Error> {
        let mut wanted: HashMap<u16, u8> = self.hints.keys().map(|&port| (port, 0)).collect();
        let watched = self.ports.iter().map(|(&(_, port), &hints)| (port, hints));
        for (port, hints) in watched.chain(self.seeds.values().map(|&port| (port, hint::SEEDED))) {
            let all = wanted.entry(port).or_default();
            *all = with(*all, hints);
        }
        for (&port, hints) in &wanted {
            if self.hints.get(&port) != Some(hints) {
                let set = self.kernel_hints.set(port.into(), hints, 0);
                set.map_err(Error::refused("mark a port"))?;
            }
        }
        wanted.retain(|_, hints| *hints != 0);
        self.hints = wanted;
        Ok(())
    }
}

/// Of services that share a port's number, the one that skims most decides.
fn with(hints: u8, more: u8) -> u8 {
    hints.max(more) | (hints | more) & ((1 << hint::SKIMMED_SHIFT) - 1)
}
