//! The loop's side of the fleet: it names callees, says what it has heard, and announces.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sre_capture::Traffic;
use sre_model::{Announcement, FleetCall, Incident, Neighbours, Tick};

use super::Fleet;
use super::subjects::{Listing, MAX_CALLS, Topic};
use crate::config::Service;
use crate::inventory::Inventory;
use crate::support::locked;

/// A callee is followed for this long after its last call.
const FOLLOWED_FOR: Duration = Duration::from_hours(1);
const MAX_CALLEES: usize = 5000;

pub struct FleetMember {
    pub fleet: Arc<Fleet>,
    /// Outside addresses, and when each was last called.
    called: BTreeMap<SocketAddr, Instant>,
    /// By the name here, a callee's name on its own host.
    names: HashMap<String, String>,
    neighbours: Neighbours,
    /// The addresses that have a name.
    named: HashMap<SocketAddr, String>,
    /// What those were called that had none in the tick before.
    pub newly_named: Vec<String>,
}

impl FleetMember {
    pub fn new(fleet: Arc<Fleet>) -> Self {
        Self {
            fleet,
            called: BTreeMap::new(),
            names: HashMap::new(),
            named: HashMap::new(),
            newly_named: Vec::new(),
            neighbours: Neighbours::default(),
        }
    }

    /// Gives each call to another host's service that service's name, with the host's where that is not enough.
    pub fn listen(&mut self, traffic: &mut Traffic, inventory: &Inventory) -> Neighbours {
        let mut board = locked(&self.fleet.board);
        let address = |edge: &sre_capture::EdgeTraffic| {
            let is_here = inventory
                .service(&edge.caller)
                .is_some_and(|it| it.place.netns.is_none());
            edge.address.filter(|it| is_here || !it.ip().is_loopback())
        };
        board.want(Topic::callers_of(&self.fleet.host), FOLLOWED_FOR);
        self.called.retain(|_, at| at.elapsed() < FOLLOWED_FOR);
        for address in traffic.edges.iter().filter_map(address) {
            if self.called.len() < MAX_CALLEES || self.called.contains_key(&address) {
                self.called.insert(address, Instant::now());
                board.want(Topic::at(address.ip()), FOLLOWED_FOR);
            }
        }
        let grouped = inventory
            .services()
            .iter()
            .filter_map(|it| Some((&it.name, it.balancing.replica_group.as_ref()?)));
        let groups = grouped.clone().map(|(name, group)| {
            board.want(Topic::group(group), FOLLOWED_FOR);
            let is_shared = grouped.clone().filter(|it| it.1 == group).count() > 1;
            (name.clone(), board.group(group, is_shared))
        });
        self.neighbours = Neighbours {
            groups: groups.collect(),
            ours_to_tell: board.ours_to_tell.clone(),
            ..Neighbours::default()
        };

        let found = Vec::from_iter(
            self.called
                .keys()
                .filter_map(|&address| Some((address, board.service_at(address)?))),
        );
        let mut hosts: HashMap<&String, BTreeSet<&String>> = HashMap::new();
        for (_, (it, _)) in &found {
            hosts.entry(&it.service).or_default().insert(&it.host);
        }
        self.names.clear();
        let mut named = HashMap::new();
        for (address, (Announcement { service, host, .. }, remote)) in &found {
            let is_plain = hosts[service].len() == 1 && inventory.service(service).is_none();
            let name = if is_plain {
                service.clone()
            } else {
                format!("{service}@{host}")
            };
            if inventory.service(&name).is_none() {
                self.neighbours.callees.insert(name.clone(), remote.clone());
                self.names.insert(name.clone(), service.clone());
                named.insert(*address, name);
            }
        }
        self.newly_named.clear();
        for edge in &mut traffic.edges {
            if let Some((address, name)) = address(edge).and_then(|it| named.get_key_value(&it)) {
                let before = std::mem::replace(&mut edge.callee, name.clone());
                self.newly_named
                    .extend((!self.named.contains_key(address)).then_some(before));
            }
        }
        self.newly_named.extend(
            named
                .keys()
                .filter(|it| !self.named.contains_key(it))
                .map(SocketAddr::to_string),
        );
        self.named = named;
        self.neighbours.clone()
    }

