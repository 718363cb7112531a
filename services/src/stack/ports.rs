//! Where a stack's processes listen.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};

/// In the order of their ports.
const LISTENERS: [&str; 9] = [
    "gateway",
    "orders-1",
    "orders-2",
    "inventory",
    "notification",
    "traffic",
    "ollama",
    "redis",
    "daemon",
];
const BLOCK: u16 = 10;

#[derive(Debug, Clone, Copy, Default)]
pub enum Ports {
    /// The daemon on 7070, the gateway on 8000 and the shop from 8001.
    Fixed,
    #[default]
    Free,
}

pub(super) struct Addresses {
    ports: [u16; LISTENERS.len()],
    /// Keeps other stacks off this block while a service is down.
    _claim: Option<TcpListener>,
}

impl Addresses {
    pub(super) fn claim(ports: Ports) -> Result<Self> {
        match ports {
            Ports::Fixed => {
                Self::vacant([8000, 8001, 8002, 8003, 8004, 8005, 8006, 8007, 7070], None)
            }
            // Below the ephemeral range, where a client could take a restarting service's port.
            Ports::Free => (0..100)
                .map(|_| fastrand::u16(1200..3000) * BLOCK)
                .find_map(|first| {
                    let claim = TcpListener::bind(loopback(first + BLOCK - 1)).ok()?;
                    Self::vacant(std::array::from_fn(|n| first + n as u16), Some(claim)).ok()
                })
                .context("found no free ports"),
        }
    }

    fn vacant(ports: [u16; LISTENERS.len()], claim: Option<TcpListener>) -> Result<Self> {
        for (name, port) in LISTENERS.into_iter().zip(ports) {
            TcpListener::bind(loopback(port))
                .with_context(|| format!("port {port}, for {name}, is taken; try --free-ports"))?;
        }
        Ok(Self {
            ports,
            _claim: claim,
        })
    }

    pub(super) fn of(&self, name: &str) -> SocketAddr {
        let index = LISTENERS.iter().position(|listener| *listener == name);
        loopback(self.ports[index.unwrap_or_else(|| panic!("a stack has no {name:?}"))])
    }
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}
