//! The `[fleet]` table.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FleetSettings {
    /// The URL of a NATS server with JetStream, or several with commas between. `tls://` demands TLS.
    pub nats: String,
    /// This host's name in the fleet. The default is its host name.
    pub host: Option<String>,
    /// This daemon's URL as people reach it, for the other hosts' links.
    pub dashboard: Option<String>,
    /// The variable that holds the password of the NATS user, whose name is `host`.
    pub password_env: Option<String>,
    /// A NATS credentials file.
    pub credentials: Option<PathBuf>,
    /// The authority that signed the servers' certificates.
    pub ca: Option<PathBuf>,
    /// This host's certificate, for servers that demand one.
    pub certificate: Option<PathBuf>,
    /// The key of `certificate`.
    pub key: Option<PathBuf>,
    /// How many servers keep the leases, when those are first made. The default is 1; in a cluster, give 3.
    pub replicas: Option<usize>,
}
