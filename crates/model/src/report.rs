//! A period's incidents, and what they say of each remedy.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Action, ActionOutcome, Cause, IncidentOutcome, Mode, State, Verdict};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    #[schema(value_type = String)]
    pub from: Timestamp,
    #[schema(value_type = String)]
    pub to: Timestamp,
    /// Oldest first.
    pub cases: Vec<ReportedCase>,
    pub remedies: Vec<TrackRecord>,
    /// Of each service that was seen in the period.
    #[serde(default)]
    #[schema(required)]
    pub availability: Vec<crate::Availability>,
    /// By service, the one `modes` line that would run by itself all that has earned it.
    pub suggestions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReportedCase {
    pub id: u64,
    #[schema(value_type = String)]
    pub opened_at: Timestamp,
    pub root_cause: String,
    pub cause: Cause,
    pub remedies: Vec<ReportedRemedy>,
    pub outcome: IncidentOutcome,
    pub state: State,
    pub verdict: Option<Verdict>,
    pub seconds_open: Option<f64>,
    pub passed_by_itself: bool,
}

/// One that ran, was proposed, or would have run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReportedRemedy {
    /// Not the root cause, if a person has corrected that.
    pub service: String,
    pub action: Action,
    pub runbook: Option<String>,
    pub outcome: ActionOutcome,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TrackRecord {
    pub service: String,
    pub action: Action,
    pub runbook: Option<String>,
    /// As configured now.
    pub mode: Option<Mode>,
    pub ran: u32,
    /// Of those that ran: all but the ones under way, and those for a false alarm.
    pub tried: u32,
    pub worked: u32,
    /// It was only proposed or recorded.
    pub not_run: u32,
    /// Of all of those: it was rejected, the alarm was false, or the trouble passed without it.
    pub needless: u32,
    /// It worked at least three times and nine times in ten, and was never needless.
    pub earned_auto: bool,
}
