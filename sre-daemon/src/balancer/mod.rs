//! Reads and steers the balancer that the user runs.

mod haproxy;
mod nginx;

use sre_capture::Address;

use crate::config::{Balancer, Config};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    /// Without those that their owner has taken out, or keeps in reserve.
    pub servers: Vec<Server>,
    /// Its configuration has the lines that a limit needs.
    pub can_limit: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub pool: String,
    pub name: String,
    pub address: Address,
}

pub enum Steering {
    /// Each is a pool, and a server's name in it.
    Drain(Vec<(String, String)>, bool),
    /// Requests a second.
    Limit(Option<u32>),
}

pub async fn layout(balancer: &Balancer, config: &Config) -> anyhow::Result<Layout> {
    match balancer {
        Balancer::Haproxy(socket) => haproxy::layout(&config.folder().join(socket)).await,
        Balancer::Nginx(settings) => nginx::layout(settings, config),
    }
}

pub async fn steer(
    balancer: &Balancer,
    steering: &Steering,
    config: &Config,
) -> anyhow::Result<()> {
    match balancer {
        Balancer::Haproxy(socket) => haproxy::steer(&config.folder().join(socket), steering).await,
        Balancer::Nginx(settings) => nginx::steer(settings, steering, config).await,
    }
}
