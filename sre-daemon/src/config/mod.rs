//! The configuration file. The fields' comments become `docs/reference/keys.md`.

pub mod command;
mod detect;
mod fleet;
mod load;
mod model;
mod outputs;
mod place;
mod polls;
mod remedies;
mod service;
mod validate;
mod validate_service;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sre_control::Policy;
use sre_model::{Action, Mode, Recurring};
use sre_store::Storage;

pub use detect::Detect;
pub use fleet::FleetSettings;
pub use load::default_data_dir;
pub use model::{Llm, Mcp, Output};
pub use outputs::{Otlp, Receiver, ReceiverKind};
pub use place::{Place, reachable};
pub use polls::{Check, Content, Polls, Scrape};
pub use remedies::{Balancer, Balancing, Gateway, Handle, Nginx, Remedies, Run, Runbook, Shift};
pub use service::{Chaos, Grant, Pool, Service};
pub use sre_wire::Protocol;
pub use validate::MAX_SERVICES;

pub const DEFAULT_CONFIG: &str = "/etc/sre-daemon/config.toml";
pub const SYSTEM_DATA_DIR: &str = "/var/lib/sre-daemon";
pub const TOKEN_VARIABLE: &str = "SRE_TOKEN";
pub const READ_TOKEN_VARIABLE: &str = "SRE_READ_TOKEN";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The file that this was read from.
    #[serde(skip)]
    pub path: PathBuf,
    /// Holds the database, the tokens and the logs of owned processes. Left out, it is `data` if that has history.
    /// Otherwise it is `/var/lib/sre-daemon`, if that has history or this is the default configuration file.
    pub data_dir: PathBuf,
    /// The address of the API and the dashboard.
    pub listen: SocketAddr,
    /// Whether an action is only recorded, proposed to a person, or run.
    pub mode: Mode,
    /// Opens reads and `/break-it` to anyone who can reach `listen`.
    pub public_demo: bool,
    /// Host names, beside `localhost` and IP addresses, under which the API is served.
    pub allowed_hosts: Vec<String>,
    /// The eBPF probe.
    pub probe: ProbeSettings,
    /// Finds services by itself, inside `probe.cgroup`. It is on with this section, or with the probe
    /// and no `[[service]]`.
    pub discover: Option<Discover>,
    /// The reading of services' logs.
    pub logs: LogReading,
    /// The taking of stacks, when a service is slow and before it is restarted.
    pub stacks: StackTaking,
    /// Polls of `health`, `checks` and `scrape`.
    pub poll: Polling,
    /// The detector's settings for all services.
    pub detect: Detect,
    /// A model behind an OpenAI-compatible API. The daemon needs none.
    pub llm: Option<Llm>,
    /// What an agent may do through MCP, beside reading.
    pub mcp: Mcp,
    /// The limits on actions.
    pub policy: Policy,
    /// What closed incidents change.
    pub learning: Learning,
    /// The database.
    pub store: Storage,
    /// Joins other hosts' daemons through NATS.
    pub fleet: Option<FleetSettings>,
    /// Switches on `/ingest`.
    pub ingest: Option<Ingest>,
    /// For `restart = { render = "ID" }`.
    pub render: Render,
    /// The dashboard's address as people reach it, for the links in notices. The default is `fleet.dashboard`, or else by `listen`.
    pub dashboard_url: Option<String>,
    /// Exports metrics, incidents, actions and changes by OpenTelemetry's protocol.
    pub otlp: Otlp,
    /// Where notices go.
    pub notify: Vec<Receiver>,
    /// A weekly silence, in the host's time zone.
    #[serde(rename = "silence")]
    pub silences: Vec<Recurring>,
    /// A query whose rows are bad evaluations.
    #[serde(rename = "rule")]
    pub rules: Vec<Rule>,
    /// A service to watch.
    // As written. Look a service up in the inventory.
    #[serde(rename = "service")]
    pub services: Vec<Service>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: PathBuf::new(),
            data_dir: "data".into(),
            listen: (Ipv4Addr::LOCALHOST, 7070).into(),
            mode: Mode::Approve,
            public_demo: false,
            allowed_hosts: Vec::new(),
            probe: ProbeSettings::default(),
            discover: None,
            logs: LogReading::default(),
            stacks: StackTaking::default(),
            poll: Polling::default(),
            detect: Detect::default(),
            llm: None,
            mcp: Mcp::default(),
            policy: Policy::default(),
            learning: Learning::default(),
            store: Storage::default(),
            fleet: None,
            ingest: None,
            render: Render::default(),
            dashboard_url: None,
            otlp: Otlp::default(),
            notify: Vec::new(),
            silences: Vec::new(),
            rules: Vec::new(),
            services: Vec::new(),
        }
    }
}

impl Config {
    /// For a host with no configuration file.
    pub fn of_bare_host(path: &Path) -> Self {
        Self {
            path: path.into(),
            data_dir: SYSTEM_DATA_DIR.into(),
            mode: Mode::Observe,
            ..Self::default()
        }
    }

