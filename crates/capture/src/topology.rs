//! Where the targets listen and which processes serve them, as last surveyed.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use foldhash::HashMap;
use sre_ebpf::FlowKey;
use sre_wire::Protocol;

use crate::namespace::ConnectionLookup;
use crate::{Address, Target, processes};

/// Stays the same across reloads, while the target's name, place and protocol do.
pub type ServiceId = u32;

#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub id: ServiceId,
    pub target: Target,
    /// The namespace's cookie, if it could be opened.
    pub netns: Option<u64>,
    /// The addresses that its listeners are, or last were, bound to.
    pub binds: Vec<SocketAddr>,
    /// The holders of those listeners, oldest first.
    pub owners: Vec<u32>,
    /// The same, kept up with workers that come and go. Their ancestry already places those.
    pub holders: Vec<u32>,
    /// The inodes of its listeners.
    pub inodes: Vec<u64>,
    /// The cookies of its Unix listeners whose requests are read, with their protocols.
    pub hooked: Vec<(u64, Protocol)>,
    /// Whether they are read, when it has such listeners.
    pub reads_unix: bool,
    /// Of every 16 of its TCP connections, those that are past the budget.
    pub skimmed: u8,
    pub listening: Option<bool>,
    pub queue_full: bool,
    pub queued: Option<u32>,
}

impl Site {
    pub fn tcp_addresses(&self) -> impl Iterator<Item = SocketAddr> {
        let all = self.target.addresses.iter().filter_map(Address::tcp);
        all.map(|address| SocketAddr::new(address.ip().to_canonical(), address.port()))
    }

    pub fn ports(&self) -> BTreeSet<u16> {
        self.tcp_addresses().map(|address| address.port()).collect()
    }

    pub fn protocol_on(&self, port: u16) -> Protocol {
        match self.target.addresses.first().and_then(Address::tcp) {
            Some(first) if first.port() == port => self.target.protocol,
            _ => Protocol::Auto,
        }
    }

    /// Lower is closer.
    fn distance_to(&self, local: SocketAddr) -> Option<u8> {
        let on_port = |address: &SocketAddr| address.port() == local.port();
        let wildcard = |bind: &SocketAddr| {
            on_port(bind) && bind.ip().is_unspecified() && (bind.is_ipv6() || local.is_ipv4())
        };
        let configured = || self.tcp_addresses().filter(on_port);
        let matches = [
            configured().any(|address| address == local),
            self.binds.contains(&local),
            configured().any(|it| it.ip().is_unspecified()) || self.binds.iter().any(wildcard),
        ];
        matches.iter().position(|&found| found).map(|at| at as u8)
    }
}

/// The address that is bound, the site that it leads to, and the port there.
type Published = (IpAddr, usize, u16);

#[derive(Debug, Default)]
pub struct Topology {
    pub sites: Vec<Site>,
    /// By the namespace's cookie.
    inquirers: HashMap<u64, Arc<ConnectionLookup>>,
    by_port: HashMap<u16, Vec<usize>>,
    /// By the namespace and port that are dialled.
    by_published: HashMap<(u64, u16), Vec<Published>>,
    by_owner: HashMap<u32, Vec<ServiceId>>,
    by_listener: HashMap<u64, (ServiceId, Protocol)>,
}

impl Topology {
    pub fn new(sites: Vec<Site>, inquirers: HashMap<u64, Arc<ConnectionLookup>>) -> Self {
        let mut topology = Self::default();
        let own_netns =
            (sites.iter().filter(|it| it.target.netns.is_none())).find_map(|it| it.netns);
        for (index, site) in sites.iter().enumerate() {
            for (&(bound, port), netns) in site
                .target
                .published
                .iter()
                .zip(own_netns.into_iter().cycle())
            {
                let entry = topology.by_published.entry((netns, bound.port()));
                entry.or_default().push((bound.ip(), index, port));
            }
            for port in site.ports() {
                topology.by_port.entry(port).or_default().push(index);
            }
            let hooked = site
                .hooked
                .iter()
                .map(|&(cookie, it)| (cookie, (site.id, it)));
            topology.by_listener.extend(hooked);
            // The daemon's children inherit its listeners for a moment, and are not that service.
            if !site.owners.contains(&std::process::id()) {
                for &owner in &site.owners {
                    topology.by_owner.entry(owner).or_default().push(site.id);
                }
            }
        }
        Self {
            sites,
            inquirers,
            ..topology
        }
    }

