//! One `[[service]]` table.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use sre_capture::Address;
use sre_model::{Action, Mode, Role};
use utoipa::ToSchema;

use super::Detect;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// Up to 100 letters, digits and `-_.@`.
    pub name: String,
    /// Where it listens on this host: `"127.0.0.1:8003"`, `"[::1]:8003"` or `"unix:/run/app.sock"`.
    #[serde(default, deserialize_with = "address", skip_serializing)]
    pub address: Option<Address>,
    /// The network namespace of `address`, such as `/run/netns/shop`. Polls then need a `url`.
    pub netns: Option<PathBuf>,
    /// In place of `address`: the systemd unit in which it listens.
    pub unit: Option<String>,
    /// In place of `address`: its container, by name or by at least 12 digits of the id.
    pub container: Option<String>,
    /// Which of the unit's or container's ports is meant, if it has several. For a container, the
    /// port inside.
    pub port: Option<u16>,
    /// Why it can't be found or polled at present.
    #[serde(skip)]
    pub trouble: Option<String>,
    /// The base URL for polls, if not `address`.
    pub url: Option<String>,
    /// What it speaks.
    #[serde(default)]
    pub protocol: Protocol,
    /// The path to poll. Without one, it is unreachable when its listener vanishes.
    pub health: Option<String>,
    /// What the health reply must hold.
    #[serde(default)]
    pub degraded: Content,
    /// A further path to poll.
    #[serde(default)]
    pub checks: Vec<Check>,
    /// Takes its figures from its own Prometheus metrics.
    pub scrape: Option<Scrape>,
    /// Services that it calls, where the probe can't see that.
    #[serde(default)]
    pub depends_on: Vec<String>,
    /// Route templates such as `"/users/{name}"`, tried before the automatic ones.
    #[serde(default)]
    pub routes: Vec<String>,
    /// Routes whose requests are meant to wait.
    #[serde(default)]
    pub long_poll_routes: Vec<String>,
    /// How many routes are told apart, up to 1,000.
    #[serde(default = "default_max_routes")]
    pub max_routes: usize,
    /// Files, folders and links whose change is a deploy. A folder changes as its entries come and go.
    #[serde(default)]
    pub watch_files: Vec<PathBuf>,
    /// Its changes to the keys of `[detect]`.
    #[serde(default)]
    pub detect: Detect,
    /// In place of the top level's `mode`.
    pub mode: Option<Mode>,
    /// The remedies allowed. The default is all, or none for `redis`, `postgres`, `mysql` and
    /// `mongodb`. `alert` and `monitor` are always allowed.
    pub actions: Option<Vec<Action>>,
    /// How to restart it: by a command, a unit's name, or a service's id on Render.
    pub restart: Option<Restart>,
    /// `{ command = [...] }` or `{ systemd = "UNIT" }`: replaces its workers, and is tried before a restart.
    #[serde(default, deserialize_with = "reload")]
    pub reload: Option<Vec<String>>,
    /// In place of `policy.grace`.
    #[serde(default, with = "humantime_serde")]
    pub grace: Option<Duration>,
    /// A process that the daemon starts, and respawns to restart it.
    pub run: Option<Run>,
    /// Makes it a built-in gateway, which can drain a replica and shed load.
    pub gateway: Option<Gateway>,
    /// Services with the same one are replicas, as are a gateway's upstreams.
    pub replica_group: Option<String>,
    /// Commands for your own balancer.
    pub shift: Option<Shift>,
    /// Lets `/break-it` call the service's `/chaos/enable`.
    pub chaos: Option<Chaos>,
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Address>, D::Error> {
    let parsed = String::deserialize(input)?.parse();
    parsed.map(Some).map_err(serde::de::Error::custom)
}

/// Either way it is a command.
fn reload<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    match Restart::deserialize(input)? {
        Restart::Command(words) if words.first().is_some_and(|it| !it.is_empty()) => {
            Ok(Some(words))
        }
        Restart::Systemd(unit) if !unit.is_empty() && !unit.contains(['*', '?', '[']) => Ok(Some(
            ["systemctl", "reload", "--", &unit]
                .map(String::from)
                .into(),
        )),
        _ => Err(serde::de::Error::custom(
            "`reload` takes a command, or one systemd unit",
        )),
    }
}

fn default_max_routes() -> usize {
    100
}

impl Service {
    pub fn allows(&self, action: Action) -> bool {
        match (&self.actions, action) {
            (_, Action::Alert | Action::Monitor) => true,
            (Some(listed), _) => listed.contains(&action),
            (None, _) => self.role() != Role::Store,
        }
    }

    /// Whether the daemon itself starts its process.
    pub fn is_owned(&self) -> bool {
        self.run.is_some() || self.gateway.is_some()
    }

    /// Whether it is named by its unit or container.
    pub fn is_followed(&self) -> bool {
        self.unit.is_some() || self.container.is_some()
    }

