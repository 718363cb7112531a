//! Sums requests by service and calls by edge, between one `take` and the next.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use foldhash::HashMap;
use sre_wire::{Exchange, Outcome, Protocol, Waiting};

use crate::host::SECOND;
use crate::host_names::HostNames;
use crate::route_book::{Meant, RouteBook};
use crate::service_tally::{Oldest, ServiceTally, between, is_timed};
use crate::topology::{ServiceId, Topology};
use crate::unix::Links;
use crate::{EdgeTraffic, Traffic, Transport};

/// For each caller. Further addresses share one node.
const MAX_EXTERNAL_NODES: usize = 32;
const OVERFLOW_NODE: &str = "other";
const FORGET_EDGE_NS: u64 = 600 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    Service(ServiceId),
    External(SocketAddr),
    Overflow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub caller: ServiceId,
    pub callee: Callee,
}

/// Which figures a connection feeds. A request between two services is seen at both sockets, and
/// is a request at one and a call at the other.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Server {
        service: ServiceId,
        from_daemon: bool,
        is_skimmed: bool,
        client: IpAddr,
    },
    Client(Edge),
}

struct EdgeTally {
    /// Of an outside callee. The first one stays, so that its series is one.
    name: Option<String>,
    book: RouteBook,
    sums: EdgeTraffic,
    spoken: Option<Protocol>,
    oldest: Oldest,
    used_ns: u64,
}

#[derive(Default)]
pub struct Tally {
    services: HashMap<ServiceId, ServiceTally>,
    edges: HashMap<Edge, EdgeTally>,
    external_nodes: HashMap<ServiceId, usize>,
    pub unix: Links,
    pub host_names: HostNames,
    lost: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub fn follow(&mut self, topology: &Topology) {
        let mut before = std::mem::take(&mut self.services);
        for site in &topology.sites {
            let mut tally =
                (before.remove(&site.id)).unwrap_or_else(|| ServiceTally::new(&site.target));
            if tally.target != site.target {
                tally.reconfigure(&site.target);
                let inbound = self.edges.iter_mut();
                for (_, edge) in inbound.filter(|(edge, _)| edge.callee == Callee::Service(site.id))
                {
                    edge.book = RouteBook::new(Some(&site.target));
                }
            }
            self.services.insert(site.id, tally);
        }
    }

    pub fn knows(&self, role: Role) -> bool {
        let known = |service| self.services.contains_key(&service);
        match role {
            Role::Server { service, .. } => known(service),
            Role::Client(Edge {
                caller,
                callee: Callee::Service(callee),
            }) => known(caller) && known(callee),
            Role::Client(edge) => known(edge.caller),
        }
    }

    pub fn count_lost(&mut self, reason: &'static str, count: u64) {
        if count > 0 {
            *self.lost.entry(reason).or_default() += count;
        }
    }

    pub fn record(&mut self, role: Role, exchange: &mut Exchange<'_>) {
        match role {
            Role::Server {
                service,
                from_daemon,
                client,
                is_skimmed,
            } => {
                // Only the daemon's HTTP carries the poll mark.
                let is_poll = exchange.own_poll || from_daemon && exchange.spoken != Protocol::Http;
                if !is_poll && let Some(tally) = self.services.get_mut(&service) {
                    tally.record(client, exchange, is_skimmed);
                }
            }
            Role::Client(edge) if !exchange.own_poll => self.record_call(edge, exchange),
            Role::Client(_) => {}
        }
    }

