//! The keys that say how a service is polled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How a service is asked whether it is well.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Polls {
    /// The path to poll. Without one, it is unreachable when its listener vanishes.
    pub health: Option<String>,
    /// A command that ends with 0 while it is well. It runs as often as a poll.
    pub health_command: Option<Vec<String>>,
    /// `psql` or `mariadb`, with the options for a read-only account. The daemon then asks who holds a lock.
    pub sql_client: Option<Vec<String>>,
    /// Whether a database, cache or FastCGI server with no other check is pinged in its own protocol.
    #[serde(default = "super::yes")]
    pub ping: bool,
    /// What the health reply must hold.
    #[serde(default)]
    pub degraded: Content,
    /// A further path to poll.
    #[serde(default)]
    pub checks: Vec<Check>,
    /// Takes its figures from its own Prometheus metrics.
    pub scrape: Option<Scrape>,
}

impl Polls {
    /// Whether a poll or a command says if it is well.
    pub fn is_checked(&self) -> bool {
        self.paths().next().is_some() || self.health_command.is_some()
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.health
            .iter()
            .chain(self.checks.iter().map(|check| &check.path))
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