    /// Whether this is the service that `old` was. A poll that is gone could never prove well again.
    pub fn carries_on(&self, old: &Self) -> bool {
        let naming = |it: &Self| {
            let address = it.address.clone().filter(|_| !it.is_followed());
            (address, it.port, it.unit.clone(), it.container.clone())
        };
        let keeps = |path| self.polled_paths().any(|kept| kept == path);
        naming(self) == naming(old) && old.polled_paths().all(keeps)
    }

    /// As far as the configuration tells. Its program may tell better.
    pub fn role(&self) -> Role {
        match self.protocol {
            _ if self.gateway.is_some() => Role::Proxy,
            Protocol::Postgres | Protocol::Redis | Protocol::Mysql | Protocol::Mongodb => {
                Role::Store
            }
            _ => Role::Application,
        }
    }

    pub fn polled_paths(&self) -> impl Iterator<Item = &String> {
        self.health
            .iter()
            .chain(self.checks.iter().map(|check| &check.path))
    }

    pub fn upstreams(&self) -> &[String] {
        self.gateway
            .as_ref()
            .map_or(&[], |gateway| &gateway.upstreams)
    }

    pub fn tcp_address(&self) -> Option<SocketAddr> {
        self.address.as_ref()?.tcp()
    }

    /// The address to connect to: loopback stands in for a wildcard.
    pub fn reachable_address(&self) -> Option<SocketAddr> {
        self.tcp_address().map(reachable)
    }

    pub fn url_of(&self, path: &str) -> Option<String> {
        let scheme = if self.protocol == Protocol::Https {
            "https"
        } else {
            "http"
        };
        match &self.url {
            Some(base) => Some(format!("{}{path}", base.trim_end_matches('/'))),
            // From here, its address would reach a stranger.
            None if self.netns.is_some() => None,
            None => Some(format!("{scheme}://{}{path}", self.reachable_address()?)),
        }
    }
}

pub fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V4(v4) if v4.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, v4.port()).into(),
        SocketAddr::V6(v6) if v6.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, v6.port()).into(),
        specific => specific,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    #[default]
    Http,
    Https,
    Redis,
    Postgres,
    Mysql,
    Fastcgi,
    Memcached,
    Mongodb,
    Tcp,
    Auto,
}

impl From<Protocol> for sre_wire::Protocol {
    fn from(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Http => Self::Http,
            Protocol::Https => Self::Https,
            Protocol::Redis => Self::Redis,
            Protocol::Postgres => Self::Postgres,
            Protocol::Mysql => Self::Mysql,
            Protocol::Fastcgi => Self::FastCgi,
            Protocol::Memcached => Self::Memcached,
            Protocol::Mongodb => Self::MongoDb,
            Protocol::Tcp => Self::Tcp,
            Protocol::Auto => Self::Auto,
        }
    }
}

/// Demands on a JSON reply. Fields are named by dotted paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Content {
    /// Fields that must be there, as dotted paths. `null` counts as missing.
    pub required: Vec<String>,
    /// For each field, the values that mean trouble.
    pub bad_values: BTreeMap<String, Vec<serde_json::Value>>,
}

/// A further path to poll.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// Begins with `/`.
    pub path: String,
    /// As in `degraded`.
    #[serde(default)]
    pub required: Vec<String>,
    /// As in `degraded`.
    #[serde(default)]
    pub bad_values: BTreeMap<String, Vec<serde_json::Value>>,
}

/// Where a service that can't be probed publishes its own figures.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scrape {
    /// The page, of up to 8 MiB.
    pub path: String,
    /// A histogram of request durations in seconds.
    pub histogram: String,
    /// The histogram's label that holds the HTTP status.
    pub status_label: String,
}

impl Default for Scrape {
    fn default() -> Self {
        Self {
            path: "/metrics".into(),
            histogram: "http_server_request_duration_seconds".into(),
            status_label: "http_response_status_code".into(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Restart {
    Command(Vec<String>),
    Systemd(String),
    Render(String),
}

/// A process that the daemon starts, and respawns to restart it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Whom it runs as. The default is the daemon's user.
    pub user: Option<String>,
    /// Its working directory.
    pub dir: Option<PathBuf>,
    /// Variables to set.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Variables of the daemon's to hand on. It gets no others but `PATH`.
    #[serde(default)]
    pub pass_env: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gateway {
    /// The services that share its traffic.
    pub upstreams: Vec<String>,
    /// Whom it runs as. The default is the daemon's user.
    pub user: Option<String>,
    /// Requests a second to let through in an overload. The default follows the usual rate.
    pub shed_to: Option<u32>,
}

/// Commands that take a replica out of the user's own balancer, and put it back.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shift {
    /// Takes this replica out of the balancer.
    pub away: Vec<String>,
    /// Puts it back.
    pub back: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chaos {
    /// The variable that holds the service's secret.
    pub secret_env: String,
}
