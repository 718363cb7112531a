//! Holds the incidents from tick to tick, and collects what the outside world must do for them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_detect::{Monitor, Transition};
use sre_model::{ActionOutcome, Case, Incident, Now, OutageId, Stage, State, Trigger};

use super::verify::Verification;
use crate::executors::policy::Advice;
use crate::executors::{Ledger, Order, Scene};
use crate::learn::Memory;
use crate::notices::Occasion;

/// Closed incidents that stay in memory, so that they show even while the disk is full.
const KEPT_CLOSED: usize = 50;

#[derive(Debug)]
pub enum Effect {
    /// The incident changed. Always stored before any `Run` of the same step.
    Save(u64),
    SaveStanding,
    Consult(u64),
    Closed(u64),
    Deployed(String),
    /// An attempt of an incident's, or else upkeep of a mitigation.
    Run {
        incident: Option<u64>,
        order: Order,
    },
    Tell(u64, Occasion),
    /// The verdicts on this service changed.
    Retune {
        service: String,
        incident: u64,
        reason: String,
    },
}

pub(super) enum Phase {
    Diagnosing,
    Deciding,
    /// No decision before this time.
    Resting(Timestamp),
    /// An approved action runs as soon as the evidence shows that it is still needed.
    Proposed {
        order: Order,
        approved: bool,
    },
    Acting,
    Verifying(Verification),
}

/// The part of an open incident that is not stored.
pub(super) struct Active {
    pub outage: OutageId,
    /// The last time that the evidence was clear, in steady time.
    pub sure_at: Timestamp,
    pub phase: Phase,
    pub advice: Advice,
    /// The diagnosis was unsure, so each action gets twice as long to work.
    pub cautious: bool,
    /// Requests a second at the busiest affected service: at the opening, and lately.
    pub load: (f64, f64),
    /// The host's trouble, and when it last explained the fault.
    pub host_cause: Option<(String, Timestamp)>,
    /// The evidence is from before a deploy or the daemon's start, and no trouble has shown since.
    pub stale: bool,
    /// The outage ended while an action was still running.
    pub recovered: bool,
}

/// An unresolved incident whose fault is still there. It keeps the same fault from opening another.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lingering {
    pub incident: u64,
    pub root_cause: String,
    pub triggers: Vec<Trigger>,
    #[serde(skip)]
    pub outage: Option<OutageId>,
}

/// What outlasts incidents and restarts.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub ledger: Ledger,
    pub lingering: Vec<Lingering>,
}

#[derive(Default)]
pub struct Responder {
    pub standing: Standing,
    pub memory: Memory,
    /// The open ones, those that linger, and the latest closed.
    pub incidents: BTreeMap<u64, Incident>,
    pub(super) active: BTreeMap<u64, Active>,
    pub(super) effects: Vec<Effect>,
    /// When each service's present run of bad evaluations began.
    pub(super) bad_since: BTreeMap<String, Timestamp>,
    /// Each service's requests per tick: smoothed, and in the latest.
    pub(super) load: BTreeMap<String, (f64, f64)>,
    pub(super) last_id: u64,
}

