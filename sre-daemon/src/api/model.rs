//! The bodies of the API's requests and replies, beside those of `status` and the model.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::{Action, KChange, Lookup, RemedyRecord, Verdict};
use sre_store::{Recurrence, SqlFormat};
use utoipa::{IntoParams, ToSchema};

use crate::fleet::FleetStatus;
use crate::reports::notices::FailingReceiver;
use crate::sources::ProbeStatus;

#[derive(Serialize, ToSchema)]
pub struct Liveness {
    /// `ok` or `stalled`.
    pub status: &'static str,
    pub version: &'static str,
    pub probe: ProbeStatus,
    pub store_error: Option<String>,
    /// Says so while a damaged database lies set aside.
    pub store_damage: Option<String>,
    pub failing_receivers: Vec<FailingReceiver>,
    pub fleet: Option<FleetStatus>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TokenRights {
    pub read_only: bool,
}

/// A range of time. The default is the last 15 minutes, unless the route says otherwise.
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
pub struct NewProposal {
    pub action: Action,
    /// For the action `runbook`.
    pub runbook: Option<String>,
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
    /// The latest 2,000 closed incidents that were no false alarm and no retry, oldest first.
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
    /// What the model looked up.
    #[serde(default)]
    pub steps: Vec<Lookup>,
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
    BadRelease,
    FullDisk,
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
