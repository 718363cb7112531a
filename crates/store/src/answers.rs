//! What the daemon's own queries take and return.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::{CauseKind, DiagnosedBy, Incident, Signal, State, Unit};
use utoipa::{IntoParams, ToSchema};

#[derive(Serialize, ToSchema)]
pub struct Series {
    pub step_seconds: i64,
    /// A step with no data has no point.
    pub points: Vec<Point>,
    /// The latest 200 that overlap the range and touched the service.
    pub incidents: Vec<Mark>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Mark {
    pub id: u64,
    pub root_cause: String,
    #[schema(value_type = String)]
    pub opened_at: Timestamp,
    #[schema(value_type = Option<String>)]
    pub closed_at: Option<Timestamp>,
}

/// In a step of more than a second, each percentile is that of the worst second.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Point {
    /// Unix seconds.
    pub time: i64,
    pub requests_per_second: Option<f64>,
    /// Of `requests_per_second`: those that did not fail, and were not dropped.
    pub served_per_second: Option<f64>,
    pub failed_per_second: Option<f64>,
    pub error_rate: Option<f64>,
    pub mean_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    /// The part of `mean_ms` that was not spent waiting on calls.
    pub own_ms: Option<f64>,
    /// The rest of `mean_ms`.
    pub calls_ms: Option<f64>,
    pub waiting: Option<f64>,
    /// The usual latency, as the detector scores it.
    pub baseline_ms: Option<f64>,
    /// The latency at which the z-score reaches `k`.
    pub band_ms: Option<f64>,
}

#[derive(Serialize, ToSchema)]
pub struct SignalSeries {
    pub signal: Signal,
    pub label: &'static str,
    pub unit: Unit,
    /// A step with no reading has no point.
    pub points: Vec<SignalPoint>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SignalPoint {
    /// Unix seconds.
    pub time: i64,
    pub value: f64,
}

/// An hour of one service's traffic.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Hour {
    /// Its start.
    pub time: Timestamp,
    /// The upper quartile of its five-minute means.
    pub ms: f64,
    pub requests_per_second: f64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RouteFigures {
    pub method: String,
    pub route: String,
    pub requests: u64,
    pub errors: u64,
    pub mean_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SlowRecord {
    #[schema(value_type = String)]
    pub time: Timestamp,
    pub method: String,
    /// Its path or statement, with values masked.
    pub template: String,
    /// 0 if there is none.
    pub status: u16,
    /// Until the reply began, or the connection ended.
    pub wait_ms: f64,
}

/// A change, with up to five minutes on either side of it.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ChangeEffect {
    #[schema(value_type = String)]
    pub time: Timestamp,
    pub service: String,
    pub what: String,
    pub error_rate_before: Option<f64>,
    pub error_rate_after: Option<f64>,
    pub mean_ms_before: Option<f64>,
    pub mean_ms_after: Option<f64>,
}

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct IncidentFilter {
    /// At most 1,000. The default is 200.
    pub limit: Option<usize>,
    /// Only lower ids, for paging.
    pub before: Option<u64>,
    /// Only those with this root cause.
    pub service: Option<String>,
    /// A state, or `open`.
    pub state: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Recurrence {
    pub id: u64,
    pub root_cause: String,
    /// `slow`, `errors`, `unreachable`, `degraded`, `overload` or `rule`.
    pub symptom: String,
    pub cause: CauseKind,
    /// 1 for the first incident with this root cause, cause and symptom.
    pub recurrence: u64,
    #[schema(value_type = String)]
    pub opened_at: Timestamp,
    pub state: State,
    pub diagnosed_by: DiagnosedBy,
    pub detect_seconds: Option<f64>,
    /// From opening to resolution. None if unresolved.
    pub recover_seconds: Option<f64>,
}

impl IncidentFilter {
    pub fn admits(&self, incident: &Incident) -> bool {
        self.before.is_none_or(|before| incident.id < before)
            && self
                .service
                .as_ref()
                .is_none_or(|service| incident.root_cause == *service)
            && self.state.as_deref().is_none_or(|state| {
                state == incident.state.to_string()
                    || (state == "open" && incident.closed_at.is_none())
            })
    }
}
