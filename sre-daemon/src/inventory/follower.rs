//! Fills in `address` and `netns` for the services that are named by unit or container.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::{Containers, Owner, SYS_ADMIN_REMEDY, Socket};
use crate::config::{Config, Service};

pub struct Follower {
    written: Config,
    places: BTreeMap<String, Place>,
}

#[derive(Clone, Default)]
struct Place {
    /// Kept when the service goes down, so that its silence there counts against it.
    last_seen: Option<Socket>,
    trouble: Option<String>,
}

impl Follower {
    pub fn new(written: Config) -> Self {
        let mut follower = Self {
            written,
            places: BTreeMap::new(),
        };
        follower.look();
        follower
    }

    /// For a new configuration. A service that is down keeps its last place.
    pub fn rewritten(&self, written: Config) -> Self {
        let mut follower = Self {
            written,
            places: BTreeMap::new(),
        };
        follower.places = (self.places.clone().into_iter())
            .filter(|(name, _)| self.is_named_like(name, &follower))
            .collect();
        follower.look();
        follower
    }

    /// Whether `other` means the same service by this name.
    pub fn is_named_like(&self, name: &str, other: &Self) -> bool {
        let naming = |config: &Config| {
            let service = config.service(name)?;
            let owner = (service.unit.clone(), service.container.clone());
            Some((service.tcp_address(), service.port, owner))
        };
        naming(&self.written) == naming(&other.written)
    }

    /// Returns whether [`Self::config`] has changed.
    pub fn look(&mut self) -> bool {
        let is_settled = |service: &Service| {
            (self.places.get(&service.name))
                .and_then(|place| place.last_seen.as_ref())
                .is_some_and(Socket::is_still_held)
        };
        let sought: Vec<&Service> = (self.written.services.iter())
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
            let place = self.places.entry(service.name.clone()).or_default();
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

    /// The written configuration, with each followed service at its present place.
    pub fn config(&self) -> Config {
        let mut config = self.written.clone();
        for service in &mut config.services {
            let Some(place) = self.places.get(&service.name) else {
                continue;
            };
            service.trouble = place.trouble.clone();
            if let Some(socket) = &place.last_seen {
                (service.address, service.netns) =
                    (Some(socket.address.into()), socket.netns.clone());
            }
            if service.netns.is_some() && self.written.probe.enabled && !may_enter_namespaces() {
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
        config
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
