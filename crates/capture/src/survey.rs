//! Finds the targets' listeners and processes, and tells the probe about ports and older sockets.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use sre_ebpf::{MAX_PORTS, Tag};

use crate::filter::Filter;
use crate::namespace::{Namespace, TcpSocket};
use crate::probe::Probe;
use crate::topology::{ServiceId, Site, Topology};
use crate::{Error, Target, host, processes};

/// How often to look again for a listener's holder that could not be found.
const RETRY_OWNERS: Duration = Duration::from_secs(10);
const PRUNE_SEEDS: Duration = Duration::from_secs(300);

type NamespacePath = Option<PathBuf>;

struct Watched {
    site: Site,
    /// Of every listener on its port.
    inodes: Vec<u64>,
    /// Of the listeners that are its own.
    own_inodes: Vec<u64>,
    owners_sought: Instant,
}

pub struct Survey {
    watched: Vec<Watched>,
    next_id: ServiceId,
    namespaces: HashMap<NamespacePath, Namespace>,
    filter: Filter,
    /// Processes whose older sockets have been seeded. Their newer ones are tagged by the probe.
    seeded_processes: HashSet<u32>,
    seeded_at: Instant,
    /// Older sockets that did not fit the map.
    pub unseeded: u64,
}

impl Survey {
    pub fn new(probe: &mut Probe) -> Result<Self, Error> {
        let own = Namespace::open(None).map_err(Error::Sockets)?;
        Ok(Self {
            watched: Vec::new(),
            next_id: 0,
            namespaces: HashMap::from_iter([(None, own)]),
            filter: Filter::new(probe)?,
            seeded_processes: HashSet::default(),
            seeded_at: Instant::now(),
            unseeded: 0,
        })
    }

    pub fn set_targets(&mut self, targets: Vec<Target>) -> Result<(), Error> {
        if targets.len() > MAX_PORTS as usize {
            return Err(Error::TooManyTargets(MAX_PORTS));
        }
        let identity = |target: &Target| {
            let (name, netns) = (target.name.clone(), target.netns.clone());
            (name, target.address, netns, target.protocol)
        };
        let mut before: HashMap<_, Watched> = (self.watched.drain(..))
            .map(|watched| (identity(&watched.site.target), watched))
            .collect();
        for target in targets {
            let mut watched = before.remove(&identity(&target)).unwrap_or_else(|| {
                self.next_id += 1;
                Watched::new(self.next_id, target.clone())
            });
            watched.site.target = target;
            self.watched.push(watched);
        }
        Ok(())
    }

    pub fn refresh(&mut self) -> Result<Topology, Error> {
        self.open_namespaces();
        // Ports first: a socket is then either tagged by the probe or in the lists below.
        let has_new_ports = self
            .filter
            .watch(self.watched.iter().map(|watched| &watched.site))?;
        let mut listeners: HashMap<(u64, u16), Vec<TcpSocket>> = HashMap::default();
        for namespace in self.distinct_namespaces() {
            for socket in namespace.listeners().map_err(Error::Sockets)? {
                let place = (namespace.cookie, socket.local.port());
                listeners.entry(place).or_default().push(socket);
            }
        }
        let owners_changed = self.inspect_listeners(&listeners);

        let sites = self.watched.iter().map(|watched| watched.site.clone());
        let inquirers = (self.namespaces.values()).map(|n| (n.cookie, n.inquirer.clone()));
        let topology = Topology::new(sites.collect(), inquirers.collect());
        if has_new_ports || owners_changed || self.seeded_at.elapsed() > PRUNE_SEEDS {
            self.seed(&topology, has_new_ports)?;
        }
        Ok(topology)
    }

    /// A namespace that is missing is no error, since its container may be restarting.
    fn open_namespaces(&mut self) {
        let wanted: HashSet<&PathBuf> = (self.watched.iter())
            .filter_map(|watched| watched.site.target.netns.as_ref())
            .collect();
        self.namespaces.retain(|path, namespace| {
            (path.as_ref()).is_none_or(|path| wanted.contains(path) && namespace.is_at(path))
        });
        for Watched { site, .. } in &mut self.watched {
            let path = &site.target.netns;
            if !self.namespaces.contains_key(path) {
                match Namespace::open(path.as_deref()) {
                    Ok(namespace) => drop(self.namespaces.insert(path.clone(), namespace)),
                    Err(error) if site.netns.is_some() || site.listening.is_none() => {
                        let service = &site.target.name;
                        tracing::warn!(service, ?path, %error, "cannot open the network namespace");
                    }
                    Err(_) => {}
                }
            }
            site.netns = self.namespaces.get(path).map(|namespace| namespace.cookie);
        }
    }

    fn distinct_namespaces(&self) -> Vec<&Namespace> {
        let mut seen: HashSet<u64> = HashSet::default();
        let namespaces = self.namespaces.values();
        namespaces
            .filter(|namespace| seen.insert(namespace.cookie))
            .collect()
    }

