//! Finds the targets' listeners and processes, and tells the probe about ports and older sockets.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use sre_ebpf::{MAX_PORTS, Tag};

use crate::budget::Budget;
use crate::filter::Filter;
use crate::namespace::{Namespace, TcpSocket};
use crate::probe::Probe;
use crate::topology::{ServiceId, Topology};
use crate::unix::{self, Hook, Sampler, Sighting, UnixListener};
use crate::watched::{Listening, Watched};
use crate::{Error, Target, host, processes};

const PRUNE_SEEDS: Duration = Duration::from_secs(300);

type NamespacePath = Option<PathBuf>;

pub struct Survey {
    watched: Vec<Watched>,
    next_id: ServiceId,
    namespaces: HashMap<NamespacePath, Namespace>,
    filter: Filter,
    cgroup: PathBuf,
    pub sampler: Sampler,
    hook: Option<Hook>,
    /// As last listed.
    unix: Vec<UnixListener>,
    unix_has_failed: bool,
    /// Processes whose older sockets have been seeded. Their newer ones are tagged by the probe.
    seeded_processes: HashSet<u32>,
    seeded_at: Instant,
    /// Older sockets that did not fit the map.
    pub unseeded: u64,
}

impl Survey {
    pub fn new(probe: &mut Probe, cgroup: PathBuf) -> Result<Self, Error> {
        let own = Namespace::open(None).map_err(Error::Sockets)?;
        Ok(Self {
            watched: Vec::new(),
            next_id: 0,
            namespaces: HashMap::from_iter([(None, own)]),
            filter: Filter::new(probe)?,
            sampler: Sampler::new(cgroup.clone()),
            hook: probe.reads_unix.then(|| Hook::new(probe)).transpose()?,
            unix: Vec::new(),
            cgroup,
            unix_has_failed: false,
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
            (
                name,
                target.addresses.first().cloned(),
                netns,
                target.protocol,
            )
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

    pub fn follow(&mut self, budget: &Budget) {
        for Watched { site, .. } in &mut self.watched {
            site.skimmed = budget.skimmed(&site.target.name);
        }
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
        self.watched.iter_mut().for_each(Watched::follow_workers);

        let sites = self.watched.iter().map(|watched| watched.site.clone());
        let inquirers = (self.namespaces.values()).map(|n| (n.cookie, n.connection_lookup.clone()));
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
                    Err(error)
                        if site.netns.is_some() && error.kind() == io::ErrorKind::NotFound => {}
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
        distinct(&self.namespaces)
    }

    /// Returns whether any owner changed. `/proc` is searched only when something did.
    fn inspect_listeners(&mut self, tcp: &HashMap<(u64, u16), Vec<TcpSocket>>) -> bool {
        let unix = self.unix_listeners();
        let found: Vec<Listening> = (self.watched.iter())
            .map(|watched| Listening::find(&watched.site, tcp, &unix))
            .collect();
        let pairs = self.watched.iter_mut().zip(&found);
        let stale: Vec<_> = pairs.filter(|(it, found)| it.is_stale(found)).collect();
        let sought = |inodes: fn(&Listening) -> Vec<u64>| -> HashSet<u64> {
            stale.iter().flat_map(|(_, found)| inodes(found)).collect()
        };
        let mut holders =
            processes::holders(&sought(|it| it.tcp.iter().map(|s| s.inode).collect()));
        let files = sought(|it| it.unix.clone());
        if !files.is_empty() {
            holders.extend(processes::holders_among(
                processes::within(&self.cgroup),
                &files,
            ));
        }
        let adopted = stale
            .into_iter()
            .map(|(it, found)| it.adopt(found, &holders));
        let changed = adopted.filter(|&changed| changed).count() > 0;
        for (Watched { site, .. }, found) in self.watched.iter_mut().zip(&found) {
            let mut own = found.tcp.iter().filter(|s| site.inodes.contains(&s.inode));
            site.queued = own
                .clone()
                .map(|socket| socket.queued)
                .reduce(u32::saturating_add);
            site.queue_full = own.any(|socket| socket.queue_full);
            site.listening = found.on_first;
            site.reads_unix = self.hook.is_some();
            if site.reads_unix {
                site.hooked.clone_from(&found.unix_cookies);
            }
        }
        self.unix = unix.unwrap_or_default();
        changed
    }

    /// Comes after the reader has the topology, so that it knows whose the first events are.
    pub fn hook_unix(&mut self, topology: &Topology) -> Result<(), Error> {
        let wanted = (self.unix.iter()).filter(|it| topology.unix_server(it.cookie).is_some());
        match &mut self.hook {
            Some(hook) => hook.watch(&Vec::from_iter(wanted), &distinct(&self.namespaces)),
            None => Ok(()),
        }
    }

    /// None if they can't be listed.
    fn unix_listeners(&mut self) -> Option<Vec<UnixListener>> {
        let mut addresses = self.watched.iter().flat_map(|it| &it.site.target.addresses);
        addresses.find(|address| address.tcp().is_none())?;
        let listed = unix::listeners(&self.distinct_namespaces());
        self.unless_failed(listed)
    }

    pub fn sample_unix(&mut self, topology: &Arc<Topology>) -> Option<Vec<Sighting>> {
        let sampled = (self.sampler).sample(&distinct(&self.namespaces), topology);
        self.unless_failed(sampled)
    }

    /// TCP is captured all the same.
    fn unless_failed<T>(&mut self, result: io::Result<T>) -> Option<T> {
        if let Err(error) = &result
            && !std::mem::replace(&mut self.unix_has_failed, true)
        {
            tracing::warn!(%error, "cannot list Unix sockets: load the unix_diag module");
        }
        result.ok()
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
                    is_tied: 1,
                    asks_dns: 0,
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

fn distinct(namespaces: &HashMap<NamespacePath, Namespace>) -> Vec<&Namespace> {
    let mut seen: HashSet<u64> = HashSet::default();
    (namespaces.values())
        .filter(|namespace| seen.insert(namespace.cookie))
        .collect()
}
