//! What the probe saw in one interval, without the daemon's own polls.

use sre_core::Latency;
use sre_wire::{Outcome, Spoken};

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

/// The requests to one service that ended with the same method, route, status and outcome.
#[derive(Clone, Debug)]
pub struct RouteTraffic {
    pub service: String,
    pub spoken: Spoken,
    pub method: &'static str,
    pub route: String,
    /// 0 if there is none.
    pub status: u16,
    pub outcome: Outcome,
    /// A gRPC code, an SQLSTATE class or a Redis error's prefix. Otherwise empty.
    pub error: &'static str,
    /// From the request's first byte to the reply's last. Its count is the number of requests.
    pub duration: Latency,
    /// From the request's last byte to the reply's first, which no slow client or long
    /// download stretches. Detection uses this. It leaves out long polls.
    pub first_byte: Latency,
}

#[derive(Clone, Debug, Default)]
pub struct EdgeTraffic {
    pub caller: String,
    /// A target's name, or `ip:port` for an external node.
    pub callee: String,
    pub external: bool,
    pub calls: u64,
    /// Error replies, refused connections, and calls left unanswered.
    pub errors: u64,
    pub latency: Latency,
    pub waiting: u32,
    pub oldest_wait_ms: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct ServiceLoad {
    pub service: String,
    /// Whole requests with no reply begun, apart from streams and long polls.
    pub waiting: u32,
    pub unanswered_syns: u32,
    /// The age of the oldest of both.
    pub oldest_wait_ms: Option<f64>,
    /// Mean time per request that was not spent waiting on a call.
    pub own_ms: Option<f64>,
    /// The oldest process that holds the listener, if one was found.
    pub listener_pid: Option<u32>,
    /// Whether anything listens on the address. None until it has been checked.
    pub listening: Option<bool>,
}
