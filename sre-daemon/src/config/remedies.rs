//! The keys of a service that give a remedy its means.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sre_model::{Action, CauseKind, Mode};

/// What may be done to a service, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Remedies {
    /// In place of the top level's `mode`.
    pub mode: Option<Mode>,
    /// For single remedies, in place of `mode`: `{ reload = "auto" }`.
    #[serde(default)]
    pub modes: BTreeMap<Action, Mode>,
    /// The remedies allowed. The default is all. Where `protocol` is `redis`, `postgres`, `mysql` or
    /// `mongodb`, it is only `restart`, `reload`, `rollback` and `runbook`. `alert` and `monitor` are always allowed.
    pub actions: Option<Vec<Action>>,
    /// How to restart it: `{ command = [...] }`, `{ systemd = "UNIT" }`, `{ container = "NAME" }`,
    /// `{ supervisord = { socket = "PATH", program = "NAME" } }` or `{ render = "ID" }`.
    pub restart: Option<Handle>,
    /// `{ command = [...] }` or `{ systemd = "UNIT" }`: replaces its workers, and is tried before a restart.
    pub reload: Option<Handle>,
    /// Takes back a change that has broken it. `{ command = [...] }` puts the previous version back and
    /// makes it run. `{ container = "NAME" }` goes back to the image that last worked.
    pub rollback: Option<Handle>,
    /// Your own remedy.
    #[serde(default, rename = "runbook")]
    pub runbooks: Vec<Runbook>,
    /// Allows a restart before a leak of memory or descriptors reaches its limit.
    #[serde(default)]
    pub planned_restart: bool,
    /// In place of `policy.grace`.
    #[serde(default, with = "humantime_serde")]
    pub grace: Option<Duration>,
    /// A process that the daemon starts, and respawns to restart it.
    pub run: Option<Run>,
}

/// How a service shares out traffic, or gets its share.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Balancing {
    /// Lets the daemon drain replicas and shed load through this service: `{ haproxy = "SOCKET" }` or
    /// `{ nginx = { file = "FILE" } }`, with `test` and `reload` if those are not `nginx -t` and `nginx -s reload`.
    pub balancer: Option<Balancer>,
    /// Makes it a built-in gateway, which can drain a replica and shed load.
    pub gateway: Option<Gateway>,
    /// Services with the same one are replicas, as are a gateway's upstreams.
    pub replica_group: Option<String>,
    /// Commands for your own balancer.
    pub shift: Option<Shift>,
}

impl Remedies {
    pub fn handle(&self, action: Action) -> Option<&Handle> {
        match action {
            Action::Restart => self.restart.as_ref(),
            Action::Reload => self.reload.as_ref(),
            Action::Rollback => self.rollback.as_ref(),
            _ => None,
        }
    }
}

/// A runtime, and what that calls a service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Handle {
    Command(Vec<String>),
    Systemd(String),
    Container(String),
    Supervisord { socket: PathBuf, program: String },
    Render(String),
}

impl Handle {
    pub fn command(&self) -> Option<&Vec<String>> {
        match self {
            Self::Command(words) => Some(words),
            _ => None,
        }
    }

    /// Whether its runtime can be asked how the service is.
    pub fn is_watched(&self) -> bool {
        !matches!(self, Self::Command(_) | Self::Render(_))
    }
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

/// The user's own command for some kinds of cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runbook {
    /// Names it in incidents.
    pub name: String,
    /// The kinds of cause that it is for.
    pub when: Vec<CauseKind>,
    /// It gets the incident as JSON on standard input.
    pub command: Vec<String>,
    /// Runs if the command failed, did nothing or made things worse.
    pub undo: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Balancer {
    Haproxy(PathBuf),
    Nginx(Nginx),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nginx {
    /// An included file with the `upstream` blocks, which the daemon edits.
    pub file: PathBuf,
    /// The default is `nginx -t`.
    pub test: Option<Vec<String>>,
    /// The default is `nginx -s reload`.
    pub reload: Option<Vec<String>>,
}
