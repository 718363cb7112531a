//! Sorts events into flows, and gives each new flow its role.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use sre_ebpf::{Event, FlowKey, flag};
use sre_wire::{DnsMessage, Outcome, Protocol};

use crate::callers::Callers;
use crate::flow::Flow;
use crate::host::{MILLISECOND, SECOND};
use crate::lookups::Lookups;
use crate::stream::{Outlet, Review, is_opening};
use crate::tally::{Callee, Edge, Role};
use crate::topology::{ServiceId, Topology, local_address, remote_address};
use crate::{own_dials, unix};

const MAX_FLOWS: usize = 1 << 16;
const MAX_ALIASES: usize = 1024;
/// Sockets asked about in one review. The others keep their last answer.
const MAX_INQUIRIES: usize = 1024;
/// A SYN crosses the machine in microseconds.
const DIAL_NS: u64 = SECOND;
/// How long a socket that is gone may still send its RST.
const LAST_WORD_NS: u64 = 50 * MILLISECOND;

pub struct FlowTable {
    pub outlet: Outlet,
    pub callers: Callers,
    pub topology: Arc<Topology>,
    flows: HashMap<FlowKey, Box<Flow>>,
    closing: VecDeque<(FlowKey, u64)>,
    /// Recent outgoing SYNs by sequence number, which NAT leaves alone. It ties a connection's
    /// two ends together.
    dials: HashMap<u32, (FlowKey, u64)>,
    /// Addresses in a namespace that turned out to lead to a service, such as published ports.
    aliases: HashMap<(u64, SocketAddr), (ServiceId, Protocol)>,
    lookups: Lookups,
    own_pid: u32,
}

impl FlowTable {
    pub fn new(outlet: Outlet, callers: Callers) -> Self {
        Self {
            outlet,
            callers,
            topology: Arc::default(),
            flows: HashMap::default(),
            closing: VecDeque::new(),
            dials: HashMap::default(),
            aliases: HashMap::default(),
            lookups: Lookups::default(),
            own_pid: std::process::id(),
        }
    }

    pub fn set_topology(&mut self, topology: Arc<Topology>) {
        self.outlet.tally.follow(&topology);
        let watched: HashSet<ServiceId> = topology.sites.iter().map(|site| site.id).collect();
        self.aliases
            .retain(|_, (service, _)| watched.contains(service));
        self.topology = topology;
    }

    pub fn handle(&mut self, event: &Event, payload: &[u8]) {
        if event.flags & flag::DATAGRAM != 0 {
            return self.handle_lookup(event, payload);
        }
        if event.flags & flag::UNIX != 0 {
            let from_daemon = event.flow.caller == self.own_pid;
            for event in unix::at_both_ends(event) {
                self.pass_on(&event, payload, |table| {
                    table.open_unix(&event, from_daemon)
                });
            }
            return;
        }
        if is_opening(event) && event.flow.caller != 0 && self.dials.len() < MAX_FLOWS {
            self.dials.insert(event.seq, (event.flow, event.time_ns));
        }
        self.pass_on(event, payload, |table| match event.flow.caller {
            0 => table.open_server(event),
            _ => table.open_client(event),
        });
    }

    fn pass_on(
        &mut self,
        event: &Event,
        payload: &[u8],
        open: impl FnOnce(&mut Self) -> Option<Flow>,
    ) {
        let (key, opening) = (&event.flow, is_opening(event));
        if let Some(flow) = self.flows.get_mut(key) {
            if event.flags & flag::CLOSED != 0 {
                flow.gone_ns = Some(event.time_ns);
                if !flow.is_finished() {
                    return self.closing.push_back((*key, event.time_ns));
                }
            } else if !opening || flow.syn == Some(event.seq) {
                return flow.handle(event, payload, &mut self.outlet);
            }
            flow.close(&mut self.outlet);
            self.flows.remove(key);
        }

        // Anything else that reaches a listener is a stray from a connection that has ended.
        let joins_midway =
            event.len > 0 && event.flags & (flag::AT_LISTENER | flag::PLAINTEXT) == 0;
        if (opening || joins_midway)
            && key.caller != self.own_pid
            && let Some(mut flow) = open(self)
        {
            if self.flows.len() >= MAX_FLOWS {
                return self.outlet.tally.count_lost("flow_table_full", 1);
            }
            flow.handle(event, payload, &mut self.outlet);
            self.flows.insert(*key, Box::new(flow));
        }
    }

    fn handle_lookup(&mut self, event: &Event, payload: &[u8]) {
        match (
            DnsMessage::parse(payload),
            event.flags & flag::OUTBOUND != 0,
        ) {
            (Some(query), true) if !query.is_reply => {
                if let Some((edge, _)) = self.edge_of(&event.flow) {
                    (self.lookups).ask(event, query, edge, &mut self.outlet.tally);
                }
            }
            (Some(reply), false) if reply.is_reply => {
                (self.lookups).answer(event, reply, payload, &mut self.outlet.tally);
            }
            _ => {}
        }
    }

    /// Ends the flows whose sockets have been gone for long enough.
    pub fn settle(&mut self, now_ns: u64) {
        let is_due = |&mut (_, gone_ns): &mut (FlowKey, u64)| gone_ns + LAST_WORD_NS < now_ns;
        while let Some((key, gone_ns)) = self.closing.pop_front_if(is_due) {
            if let Entry::Occupied(flow) = self.flows.entry(key)
                && flow.get().gone_ns == Some(gone_ns)
            {
                flow.remove().close(&mut self.outlet);
            }
        }
    }

