//! Finds the services inside `probe.cgroup`, and keeps them through their restarts.

mod binding;
mod merge;
mod names;
mod scan;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::names::{Names, TableMatch, bare_tables};
pub use self::scan::{Discovered, overlap};
use super::{HostProcess, Inventory, Owner, Provider, Socket, SocketFinder};
use crate::config::{Config, MAX_SERVICES, Service};
use crate::runtimes::Runtimes;

/// What has listened for less is no service yet.
const SETTLING: Duration = Duration::from_millis(2500);
/// Workers cost more to find, and a client that runs for less is a command.
const WORKERS_EVERY: Duration = Duration::from_secs(15);
/// How long a service may be gone before it is forgotten, if it was never used and if it was.
const UNUSED_FOR: Duration = Duration::from_secs(3);
const USED_FOR: Duration = Duration::from_hours(24);

struct Entry {
    name: String,
    discovered: Discovered,
    missing_since: Option<Instant>,
}

impl Entry {
    fn shares_an_address(&self, other: &Discovered) -> bool {
        let own = &self.discovered.addresses;
        own.iter()
            .any(|own| other.addresses.iter().any(|it| overlap(own, it)))
    }

    /// A container that went by its id, while its engine did not answer, gets its name once that does.
    fn is_still(&self, other: &Discovered) -> bool {
        let own = &self.discovered;
        let is_container = own
            .master
            .owner
            .as_ref()
            .is_some_and(|it| it.container().is_some());
        own.master.is(&other.master) && (own.label == other.label || !is_container)
    }

    fn summary(&self) -> impl PartialEq + use<> {
        let Discovered {
            pids,
            addresses,
            netns,
            runtime,
            ..
        } = self.discovered.clone();
        (
            self.name.clone(),
            self.missing_since.is_some(),
            pids,
            addresses,
            netns,
            runtime,
        )
    }
}

#[derive(Default)]
pub struct Discovery {
    finder: SocketFinder,
    /// What the finder's sockets last amounted to.
    servers: Vec<Discovered>,
    entries: Vec<Entry>,
    /// Masters that have listened since then, and are not services yet.
    newcomers: Vec<(i32, Instant)>,
    /// None before the first look.
    names: Option<Names>,
    saves_names: bool,
    /// By table.
    meanings: BTreeMap<String, TableMatch>,
    workers_sought: Option<Instant>,
    pids: HashSet<i32>,
    runtimes: Arc<Runtimes>,
}

impl Provider for Discovery {
    fn look(&mut self, known: &Inventory, used: &BTreeSet<String>) -> bool {
        let config = &known.config;
        let before = Vec::from_iter(self.entries.iter().map(Entry::summary));
        let meant = std::mem::take(&mut self.meanings);
        if config.discovers() {
            let is_first = self.names.is_none();
            let mut names = (self.names.take()).unwrap_or_else(|| Names::read(&config.data_dir));
            let all = self.scan(config);
            let new = self.follow(&all, &mut names);
            self.forget(known, used);
            let unnamed = self.admit(new, &all, (&mut names, is_first), config);
            self.meanings = bare_tables(config)
                .filter_map(|table| Some((table.clone(), names.meaning(table, &unnamed)?)))
                .collect();
            if self.saves_names {
                names.save();
            }
            self.names = Some(names);
        } else if self.names.is_some() {
            *self = Self::new(self.runtimes.clone(), self.saves_names);
        }
        !self.entries.iter().map(Entry::summary).eq(before) || meant != self.meanings
    }

