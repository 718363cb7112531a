//! One `[[service]]` table. Its keys lie side by side in the file, and in groups here.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sre_capture::Address;
use sre_model::{Action, Role};
use sre_wire::Data;

use super::{Balancing, Detect, Handle, Place, Polls, Protocol, Remedies};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// Up to 100 letters, digits and `-_.@`.
    pub name: String,
    #[serde(flatten)]
    pub place: Place,
    /// What it speaks. The default is what discovery finds, or else `http`.
    pub protocol: Option<Protocol>,
    #[serde(flatten)]
    pub polls: Polls,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// Services that it calls, where the probe can't see that.
    #[serde(default)]
    pub depends_on: Vec<String>,
    /// Files, folders and links whose change is a deploy. A folder changes as its entries come and go.
    #[serde(default)]
    pub watch_files: Vec<PathBuf>,
    /// Its log files. `*` stands for any text. Its unit's, its container's and its own output need no entry.
    #[serde(default)]
    pub logs: Vec<PathBuf>,
    /// What its clients are promised. It gives an error budget, and notices when that burns too fast.
    pub slo: Option<sre_model::Objective>,
    /// Its changes to the keys of `[detect]`.
    #[serde(default)]
    pub detect: Detect,
    #[serde(flatten)]
    pub remedies: Remedies,
    #[serde(flatten)]
    pub balancing: Balancing,
    /// Lets `/break-it` call the service's `/chaos/enable`.
    pub chaos: Option<Chaos>,
    #[serde(skip)]
    pub found: Found,
}

/// How a service's requests are read.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    /// Route templates such as `"/users/{name}"`, tried before the automatic ones.
    pub routes: Vec<String>,
    /// Routes whose requests are meant to wait.
    pub long_poll_routes: Vec<String>,
    /// Up to 8 query parameters whose values belong to the route, such as `"action"`.
    pub route_parameters: Vec<String>,
    /// How many routes are told apart, up to 1,000.
    pub max_routes: usize,
    /// In cores: what the probe may add to its CPU, before fewer of its connections are read.
    pub max_overhead: Option<f64>,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            routes: Vec::new(),
            long_poll_routes: Vec::new(),
            route_parameters: Vec::new(),
            max_routes: 100,
            max_overhead: None,
        }
    }
}

/// What the inventory's providers know of a service, beside its `address` and `netns`.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// No `[[service]]` table speaks of it.
    pub only_discovered: bool,
    /// What discovery calls it, if that has seen it.
    pub discovered_as: Option<String>,
    /// Its `address` is a provider's, and may change.
    pub moves: bool,
    pub further_addresses: Vec<Address>,
    pub protocol: Option<Protocol>,
    /// Its main processes, oldest first. None if no provider follows them.
    pub pids: Option<Vec<u32>>,
    /// By its program.
    pub role: Option<Role>,
    /// What runs it.
    pub runtime: Option<Handle>,
    /// Services of one runtime with the same one are replicas.
    pub group: Option<String>,
    /// Its container's addresses on the host, each with the port inside.
    pub published: Vec<(SocketAddr, u16)>,
    /// What `discover.heal` or its label says of it.
    pub grant: Option<Grant>,
    /// As its `balancer` has them.
    pub pools: Vec<Pool>,
    pub upstreams: Vec<String>,
    pub can_limit: bool,
    /// Why it can't be found or polled at present.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// The pattern, or the label.
    pub by: String,
    /// Why it gets no remedy all the same.
    pub refusal: Option<&'static str>,
}

/// Replicas in a balancer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pool {
    pub name: String,
    /// Each service, with what the balancer calls it.
    pub members: Vec<(String, String)>,
    /// The services that get new requests from it.
    pub ready: Vec<String>,
}

impl Service {
    /// It is granted nothing, and is sent nothing.
    pub fn discovered(name: String) -> Self {
        Self {
            name,
            remedies: Remedies {
                actions: Some(Vec::new()),
                ..Remedies::default()
            },
            found: Found {
                only_discovered: true,
                ..Found::default()
            },
            ..Self::default()
        }
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol.or(self.found.protocol).unwrap_or_default()
    }

