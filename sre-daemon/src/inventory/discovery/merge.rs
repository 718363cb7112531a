//! Joins what was discovered to the `[[service]]` tables that speak of it.

use std::collections::BTreeMap;

use sre_capture::Address;

use super::Entry;
use super::names::TableMatch;
use super::scan::{is_same_namespace, overlap};
use crate::config::{Protocol, Service};
use crate::runtimes::Runtimes;

impl Entry {
    fn is_at(&self, service: &Service) -> bool {
        let discovered = &self.discovered;
        service.place.address.as_ref().is_some_and(|given| {
            discovered.addresses.iter().any(|it| overlap(it, given))
                && (given.tcp().is_none()
                    || is_same_namespace(&service.place.netns, &discovered.netns))
        })
    }

    /// A worker in a server's unit is part of that server.
    fn is_process_of(&self, service: &Service, runtimes: &Runtimes) -> bool {
        let master = &self.discovered.master;
        let is_its = |pid: &u32| [master.pid, master.parent].contains(&(*pid as i32));
        let is_owner = || {
            master
                .owner
                .as_ref()
                .is_some_and(|it| it.is_named_by(service, runtimes))
        };
        let is_open = service.place.address.is_none() && service.place.port.is_none();
        is_open && service.found.pids.iter().flatten().any(is_its)
            || (is_open || self.discovered.addresses.is_empty()) && is_owner()
    }
}

pub fn merge(
    entries: &[Entry],
    meanings: &BTreeMap<String, TableMatch>,
    services: &mut Vec<Service>,
    runtimes: &Runtimes,
) {
    let written = services.len();
    for entry in entries {
        let is_called = |table: &str| matches!(meanings.get(table), Some(TableMatch::One(name, _)) if *name == entry.name);
        let is_it = |it: &Service| {
            entry.is_at(it)
                || entry.is_process_of(it, runtimes)
                || !it.has_place() && is_called(&it.name)
        };
        let taken: Vec<Address> = (services[..written].iter().filter(|it| entry.is_at(it)))
            .filter_map(|it| it.place.address.clone())
            .collect();
        let at = services[..written]
            .iter()
            .position(is_it)
            .unwrap_or_else(|| {
                let mut name = entry.name.clone();
                while services.iter().any(|it| it.name == name) {
                    name += "-found";
                }
                services.push(Service::discovered(name));
                services.len() - 1
            });
        add(entry, &taken, &mut services[at]);
    }
}

fn add(entry: &Entry, taken: &[Address], service: &mut Service) {
    let discovered = &entry.discovered;
    let is_free = |it: &&Address| !taken.iter().any(|other| overlap(it, other));
    let mut free = discovered.addresses.iter().filter(is_free).cloned();
    if service.place.address.is_none() {
        (service.place.address, service.place.netns) = (free.next(), discovered.netns.clone());
        (service.found.moves, service.found.trouble) = (true, None);
    }
    let found = &mut service.found;
    found.further_addresses.extend(free);
    found.role = found.role.or(discovered.master.program.role());
    found.runtime = found.runtime.take().or(discovered.runtime.clone());
    found
        .discovered_as
        .get_or_insert_with(|| entry.name.clone());
    found.pids.get_or_insert_with(|| match entry.missing_since {
        None => discovered.pids.clone(),
        Some(_) => Vec::new(),
    });
    found.protocol.get_or_insert(
        discovered
            .master
            .program
            .protocol()
            .unwrap_or(Protocol::Auto),
    );
}
