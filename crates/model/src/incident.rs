//! An incident as it is stored and shown.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Suspect, Trigger};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    pub id: u64,
    /// The likeliest suspect when it opened.
    pub service: String,
    pub root_cause: String,
    pub state: State,
    #[schema(value_type = String)]
    pub opened_at: Timestamp,
    #[schema(value_type = Option<String>)]
    pub closed_at: Option<Timestamp>,
    /// From the first bad sign to the opening.
    pub detect_seconds: Option<f64>,
    pub diagnosed_by: DiagnosedBy,
    /// What is being done or waited for, in one sentence.
    pub status: String,
    /// Every service that suffered.
    pub affected: Vec<String>,
    pub triggers: Vec<Trigger>,
    /// Likeliest first, as they stood at the diagnosis.
    pub suspects: Vec<Suspect>,
    pub overloaded: bool,
    /// Set when the machine explains the fault.
    pub host_cause: Option<String>,
    /// The root cause had just been started by someone else.
    pub after_deploy: bool,
    pub model: Option<Consultation>,
    pub similar_cases: Vec<u64>,
    pub actions: Vec<Attempt>,
    pub timeline: Vec<Moment>,
    /// By service, while the incident was open.
    pub impact: BTreeMap<String, Impact>,
    /// The load fell by half or more before the recovery, so no remedy gets the credit.
    pub load_fell: bool,
    pub verdict: Option<Verdict>,
    /// A person changed the verdict or the root cause.
    pub corrected: bool,
    /// Whether people were told of the opening. A silence holds that back.
    pub announced: bool,
    /// The model's prose for the postmortem.
    pub narrative: Option<String>,
    /// Markdown, once closed.
    pub postmortem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Diagnosing,
    AwaitingApproval,
    Remediating,
    Verifying,
    /// Open, with nothing that the daemon may do now.
    Watching,
    Resolved,
    Unresolved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DiagnosedBy {
    Llm,
    Evidence,
    Memory,
}

/// The whitelist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Restart,
    TrafficShift,
    RateLimit,
    Alert,
    Monitor,
}

impl Action {
    pub const ALL: [Self; 5] = [
        Self::Restart,
        Self::TrafficShift,
        Self::RateLimit,
        Self::Alert,
        Self::Monitor,
    ];

    pub fn name(self) -> &'static str {
        ["restart", "traffic_shift", "rate_limit", "alert", "monitor"][self as usize]
    }

    pub fn in_words(self) -> String {
        crate::name_of(&self).replace('_', " ")
    }

    /// Whether it changes anything.
    pub fn is_remedy(self) -> bool {
        !matches!(self, Self::Alert | Self::Monitor)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub action: Action,
    pub service: String,
    pub outcome: ActionOutcome,
    #[schema(value_type = String)]
    pub at: Timestamp,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActionOutcome {
    /// Waits for a person.
    Proposed,
    Rejected,
    /// Not run, because it was no longer needed or safe.
    Skipped,
    /// Not run, because the mode is `observe`.
    WouldRun,
    Running,
    Verifying,
    Succeeded,
    /// Callers are well again, and the service itself is not yet.
    Contained,
    Failed,
    /// An alert was sent, or a wait is over.
    Done,
}

impl ActionOutcome {
    pub fn was_run(self) -> bool {
        !matches!(
            self,
            Self::Proposed | Self::Rejected | Self::Skipped | Self::WouldRun
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Moment {
    #[schema(value_type = String)]
    pub at: Timestamp,
    pub stage: Stage,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Deploy,
    Detected,
    Diagnosed,
    Policy,
    Action,
    Verified,
    Closed,
    Operator,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Impact {
    pub requests: u64,
    pub errors: u64,
    /// Beside `requests`: those whose client left before a reply.
    #[serde(default)]
    pub abandoned: u64,
    /// Among `requests`: those answered with 429.
    #[serde(default)]
    pub shed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    TruePositive,
    FalsePositive,
}

/// One question to the model, and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Consultation {
    pub model: String,
    pub prompt: String,
    /// The reply's text, usable or not.
    pub reply: Option<String>,
    pub answer: Option<Answer>,
    /// Why there is no answer.
    pub error: Option<String>,
    /// Whether the evidence supported its pick.
    pub followed: bool,
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Answer {
    pub root_cause: String,
    pub action: Action,
    pub confidence: f64,
    #[serde(default)]
    pub reasoning: String,
}

impl Incident {
    pub fn note(&mut self, at: Timestamp, stage: Stage, text: impl Into<String>) {
        let text = text.into();
        self.timeline.push(Moment { at, stage, text });
    }

    /// The remedies that were really run.
    /// The action that waits for a person.
    pub fn proposal(&self) -> Option<&Attempt> {
        self.actions
            .last()
            .filter(|attempt| attempt.outcome == ActionOutcome::Proposed)
    }

    pub fn remedies(&self) -> impl Iterator<Item = &Attempt> {
        self.actions
            .iter()
            .filter(|attempt| attempt.action.is_remedy() && attempt.outcome.was_run())
    }

    pub fn count(&self, action: Action, service: &str, outcome: ActionOutcome) -> usize {
        self.actions
            .iter()
            .filter(|attempt| {
                attempt.action == action && attempt.service == service && attempt.outcome == outcome
            })
            .count()
    }

    pub fn seconds_open(&self) -> Option<f64> {
        Some(crate::between(self.opened_at, self.closed_at?).as_secs_f64())
    }

    /// Says why nothing is being done. A reason goes on the timeline once between actions.
    pub fn hold(&mut self, at: Timestamp, reason: String) {
        let mut since_last_action = self
            .timeline
            .iter()
            .rev()
            .take_while(|moment| moment.stage != Stage::Action);
        if !since_last_action.any(|moment| moment.text == reason) {
            self.note(at, Stage::Policy, reason.clone());
        }
        (self.state, self.status) = (State::Watching, reason);
    }

    pub fn enter(&mut self, at: Timestamp, state: State, stage: Stage, status: String) {
        self.note(at, stage, status.clone());
        (self.state, self.status) = (state, status);
    }

    pub fn attempt(
        &mut self,
        at: Timestamp,
        action: Action,
        outcome: ActionOutcome,
        detail: Option<String>,
    ) {
        self.actions.push(Attempt {
            action,
            service: self.root_cause.clone(),
            outcome,
            at,
            detail,
        });
    }

    /// Gives the latest attempt its outcome.
    pub fn conclude(&mut self, outcome: ActionOutcome, detail: Option<String>) {
        if let Some(attempt) = self.actions.last_mut() {
            attempt.outcome = outcome;
            attempt.detail = detail.or(attempt.detail.take());
        }
    }
}

/// The proposal that a person saw. Another may have taken its place by the time they answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Seen {
    /// Only if the proposal is this action
    pub action: Option<Action>,
    /// Only if the proposal is for this service
    pub service: Option<String>,
}

impl Seen {
    pub fn is(&self, proposal: &Attempt) -> bool {
        self.action.is_none_or(|action| action == proposal.action)
            && self.service.iter().all(|name| *name == proposal.service)
    }
}
