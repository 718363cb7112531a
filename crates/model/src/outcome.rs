//! How an incident ended, and which remedy gets the credit. The report, the memory and SQL all
//! take it from here, so that they agree.

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::{ActionOutcome, Attempt, Disruption, Incident, Stage, State, Verdict};

/// Each incident has exactly one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IncidentOutcome {
    #[default]
    Open,
    /// A remedy of the daemon's ended it.
    Healed,
    /// It ended, and nobody did more than keep traffic from it.
    PassedAlone,
    /// It ended after someone else's deploy, or after a remedy that showed no clear effect.
    Inconclusive,
    FalseAlarm,
    Unresolved,
}

impl Incident {
    pub fn outcome(&self) -> IncidentOutcome {
        let heals = |it: &Attempt| !is_drain(it) && self.credits(it);
        match self.state {
            _ if self.closed_at.is_none() => IncidentOutcome::Open,
            _ if self.is_false_alarm() => IncidentOutcome::FalseAlarm,
            State::Unresolved => IncidentOutcome::Unresolved,
            _ if self.passed_by_itself() => IncidentOutcome::PassedAlone,
            _ if self.remedies().any(heals) => IncidentOutcome::Healed,
            _ => IncidentOutcome::Inconclusive,
        }
    }

    pub fn is_false_alarm(&self) -> bool {
        self.verdict == Some(Verdict::FalsePositive)
    }

    pub fn passed_by_itself(&self) -> bool {
        let was_touched = self
            .timeline
            .iter()
            .any(|moment| moment.stage == Stage::Deploy && moment.at > self.opened_at);
        self.state == State::Resolved && !was_touched && self.remedies().all(is_drain)
    }

    /// Whether the attempt counts in its remedy's record: it has run to its end, in a real incident.
    pub fn counts(&self, attempt: &Attempt) -> bool {
        use ActionOutcome::{Running, Verifying};
        attempt.outcome.was_run()
            && !matches!(attempt.outcome, Running | Verifying)
            && !self.is_false_alarm()
    }

    /// Whether the attempt worked.
    pub fn credits(&self, attempt: &Attempt) -> bool {
        let had_effect = attempt.outcome == ActionOutcome::Contained
            || attempt.outcome == ActionOutcome::Succeeded && !self.load_fell;
        had_effect && !self.had_no_need_of(attempt)
    }

    pub fn had_no_need_of(&self, attempt: &Attempt) -> bool {
        attempt.outcome == ActionOutcome::Rejected
            || self.is_false_alarm()
            || self.root_cause != attempt.service
            || !attempt.outcome.was_run() && self.passed_by_itself()
    }
}

fn is_drain(attempt: &Attempt) -> bool {
    attempt.action.row().disruption == Disruption::Reversible
}
