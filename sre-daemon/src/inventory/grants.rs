//! Gives each service its runtime, and the remedies that `discover.heal` or its label allows.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use sre_model::{Action, Mode, Role};

use super::{Inventory, Provider};
use crate::config::{Config, Grant, Handle, Service};
use crate::runtimes::{HEAL_LABEL, Runtimes, Workload};

/// What a service takes from its workload.
type Outline = Option<(String, bool, bool, Vec<String>, BTreeSet<(SocketAddr, u16)>)>;

pub struct Grants {
    runtimes: Arc<Runtimes>,
    seen: Vec<Outline>,
}

impl Grants {
    pub fn new(runtimes: Arc<Runtimes>) -> Self {
        Self {
            runtimes,
            seen: Vec::new(),
        }
    }

    fn workload(&self, handle: Option<&Handle>) -> Option<Arc<Workload>> {
        self.runtimes.look_up(handle?).workload
    }
}

impl Provider for Grants {
    /// It also keeps every handle followed, so that a remedy finds its workload known.
    fn look(&mut self, known: &Inventory, _: &BTreeSet<String>) -> bool {
        let handles = known.services().iter().flat_map(|service| {
            (Action::all().filter_map(|it| service.remedies.handle(it)))
                .chain(&service.found.runtime)
        });
        let outlines = handles.filter(|it| it.is_watched()).map(|handle| {
            let it = self.workload(Some(handle))?;
            Some((
                it.own_name.clone(),
                it.is_labelled,
                it.can_reload,
                it.dependents.clone(),
                it.published.clone(),
            ))
        });
        let outlines = Vec::from_iter(outlines);
        std::mem::replace(&mut self.seen, outlines) != self.seen
    }

    fn provide(&self, config: &Config, services: &mut Vec<Service>) {
        services
            .iter_mut()
            .for_each(|it| it.found.runtime = runtime_of(it));
        // A restart takes along whatever shares the unit or container.
        let precious = services.iter().filter(|it| is_precious(it));
        let precious = Vec::from_iter(precious.filter_map(|it| it.found.runtime.clone()));
        for service in services {
            let is_precious = is_precious(service)
                || (service.found.runtime.as_ref()).is_some_and(|it| precious.contains(it));
            let workload = self.workload(service.found.runtime.as_ref());
            service.found.group = workload.as_ref().and_then(|it| it.group.clone());
            let ports = Vec::from_iter(service.addresses().filter_map(|it| Some(it.tcp()?.port())));
            let published = workload.iter().flat_map(|it| &it.published);
            service.found.published = published
                .filter(|it| ports.contains(&it.1))
                .copied()
                .collect();
            service.found.grant = grant_of(service, workload.as_deref(), is_precious, config);
            if let Some(workload) = workload.filter(|_| service.is_granted()) {
                allow(service, &workload, config);
            }
            restrict_rollback(service, is_precious, config);
        }
    }
}

fn runtime_of(service: &Service) -> Option<Handle> {
    let Service {
        place, remedies, ..
    } = service;
    (remedies.restart.clone().filter(Handle::is_watched))
        .or(place.unit.clone().map(Handle::Systemd))
        .or(service.found.runtime.clone())
        .or(place.container.clone().map(Handle::Container))
        .filter(|_| !service.is_owned())
}

/// It holds data, or everything else needs it.
fn is_precious(service: &Service) -> bool {
    let mut roles = [service.role()].into_iter().chain(service.found.role);
    roles.any(|it| it.holds_data() || it == Role::NameServer)
}

/// A pattern goes by what people call the service or its runtime does, and never by its program.
fn grant_of(
    service: &Service,
    workload: Option<&Workload>,
    is_precious: bool,
    config: &Config,
) -> Option<Grant> {
    let of_runtime = workload
        .into_iter()
        .flat_map(|it| [&it.name, &it.own_name].into_iter().chain(&it.group));
    let names = Vec::from_iter(of_runtime.chain([&service.name]));
    let patterns = || config.discover.iter().flat_map(|it| &it.heal);
    let exact = (patterns().find(|it| names.contains(it)).cloned()).or(workload
        .filter(|it| it.is_labelled)
        .map(|_| format!("the label {HEAL_LABEL}")));
    let matches = |it: &&String| {
        glob::Pattern::new(it).is_ok_and(|it| names.iter().any(|name| it.matches(name)))
    };
    let refusal = match workload {
        None => Some("no unit, container or supervisord is known to run it"),
        Some(it) if it.is_job => Some("it is meant to end"),
        _ if exact.is_some() => None,
        _ if is_precious => Some("a store or a name server needs its exact name"),
        _ if service.found.discovered_as.is_none() => {
            Some("it has not been seen, and may be a store")
        }
        _ => None,
    };
    let by = exact.or_else(|| patterns().find(matches).cloned())?;
    Some(Grant { by, refusal })
}

/// What a table says stands.
fn allow(service: &mut Service, workload: &Workload, config: &Config) {
    let (remedies, handle) = (&mut service.remedies, Some(&workload.handle));
    let fill =
        |key: &mut Option<Handle>, fits| *key = key.take().or(handle.filter(|_| fits).cloned());
    fill(&mut remedies.restart, true);
    fill(&mut remedies.reload, workload.can_reload);
    fill(&mut remedies.rollback, workload.image.is_some());
    if service.found.only_discovered {
        remedies.actions = Some(vec![Action::Restart, Action::Reload, Action::Rollback]);
    }
    for (&action, &mode) in config.discover.iter().flat_map(|it| &it.modes) {
        (remedies.modes.entry(action)).or_insert(remedies.mode.map_or(mode, |own| own.min(mode)));
    }
}

/// The new version may have migrated data, which the old one can't read.
fn restrict_rollback(service: &mut Service, is_precious: bool, config: &Config) {
    let remedies = &mut service.remedies;
    remedies
        .rollback
        .take_if(|it| it.is_watched() && is_precious);
    if remedies.rollback.as_ref().is_some_and(Handle::is_watched) {
        let mode = remedies.mode.unwrap_or(config.mode).min(Mode::Approve);
        remedies.modes.entry(Action::Rollback).or_insert(mode);
    }
}
