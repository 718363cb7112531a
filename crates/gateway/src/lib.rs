//! A streaming HTTP/1 reverse proxy with fixed upstreams, steered by the daemon.
//!
//! [`serve`] runs in a process of its own, so the daemon's death costs no request. The daemon
//! changes its [`Routing`] with [`apply`]. A change affects only requests that arrive later.

mod control;
mod forward;
mod headers;
mod routing;
mod server;

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use control::{apply, routing};
pub use routing::Routing;
pub use server::{serve, serve_until};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    pub listen: SocketAddr,
    pub upstreams: Vec<Upstream>,
    /// Holds the control socket and the last routing. The gateway's user must be able to write it.
    pub state_dir: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upstream {
    pub name: String,
    pub address: SocketAddr,
}