impl Responder {
    /// `incidents` are the open and the lingering ones.
    pub fn restore(
        mut standing: Standing,
        cases: Vec<Case>,
        incidents: Vec<Incident>,
        monitor: &mut Monitor,
        now: Now,
    ) -> Self {
        for lingering in &mut standing.lingering {
            lingering.outage = Some(monitor.resume(&lingering.triggers, &lingering.root_cause));
        }
        let ids = cases
            .iter()
            .map(|case| case.id)
            .chain(incidents.iter().map(|incident| incident.id));
        let mut responder = Self {
            standing,
            last_id: ids.max().unwrap_or(0),
            ..Self::default()
        };
        cases
            .into_iter()
            .for_each(|case| responder.memory.keep(case));
        for mut incident in incidents {
            if incident.closed_at.is_none() {
                let outage = monitor.resume(&incident.triggers, &incident.root_cause);
                let phase = resumed_phase(&mut incident, now);
                responder.active.insert(
                    incident.id,
                    Active {
                        stale: true,
                        ..Active::new(outage, phase, 0.0, now)
                    },
                );
                responder.effects.push(Effect::Save(incident.id));
            }
            responder.incidents.insert(incident.id, incident);
        }
        responder
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn open_incidents(&self) -> impl Iterator<Item = &Incident> {
        self.active
            .keys()
            .rev()
            .filter_map(|id| self.incidents.get(id))
    }

    pub fn step(&mut self, events: Vec<Transition>, scene: Scene) {
        self.forget_old();
        self.track(scene);
        for event in events {
            match event {
                Transition::Opened(outage) => self.outage_began(&outage, scene),
                Transition::Recovered(outage) => self.outage_ended(outage, None, scene),
                Transition::LevelAccepted { outage, triggers } => {
                    self.outage_ended(outage, Some(&triggers), scene)
                }
            }
        }
        for id in self.active.keys().copied().collect::<Vec<_>>() {
            self.advance(id, scene);
        }
        self.review_lingering(scene);
        self.review_mitigations(scene);
    }

    /// The smoothed load lags after a restart, and the latest may be a lull, so the higher one counts.
    pub(super) fn load_on(&self, incident: &Incident) -> f64 {
        incident
            .affected
            .iter()
            .filter_map(|service| self.load.get(service))
            .fold(0.0, |most, &(smoothed, latest)| {
                smoothed.max(latest).max(most)
            })
    }

    /// Lends out an open incident. It stays open unless `change` closes it.
    pub(super) fn with_open<T>(
        &mut self,
        id: u64,
        change: impl FnOnce(&mut Self, &mut Incident, &mut Active) -> T,
    ) -> Option<T> {
        let mut active = self.active.remove(&id)?;
        let mut incident = self.incidents.remove(&id)?;
        let before = (
            incident.timeline.len(),
            incident.state,
            incident.status.clone(),
        );
        let result = change(self, &mut incident, &mut active);
        if before
            != (
                incident.timeline.len(),
                incident.state,
                incident.status.clone(),
            )
        {
            self.effects.push(Effect::Save(id));
        }
        if incident.closed_at.is_none() {
            self.active.insert(id, active);
        }
        self.incidents.insert(id, incident);
        Some(result)
    }

    /// The services on which an action is running or being verified.
    pub(super) fn busy(&self) -> BTreeSet<String> {
        let acting = self
            .active
            .iter()
            .filter(|(_, active)| matches!(active.phase, Phase::Acting | Phase::Verifying(_)));
        acting
            .filter_map(|(id, _)| Some(self.incidents.get(id)?.remedies().last()?.service.clone()))
            .collect()
    }

    fn forget_old(&mut self) {
        let Some(&oldest_kept) = self.incidents.keys().nth_back(KEPT_CLOSED) else {
            return;
        };
        let (active, lingering) = (&self.active, &self.standing.lingering);
        self.incidents.retain(|id, _| {
            *id > oldest_kept
                || active.contains_key(id)
                || lingering.iter().any(|kept| kept.incident == *id)
        });
    }
}

impl Active {
    pub fn new(outage: OutageId, phase: Phase, load: f64, now: Now) -> Self {
        Self {
            outage,
            sure_at: now.steady,
            phase,
            advice: Advice::default(),
            cautious: false,
            load: (load, load),
            host_cause: None,
            stale: false,
            recovered: false,
        }
    }
}

/// An action that was written down may or may not have run. It is never run again, only verified.
fn resumed_phase(incident: &mut Incident, now: Now) -> Phase {
    incident.note(
        now.wall,
        Stage::Policy,
        "The daemon started again, and resumes this incident",
    );
    match incident.actions.last_mut() {
        Some(attempt)
            if matches!(
                attempt.outcome,
                ActionOutcome::Running | ActionOutcome::Verifying
            ) =>
        {
            if attempt.outcome == ActionOutcome::Running {
                attempt.detail = Some("the daemon stopped while this ran".into());
            }
            attempt.outcome = ActionOutcome::Verifying;
            incident.state = State::Verifying;
            Phase::Verifying(Verification::new(now))
        }
        // The detector needs a few fresh evaluations before anything is decided.
        _ => Phase::Resting(now.steady + std::time::Duration::from_secs(3)),
    }
}
