//! Which service holds which Unix socket. Only the probed cgroup's processes are looked into.

use std::path::PathBuf;

use foldhash::{HashMap, HashSet};

use crate::topology::{ServiceId, Topology};
use crate::{host, processes};

/// A search of `/proc` is followed by a rest this many times as long.
const REST: u64 = 50;
const LAST_STANDARD_STREAM: u32 = 2;

#[derive(Default)]
pub struct Holding {
    /// The services whose processes hold it.
    pub services: Vec<ServiceId>,
    /// The service whose own listener is held by the same process.
    pub owner: Option<ServiceId>,
}

pub struct Ownership {
    cgroup: PathBuf,
    processes: HashMap<u32, Vec<ServiceId>>,
    /// By inode. One that no service holds is kept too, so that it is sought only once.
    sockets: HashMap<u64, Holding>,
    rests_until_ns: u64,
}

impl Ownership {
    pub fn new(cgroup: PathBuf) -> Self {
        Self {
            cgroup,
            processes: HashMap::default(),
            sockets: HashMap::default(),
            rests_until_ns: 0,
        }
    }

    pub fn forget(&mut self) {
        self.processes.clear();
        self.sockets.clear();
    }

    pub fn of(&self, inode: u64) -> Option<&Holding> {
        self.sockets.get(&inode)
    }

    /// Finds the holders of the `wanted` sockets, and forgets those that are not `open`.
    pub fn update(&mut self, wanted: &[u64], open: &HashSet<u64>, topology: &Topology) {
        self.sockets.retain(|inode, _| open.contains(inode));
        let unknown = wanted
            .iter()
            .filter(|inode| !self.sockets.contains_key(inode));
        let mut sought: HashSet<u64> = unknown.copied().collect();
        if sought.is_empty() || host::now_ns() < self.rests_until_ns {
            return;
        }
        let started_ns = host::thread_time_ns();
        // The known processes come first, since a connection may last only a moment.
        let mut before = std::mem::take(&mut self.processes);
        for (&pid, services) in &before {
            self.search(pid, services, &mut sought, topology);
        }
        if sought.is_empty() {
            self.processes = before;
        } else {
            for pid in processes::within(&self.cgroup) {
                let services = before.remove(&pid).unwrap_or_else(|| {
                    let services = topology.services_of(pid);
                    self.search(pid, &services, &mut sought, topology);
                    services
                });
                self.processes.insert(pid, services);
            }
        }
        for inode in sought {
            self.sockets.entry(inode).or_default();
        }
        self.rests_until_ns = host::now_ns() + REST * (host::thread_time_ns() - started_ns);
    }

    fn search(
        &mut self,
        pid: u32,
        services: &[ServiceId],
        sought: &mut HashSet<u64>,
        topology: &Topology,
    ) {
        if services.is_empty() || sought.is_empty() {
            return;
        }
        for (descriptor, inode) in processes::numbered_sockets(pid) {
            if descriptor > LAST_STANDARD_STREAM && sought.remove(&inode) {
                let (services, owner) = (services.to_vec(), topology.owned_by(pid));
                self.sockets.insert(inode, Holding { services, owner });
            }
        }
    }
}