    pub fn announce<'a>(
        &self,
        mut own: Vec<Announcement>,
        open: impl Iterator<Item = &'a Incident>,
        tick: &Tick,
        inventory: &Inventory,
    ) {
        let (mut outgoing, mut acting_in) =
            (BTreeMap::<Topic, Vec<Listing>>::new(), BTreeSet::new());
        let interfaces = interfaces();
        for announcement in &mut own {
            let Some(service) = inventory.service(&announcement.service) else {
                continue;
            };
            self.complete(announcement, tick, inventory);
            let brief = Announcement {
                calls: Vec::new(),
                ..announcement.clone()
            };
            let mut list = |topic, ports, announcement| {
                outgoing.entry(topic).or_default().push(Listing {
                    ports,
                    announcement,
                })
            };
            list(Topic::all(), Vec::new(), announcement.clone());
            let called = announcement.calls.iter().filter_map(|it| it.host.as_ref());
            for host in BTreeSet::from_iter(called.filter(|&it| *it != self.fleet.host)) {
                let mut caller = announcement.clone();
                caller.calls.retain(|it| it.host.as_ref() == Some(host));
                list(Topic::callers_of(host), Vec::new(), caller);
            }
            if let Some(group) = &service.balancing.replica_group {
                list(Topic::group(group), Vec::new(), brief.clone());
                acting_in.extend(announcement.acting.then(|| group.clone()));
            }
            ports(service, &interfaces)
                .into_iter()
                .for_each(|(ip, ports)| list(Topic::at(ip), ports, brief.clone()));
        }
        let orphans =
            open.filter(|it| it.owner.is_none() && inventory.service(&it.root_cause).is_none());
        let orphans =
            orphans.filter_map(|it| Some((it.root_cause_host.clone()?, it.root_cause.clone())));
        {
            let mut board = locked(&self.fleet.board);
            (board.outgoing, board.orphans) = (outgoing, orphans.collect());
        }
        (*locked(&self.fleet.own), *locked(&self.fleet.acting_in)) = (own, acting_in);
        self.fleet.has_news.notify_one();
    }

    fn complete(&self, announcement: &mut Announcement, tick: &Tick, inventory: &Inventory) {
        let dashboard = inventory
            .config
            .fleet
            .as_ref()
            .and_then(|it| it.dashboard.as_ref());
        if let Some(owned) = announcement
            .incident
            .as_mut()
            .filter(|it| it.host == self.fleet.host)
        {
            owned.url = dashboard
                .map(|url| format!("{}/#/incidents/{}", url.trim_end_matches('/'), owned.id));
        }
        let sample = tick.services.get(&announcement.service);
        let rounded = |ms: Option<f64>| ms.map(|ms| (ms * 100.0).round() / 100.0);
        announcement.mean_ms = rounded(sample.and_then(|it| it.figures.mean_ms));
        announcement.calls.truncate(MAX_CALLS);
        for FleetCall {
            callee,
            host,
            mean_ms,
        } in &mut announcement.calls
        {
            *mean_ms = rounded(sample.and_then(|it| it.calls.get(callee)?.figures.mean_ms));
            let own_host = inventory.service(callee).map(|_| self.fleet.host.clone());
            *host = own_host.or(self
                .neighbours
                .callees
                .get(callee)
                .map(|it| it.host.clone()));
            *callee = self.names.get(callee).unwrap_or(callee).clone();
        }
    }
}

fn interfaces() -> Vec<IpAddr> {
    let addresses = nix::ifaddrs::getifaddrs()
        .into_iter()
        .flatten()
        .filter_map(|it| {
            let address = it.address?;
            let v6 = || {
                address
                    .as_sockaddr_in6()
                    .map(|it| it.ip())
                    .filter(|it| !it.is_unicast_link_local())
                    .map(IpAddr::from)
            };
            address
                .as_sockaddr_in()
                .map(|it| IpAddr::from(it.ip()))
                .or_else(v6)
        });
    addresses.collect()
}

/// Where others may call it.
fn ports(service: &Service, interfaces: &[IpAddr]) -> BTreeMap<IpAddr, Vec<u16>> {
    let mut ports: BTreeMap<IpAddr, Vec<u16>> = BTreeMap::new();
    for address in service.addresses().filter_map(|it| it.tcp()) {
        let ips = match address.ip() {
            ip if service.place.netns.is_some() && (ip.is_unspecified() || ip.is_loopback()) => {
                Vec::new()
            }
            ip if ip.is_unspecified() => interfaces
                .iter()
                .filter(|it| ip.is_ipv6() || it.is_ipv4())
                .copied()
                .collect(),
            ip => vec![ip],
        };
        ips.into_iter()
            .for_each(|ip| ports.entry(ip).or_default().push(address.port()));
    }
    ports
}
