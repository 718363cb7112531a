//! What the probe saw in one interval, without the daemon's own polls.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use sre_model::Latency;
use sre_wire::{Outcome, Protocol};

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub routes: Vec<RouteTraffic>,
    pub edges: Vec<EdgeTraffic>,
    /// One for every target.
    pub services: Vec<ServiceLoad>,
    /// Events lost, by reason.
    pub lost: Vec<(&'static str, u64)>,
    /// Payload bytes that the probe copied out of the kernel.
    pub copied_bytes: u64,
    /// Set while the capture is not working as it should, so that figures may be missing.
    pub trouble: Option<String>,
}

impl Traffic {
    pub(crate) fn sort_edges(&mut self) {
        (self.edges).sort_by(|a, b| (&a.caller, &a.callee).cmp(&(&b.caller, &b.callee)));
    }

    /// Leaves one edge for each caller and callee, once the callees have their final names.
    pub fn merge_edges(&mut self) {
        self.sort_edges();
        self.edges.dedup_by(|later, first| first.absorb(later));
    }
}

/// A service's slowest request of the interval, or one of its slowest of the minute so far.
#[derive(Clone, Debug)]
pub struct SlowRequest {
    pub method: &'static str,
    /// With its values masked, even where its route is `{other}`.
    pub template: String,
    /// 0 if there is none.
    pub status: u16,
    /// Until the reply began, or the connection ended.
    pub wait: Duration,
}

/// The requests to one service that ended with the same method, route, status and outcome.
#[derive(Clone, Debug)]
pub struct RouteTraffic {
    pub service: String,
    pub spoken: Protocol,
    pub method: &'static str,
    /// It may hold a secret until [`crate::RouteNames`] has cleaned it.
    pub route: String,
    /// The route is a configured template or a gRPC method, so its words are a programmer's.
    pub is_declared: bool,
    /// None if several clients sent them.
    pub sole_client: Option<IpAddr>,
    /// 0 if there is none.
    pub status: u16,
    pub outcome: Outcome,
    /// A gRPC code, an SQLSTATE class or a store's error. Otherwise empty.
    pub error: &'static str,
    /// The reply was a 5xx or a 429 that carried `Retry-After`.
    pub intended: bool,
    /// They were past the budget, and were only timed by turns.
    pub is_skimmed: bool,
    /// From the request's first byte to the reply's last. Its count is the number of requests.
    pub duration: Latency,
    /// From the request's last byte to the reply's first, which no slow client or long
    /// download stretches. Detection uses this. It leaves out long polls. It includes
    /// unknown outcomes that were answered, with a status that could not be read.
    pub first_byte: Latency,
}

#[derive(Clone, Debug, Default)]
pub struct EdgeTraffic {
    pub caller: String,
    /// A target's name, or `host:port`, `ip:port` or `unix:/path` for an external node.
    pub callee: String,
    pub external: bool,
    /// Of an external node. A name that led to several has an edge for each, until they are merged.
    pub address: Option<SocketAddr>,
    /// Its requests are not read, as on a Unix socket, so `calls` is no count of them.
    pub unread: bool,
    /// The protocol of its latest call that was read.
    pub spoken: Option<Protocol>,
    pub calls: u64,
    /// Error replies, refused connections, and calls left unanswered.
    pub errors: u64,
    /// Beside `errors`: replies that put the fault on the caller, such as a wrong password.
    pub rejected: u64,
    pub latency: Latency,
    pub waiting: u32,
    pub oldest_wait_ms: Option<f64>,
}

impl EdgeTraffic {
    /// Adds the calls to another address of the same name. False for any other edge.
    fn absorb(&mut self, other: &Self) -> bool {
        let is_same = (&self.caller, &self.callee) == (&other.caller, &other.callee);
        if is_same {
            self.spoken = self.spoken.or(other.spoken);
            self.calls += other.calls;
            self.errors += other.errors;
            self.rejected += other.rejected;
            self.waiting += other.waiting;
            self.latency.merge(&other.latency);
            if other.oldest_wait_ms > self.oldest_wait_ms {
                self.oldest_wait_ms = other.oldest_wait_ms;
            }
        }
        is_same
    }
}

#[derive(Clone, Debug, Default)]
pub struct ServiceLoad {
    pub service: String,
    /// Some of its requests are not read, as on a Unix socket, so their absence says nothing.
    pub unread: bool,
    /// Whole requests whose reply has not begun or has stalled, apart from streams and long polls.
    pub waiting: u32,
    pub unanswered_syns: u32,
    /// Requests whose client left before a reply, apart from long polls.
    pub abandoned: u64,
    /// TCP connections that it has yet to accept.
    pub accept_queue: Option<u32>,
    /// That queue has no room for more.
    pub is_queue_full: bool,
    /// The age of the oldest of both.
    pub oldest_wait_ms: Option<f64>,
    /// Mean time per request that was not spent waiting on a call. None if it has unread calls.
    pub own_ms: Option<f64>,
    /// The same, as a share of the requests' whole time.
    pub own_share: Option<f64>,
    /// The oldest process that holds the listener, if one was found.
    pub listener_pid: Option<u32>,
    /// The processes that hold the listener, oldest first.
    pub pids: Vec<u32>,
    /// The 16 addresses that stand out most, and one row for the rest.
    pub clients: Vec<ClientTraffic>,
    /// Whether anything listens on the first address. None until it has been checked, and for a worker.
    pub listening: Option<bool>,
    /// The share of its TCP connections that the budget lets it read.
    pub read_share: f64,
    pub slowest: Vec<SlowRequest>,
    pub transport: Transport,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientTraffic {
    /// The peer, or the client that its PROXY header named. None is all the others.
    pub address: Option<IpAddr>,
    pub requests: u64,
    /// Requests that ended as `Error` or `Dropped`.
    pub errors: u64,
    /// The total of its times to first byte.
    pub first_byte_ms: f64,
    pub waiting: u32,
}

/// Of a service's TCP connections, both those that it took and those that it made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transport {
    /// With payload, in both directions.
    pub segments: u64,
    /// Segments that it sent again.
    pub retransmits: u64,
    pub handshakes: u64,
    /// Each is one round trip.
    pub handshakes_ns: u64,
}
