//! Finds the listener, or else the main process, of the services that are named by unit or container.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{HostProcess, Inventory, Owner, Provider, Socket, SocketFinder};
use crate::config::{Config, Service};

#[derive(Default)]
pub struct Follower {
    places: BTreeMap<Naming, Place>,
}

/// A service's name, unit, container and port. One that is named anew has no last place.
type Naming = (String, Option<String>, Option<String>, Option<u16>);

fn naming(service: &Service) -> Naming {
    (
        service.name.clone(),
        service.place.unit.clone(),
        service.place.container.clone(),
        service.place.port,
    )
}

/// A unit that listens nowhere is looked into again this often, in case it has begun to.
const WORKER_REST: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
struct Place {
    /// Kept when the service goes down, so that its silence there counts against it.
    last_seen: Option<Socket>,
    /// For one that has run and never listened: its main process, and when that was found.
    worker: Option<(Option<i32>, Instant)>,
    trouble: Option<String>,
}

impl Provider for Follower {
    fn look(&mut self, known: &Inventory, _: &BTreeSet<String>) -> bool {
        let is_settled = |service: &Service| {
            self.places
                .get(&naming(service))
                .is_some_and(Place::is_settled)
        };
        let sought: Vec<&Service> = (known.services().iter())
            .filter(|service| service.place.is_followed() && !is_settled(service))
            .collect();
        if sought.is_empty() {
            return false;
        }
        let owns = |service: &Service, owner: Option<&Owner>| {
            owner.is_some_and(|owner| owner.is_named_by(service, &known.runtimes))
        };
        let processes_of =
            super::processes_of(|owner| sought.iter().any(|service| owns(service, owner)));
        let mut finder = SocketFinder::default();
        let sockets = finder.find(processes_of.iter().flatten().map(|it| it.pid));
        let mut changed = false;
        for service in &sought {
            let place = self.places.entry(naming(service)).or_default();
            let before = place.summary();
            match &processes_of {
                Ok(processes_of) => {
                    let own = sockets
                        .iter()
                        .filter(|it| owns(service, it.holder.owner.as_ref()));
                    let main = processes_of
                        .iter()
                        .find(|it| owns(service, it.owner.as_ref()));
                    place.update(service, own.collect(), main.map(|it| it.pid));
                }
                Err(error) => place.trouble = Some(format!("cannot look for it: {error:#}")),
            }
            changed |= before != place.summary();
        }
        changed
    }

    fn provide(&self, _: &Config, services: &mut Vec<Service>) {
        for service in services {
            let Some(place) = self.places.get(&naming(service)) else {
                continue;
            };
            (service.found.trouble, service.found.moves) = (place.trouble.clone(), true);
            service.found.pids = place
                .worker
                .map(|(pid, _)| Vec::from_iter(pid.map(i32::unsigned_abs)));
            if let Some(socket) = &place.last_seen {
                (service.place.address, service.place.netns) =
                    (Some(socket.address.clone()), socket.netns.clone());
            }
        }
    }
}

impl Place {
    fn is_settled(&self) -> bool {
        match (&self.last_seen, self.worker) {
            (Some(socket), _) => socket.is_still_held(),
            (None, Some((Some(pid), at))) => {
                at.elapsed() < WORKER_REST && HostProcess::of(pid).is_some()
            }
            _ => false,
        }
    }

    fn update(&mut self, service: &Service, own: Vec<&Socket>, main: Option<i32>) {
        let expects_listener = service.place.port.is_some()
            || service.protocol.is_some()
            || service.polls.health.is_some();
        let may_work = own.is_empty() && self.last_seen.is_none() && !expects_listener;
        self.worker =
            (may_work && (main.is_some() || self.worker.is_some())).then(|| (main, Instant::now()));
        let found = choose(service, own, self.last_seen.as_ref());
        self.trouble = found
            .as_ref()
            .err()
            .filter(|_| self.worker.is_none())
            .cloned();
        self.last_seen = found.ok().or(self.last_seen.take());
    }

    fn summary(&self) -> impl PartialEq + use<> {
        let seen = self.last_seen.as_ref();
        let whereabouts = seen.map(|socket| (socket.address.clone(), socket.netns.clone()));
        (
            whereabouts,
            self.worker.map(|it| it.0),
            self.trouble.clone(),
        )
    }
}

/// Among several ports it never guesses, since the wrong one would give the wrong figures.
fn choose(service: &Service, own: Vec<&Socket>, last: Option<&Socket>) -> Result<Socket, String> {
    let mut ports: Vec<u16> = own.iter().filter_map(|socket| socket.port()).collect();
    ports.dedup();
    let port = (service.place.port)
        .or(last.and_then(Socket::port).filter(|p| ports.contains(p)))
        .or(ports.first().copied().filter(|_| ports.len() == 1));
    // With no port at all, that is a Unix socket.
    let is_certain = port.is_some() || ports.is_empty();
    if let Some(&socket) = own.iter().find(|it| is_certain && it.port() == port) {
        return Ok(socket.clone());
    }
    let owner = (service.place.unit.as_ref()).or(service.place.container.as_ref());
    let owner = owner.map_or("it", String::as_str);
    Err(if ports.is_empty() {
        format!("nothing in {owner} listens; start it, or correct its name")
    } else {
        format!("{owner} listens on {ports:?}; set `port` to one of them")
    })
}
