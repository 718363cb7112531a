//! An incident as it is stored and shown.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::{IntoParams, ToSchema};

use crate::{
    Action, Cause, Consultation, Hold, LogPattern, Order, Pattern, Proof, ServiceSnapshot, Stack,
    Suspect, Trigger,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    pub id: u64,
    /// The likeliest suspect when it opened.
    pub service: String,
    pub root_cause: String,
    /// Where the root cause runs. None for a callee outside the fleet.
    pub root_cause_host: Option<String>,
    /// Set if another host has the incident, acts and tells.
    pub owner: Option<crate::OwnedIncident>,
    #[serde(default)]
    #[schema(required)]
    pub cause: Cause,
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
    /// What holds an action back at present.
    pub hold: Option<Hold>,
    /// What happens next, and when. None once it is closed.
    pub next: Option<Next>,
    /// The requests that would usually have been served well, and were not, at the service that lost most.
    #[serde(default)]
    #[schema(required)]
    pub requests_lost: u64,
    /// A line of configuration that would let it heal this cause.
    pub suggestion: Option<String>,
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
    #[serde(default)]
    pub snapshots: Vec<ServiceSnapshot>,
    /// Where the root cause's threads were: the commonest first, and the idle last.
    #[serde(default)]
    #[schema(required)]
    pub stacks: Vec<Stack>,
    /// The root cause's log patterns that were new or rose. Only the API fills them in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<LogPattern>,
    /// Why it has none, and what would help. Only the API fills it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logs_hint: Option<String>,
    /// By service, while the incident was open.
    pub impact: BTreeMap<String, Impact>,
    /// The load fell by half or more before the recovery, so no remedy gets the credit.
    pub load_fell: bool,
    /// How the fault has looked, before any remedy.
    #[serde(default)]
    pub patterns: BTreeSet<Pattern>,
    /// For how long only the patience stood between it and a restart.
    pub doubted_seconds: Option<f64>,
    /// The unresolved incident that this one tries again.
    pub retry_of: Option<u64>,
    /// A person reopened the fault for a remedy of their choice, so no other is tried.
    #[serde(default)]
    pub only_on_request: bool,
    /// The incident that tries this one again.
    pub retried_as: Option<u64>,
    pub verdict: Option<Verdict>,
    /// A person changed the verdict or the root cause.
    pub corrected: bool,
    /// Whether people were told of the opening. A silence holds that back.
    pub announced: bool,
    /// That of its most urgent notice so far.
    #[serde(default)]
    #[schema(required)]
    pub severity: Severity,
    /// The incident for which someone was paged: this one, or one that it tries again.
    pub paged_as: Option<u64>,
    /// The model's prose for the postmortem.
    pub narrative: Option<String>,
    /// Markdown, once closed.
    pub postmortem: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Next {
    /// The present, where it waits for a person or for the facts to change.
    #[schema(value_type = String)]
    pub at: Timestamp,
    pub what: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    #[default]
    Diagnosing,
    AwaitingApproval,
    Remediating,
    Verifying,
    /// Open, with nothing that the daemon may do now.
    Watching,
    Resolved,
    Unresolved,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DiagnosedBy {
    Llm,
    #[default]
    Evidence,
    Memory,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub action: Action,
    pub runbook: Option<String>,
    pub service: String,
    pub outcome: ActionOutcome,
    #[schema(value_type = String)]
    pub at: Timestamp,
    pub detail: Option<String>,
    /// What allowed a remedy.
    pub proof: Option<Proof>,
    /// A person has approved it. It may still be held.
    #[serde(default)]
    pub approved: bool,
    /// What an alert is about.
    pub hold: Option<Hold>,
    /// It was carried out, and the trouble went on.
    #[serde(default)]
    pub ineffective: bool,
    pub preview: Option<Preview>,
    /// The share of the root cause's requests that failed, before it and as its verification ended.
    pub errors_before: Option<f64>,
    pub errors_after: Option<f64>,
}

/// What a remedy will do.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub command: String,
    /// The daemon does it itself, and `command` says what in words.
    #[serde(default)]
    pub is_built_in: bool,
    pub why: String,
    /// The services that call its target, and the units that systemd restarts with it.
    pub disturbs: Vec<String>,
    /// On this service, in earlier incidents.
    pub tried: u64,
    pub worked: u64,
}

impl Preview {
    pub fn in_words(&self) -> String {
        match self.is_built_in {
            true => format!("It will {}.", self.command),
            false => format!("It will run `{}`.", self.command),
        }
    }
}

impl Attempt {
    pub fn is(&self, order: &Order) -> bool {
        (self.action, &self.runbook) == (order.action, &order.runbook)
    }

    pub fn in_words(&self) -> String {
        match &self.runbook {
            Some(name) => format!("run of {name} for {}", self.service),
            None => format!("{} of {}", self.action.in_words(), self.service),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
    /// The trouble ended, but not as the action took effect.
    Inconclusive,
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
    /// Among `requests`: those that took unusually long.
    #[serde(default)]
    #[schema(required)]
    pub slow: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    TruePositive,
    FalsePositive,
}

impl Incident {
    pub fn note(&mut self, at: Timestamp, stage: Stage, text: impl Into<String>) {
        let text = text.into();
        self.timeline.push(Moment { at, stage, text });
    }

    /// The action that waits for a person.
    pub fn proposal(&self) -> Option<&Attempt> {
        self.actions
            .last()
            .filter(|attempt| attempt.outcome == ActionOutcome::Proposed)
    }

    /// The remedies that were really run.
    pub fn remedies(&self) -> impl Iterator<Item = &Attempt> {
        self.actions
            .iter()
            .filter(|attempt| attempt.action.is_remedy() && attempt.outcome.was_run())
    }

    /// The attempts of this kind on the root cause.
    pub fn count(&self, order: &Order, outcome: ActionOutcome) -> usize {
        let alike = self
            .actions
            .iter()
            .filter(|it| it.is(order) && it.service == self.root_cause);
        alike.filter(|it| it.outcome == outcome).count()
    }

    pub fn seconds_open(&self) -> Option<f64> {
        Some(crate::between(self.opened_at, self.closed_at?).as_secs_f64())
    }

    pub fn enter(&mut self, at: Timestamp, state: State, stage: Stage, status: String) {
        self.note(at, stage, status.clone());
        (self.state, self.status) = (state, status);
    }

    /// Adds an attempt on the root cause.
    pub fn attempt(
        &mut self,
        at: Timestamp,
        action: Action,
        outcome: ActionOutcome,
    ) -> &mut Attempt {
        self.actions.push_mut(Attempt {
            action,
            service: self.root_cause.clone(),
            outcome,
            at,
            detail: None,
            proof: None,
            approved: false,
            hold: None,
            ineffective: false,
            runbook: None,
            preview: None,
            errors_before: None,
            errors_after: None,
        })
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
    /// Only if the proposal is this runbook
    pub runbook: Option<String>,
}

impl Seen {
    pub fn is(&self, proposal: &Attempt) -> bool {
        self.action.is_none_or(|action| action == proposal.action)
            && self.service.iter().all(|name| *name == proposal.service)
            && (self.runbook.is_none() || self.runbook == proposal.runbook)
    }
}

/// How urgent a notice is.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    /// Nothing is asked of anyone.
    #[default]
    Info,
    /// It needs a person, and can wait.
    Warning,
    /// It needs a person now.
    Page,
}

/// When people are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Occasion {
    Opened,
    Approval,
    Alert,
    Closed,
    /// Closed as unresolved, with the fault still there.
    GaveUp,
    /// The fault of an unresolved incident is gone.
    Cleared,
}
