//! Fills in `address` and `netns` for the services that are named by unit or container.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::{Containers, Inventory, Owner, Provider, SYS_ADMIN_REMEDY, Socket};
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
        service.unit.clone(),
        service.container.clone(),
        service.port,
    )
}

#[derive(Clone, Default)]
struct Place {
    /// Kept when the service goes down, so that its silence there counts against it.
    last_seen: Option<Socket>,
    trouble: Option<String>,
}

impl Provider for Follower {
    fn look(&mut self, known: &Inventory) -> bool {
        let is_settled = |service: &Service| {
            (self.places.get(&naming(service)))
                .and_then(|place| place.last_seen.as_ref())
                .is_some_and(Socket::is_still_held)
        };
        let sought: Vec<&Service> = (known.services().iter())
            .filter(|service| service.is_followed() && !is_settled(service))
            .collect();
        if sought.is_empty() {
            return false;
        }
        let containers = LazyCell::new(Containers::read);
        let owns = |service: &Service, owner: Option<&Owner>| {
            let unit = owner.and_then(Owner::unit).zip(service.unit.as_deref());
            let container = owner
                .and_then(Owner::container)
                .zip(service.container.as_deref());
            unit.is_some_and(|(unit, given)| {
                given == unit || unit.strip_suffix(".service") == Some(given)
            }) || container.is_some_and(|(id, given)| containers.is_called(id, given))
        };
        let sockets = super::sockets(|owner| sought.iter().any(|service| owns(service, owner)));
        let mut changed = false;
        for service in &sought {
            let place = self.places.entry(naming(service)).or_default();
            let before = place.summary();
            let found = match &sockets {
                Ok(sockets) => {
                    let own = sockets.iter().filter(|s| owns(service, s.owner.as_ref()));
                    choose(service, own.collect(), place.last_seen.as_ref())
                }
                Err(error) => Err(format!("cannot look for it: {error:#}")),
            };
            place.trouble = found.as_ref().err().cloned();
            place.last_seen = found.ok().or(place.last_seen.take());
            changed |= before != place.summary();
        }
        changed
    }

    fn provide(&self, config: &Config, services: &mut Vec<Service>) {
        for service in services {
            let Some(place) = self.places.get(&naming(service)) else {
                continue;
            };
            service.trouble = place.trouble.clone();
            if let Some(socket) = &place.last_seen {
                (service.address, service.netns) =
                    (Some(socket.address.into()), socket.netns.clone());
            }
            if service.netns.is_some() && config.probe.enabled && !may_enter_namespaces() {
                service.trouble = Some(format!(
                    "its network namespace is out of reach. {SYS_ADMIN_REMEDY}"
                ));
            }
            let is_polled =
                service.health.is_some() || service.scrape.is_some() || !service.checks.is_empty();
            if is_polled && service.url_of("/").is_none() {
                (service.health, service.scrape, service.checks) = (None, None, Vec::new());
                service.trouble.get_or_insert(
                    "it is in another network namespace, so it is not polled; \
                     give a `url` that reaches it from this host"
                        .into(),
                );
            }
        }
    }
}

impl Place {
    fn summary(&self) -> impl PartialEq + use<> {
        let seen = self.last_seen.as_ref();
        let whereabouts = seen.map(|socket| (socket.address, socket.netns.clone()));
        (whereabouts, self.trouble.clone())
    }
}

fn may_enter_namespaces() -> bool {
    const CAP_SYS_ADMIN: u32 = 21;
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    status.is_ok_and(|status| status.capeff >> CAP_SYS_ADMIN & 1 == 1)
}

/// Among several ports it never guesses, since the wrong one would give the wrong figures.
fn choose(service: &Service, own: Vec<&Socket>, last: Option<&Socket>) -> Result<Socket, String> {
    let mut ports: Vec<u16> = own.iter().map(|socket| socket.address.port()).collect();
    ports.dedup();
    let port = (service.port)
        .or(last.map(|s| s.address.port()).filter(|p| ports.contains(p)))
        .or(ports.first().copied().filter(|_| ports.len() == 1));
    if let Some(&socket) = own.iter().find(|s| Some(s.address.port()) == port) {
        return Ok(socket.clone());
    }
    let owner = (service.unit.as_ref()).or(service.container.as_ref());
    let owner = owner.map_or("it", String::as_str);
    Err(if ports.is_empty() {
        format!("nothing in {owner} listens; start it, or correct its name")
    } else {
        format!("{owner} listens on {ports:?}; set `port` to one of them")
    })
}
