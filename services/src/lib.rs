//! A small shop with switchable faults, and a [`Stack`] that runs it under the daemon.
//!
//! ```text
//! traffic ─► gateway ─► orders-1, orders-2 ─► inventory, then notification
//! ```
//!
//! The daemon knows nothing of this crate: it sees the shop as it would any other services.

pub mod demo;
pub mod fault;
pub mod flags;
pub mod gameday;
mod hosts;
pub mod http;
pub mod service;
pub mod stack;
mod targets;
pub mod traffic;
mod watch;

pub use fault::{Fault, Mode};
pub use stack::{Options, Ports, Programs, Stack, wait_until};

/// The shop's processes, by their names in the daemon's configuration.
pub const SERVICES: [&str; 4] = ["orders-1", "orders-2", "inventory", "notification"];