    pub fn discovers(&self) -> bool {
        self.discover.is_some() || self.services.is_empty() && self.probe.enabled
    }

    /// As other hosts and notices know this one.
    pub fn host(&self) -> String {
        let own = || {
            nix::unistd::gethostname()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        self.fleet
            .as_ref()
            .and_then(|it| it.host.clone())
            .unwrap_or_else(own)
    }

    /// Of a page of the dashboard, such as `incidents/7`.
    pub fn link_to(&self, page: &str) -> String {
        let of_fleet = self.fleet.as_ref().and_then(|it| it.dashboard.clone());
        let base = (self.dashboard_url.clone().or(of_fleet)).unwrap_or_else(|| match self.listen {
            any if any.ip().is_unspecified() => format!("http://{}:{}", self.host(), any.port()),
            address => format!("http://{address}"),
        });
        format!("{}/#/{page}", base.trim_end_matches('/'))
    }

    /// The variables that hold secrets for the daemon alone.
    pub fn own_secrets(&self) -> impl Iterator<Item = &str> {
        let uses_render = self
            .services
            .iter()
            .any(|service| matches!(service.remedies.restart, Some(Handle::Render(_))));
        (uses_render.then_some(&self.render.api_key_env).into_iter())
            .chain(self.llm.iter().filter_map(|llm| llm.api_key_env.as_ref()))
            .chain(
                self.fleet
                    .iter()
                    .filter_map(|fleet| fleet.password_env.as_ref()),
            )
            .chain(self.ingest.iter().map(|ingest| &ingest.secret_env))
            .chain(
                self.notify
                    .iter()
                    .flat_map(|it| it.url_env.iter().chain(&it.routing_key_env)),
            )
            .map(String::as_str)
    }

    /// Of a process that the daemon starts.
    pub fn run_file(&self, service: &str, ending: &str) -> PathBuf {
        self.data_dir
            .join("run")
            .join(format!("{service}.{ending}"))
    }

    pub fn gateway_dir(&self, name: &str) -> PathBuf {
        self.data_dir.join("gateways").join(name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeSettings {
    /// Without the probe, the daemon only polls.
    pub enabled: bool,
    /// Refuses to start without the probe. Otherwise the daemon says what is missing, and polls.
    pub required: bool,
    /// The cgroup v2 directory whose sockets are watched. The default is the root.
    pub cgroup: Option<PathBuf>,
    /// Makes each SQL statement, without its values, a route. Otherwise only its verb is kept.
    pub statements: bool,
    /// In cores, such as 0.25. While the daemon uses more, it reads fewer connections and only times the rest.
    pub max_cpu: Option<f64>,
}

impl Default for ProbeSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            required: false,
            cgroup: None,
            statements: true,
            max_cpu: None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Discover {
    /// Names of services, units or programs to leave out. `*` stands for any text.
    pub ignore: Vec<String>,
    /// Names of services that their unit, container or supervisord may restart, reload and roll back.
    /// `*` stands for any text, but a store or a name server needs its exact name.
    pub heal: Vec<String>,
    /// For single remedies of those services, in place of `mode`. Without `{ rollback = "auto" }`, a
    /// container's rollback waits for approval.
    pub modes: BTreeMap<Action, Mode>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogReading {
    /// Without it, no journal, output or file of any service is read.
    pub enabled: bool,
}

impl Default for LogReading {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StackTaking {
    /// Without it, no service's thread is ever held, and no memory of it is read for a stack.
    pub enabled: bool,
}

impl Default for StackTaking {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Polling {
    /// Between two polls of one path, which never overlap.
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// A later reply counts as none.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for Polling {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            timeout: Duration::from_secs(2),
        }
    }
}

fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Learning {
    /// Uses earlier cases, and tunes `k`. Cases are kept either way.
    pub enabled: bool,
}

impl Default for Learning {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ingest {
    /// The variable that holds the senders' bearer token.
    pub secret_env: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Render {
    /// Render's API.
    pub base_url: String,
    /// The variable that holds the API key.
    pub api_key_env: String,
}

impl Default for Render {
    fn default() -> Self {
        Self {
            base_url: "https://api.render.com".into(),
            api_key_env: "RENDER_API_KEY".into(),
        }
    }
}

/// A query whose rows, each with a `service` and perhaps a `value`, are bad evaluations.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Names it in incidents.
    pub name: String,
    /// One `SELECT`, whose rows have a `service` and perhaps a `value`.
    pub sql: String,
    /// Whether it may lead to a remedy, and not only to an alert.
    #[serde(default)]
    pub heal: bool,
    /// How often it runs.
    #[serde(default = "seconds::<5>", with = "humantime_serde")]
    pub every: Duration,
}

/// Reads a secret from the environment variable that the configuration names.
pub fn secret(variable: &str) -> anyhow::Result<String> {
    std::env::var(variable)
        .ok()
        .filter(|value| !value.is_empty())
        .ok_or_else(|| {
            anyhow::anyhow!("the environment variable {variable} is not set; set it for the daemon")
        })
}
