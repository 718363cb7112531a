use std::net::SocketAddr;
use std::path::PathBuf;

use sre_wire::Protocol;

use crate::Address;

#[derive(Clone, Debug)]
pub struct Settings {
    /// A cgroup v2 directory. None is the root.
    pub cgroup: Option<PathBuf>,
    /// The value of the `x-sre-poll` header on the daemon's own polls.
    pub poll_mark: String,
    pub targets: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub name: String,
    /// It is down when nothing listens on the first. A worker has none.
    pub addresses: Vec<Address>,
    /// Addresses in the daemon's namespace that a container's engine passes on, each to this port of its own.
    pub published: Vec<(SocketAddr, u16)>,
    /// A worker's processes. Any other target's are those that hold its listeners.
    pub pids: Vec<u32>,
    /// The network namespace's file, such as `/run/netns/shop`. None is the daemon's own.
    pub netns: Option<PathBuf>,
    /// Of the first address. On the others it is told from the traffic.
    pub protocol: Protocol,
    /// Templates such as `/users/{name}`, tried before the automatic ones.
    pub routes: Vec<String>,
    /// Routes whose requests are meant to wait.
    pub long_poll_routes: Vec<String>,
    /// The query parameters whose values belong to the route.
    pub route_parameters: Vec<String>,
    pub max_routes: usize,
    /// In cores.
    pub max_overhead: Option<f64>,
    /// Whether an SQL statement is a route.
    pub statements: bool,
}
