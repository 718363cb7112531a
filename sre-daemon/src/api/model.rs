//! The bodies of the API's requests and replies, beside [`crate::incident::Incident`].

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::{Figures, Health, Host, Incident, KChange, RemedyRecord, Silence, Verdict};
use sre_store::{Recurrence, SqlFormat};
use utoipa::{IntoParams, ToSchema};

use crate::config::{Mode, Protocol};

/// All that changes from second to second.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    #[schema(value_type = String)]
    pub time: Timestamp,
    pub mode: Mode,
    pub paused: bool,
    pub probe: ProbeStatus,
    pub model: Option<ModelStatus>,
    /// Set while DuckDB refuses writes.
    pub store_error: Option<String>,
    pub host: Host,
    pub services: Vec<ServiceStatus>,
    pub open_incidents: Vec<Incident>,
    /// Unresolved incidents whose fault is still there. They can be retried.
    pub still_broken: Vec<u64>,
    /// Changes whenever any incident does.
    pub incidents_version: u64,
    pub silences: Vec<Silence>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ProbeStatus {
    pub state: ProbeState,
    /// What is missing, and the remedy.
    pub detail: Option<String>,
    pub lost_events: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProbeState {
    Active,
    Disabled,
    Failed,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ModelStatus {
    pub name: String,
    pub calls: u64,
    /// Set if the latest call failed.
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ServiceStatus {
    pub name: String,
    pub state: Health,
    pub k: f64,
    /// What it calls. A name that is no service's is an external node.
    pub calls: Vec<String>,
    pub address: Option<String>,
    pub protocol: Protocol,
    pub mode: Mode,
    /// Over the last ten seconds. `requests` is per second.
    pub figures: Figures,
    pub own_ms: Option<f64>,
    pub waiting: Option<u32>,
    pub oldest_wait_ms: Option<f64>,
    pub max_p95_ms: f64,
    pub max_error_rate: f64,
    /// Not empty for a gateway.
    pub upstreams: Vec<String>,
    /// Traffic is shifted away from it.
    pub drained: bool,
    /// The rate to which this gateway sheds load.
    pub limit_per_second: Option<u32>,
    pub silenced: bool,
    /// `/break-it` can inject a fault.
    pub chaos: bool,
    pub warning: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Liveness {
    /// `ok` or `stalled`.
    pub status: &'static str,
    pub version: &'static str,
    pub probe: ProbeStatus,
    pub store_error: Option<String>,
}

/// A range of time. The default is the last 15 minutes.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Range {
    #[param(value_type = Option<String>)]
    pub from: Option<Timestamp>,
    #[param(value_type = Option<String>)]
    pub to: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub verdict: Option<Verdict>,
    pub root_cause: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSilence {
    /// None silences every service.
    pub service: Option<String>,
    pub seconds: u32,
    #[serde(default)]
    pub reason: String,
}

#[derive(Serialize, ToSchema)]
pub struct LearningReport {
    /// The latest 2,000 closed incidents, oldest first.
    pub recurrences: Vec<Recurrence>,
    /// The latest 2,000, oldest first.
    pub k_history: Vec<KChange>,
    pub remedies: Vec<RemedyRecord>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub question: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Reply {
    pub answer: String,
    /// None when the answer is the daemon's own summary.
    pub model: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlRequest {
    #[serde(alias = "query")]
    pub sql: String,
    #[serde(default)]
    pub format: SqlFormat,
}

/// What is left out is chosen at random.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub service: Option<String>,
    pub mode: Option<FaultMode>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultMode {
    Latency,
    Errors,
    Degraded,
    Hang,
    Crash,
}

#[derive(Serialize, ToSchema)]
pub struct Ingested {
    pub accepted: usize,
    pub duplicates: usize,
}

/// The body of every 4xx and 5xx.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    pub error: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    #[schema(value_type = String)]
    pub path: std::path::PathBuf,
}