    /// A web server that was merely found may speak TLS, FastCGI or anything that it passes on.
    pub fn wire_protocol(&self) -> Protocol {
        match (self.protocol, self.found.protocol) {
            (None, Some(Protocol::Http)) if self.found.moves => Protocol::Auto,
            _ => self.protocol(),
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.place
            .address
            .iter()
            .chain(&self.found.further_addresses)
    }

    /// Whether the configuration says where it is.
    pub fn has_place(&self) -> bool {
        self.place.address.is_some()
            || self.place.url.is_some()
            || self.place.pidfile.is_some()
            || self.place.is_followed()
            || self.is_owned()
    }

    pub fn allows(&self, action: Action) -> bool {
        match (&self.remedies.actions, action) {
            (_, Action::Alert | Action::Monitor) => true,
            (Some(listed), _) => listed.contains(&action),
            // Each of these exists only where the table gives its means.
            (None, Action::Restart | Action::Reload | Action::Rollback | Action::Runbook) => true,
            (None, _) => self.protocol.is_none_or(|it| it.data() == Data::None),
        }
    }

    /// Every command that it may have run, with its key.
    pub fn commands(&self) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
        let (polls, remedies, shift) = (&self.polls, &self.remedies, self.balancing.shift.as_ref());
        let of = |action| remedies.handle(action).and_then(Handle::command);
        let runbooks = remedies.runbooks.iter();
        let runbooks = runbooks.flat_map(|it| it.undo.iter().chain([&it.command]));
        let single = [
            ("health_command", polls.health_command.as_ref()),
            ("sql_client", polls.sql_client.as_ref()),
            ("restart", of(Action::Restart)),
            ("reload", of(Action::Reload)),
            ("rollback", of(Action::Rollback)),
            ("run", remedies.run.as_ref().map(|it| &it.command)),
            ("shift", shift.map(|it| &it.away)),
            ("shift", shift.map(|it| &it.back)),
        ];
        (single
            .into_iter()
            .filter_map(|(key, words)| Some((key, words?))))
        .chain(runbooks.map(|it| ("runbook", it)))
    }

    pub fn is_granted(&self) -> bool {
        (self.found.grant.as_ref()).is_some_and(|it| it.refusal.is_none())
    }

    /// Whether the daemon itself starts its process.
    pub fn is_owned(&self) -> bool {
        self.remedies.run.is_some() || self.balancing.gateway.is_some()
    }

    /// Whether this is the service that `old` was. A poll that is gone could never prove well again.
    pub fn carries_on(&self, old: &Self) -> bool {
        let naming = |it: &Self| {
            let (it, moves) = (it.place.clone(), it.found.moves);
            (
                it.address.filter(|_| !moves),
                it.port,
                it.unit,
                it.container,
            )
        };
        let keeps = |path| self.polls.paths().any(|kept| kept == path);
        naming(self) == naming(old) && old.polls.paths().all(keeps)
    }

    /// As far as the configuration tells. Its program may tell better.
    pub fn role(&self) -> Role {
        match self.protocol().data() {
            _ if self.balancing.gateway.is_some() || self.balancing.balancer.is_some() => {
                Role::Proxy
            }
            Data::Tables => Role::Database,
            Data::Keys => Role::Store,
            Data::None => Role::Application,
        }
    }

    pub fn upstreams(&self) -> &[String] {
        self.balancing
            .gateway
            .as_ref()
            .map_or(&self.found.upstreams, |gateway| &gateway.upstreams)
    }

    pub fn url_of(&self, path: &str) -> Option<String> {
        let scheme = if self.protocol() == Protocol::Https {
            "https"
        } else {
            "http"
        };
        match &self.place.url {
            Some(base) => Some(format!("{}{path}", base.trim_end_matches('/'))),
            None if self.place.socket_file().is_some() => {
                Some(format!("{scheme}://localhost{path}"))
            }
            // From here, its address would reach a stranger.
            None if self.place.netns.is_some() => None,
            None => Some(format!(
                "{scheme}://{}{path}",
                self.place.reachable_address()?
            )),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chaos {
    /// The variable that holds the service's secret.
    pub secret_env: String,
}