    fn record_call(&mut self, edge: Edge, exchange: &mut Exchange<'_>) {
        let Some(tally) = self.edge(edge, exchange.ended_ns) else {
            return;
        };
        let meant_to_wait = tally.book.enter(exchange).1 > Meant::No;
        let failed = match exchange.outcome {
            Outcome::Error | Outcome::Dropped => true,
            Outcome::Unanswered => !meant_to_wait,
            Outcome::Ok | Outcome::Rejected | Outcome::Unknown => false,
        };
        tally.spoken = Some(exchange.spoken);
        tally.sums.calls += 1;
        tally.sums.errors += u64::from(failed);
        tally.sums.rejected += u64::from(exchange.outcome == Outcome::Rejected);
        if !meant_to_wait && is_timed(exchange) {
            tally
                .sums
                .latency
                .record(between(exchange.started_ns, exchange.ended_ns));
            self.note_call_time(edge, exchange.started_ns, exchange.ended_ns);
        }
    }

    pub fn record_failed_connect(&mut self, edge: Edge, from_ns: u64, to_ns: u64) {
        if let Some(tally) = self.edge(edge, to_ns) {
            tally.sums.calls += 1;
            tally.sums.errors += 1;
            tally.sums.latency.record(between(from_ns, to_ns));
            self.note_call_time(edge, from_ns, to_ns);
        }
    }

    /// One that was never answered has no time.
    pub fn record_lookup(&mut self, edge: Edge, from_ns: Option<u64>, to_ns: u64, failed: bool) {
        if let Some(tally) = self.edge(edge, to_ns) {
            tally.sums.calls += 1;
            tally.sums.errors += u64::from(failed);
            if let Some(from_ns) = from_ns {
                tally.sums.latency.record(between(from_ns, to_ns));
                self.note_call_time(edge, from_ns, to_ns);
            }
        }
    }

    /// So that a server is known for what it is before its first answer.
    pub fn note_lookup(&mut self, edge: Edge, now_ns: u64) {
        if let Some(tally) = self.edge(edge, now_ns) {
            tally.spoken = Some(Protocol::Dns);
        }
    }

    pub fn note_call_time(&mut self, edge: Edge, from_ns: u64, to_ns: u64) {
        if let Some(caller) = self.services.get_mut(&edge.caller) {
            caller.own_time.call(from_ns, to_ns);
        }
    }

    /// Of the service at this end.
    pub fn note_transport(&mut self, role: Role, note: impl FnOnce(&mut Transport)) {
        let (Role::Server {
            service,
            from_daemon: false,
            ..
        }
        | Role::Client(Edge {
            caller: service, ..
        })) = role
        else {
            return;
        };
        if let Some(tally) = self.services.get_mut(&service) {
            note(&mut tally.transport);
        }
    }

    fn book(&self, role: Role) -> Option<&RouteBook> {
        match role {
            Role::Server { service, .. } => self.services.get(&service).map(|tally| &tally.book),
            Role::Client(edge) => self.edges.get(&edge).map(|tally| &tally.book),
        }
    }

    /// A server that speaks first can't be recognised on a connection where it is silent.
    pub fn refine(&self, role: Role, protocol: Protocol) -> Protocol {
        if protocol == Protocol::Auto && self.book(role).is_some_and(|book| book.greets) {
            return Protocol::Mysql;
        }
        protocol
    }

    pub fn is_meant_to_wait(&self, role: Role, request: &Waiting<'_>, now_ns: u64) -> bool {
        (self.book(role)).is_some_and(|book| book.is_meant_to_wait(request, now_ns))
    }

    pub fn note_waiting(&mut self, role: Role, request: &Waiting<'_>, now_ns: u64) {
        match role {
            _ if request.own_poll => {}
            Role::Server {
                service,
                from_daemon,
                client,
                ..
            } => {
                if !from_daemon && let Some(tally) = self.services.get_mut(&service) {
                    tally.note_waiting(client, request, now_ns);
                }
            }
            Role::Client(edge) => {
                let tally = self.edge(edge, now_ns);
                if tally.is_some_and(|tally| !tally.book.is_meant_to_wait(request, now_ns)) {
                    self.note_connecting(role, request.since_ns(), now_ns);
                }
            }
        }
    }