    fn open_unix(&mut self, event: &Event, from_daemon: bool) -> Option<Flow> {
        let (service, protocol) = self.topology.unix_server(unix::listener_of(&event.flow)?)?;
        let role = match event.flow.caller {
            0 => Role::Server {
                service,
                from_daemon,
                is_skimmed: false,
                client: Ipv4Addr::LOCALHOST.into(),
            },
            pid => Role::Client(self.edge_from(pid, Callee::Service(service))?),
        };
        let protocol = self.outlet.tally.refine(role, protocol);
        Some(Flow::new(role, protocol, event, &self.outlet))
    }

    fn open_server(&mut self, event: &Event) -> Option<Flow> {
        let key = &event.flow;
        let site = self.topology.server(key.netns, local_address(key))?;
        let (service, protocol) = (site.id, site.protocol_on(key.local_port));
        let dial = is_opening(event).then(|| self.dials.remove(&event.seq));
        let client = dial.flatten().map(|(client, _)| client);
        if let Some(client) = &client {
            self.correct_callee(client, service, protocol);
        }
        let from_daemon = client.is_some_and(|client| client.caller == self.own_pid)
            || is_opening(event) && own_dials::claim(remote_address(key), event.time_ns);
        let role = Role::Server {
            service,
            from_daemon,
            is_skimmed: event.flags & flag::SKIMMED != 0,
            client: remote_address(key).ip(),
        };
        let protocol = self.outlet.tally.refine(role, protocol);
        Some(Flow::new(role, protocol, event, &self.outlet))
    }

    fn correct_callee(&mut self, client: &FlowKey, service: ServiceId, protocol: Protocol) {
        let callee = Callee::Service(service);
        if let Some(flow) = self.flows.get_mut(client)
            && let Role::Client(edge) = flow.role
            && edge.callee != callee
        {
            flow.redirect(
                Role::Client(Edge { callee, ..edge }),
                protocol,
                &self.outlet,
            );
            if self.aliases.len() == MAX_ALIASES {
                self.aliases.clear();
            }
            let dialled = (client.netns, remote_address(client));
            self.aliases.insert(dialled, (service, protocol));
        }
    }

    /// With the callee's protocol, if it is watched.
    fn edge_of(&mut self, key: &FlowKey) -> Option<(Edge, Option<Protocol>)> {
        let remote = remote_address(key);
        let configured = self
            .topology
            .callee(key)
            .map(|(site, port)| (site.id, site.protocol_on(port)));
        let known = configured.or_else(|| self.aliases.get(&(key.netns, remote)).copied());
        let callee = known.map_or(Callee::External(remote), |(id, _)| Callee::Service(id));
        let edge = self.edge_from(key.caller, callee)?;
        Some((edge, known.map(|(_, protocol)| protocol)))
    }

    fn edge_from(&mut self, pid: u32, callee: Callee) -> Option<Edge> {
        let Some(services) = self.callers.services_of(pid, &self.topology) else {
            self.outlet.tally.count_lost("process_table_full", 1);
            return None;
        };
        // Nothing tells apart the services of one process, so the first configured one stands in.
        let mut others = services.iter().filter(|&&id| Callee::Service(id) != callee);
        let caller = *others.next().or(services.first())?;
        Some(Edge { caller, callee })
    }

    fn open_client(&mut self, event: &Event) -> Option<Flow> {
        let (key, remote) = (&event.flow, remote_address(&event.flow));
        let (edge, known) = self.edge_of(key)?;
        let (role, protocol) = (Role::Client(edge), known.unwrap_or(Protocol::Auto));
        let mut flow = Flow::new(
            role,
            self.outlet.tally.refine(role, protocol),
            event,
            &self.outlet,
        );
        // A caller of `localhost` tries ::1 before the service on 127.0.0.1, or the reverse.
        flow.connect_matters = known.is_some()
            || !remote.ip().is_loopback()
            || !self.topology.watches_port(key.netns, remote.port());
        Some(flow)
    }

    /// For processes whose packets the probe may no longer report.
    pub fn forget_callers(&mut self, pids: &HashSet<u32>, now_ns: u64) {
        if !pids.is_empty() {
            self.lookups.forget_callers(pids);
            for (_, mut flow) in self.flows.extract_if(|key, _| pids.contains(&key.caller)) {
                flow.end(now_ns, Outcome::Unknown, &mut self.outlet);
            }
        }
    }

    /// Without asking the flows anything, since one of them has panicked.
    pub fn forget_all(&mut self) {
        self.flows.clear();
    }

    pub fn review(&mut self, review: &Review) {
        let now_ns = review.now_ns;
        let full = self.topology.sites.iter().filter(|site| site.queue_full);
        let full: HashSet<ServiceId> = full.map(|site| site.id).collect();
        let crowded = self.flows.len() > MAX_FLOWS / 2;
        let mut inquiries = 0..MAX_INQUIRIES;
        self.flows.retain(|key, flow| {
            let is_drained = || inquiries.next().and_then(|_| self.topology.is_drained(key));
            let queue_full =
                matches!(flow.role, Role::Server { service, .. } if full.contains(&service));
            flow.review(review, queue_full, is_drained, &mut self.outlet)
                && !(crowded && flow.is_stale_syn(now_ns))
        });
        self.lookups.review(review, &mut self.outlet.tally);
        self.dials
            .retain(|_, (_, time_ns)| now_ns.saturating_sub(*time_ns) < DIAL_NS);
    }
}
