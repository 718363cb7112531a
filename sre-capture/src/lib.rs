//! Loads the eBPF probe, follows the connections that it reports, and sums them per interval.

mod settings;
mod traffic;

pub use settings::{Settings, Target};
pub use traffic::{EdgeTraffic, RouteTraffic, ServiceLoad, Traffic};
