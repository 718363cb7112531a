//! One target's listeners, and the processes that hold them.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use sre_wire::Protocol;

use crate::namespace::TcpSocket;
use crate::topology::{ServiceId, Site};
use crate::unix::UnixListener;
use crate::{Address, Target, processes};

/// How often to look again for a listener's holder that could not be found.
const RETRY_OWNERS: Duration = Duration::from_secs(10);
const FOLLOW_WORKERS: Duration = Duration::from_secs(2);

/// What listens at a target's addresses.
pub struct Listening {
    /// All on its ports, whoever's they are.
    pub tcp: Vec<TcpSocket>,
    pub unix: Vec<u64>,
    /// The same by cookie, with their protocols.
    pub unix_cookies: Vec<(u64, Protocol)>,
    /// Whether its first address is served. None if it has none, or that can't be told.
    pub on_first: Option<bool>,
}

impl Listening {
    pub fn find(
        site: &Site,
        tcp: &HashMap<(u64, u16), Vec<TcpSocket>>,
        unix: &Option<Vec<UnixListener>>,
    ) -> Self {
        let on_ports = site
            .ports()
            .into_iter()
            .filter_map(|port| tcp.get(&(site.netns?, port)));
        let tcp: Vec<TcpSocket> = on_ports.flatten().cloned().collect();
        let at = |path| UnixListener::at(path, site.netns, unix.as_ref()?);
        let addresses = &site.target.addresses;
        let files = addresses
            .iter()
            .enumerate()
            .filter_map(|(index, address)| match address {
                Address::Unix(path) if index == 0 => Some((at(path)?, site.target.protocol)),
                Address::Unix(path) => Some((at(path)?, Protocol::Auto)),
                Address::Tcp(_) => None,
            });
        let (inodes, unix_cookies) = files
            .map(|(it, protocol)| (it.inode, (it.cookie, protocol)))
            .unzip();
        let on_first = addresses.first().and_then(|first| match first {
            Address::Unix(path) => unix.as_ref().map(|_| at(path).is_some()),
            Address::Tcp(_) => Some(!serving(&tcp, site.tcp_addresses().next()?).is_empty()),
        });
        Self {
            unix: inodes,
            unix_cookies,
            tcp,
            on_first,
        }
    }

    fn inodes(&self) -> Vec<u64> {
        let mut inodes: Vec<u64> = self
            .tcp
            .iter()
            .map(|it| it.inode)
            .chain(self.unix.clone())
            .collect();
        inodes.sort_unstable();
        inodes
    }
}

pub struct Watched {
    pub site: Site,
    /// Of every listener on its ports and at its paths.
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
            hooked: Vec::new(),
            reads_unix: false,
            skimmed: 0,
            listening: None,
            queue_full: false,
            queued: None,
        };
        Self {
            site,
            inodes: Vec::new(),
            owners_sought: Instant::now(),
            workers_followed: Instant::now(),
            family: HashSet::default(),
        }
    }

    pub fn is_stale(&self, found: &Listening) -> bool {
        let target = &self.site.target;
        if target.addresses.is_empty() {
            return self.site.holders.first()
                != target.pids.iter().find(|&&pid| processes::is_running(pid));
        }
        let owner_missing = match self.site.owners.first() {
            Some(&oldest) => !processes::exists(oldest),
            None => !self.inodes.is_empty() && self.owners_sought.elapsed() > RETRY_OWNERS,
        };
        found.inodes() != self.inodes || owner_missing
    }

    /// Takes the listeners that serve the target's addresses, and those that the same processes
    /// hold on the same ports. Returns whether the owners changed.
    pub fn adopt(&mut self, found: &Listening, holders: &HashMap<u64, Vec<u32>>) -> bool {
        let held_by = |inode: u64| holders.get(&inode).into_iter().flatten().copied();
        let serving: Vec<u64> = (self.site.tcp_addresses())
            .flat_map(|address| serving(&found.tcp, address))
            .map(|socket| socket.inode)
            .chain(found.unix.iter().copied())
            .collect();
        let mut owners: Vec<u32> = serving.iter().flat_map(|&inode| held_by(inode)).collect();
        owners.extend((self.site.target.pids.iter()).filter(|&&pid| processes::is_running(pid)));
        processes::sort_oldest_first(&mut owners);
        let own: Vec<&TcpSocket> = (found.tcp.iter())
            .filter(|it| {
                serving.contains(&it.inode) || held_by(it.inode).any(|pid| owners.contains(&pid))
            })
            .collect();

        self.inodes = found.inodes();
        self.site.inodes = own
            .iter()
            .map(|it| it.inode)
            .chain(found.unix.clone())
            .collect();
        if !own.is_empty() {
            self.site.binds = own.iter().map(|socket| socket.local).collect();
        }
        self.set_owners(owners)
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
        let mut family: HashSet<u32> = HashSet::default();
        for &owner in &site.owners {
            // Masters come first, and their workers are not asked for children.
            if family.insert(owner) {
                family.extend(processes::children(owner));
            }
        }
        let new = family.difference(&self.family).copied();
        let found = processes::holders_among(new, &site.inodes.iter().copied().collect());
        site.holders.retain(|&pid| processes::exists(pid));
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
