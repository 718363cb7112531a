//! Follows the process of a service that has a `pidfile`, or a `run` and no address.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use super::{Identity, Inventory, Provider, Resident};
use crate::config::{Config, Service};

/// Between the clock that dates files and the one that dates processes.
const SLACK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Workers(BTreeMap<String, Option<Resident>>);

impl Provider for Workers {
    fn look(&mut self, known: &Inventory, _: &BTreeSet<String>) -> bool {
        let config = &known.config;
        let found = config.services.iter().filter_map(|service| {
            let process = match &service.pidfile {
                Some(path) => self.by_pidfile(&service.name, &config.folder().join(path)),
                None if service.run.is_some()
                    && service.address.is_none()
                    && !service.is_followed() =>
                {
                    let recorded = Identity::recorded(config, &service.name);
                    recorded
                        .filter(Identity::is_running)
                        .and_then(|it| Resident::of(it.pid))
                }
                None => return None,
            };
            Some((service.name.clone(), process))
        });
        let found = Self(found.collect());
        !std::mem::replace(self, found).pids().eq(self.pids())
    }

    fn provide(&self, _: &Config, services: &mut Vec<Service>) {
        for service in services {
            if let Some(process) = self.0.get(&service.name) {
                service.found.pids = Some(Vec::from_iter(
                    process.as_ref().map(|it| it.pid.unsigned_abs()),
                ));
                service.found.moves = true;
            }
        }
    }
}

impl Workers {
    fn pids(&self) -> impl Iterator<Item = (&String, Option<i32>)> {
        (self.0.iter()).map(|(name, process)| (name, process.as_ref().map(|it| it.pid)))
    }

    /// A process that still runs is not gone because its file is.
    fn by_pidfile(&self, service: &str, path: &Path) -> Option<Resident> {
        named_in(path).or_else(|| {
            let last = self.0.get(service)?.as_ref()?;
            Resident::of(last.pid).filter(|it| it.is(last))
        })
    }
}

/// A process that is younger than the file has only been given the same id.
fn named_in(path: &Path) -> Option<Resident> {
    let about = path.metadata().ok().filter(|it| it.is_file())?;
    let mut text = String::new();
    File::open(path)
        .ok()?
        .take(4096)
        .read_to_string(&mut text)
        .ok()?;
    let process = Resident::of(text.split_whitespace().next()?.parse().ok()?)?;
    let written = about.modified().ok()?.elapsed().unwrap_or_default();
    (written <= process.age() + SLACK).then_some(process)
}