    /// A SYN that has had no answer. To a caller, that is one more open call.
    pub fn note_connecting(&mut self, role: Role, since_ns: u64, now_ns: u64) {
        match role {
            Role::Server {
                service,
                from_daemon,
                ..
            } => {
                if !from_daemon && let Some(tally) = self.services.get_mut(&service) {
                    tally.note_unanswered_syn(since_ns, now_ns);
                }
            }
            Role::Client(edge) => {
                if let Some(tally) = self.edge(edge, now_ns) {
                    tally.sums.waiting += 1;
                    tally.oldest.note(since_ns, now_ns);
                    self.note_call_time(edge, since_ns, now_ns);
                }
            }
        }
    }

    /// None for a service that calls itself, or that is no longer watched.
    fn edge(&mut self, mut edge: Edge, now_ns: u64) -> Option<&mut EdgeTally> {
        if !self.edges.contains_key(&edge) {
            let target = match edge.callee {
                Callee::Service(callee) if callee == edge.caller => return None,
                Callee::Service(callee) => Some(&self.services.get(&callee)?.target),
                Callee::External(_) | Callee::Overflow => {
                    let nodes = self.external_nodes.entry(edge.caller).or_default();
                    if *nodes < MAX_EXTERNAL_NODES {
                        *nodes += 1;
                    } else {
                        edge.callee = Callee::Overflow;
                    }
                    None
                }
            };
            self.edges.entry(edge).or_insert_with(|| EdgeTally {
                name: None,
                book: RouteBook::new(target),
                sums: EdgeTraffic::default(),
                spoken: None,
                oldest: Oldest::default(),
                used_ns: now_ns,
            });
        }
        let tally = self.edges.get_mut(&edge)?;
        tally.used_ns = now_ns;
        Some(tally)
    }

    pub fn take(&mut self, topology: &Topology, now_ns: u64) -> Traffic {
        let mut traffic = Traffic {
            edges: self.take_edges(now_ns),
            lost: std::mem::take(&mut self.lost).into_iter().collect(),
            ..Traffic::default()
        };
        for site in &topology.sites {
            if let Some(tally) = self.services.get_mut(&site.id) {
                traffic
                    .services
                    .push(tally.take(site, now_ns, &mut traffic.routes));
            }
        }
        self.unix.report(topology, now_ns, &mut traffic);
        traffic.sort_edges();
        traffic
    }

    fn take_edges(&mut self, now_ns: u64) -> Vec<EdgeTraffic> {
        let mut edges: Vec<EdgeTraffic> = Vec::new();
        let name = |service| Some(self.services.get(&service)?.target.name.clone());
        self.edges.retain(|edge, tally| {
            let callee = match edge.callee {
                Callee::Service(service) => name(service),
                Callee::External(address) => {
                    tally.name =
                        (tally.name.take()).or_else(|| self.host_names.of(edge.caller, address));
                    tally.name.clone().or_else(|| Some(address.to_string()))
                }
                Callee::Overflow => Some(OVERFLOW_NODE.to_owned()),
            };
            let Some((caller, callee)) = name(edge.caller).zip(callee) else {
                return false;
            };
            let sums = std::mem::take(&mut tally.sums);
            if sums.calls > 0 || sums.waiting > 0 {
                edges.push(EdgeTraffic {
                    caller,
                    callee,
                    external: !matches!(edge.callee, Callee::Service(_)),
                    address: match edge.callee {
                        Callee::External(address) => Some(address),
                        _ => None,
                    },
                    spoken: tally.spoken,
                    oldest_wait_ms: tally.oldest.take_ms(),
                    ..sums
                });
            }
            now_ns.saturating_sub(tally.used_ns) < FORGET_EDGE_NS
        });

        self.external_nodes.clear();
        for edge in self
            .edges
            .keys()
            .filter(|edge| matches!(edge.callee, Callee::External(_)))
        {
            *self.external_nodes.entry(edge.caller).or_default() += 1;
        }
        edges
    }
}
