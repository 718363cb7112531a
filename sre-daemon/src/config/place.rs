//! The keys that say where a service is.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize};
use sre_capture::Address;

/// Where a service is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Place {
    /// Where it listens on this host: `"127.0.0.1:8003"`, `"[::1]:8003"` or `"unix:/run/app.sock"`.
    #[serde(default, deserialize_with = "address", skip_serializing)]
    pub address: Option<Address>,
    /// The network namespace of `address`, such as `/run/netns/shop`. Polls then need a `url`.
    pub netns: Option<PathBuf>,
    /// In place of `address`: the systemd unit in which it runs.
    pub unit: Option<String>,
    /// In place of `address`: its container, by name or by at least 12 digits of the id.
    pub container: Option<String>,
    /// Which of the unit's or container's ports is meant, if it has several. For a container, the
    /// port inside.
    pub port: Option<u16>,
    /// For a worker, which listens nowhere: the file that holds its process id.
    pub pidfile: Option<PathBuf>,
    /// The base URL for polls, if not `address`.
    pub url: Option<String>,
}

impl Place {
    /// Whether it is named by its unit or container.
    pub fn is_followed(&self) -> bool {
        self.unit.is_some() || self.container.is_some()
    }

    pub fn tcp_address(&self) -> Option<SocketAddr> {
        self.address.as_ref()?.tcp()
    }

    /// Set if polls go to a Unix socket.
    pub fn socket_file(&self) -> Option<&Path> {
        match &self.address {
            Some(Address::Unix(path)) if self.url.is_none() && path.is_absolute() => Some(path),
            _ => None,
        }
    }

    /// The address to connect to: loopback stands in for a wildcard.
    pub fn reachable_address(&self) -> Option<SocketAddr> {
        self.tcp_address().map(reachable)
    }
}

pub fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V4(v4) if v4.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, v4.port()).into(),
        SocketAddr::V6(v6) if v6.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, v6.port()).into(),
        specific => specific,
    }
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Address>, D::Error> {
    let parsed = String::deserialize(input)?.parse();
    parsed.map(Some).map_err(serde::de::Error::custom)
}