    /// Returns whether any owner changed. `/proc` is searched only when something did.
    fn inspect_listeners(&mut self, listeners: &HashMap<(u64, u16), Vec<TcpSocket>>) -> bool {
        let on_port = |site: &Site| -> &[TcpSocket] {
            let place = site.netns.map(|netns| (netns, site.address().port()));
            place
                .and_then(|place| listeners.get(&place))
                .map_or(&[], Vec::as_slice)
        };
        let mut stale: Vec<&mut Watched> = (self.watched.iter_mut())
            .filter(|watched| watched.is_stale(on_port(&watched.site)))
            .collect();
        let sought = stale.iter().flat_map(|watched| on_port(&watched.site));
        let holders = processes::holders(&sought.map(|socket| socket.inode).collect());
        let mut changed = false;
        for watched in &mut stale {
            changed |= watched.adopt(on_port(&watched.site), &holders);
        }
        for Watched {
            site, own_inodes, ..
        } in &mut self.watched
        {
            let mut own = on_port(site)
                .iter()
                .filter(|socket| own_inodes.contains(&socket.inode));
            site.listening = Some(!own_inodes.is_empty());
            site.queue_full = own.any(|socket| socket.queue_full);
        }
        changed
    }

    /// Tags the sockets that are older than our interest in them, and forgets closed ones.
    fn seed(&mut self, topology: &Topology, has_new_ports: bool) -> Result<(), Error> {
        let callers: HashSet<u32> = processes::all()
            .filter(|&pid| host::sees_host_processes() && !topology.services_of(pid).is_empty())
            .collect();
        let held_by: HashMap<u64, u32> = (callers.difference(&self.seeded_processes))
            .flat_map(|&pid| processes::sockets(pid).map(move |inode| (inode, pid)))
            .collect();

        let mut new: Vec<(u64, Tag)> = Vec::new();
        let mut open: HashSet<u64> = HashSet::default();
        for namespace in self.distinct_namespaces() {
            let (netns, listeners) = (
                namespace.cookie,
                namespace.listeners().map_err(Error::Sockets)?,
            );
            let connections = namespace.connections().map_err(Error::Sockets)?;
            let listened: HashSet<u16> = listeners.iter().map(|s| s.local.port()).collect();
            for socket in listeners.iter().chain(&connections) {
                let port = socket.local.port();
                let caller = if topology.watches_port(netns, port) {
                    has_new_ports.then_some(0)
                } else {
                    // On another of its ports, a service is being called and is not calling.
                    let holder = held_by.get(&socket.inode);
                    holder.filter(|_| !listened.contains(&port)).copied()
                };
                let tag = caller.map(|caller| Tag {
                    netns,
                    caller,
                    port,
                    has_spoken: 1,
                });
                new.extend(tag.map(|tag| (socket.cookie, tag)));
                open.insert(socket.cookie);
            }
        }

        self.unseeded += self.filter.update_seeds(new, &open)?;
        self.seeded_processes = callers;
        self.seeded_at = Instant::now();
        Ok(())
    }
}

impl Watched {
    fn new(id: ServiceId, target: Target) -> Self {
        let site = Site {
            id,
            target,
            netns: None,
            binds: Vec::new(),
            owners: Vec::new(),
            listening: None,
            queue_full: false,
        };
        Self {
            site,
            inodes: Vec::new(),
            own_inodes: Vec::new(),
            owners_sought: Instant::now(),
        }
    }

    fn is_stale(&self, on_port: &[TcpSocket]) -> bool {
        let same_listeners = on_port.len() == self.inodes.len()
            && on_port
                .iter()
                .all(|socket| self.inodes.contains(&socket.inode));
        let owner_missing = match self.site.owners.first() {
            Some(&oldest) => !processes::is_running(oldest),
            None => !on_port.is_empty() && self.owners_sought.elapsed() > RETRY_OWNERS,
        };
        !same_listeners || owner_missing
    }

    /// Takes the listeners that serve the target's address, and those that the same processes
    /// hold on other addresses. Returns whether the owners changed.
    fn adopt(&mut self, on_port: &[TcpSocket], holders: &HashMap<u64, Vec<u32>>) -> bool {
        let held_by = |socket: &TcpSocket| holders.get(&socket.inode).into_iter().flatten();
        let serving = serving(on_port, self.site.address());
        let mut owners: Vec<u32> = serving.iter().flat_map(|s| held_by(s)).copied().collect();
        processes::sort_oldest_first(&mut owners);
        let own: Vec<&TcpSocket> = (on_port.iter())
            .filter(|socket| {
                serving.iter().any(|other| other.inode == socket.inode)
                    || held_by(socket).any(|pid| owners.contains(pid))
            })
            .collect();

        self.inodes = on_port.iter().map(|socket| socket.inode).collect();
        self.own_inodes = own.iter().map(|socket| socket.inode).collect();
        self.owners_sought = Instant::now();
        if own.is_empty() {
            // A service that has stopped listening may still be finishing its calls.
            owners.extend(
                self.site
                    .owners
                    .iter()
                    .filter(|&&pid| processes::is_running(pid)),
            );
        } else {
            self.site.binds = own.iter().map(|socket| socket.local.ip()).collect();
        }
        std::mem::replace(&mut self.site.owners, owners) != self.site.owners
    }
}

/// The listeners that the kernel would choose among: an exact address beats a wildcard.
pub fn serving(listeners: &[TcpSocket], address: std::net::SocketAddr) -> Vec<&TcpSocket> {
    let exact = listeners.iter().any(|socket| socket.local == address);
    (listeners.iter())
        .filter(|socket| socket.accepts(address) && (!exact || socket.local == address))
        .collect()
}
