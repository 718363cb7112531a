//! One target's listeners, and the processes that hold them.

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use crate::namespace::TcpSocket;
use crate::topology::{ServiceId, Site};
use crate::{Target, processes};

/// How often to look again for a listener's holder that could not be found.
const RETRY_OWNERS: Duration = Duration::from_secs(10);
const FOLLOW_WORKERS: Duration = Duration::from_secs(2);

pub struct Watched {
    pub site: Site,
    /// Of every listener on its port.
    inodes: Vec<u64>,
    owners_sought: Instant,
    workers_followed: Instant,
    /// The owners and their children, when they were last looked at.
    family: HashSet<u32>,
}

impl Watched {
    pub fn new(id: ServiceId, target: Target) -> Self {
        let site = Site {
            id,
            target,
            netns: None,
            binds: Vec::new(),
            owners: Vec::new(),
            holders: Vec::new(),
            inodes: Vec::new(),
            listening: None,
            queue_full: false,
        };
        Self {
            site,
            inodes: Vec::new(),
            owners_sought: Instant::now(),
            workers_followed: Instant::now(),
            family: HashSet::default(),
        }
    }

    pub fn is_stale(&self, mut inodes: impl ExactSizeIterator<Item = u64>) -> bool {
        let same_listeners =
            inodes.len() == self.inodes.len() && inodes.all(|inode| self.inodes.contains(&inode));
        let owner_missing = match self.site.owners.first() {
            Some(&oldest) => !processes::is_running(oldest),
            None => !self.inodes.is_empty() && self.owners_sought.elapsed() > RETRY_OWNERS,
        };
        !same_listeners || owner_missing
    }

    /// Takes the listeners that serve the target's address, and those that the same processes
    /// hold on other addresses. Returns whether the owners changed.
    pub fn adopt(&mut self, on_port: &[TcpSocket], holders: &HashMap<u64, Vec<u32>>) -> bool {
        let held_by = |socket: &TcpSocket| holders.get(&socket.inode).into_iter().flatten();
        let serving = (self.site.address()).map_or(Vec::new(), |address| serving(on_port, address));
        let mut owners: Vec<u32> = serving.iter().flat_map(|s| held_by(s)).copied().collect();
        processes::sort_oldest_first(&mut owners);
        let own: Vec<&TcpSocket> = (on_port.iter())
            .filter(|socket| {
                serving.iter().any(|other| other.inode == socket.inode)
                    || held_by(socket).any(|pid| owners.contains(pid))
            })
            .collect();

        self.inodes = on_port.iter().map(|socket| socket.inode).collect();
        self.site.inodes = own.iter().map(|socket| socket.inode).collect();
        if !own.is_empty() {
            self.site.binds = own.iter().map(|socket| socket.local.ip()).collect();
        }
        self.set_owners(owners)
    }

    pub fn adopt_unix(&mut self, inode: Option<u64>, cgroup: &Path) -> bool {
        self.inodes = inode.into_iter().collect();
        self.site.inodes = self.inodes.clone();
        let members = inode.into_iter().flat_map(|_| processes::within(cgroup));
        let holders = processes::holders_among(members, &inode.into_iter().collect());
        self.set_owners(holders.into_values().flatten().collect())
    }

    fn set_owners(&mut self, mut owners: Vec<u32>) -> bool {
        self.owners_sought = Instant::now();
        self.site.holders = owners.clone();
        self.family = owners.iter().copied().collect();
        if self.site.inodes.is_empty() {
            // A service that has stopped listening may still be finishing its calls.
            owners.extend((self.site.owners.iter()).filter(|&&pid| processes::is_running(pid)));
        }
        std::mem::replace(&mut self.site.owners, owners) != self.site.owners
    }

    /// Looks into each new child of the owners once, which costs far less than a search.
    pub fn follow_workers(&mut self) {
        if self.workers_followed.elapsed() < FOLLOW_WORKERS {
            return;
        }
        self.workers_followed = Instant::now();
        let site = &mut self.site;
        let children = site.owners.iter().flat_map(|&pid| processes::children(pid));
        let family: HashSet<u32> = children.chain(site.owners.iter().copied()).collect();
        let new = family.difference(&self.family).copied();
        let found = processes::holders_among(new, &site.inodes.iter().copied().collect());
        site.holders.retain(|&pid| processes::is_running(pid));
        if !found.is_empty() {
            site.holders.extend(found.into_values().flatten());
            processes::sort_oldest_first(&mut site.holders);
        }
        self.family = family;
    }
}

/// The listeners that the kernel would choose among: an exact address beats a wildcard.
pub fn serving(listeners: &[TcpSocket], address: SocketAddr) -> Vec<&TcpSocket> {
    let exact = listeners.iter().any(|socket| socket.local == address);
    (listeners.iter())
        .filter(|socket| socket.accepts(address) && (!exact || socket.local == address))
        .collect()
}