    fn provide(&self, config: &Config, services: &mut Vec<Service>) {
        merge::merge(&self.entries, &self.meanings, services, &self.runtimes);
        let patterns = config.discover.iter().flat_map(|it| &it.ignore);
        let patterns = Vec::from_iter(patterns.filter_map(|it| glob::Pattern::new(it).ok()));
        let ignored = self.entries.iter().filter(|entry| {
            let mut all = entry
                .discovered
                .aliases
                .iter()
                .chain([&entry.discovered.label, &entry.name]);
            all.any(|name| patterns.iter().any(|it| it.matches(name)))
        });
        let ignored: HashSet<&String> = ignored.map(|it| &it.name).collect();
        let is_ignored = |it: &Service| {
            it.found
                .discovered_as
                .as_ref()
                .is_some_and(|name| ignored.contains(name))
        };
        services.retain(|it| !(it.found.only_discovered && is_ignored(it)));
        let expected = |it: &&mut Service| {
            config.discovers() && it.found.discovered_as.is_none() && !it.has_place()
        };
        for service in services.iter_mut().filter(expected) {
            service.found.moves = true;
            let trouble = match self.meanings.get(&service.name) {
                Some(TableMatch::Several(all)) => format!(
                    "it could mean {}, so it applies to none; add its `address`, `unit` or `container`, or use one of those names",
                    all.join(" or ")
                ),
                // Ingested events and a command need no place.
                _ if config.ingest.is_some() || service.polls.health_command.is_some() => continue,
                Some(TableMatch::One(_, place)) => format!(
                    "what it names was last seen {place}; start that, or add its new `address`, `unit` or `container`"
                ),
                None => {
                    "nothing of this name has been discovered; start it, or correct the name".into()
                }
            };
            service.found.trouble = Some(trouble);
        }
    }
}

/// The servers behind these sockets, with the names that the daemon has or would give them.
pub fn named_servers(
    sockets: &[Socket],
    runtimes: &Runtimes,
    config: &Config,
) -> Vec<(String, Discovered)> {
    let (all, mut names) = (
        scan::servers(sockets, runtimes),
        Names::read(&config.data_dir),
    );
    let mut named: Vec<(String, Discovered)> = Vec::new();
    for discovered in &all {
        let name = names.give(discovered, &all, config, |name| {
            named.iter().any(|it| it.0 == name)
        });
        named.push((name, discovered.clone()));
    }
    named
}

impl Discovery {
    pub fn new(runtimes: Arc<Runtimes>, saves_names: bool) -> Self {
        Self {
            runtimes,
            saves_names,
            ..Self::default()
        }
    }

    fn scan(&mut self, config: &Config) -> Vec<Discovered> {
        let cgroup = config
            .probe
            .cgroup
            .clone()
            .or_else(|| sre_capture::cgroup_root().ok());
        let pids = cgroup
            .iter()
            .flat_map(|it| sre_capture::processes_within(it));
        let mut pids: Vec<i32> = pids.map(|pid| pid as i32).collect();
        pids.sort_unstable();
        let is_due = (self.workers_sought).is_none_or(|at| at.elapsed() >= WORKERS_EVERY);
        // A young process may yet run another program, or hand its socket on.
        (self.finder).search(pids.iter().copied(), |it| is_due || it.age() < 2 * SETTLING);
        let sockets = self.finder.found();
        let runtimes = &*self.runtimes;
        let has_lost_master = || {
            self.servers
                .iter()
                .any(|it| pids.binary_search(&it.master.pid).is_err())
        };
        // A runtime may have come to answer, or to say that its start is complete.
        if self.finder.has_news || is_due || has_lost_master() {
            self.servers = scan::servers(sockets, runtimes);
        }
        let mut discovered = self.servers.clone();

        // Known workers are followed at each look, and their successors sought among new processes.
        let known = || {
            self.entries
                .iter()
                .map(|it| &it.discovered)
                .filter(|it| it.addresses.is_empty())
        };
        let is_known = |it: &HostProcess| {
            known().any(|worker| {
                let container = || {
                    runtimes
                        .latest(worker.runtime.as_ref()?)
                        .workload?
                        .id
                        .clone()
                };
                let is_in_successor = |id| container().as_deref() == Some(id);
                (worker.master.owner == it.owner
                    || it
                        .owner
                        .as_ref()
                        .and_then(Owner::container)
                        .is_some_and(is_in_successor))
                    && worker.aliases[0] == it.program_label()
            })
        };
        let workers = if is_due {
            let mut is_client = scan::is_client_of(sockets);
            scan::workers(&pids, &discovered, runtimes, |it| {
                is_known(it) || it.age() >= WORKERS_EVERY && is_client(it)
            })
        } else if known().next().is_some() {
            let followed: HashSet<i32> = known()
                .flat_map(|it| &it.pids)
                .map(|&pid| pid as i32)
                .collect();
            let few = pids
                .iter()
                .filter(|pid| followed.contains(pid) || !self.pids.contains(pid));
            scan::workers(
                &Vec::from_iter(few.copied()),
                &discovered,
                runtimes,
                is_known,
            )
        } else {
            Vec::new()
        };
        if is_due {
            self.workers_sought = Some(Instant::now());
        }
        // One that was seen before its `exec` is looked at once more.
        let settled = |&pid: &i32| {
            self.pids.contains(&pid) || HostProcess::of(pid).is_some_and(|it| it.age() >= SETTLING)
        };
        self.pids = pids.into_iter().filter(settled).collect();
        discovered.extend(workers);
        discovered
    }

