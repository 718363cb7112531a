//! Which services there are, and where. Each provider adds to what those before it have found.

mod catalog;
mod containers;
mod follower;
mod owner;
pub mod programs;
mod sockets;

use std::sync::Arc;

pub use catalog::Inventory;
pub use containers::Containers;
pub use owner::Owner;
pub use sockets::{SYS_ADMIN_REMEDY, Socket, sockets};

use crate::config::{Config, Service};

/// A source of services.
pub trait Provider: Send {
    /// Looks at the host, once a second. True if [`Self::provide`] would now give something else.
    fn look(&mut self, known: &Inventory) -> bool;

    /// Adds services, or adds to those that are there.
    fn provide(&self, config: &Config, services: &mut Vec<Service>);
}

/// The `[[service]]` tables.
struct Written;

impl Provider for Written {
    fn look(&mut self, _: &Inventory) -> bool {
        false
    }

    fn provide(&self, config: &Config, services: &mut Vec<Service>) {
        services.extend(config.services.iter().cloned());
    }
}

pub struct Providers(Vec<Box<dyn Provider>>);

impl Default for Providers {
    fn default() -> Self {
        Self(vec![
            Box::new(Written),
            Box::new(follower::Follower::default()),
        ])
    }
}

impl Providers {
    /// The inventory under this configuration, after a fresh look.
    pub fn survey(&mut self, config: Arc<Config>) -> Inventory {
        let known = self.gather(config);
        self.look(&known).unwrap_or(known)
    }

    /// A new inventory, if anything has changed.
    pub fn look(&mut self, known: &Inventory) -> Option<Inventory> {
        let changed = self.0.iter_mut().map(|provider| provider.look(known));
        (changed.filter(|&changed| changed).count() > 0).then(|| self.gather(known.config.clone()))
    }

    fn gather(&self, config: Arc<Config>) -> Inventory {
        let mut services = Vec::new();
        (self.0.iter()).for_each(|provider| provider.provide(&config, &mut services));
        Inventory::new(config, services)
    }
}
