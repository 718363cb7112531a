//! Tells the hooks which Unix listeners to follow, and of their older connections.

use std::io;

use aya::maps::{HashMap as KernelMap, MapData};
use foldhash::HashSet;
use sre_ebpf::UnixEnd;

use super::listing::{self, UnixListener};
use crate::namespace::Namespace;
use crate::probe::Probe;
use crate::{Error, processes};

const ONLY_IF_NEW: u64 = 1;

pub struct Hook {
    kernel_listeners: KernelMap<MapData, u64, u8>,
    kernel_ends: KernelMap<MapData, u64, [u64; 3]>,
    /// Cookies, both.
    listeners: HashSet<u64>,
    seeded: HashSet<u64>,
    /// A connection is listed only once it has been accepted, so there is a second look.
    looks_due: u8,
}

impl Hook {
    pub fn new(probe: &mut Probe) -> Result<Self, Error> {
        Ok(Self {
            kernel_listeners: probe.take_map("UNIX_LISTENERS")?,
            kernel_ends: probe.take_map("UNIX_ENDS")?,
            listeners: HashSet::default(),
            seeded: HashSet::default(),
            looks_due: 0,
        })
    }

    pub fn watch(
        &mut self,
        wanted: &[&UnixListener],
        namespaces: &[&Namespace],
    ) -> Result<(), Error> {
        let cookies: HashSet<u64> = wanted.iter().map(|listener| listener.cookie).collect();
        for gone in self.listeners.extract_if(|it| !cookies.contains(it)) {
            let removed = self.kernel_listeners.remove(&gone);
            removed.map_err(Error::refused("release a Unix listener"))?;
        }
        for cookie in cookies {
            if !self.listeners.contains(&cookie) {
                let added = self.kernel_listeners.insert(cookie, 1, 0);
                added.map_err(Error::refused("watch a Unix listener"))?;
                self.listeners.insert(cookie);
                self.looks_due = 2;
            }
        }
        if self.looks_due > 0 {
            self.looks_due -= 1;
            self.seed(wanted, namespaces).map_err(Error::Sockets)?;
        }
        Ok(())
    }

    fn seed(&mut self, wanted: &[&UnixListener], namespaces: &[&Namespace]) -> io::Result<()> {
        let cookies = listing::cookies(namespaces)?;
        // One that closed while it was being seeded has left its entry behind.
        let open: HashSet<u64> = cookies.values().copied().collect();
        for closed in self.seeded.extract_if(|it| !open.contains(it)) {
            let _ = self.kernel_ends.remove(&closed);
        }
        let listener_of = |it: &listing::Accepted| wanted.iter().find(|l| l.binding == it.binding);
        let mut older = listing::accepted(namespaces)?;
        older
            .retain(|it| listener_of(it).is_some() && self.kernel_ends.get(&it.cookie, 0).is_err());
        let holders = processes::holders(&older.iter().map(|it| it.client).collect());
        for accepted in &older {
            let (Some(listener), Some(&client)) =
                (listener_of(accepted), cookies.get(&accepted.client))
            else {
                continue;
            };
            let end = UnixEnd {
                served: accepted.cookie,
                listener: listener.cookie,
                caller: holders.get(&accepted.client).map_or(0, |pids| pids[0]),
                next_seq: 1,
            };
            for cookie in [end.served, client] {
                let words: [u64; 3] = bytemuck::cast(end);
                if self.kernel_ends.insert(cookie, words, ONLY_IF_NEW).is_ok() {
                    self.seeded.insert(cookie);
                }
            }
        }
        Ok(())
    }
}
