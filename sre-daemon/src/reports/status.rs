//! The daemon's present state, as the API, the metrics and the model get it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::{
    Action, Figures, Health, Host, Incident, Limit, Mode, Offer, Shortage, Signal, Silence, Unit,
};
use utoipa::ToSchema;

use crate::config::Protocol;
use crate::fleet::FleetStatus;
use crate::reports::notices::FailingReceiver;
use crate::sources::ProbeStatus;

/// All that changes from second to second.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    #[schema(value_type = String)]
    pub time: Timestamp,
    pub mode: Mode,
    pub paused: bool,
    /// The record of its actions was lost, so each waits for a person until one resumes.
    #[serde(default)]
    pub only_proposes: bool,
    pub probe: ProbeStatus,
    pub model: Option<ModelStatus>,
    /// Set while DuckDB refuses writes.
    pub store_error: Option<String>,
    /// Says so while a damaged database lies set aside.
    pub store_damage: Option<String>,
    #[serde(default)]
    pub failing_receivers: Vec<FailingReceiver>,
    pub fleet: Option<FleetStatus>,
    pub host: Host,
    pub services: Vec<ServiceStatus>,
    pub open_incidents: Vec<Incident>,
    /// Unresolved incidents whose fault is still there. They can be retried.
    pub still_broken: Vec<u64>,
    /// What a person can ask for in the open and the unresolved incidents, and what not.
    #[serde(default)]
    #[schema(required)]
    pub offers: Vec<Offer>,
    /// Changes whenever any incident does.
    pub incidents_version: u64,
    pub silences: Vec<Silence>,
}

impl Overview {
    /// Set for a service of this host whose log is not read.
    pub fn logs_hint(&self, service: &str) -> Option<String> {
        let status = self.services.iter().find(|it| it.name == service)?;
        status.logs_read_since.is_none().then(|| {
            format!("No log of {service} is read. If it writes to files, or whatever runs it does, name them in its `logs`.")
        })
    }
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ModelTask {
    Diagnosis,
    Postmortem,
    Question,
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
    /// The services on other hosts of the fleet that call it, as `name@host`.
    #[serde(default)]
    pub remote_callers: Vec<String>,
    /// Since when its log patterns are known. None if no log of it is read.
    #[schema(value_type = Option<String>)]
    pub logs_read_since: Option<Timestamp>,
    pub address: Option<String>,
    /// All that it listens on, as the configuration spells them. A worker has none.
    #[serde(default)]
    pub addresses: Vec<String>,
    /// Discovery has found it, whether or not the configuration speaks of it.
    #[serde(default)]
    pub discovered: bool,
    #[serde(default)]
    pub host: String,
    pub protocol: Protocol,
    /// What can't be seen of it, and the remedy.
    pub hidden: Option<String>,
    #[serde(default)]
    pub limits: Vec<Limit>,
    /// The limit that it has reached, or soon will.
    pub shortage: Option<Shortage>,
    /// Those that the configuration grants.
    #[serde(default)]
    pub remedies: Vec<Action>,
    #[serde(default)]
    pub runbooks: Vec<String>,
    pub mode: Mode,
    /// Over the last ten seconds. `requests` is per second, and null where they are not read.
    pub figures: Figures,
    pub own_ms: Option<f64>,
    pub waiting: Option<u32>,
    pub oldest_wait_ms: Option<f64>,
    /// The latest value of each signal that is one number.
    #[serde(default)]
    pub signals: Vec<SignalValue>,
    pub max_p95_ms: f64,
    pub max_error_rate: f64,
    /// Not empty for a gateway.
    pub upstreams: Vec<String>,
    /// Traffic is shifted away from it.
    pub drained: bool,
    /// The rate to which this gateway sheds load.
    pub limit_per_second: Option<u32>,
    pub silenced: bool,
    /// Set while a `[[silence]]` covers it.
    #[schema(value_type = Option<String>)]
    pub weekly_silence_until: Option<Timestamp>,
    pub slo: Option<sre_model::Objective>,
    /// `/break-it` can inject a fault.
    pub chaos: bool,
    pub warning: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct SignalValue {
    pub signal: Signal,
    pub label: String,
    pub unit: Unit,
    pub value: f64,
}

impl SignalValue {
    pub fn new(signal: Signal, value: f64) -> Self {
        Self {
            signal,
            label: signal.row().label.into(),
            unit: signal.row().unit,
            value,
        }
    }
}