    fn on_port(&self, port: u16) -> impl Iterator<Item = &Site> {
        let indexes = self.by_port.get(&port).into_iter().flatten();
        indexes.map(|&index| &self.sites[index])
    }

    pub fn watches_port(&self, netns: u64, port: u16) -> bool {
        self.on_port(port).any(|site| site.netns == Some(netns))
    }

    /// The service that takes connections to a local address.
    pub fn server(&self, netns: u64, local: SocketAddr) -> Option<&Site> {
        self.on_port(local.port())
            .filter(|site| site.netns == Some(netns))
            .filter_map(|site| Some((site.distance_to(local)?, site)))
            .min_by_key(|&(distance, _)| distance)
            .map(|(_, site)| site)
    }

    /// The service behind a Unix listener's cookie.
    pub fn unix_server(&self, listener: u64) -> Option<(ServiceId, Protocol)> {
        self.by_listener.get(&listener).copied()
    }

    /// The service that an outgoing connection seems to be for, by its address alone, and its port there.
    pub fn callee(&self, flow: &FlowKey) -> Option<(&Site, u16)> {
        let remote = remote_address(flow);
        let is_local = remote.ip().is_loopback() || flow.remote_ip == flow.local_ip;
        let direct = match is_local {
            true => self.server(flow.netns, remote),
            false => (self.on_port(remote.port()))
                .filter(|site| site.tcp_addresses().any(|address| address == remote))
                .min_by_key(|site| site.netns != Some(flow.netns)),
        };
        // Docker's proxy opens a connection of its own, so no sequence number ties the two ends.
        direct.map(|site| (site, remote.port())).or_else(|| {
            let mut all = self.by_published.get(&(flow.netns, remote.port()))?.iter();
            let &(_, index, port) =
                all.find(|it| it.0 == remote.ip() || it.0.is_unspecified() && is_local)?;
            Some((&self.sites[index], port))
        })
    }

    /// The services of the process, or else of its nearest ancestor that has any.
    pub fn services_of(&self, pid: u32) -> Vec<ServiceId> {
        let services = processes::lineage(pid).find_map(|pid| self.by_owner.get(&pid));
        services.cloned().unwrap_or_default()
    }

    /// The first service whose listener the process holds.
    pub fn owned_by(&self, pid: u32) -> Option<ServiceId> {
        let site = self.sites.iter().find(|site| site.holders.contains(&pid));
        site.map(|site| site.id)
    }

    /// Whether the client has taken all that the server sent, as this end's queue shows.
    pub fn is_drained(&self, flow: &FlowKey) -> Option<bool> {
        let connection_lookup = self.inquirers.get(&flow.netns)?;
        let queues = connection_lookup.queues(local_address(flow), remote_address(flow))?;
        let is_client = flow.caller != 0;
        Some(
            if is_client {
                queues.unread
            } else {
                queues.unsent
            } == 0,
        )
    }

    pub fn has_same_owners(&self, other: &Self) -> bool {
        self.by_owner == other.by_owner
    }
}

pub fn local_address(flow: &FlowKey) -> SocketAddr {
    address(flow.local_ip, flow.local_port)
}

pub fn remote_address(flow: &FlowKey) -> SocketAddr {
    address(flow.remote_ip, flow.remote_port)
}

fn address(words: [u32; 4], port: u16) -> SocketAddr {
    let octets: [u8; 16] = bytemuck::cast(words);
    SocketAddr::new(Ipv6Addr::from(octets).to_canonical(), port)
}
