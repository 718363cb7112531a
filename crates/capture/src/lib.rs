//! Loads the eBPF probe, follows the connections that it reports, and sums them per interval.
//!
//! Events pass from `reader` through `flow_table` and `flow` to `tally`. Beside that, `survey`
//! keeps the `topology` that says whose socket is whose, and samples the `unix` sockets.

mod address;
mod budget;
mod callers;
mod capture;
mod checks;
mod client_tally;
mod ending;
mod error;
mod filter;
mod flow;
mod flow_table;
mod host;
mod host_names;
mod kernel;
mod kernel_layout;
mod listener_table;
mod long_poll;
mod lookups;
mod namespace;
mod netlink;
mod own_dials;
mod own_time;
mod plaintext;
mod probe;
mod processes;
mod reader;
mod route_book;
mod route_names;
mod service_tally;
mod settings;
mod slowest;
mod stream;
mod survey;
mod tally;
mod tls;
mod topology;
mod traffic;
mod unix;
mod watched;

pub use address::Address;
pub use capture::Capture;
pub use checks::{Check, Listener, checks, listeners, listens, unix_clients};
pub use ending::ExitWatch;
pub use error::Error;
pub use host::cgroup_root;
pub use listener_table::ListenerTable;
pub use own_dials::note_own_dial;
pub use processes::{
    children as children_of, numbered_sockets as sockets_of, within as processes_within,
};
pub use route_names::RouteNames;
pub use settings::{Settings, Target};
pub use traffic::{
    ClientTraffic, EdgeTraffic, RouteTraffic, ServiceLoad, SlowRequest, Traffic, Transport,
};
