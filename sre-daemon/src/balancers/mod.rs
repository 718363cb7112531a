//! Reads and steers the balancer that the user runs.

mod haproxy;
mod haproxy_files;
mod nginx;
mod rights;

use sre_capture::Address;

use crate::config::{Balancer, Config};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    /// Without those that their owner has taken out, or keeps in reserve.
    pub servers: Vec<Server>,
    /// Its configuration has the lines that a limit needs.
    pub can_limit: bool,
    /// The requests a second that it lets through now.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub pool: String,
    pub name: String,
    pub address: Address,
    pub state: ServerState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerState {
    /// It gets new requests.
    Ready,
    /// It bears the mark of the daemon's drain.
    Drained,
    /// It gets no new requests, and nothing shows whose doing that is.
    Idle,
}

impl Server {
    pub fn is_ready(&self) -> bool {
        self.state == ServerState::Ready
    }

    fn is_among(&self, names: &[(String, String)]) -> bool {
        (names.iter()).any(|(pool, name)| (pool, name) == (&self.pool, &self.name))
    }
}

impl Layout {
    /// Each name is a pool, and a server's name in it.
    pub fn named<'a>(&'a self, names: &'a [(String, String)]) -> impl Iterator<Item = &'a Server> {
        self.servers.iter().filter(|it| it.is_among(names))
    }

    /// A pool that would have no server left without these.
    pub fn left_empty<'a>(&'a self, names: &'a [(String, String)]) -> Option<&'a str> {
        let others = || (self.servers.iter()).filter(|it| it.is_ready() && !it.is_among(names));
        let pools = self.named(names).filter(|it| it.is_ready());
        (pools.map(|it| it.pool.as_str())).find(|&pool| !others().any(|it| it.pool == pool))
    }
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

/// The layout, if the daemon could also steer by it. It changes nothing.
pub async fn check(balancer: &Balancer, config: &Config) -> anyhow::Result<Layout> {
    if let Balancer::Nginx(settings) = balancer {
        rights::run_as_unit(nginx::test_command(settings), config).await?;
    }
    layout(balancer, config).await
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
