//! What goes in, and what comes out.

use std::time::Duration;

use sre_model::{
    Action, Case, Change, Consultation, Failure, Findings, Incident, KChange, Occasion, Order,
    Seen, ServiceSnapshot, Verdict,
};

use crate::rules::Rules;
use crate::saved::Saved;

#[derive(Debug)]
pub enum Input {
    Tick(Findings),
    Command(Command),
    Ended(Order, Result<(), Failure>),
    /// An earlier daemon's command for this order goes on. It comes before the first tick, and
    /// [`Input::Ended`] follows.
    StillRunning(Order),
    /// A balancer differs from what is in force, and this order would set it right.
    Lapsed(Order),
    Answered(u64, Consultation),
    /// The model's prose for a postmortem.
    Narrated(u64, String),
    Changed(Change),
    /// Of the target of an order that is about to run.
    Inspected(Box<ServiceSnapshot>),
    /// Where the threads of this incident's root cause are.
    Stacks(u64, String, Vec<sre_model::Stack>),
    /// What another host did about the cause of this incident.
    Cited(u64, sre_model::Cure),
    /// The daemon started it as part of its own start-up.
    Launched(String),
    /// The detector has forgotten the service, so nothing can prove its incident resolved.
    Unwatched(String),
    Reconfigured(Box<Rules>),
    /// The record of earlier actions may be lost. Until a person resumes, actions are only proposed.
    Distrust,
}

/// What a person can tell the daemon.
#[derive(Debug)]
pub enum Command {
    Approve(u64, Seen),
    Reject(u64, Seen),
    /// Makes this remedy, or this runbook, the proposal.
    Propose(u64, Action, Option<String>),
    Retry(u64),
    Correct {
        /// It serves when the incident is no longer in memory.
        stored: Box<Incident>,
        verdict: Option<Verdict>,
        root_cause: Option<String>,
    },
    Pause(bool),
    Silence {
        service: Option<String>,
        length: Duration,
        reason: String,
    },
    EndSilence(u64),
    Deployed(String),
    /// Gives a drained replica its traffic back.
    Undrain(String),
}

/// Those of one step come with every `Save` before any `Run`, and are to be stored together.
#[derive(Debug)]
pub enum Effect {
    Save(Box<Incident>),
    SaveState(Box<Saved>),
    Changed(Change),
    Retuned(KChange),
    /// A new line of an incident's timeline.
    Noted {
        incident: u64,
        root_cause: String,
        stage: sre_model::Stage,
        text: String,
    },
    Tell(Box<Incident>, Occasion, sre_model::Severity),
    /// An incident's root cause has shown this kind of cause for the first time.
    Diagnosed(u64, String, sre_model::CauseKind),
    Consult(Box<ModelQuestion>),
    Closed(Box<Incident>),
    /// Its result comes back as [`Input::Ended`]. No other order for its target comes before that.
    Run {
        order: Order,
        /// Set for an attempt, which must not run unless this step's changes are on disk.
        incident: Option<u64>,
    },
}

/// What the model is asked about.
#[derive(Debug)]
pub struct ModelQuestion {
    pub incident: Incident,
    /// The remedies that policy would consider on the root cause.
    pub possible: Vec<Action>,
    pub similar: Vec<Case>,
}