    /// Gives each entry what now stands for it, and returns the rest. The same process comes first,
    /// and then what has the entry's name.
    fn follow(&mut self, all: &[Discovered], names: &mut Names) -> Vec<Discovered> {
        let (mut new, mut found) = (Vec::new(), vec![None; self.entries.len()]);
        for discovered in all {
            match (self.entries.iter()).position(|it| it.is_still(discovered)) {
                Some(at) if found[at].is_none() => found[at] = Some(discovered),
                _ => new.push(discovered),
            }
        }
        new.retain(|&discovered| {
            let place_of = |name: &str| self.entries.iter().position(|it| it.name == name);
            let is_in_use = |name: &str| place_of(name).is_some_and(|at| found[at].is_some());
            let at = names
                .recall(discovered, all, is_in_use)
                .and_then(|it| place_of(it));
            let at = at.filter(|&at| {
                discovered.addresses.is_empty()
                    || self.entries[at].shares_an_address(discovered)
                    || discovered.master.age() >= SETTLING
            });
            at.map(|at| found[at] = Some(discovered)).is_none()
        });
        for (entry, found) in self.entries.iter_mut().zip(found) {
            match found {
                // A server that has closed its ports is down, and has not become a worker.
                Some(it) if it.addresses.is_empty() && !entry.discovered.addresses.is_empty() => {}
                Some(it) => {
                    names.note(&entry.name, it);
                    (entry.discovered, entry.missing_since) = (it.clone(), None);
                }
                None => entry.missing_since = entry.missing_since.or(Some(Instant::now())),
            }
        }
        new.into_iter().cloned().collect()
    }

    fn forget(&mut self, known: &Inventory, used: &BTreeSet<String>) {
        self.entries.retain(|entry| {
            let is_it = |it: &&Service| it.found.discovered_as.as_ref() == Some(&entry.name);
            let service = known.services().iter().find(is_it);
            let is_written = service.is_some_and(|it| !it.found.only_discovered);
            let grace = if service.is_some_and(|it| used.contains(&it.name)) {
                USED_FOR
            } else {
                UNUSED_FOR
            };
            is_written || entry.missing_since.is_none_or(|at| at.elapsed() < grace)
        });
    }

    /// Returns those that are no services yet.
    fn admit(
        &mut self,
        new: Vec<Discovered>,
        all: &[Discovered],
        (names, is_first): (&mut Names, bool),
        config: &Config,
    ) -> Vec<Discovered> {
        let (before, mut unnamed) = (std::mem::take(&mut self.newcomers), Vec::new());
        for discovered in new {
            let pid = discovered.master.pid;
            let since = before
                .iter()
                .find(|it| it.0 == pid)
                .map_or_else(Instant::now, |it| it.1);
            let has_settled = match is_first || discovered.addresses.is_empty() {
                true => discovered.master.age() >= SETTLING,
                false => since.elapsed() >= SETTLING,
            };
            if !has_settled || self.entries.len() + config.services.len() >= MAX_SERVICES {
                self.newcomers.push((pid, since));
                unnamed.push(discovered);
                continue;
            }
            // Another program has taken the place of one that is gone.
            (self.entries).retain(|it| {
                it.missing_since.is_none()
                    || !it.shares_an_address(&discovered)
                    || it.discovered.netns != discovered.netns
            });
            let name = names.give(&discovered, all, config, |name| {
                self.entries.iter().any(|it| it.name == name)
            });
            tracing::info!(service = name, "discovered");
            self.entries.push(Entry {
                name,
                discovered,
                missing_since: None,
            });
        }
        unnamed
    }
}
