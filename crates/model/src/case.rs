//! What closed incidents leave behind for later ones.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::{
    Action, ActionOutcome, CauseKind, Incident, IncidentOutcome, Proof, Purpose, Signal, State,
    Trigger, Verdict,
};

/// Coarser than a signal: whether a slow service shows first as latency or as
/// waiting requests is a matter of timing. The most telling comes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Symptom {
    Overload,
    Unreachable,
    Degraded,
    Errors,
    Slow,
    Rule,
    Warning,
}

impl Symptom {
    pub fn of(trigger: &Trigger) -> Option<Self> {
        match (trigger.signal, trigger.signal.row().purpose) {
            (Signal::Latency | Signal::Waiting, _) => Some(Self::Slow),
            (Signal::Errors | Signal::Rejected, _) => Some(Self::Errors),
            (Signal::Unreachable, _) => Some(Self::Unreachable),
            (Signal::Rule, _) => Some(Self::Rule),
            (_, Purpose::Harm) => Some(Self::Degraded),
            (_, Purpose::Warning) => Some(Self::Warning),
            (_, Purpose::Evidence) => None,
        }
    }
}

/// How a fault looks at one moment. The same pattern in the same service is the same fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Pattern {
    pub cause: CauseKind,
    pub symptom: Symptom,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Symptoms {
    /// Those of the service that the evidence blamed.
    pub own: BTreeSet<Symptom>,
    /// Those of every service.
    pub all: BTreeSet<(String, Symptom)>,
}

impl Symptoms {
    pub fn new(triggers: &[Trigger], culprit: &str, overloaded: bool) -> Self {
        let mut all: BTreeSet<_> = triggers
            .iter()
            .filter_map(|trigger| Some((trigger.service.clone(), Symptom::of(trigger)?)))
            .collect();
        if overloaded {
            all.insert((culprit.into(), Symptom::Overload));
        }
        let own = all
            .iter()
            .filter(|(service, _)| service == culprit)
            .map(|&(_, symptom)| symptom)
            .collect();
        Self { own, all }
    }

    /// A node that is seen only through its callers takes theirs.
    pub fn main(&self) -> Symptom {
        let anywhere = || self.all.iter().map(|&(_, symptom)| symptom).min();
        self.own
            .first()
            .copied()
            .or_else(anywhere)
            .unwrap_or(Symptom::Slow)
    }

    /// The share of symptoms that both have, from 0 to 1.
    pub fn likeness(&self, other: &Self) -> f64 {
        let shared = self.all.intersection(&other.all).count();
        shared as f64 / (self.all.len() + other.all.len() - shared).max(1) as f64
    }
}

/// A closed incident, cut down to what later ones need.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub id: u64,
    pub root_cause: String,
    pub symptoms: Symptoms,
    pub remedies: Vec<Tried>,
    pub resolved: bool,
    pub seconds_open: Option<f64>,
    pub verdict: Option<Verdict>,
    /// A person named another root cause than the evidence did.
    pub mistaken: bool,
    #[serde(default)]
    pub patterns: BTreeSet<Pattern>,
    pub closed_at: Option<Timestamp>,
    /// It passed by itself, after this many seconds of trouble that looked as if it needed a restart.
    pub passed_after: Option<f64>,
    #[serde(default)]
    pub is_retry: bool,
    #[serde(default)]
    pub outcome: IncidentOutcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tried {
    pub action: Action,
    pub service: String,
    pub worked: bool,
    /// It neither worked nor failed, so it teaches nothing.
    #[serde(default)]
    pub is_unproven: bool,
    pub proof: Option<Proof>,
}

impl Case {
    pub fn of(incident: &Incident) -> Self {
        let blamed = incident
            .suspects
            .first()
            .map_or(&incident.service, |suspect| &suspect.service);
        let counted = incident.remedies().filter(|it| incident.counts(it));
        let remedies = counted.map(|attempt| {
            let worked = incident.credits(attempt);
            Tried {
                action: attempt.action,
                service: attempt.service.clone(),
                worked,
                is_unproven: !worked && attempt.outcome != ActionOutcome::Failed,
                proof: attempt.proof,
            }
        });
        Self {
            id: incident.id,
            root_cause: incident.root_cause.clone(),
            symptoms: Symptoms::new(&incident.triggers, blamed, incident.overloaded),
            remedies: remedies.collect(),
            resolved: incident.state == State::Resolved,
            seconds_open: incident.seconds_open(),
            verdict: incident.verdict,
            mistaken: incident.corrected && incident.root_cause != *blamed,
            patterns: incident.patterns.clone(),
            closed_at: incident.closed_at,
            passed_after: incident
                .doubted_seconds
                .filter(|_| incident.passed_by_itself()),
            is_retry: incident.retry_of.is_some(),
            outcome: incident.outcome(),
        }
    }

    /// When it opened and closed.
    pub fn span(&self) -> Option<(Timestamp, Timestamp)> {
        let open_for = std::time::Duration::try_from_secs_f64(self.seconds_open?).ok()?;
        Some((self.closed_at?.checked_sub(open_for).ok()?, self.closed_at?))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KChange {
    #[schema(value_type = String)]
    pub time: Timestamp,
    pub service: String,
    pub old_k: f64,
    pub k: f64,
    pub incident: u64,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RemedyRecord {
    pub service: String,
    pub action: Action,
    pub tried: u64,
    pub worked: u64,
}
