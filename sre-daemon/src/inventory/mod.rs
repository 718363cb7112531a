//! Which services there are, and where. Each provider adds to what those before it have found.

mod catalog;
mod discovery;
mod follower;
mod grants;
mod listeners;
mod owner;
mod pools;
mod process;
pub mod programs;
pub mod readers;
mod sockets;
mod surveyor;
mod workers;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use catalog::Inventory;
pub use discovery::{Discovered, named_servers, overlap};
pub use owner::Owner;
pub use process::HostProcess;
pub use sockets::{Socket, SocketFinder, processes_of};
pub use surveyor::{Surveyed, Surveyor};

use crate::config::{Config, Service};
use crate::runtimes::Runtimes;

/// A source of services.
pub trait Provider: Send {
    /// Looks at the host, once a second. True if [`Self::provide`] would now give something else.
    /// `used` are the services that have had requests.
    fn look(&mut self, known: &Inventory, used: &BTreeSet<String>) -> bool;

    /// Adds services, or adds to those that are there.
    fn provide(&self, config: &Config, services: &mut Vec<Service>);
}

/// The `[[service]]` tables.
struct Written;

impl Provider for Written {
    fn look(&mut self, _: &Inventory, _: &BTreeSet<String>) -> bool {
        false
    }

    fn provide(&self, config: &Config, services: &mut Vec<Service>) {
        services.extend(config.services.iter().cloned());
    }
}

pub struct Providers {
    all: Vec<Box<dyn Provider>>,
    runtimes: Arc<Runtimes>,
}

impl Default for Providers {
    /// They only look, and leave `data_dir` to the daemon.
    fn default() -> Self {
        Self::with(false)
    }
}

impl Providers {
    /// They keep the names that discovery gives.
    fn recording() -> Self {
        Self::with(true)
    }

    fn with(saves_names: bool) -> Self {
        let runtimes = Arc::<Runtimes>::default();
        let all: Vec<Box<dyn Provider>> = vec![
            Box::new(Written),
            Box::new(follower::Follower::default()),
            Box::new(workers::Workers::default()),
            Box::new(discovery::Discovery::new(runtimes.clone(), saves_names)),
            Box::new(pools::Pools::default()),
            Box::new(grants::Grants::new(runtimes.clone())),
        ];
        Self { all, runtimes }
    }

    /// It doesn't look at the host.
    pub fn written() -> Self {
        Self {
            all: vec![Box::new(Written)],
            runtimes: Arc::default(),
        }
    }

    /// The inventory under this configuration, after a fresh look.
    pub fn survey(&mut self, config: Arc<Config>) -> Inventory {
        let known = self.gather(config);
        let all = known.services().iter().map(|it| it.name.clone()).collect();
        self.look(&known, &all).unwrap_or(known)
    }

    /// A new inventory, if anything has changed.
    pub fn look(&mut self, known: &Inventory, used: &BTreeSet<String>) -> Option<Inventory> {
        let changed = self
            .all
            .iter_mut()
            .map(|provider| provider.look(known, used));
        (changed.filter(|&changed| changed).count() > 0).then(|| self.gather(known.config.clone()))
    }

    fn gather(&self, config: Arc<Config>) -> Inventory {
        let mut services = Vec::new();
        (self.all.iter()).for_each(|provider| provider.provide(&config, &mut services));
        for service in services.iter_mut().filter(|it| it.found.moves) {
            keep_within_reach(service, &config);
        }
        Inventory::new(config, services, self.runtimes.clone())
    }
}

/// For a service whose place the configuration could not be checked against.
fn keep_within_reach(service: &mut Service, config: &Config) {
    if service.place.netns.is_some() && config.probe.enabled && !may_enter_namespaces() {
        service.found.trouble =
            Some("its network namespace is out of reach; run the daemon with CAP_SYS_ADMIN".into());
    }
    let is_polled = service.polls.scrape.is_some() || service.polls.paths().next().is_some();
    if is_polled && service.url_of("/").is_none() {
        (
            service.polls.health,
            service.polls.scrape,
            service.polls.checks,
        ) = (None, None, Vec::new());
        service.found.trouble.get_or_insert(
            "it is in another network namespace, so it is not polled; \
             give a `url` that reaches it from this host"
                .into(),
        );
    }
}

fn may_enter_namespaces() -> bool {
    caps::has_cap(
        None,
        caps::CapSet::Effective,
        caps::Capability::CAP_SYS_ADMIN,
    )
    .unwrap_or(false)
}
