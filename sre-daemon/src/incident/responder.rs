//! Opens and closes incidents, and collects what the outside world must do for them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_core::{Event, Health, Monitor, Outage, OutageId, Trigger};

use super::verify::Verification;
use super::{ActionOutcome, DiagnosedBy, Incident, Stage, State, postmortem};
use crate::clock::{Now, between};
use crate::learn::{Case, Memory, tuning};
use crate::notify::Occasion;
use crate::remediate::policy::Advice;
use crate::remediate::{Ledger, Order, Scene};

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
    last_id: u64,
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

    pub fn step(&mut self, events: Vec<Event>, scene: Scene) {
        self.forget_old();
        self.track(scene);
        for event in events {
            match event {
                Event::Opened(outage) => self.outage_began(&outage, scene),
                Event::Recovered(outage) => self.outage_ended(outage, None, scene),
                Event::LevelAccepted { outage, triggers } => {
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

    pub(super) fn open(&mut self, outage: &Outage, scene: Scene) {
        let Some(culprit) = outage
            .suspects
            .first()
            .map(|suspect| suspect.service.clone())
        else {
            return;
        };
        let now = scene.now;
        self.last_id += 1;
        let first_sign = outage
            .members
            .iter()
            .filter_map(|member| self.bad_since.get(member))
            .min();
        let mut incident = Incident {
            id: self.last_id,
            service: culprit.clone(),
            root_cause: culprit,
            state: State::Diagnosing,
            opened_at: now.wall,
            closed_at: None,
            detect_seconds: first_sign.map(|&at| now.since(at).as_secs_f64()),
            diagnosed_by: DiagnosedBy::Evidence,
            status: "Diagnosing".into(),
            affected: outage.members.clone(),
            triggers: outage.triggers.clone(),
            suspects: outage.suspects.clone(),
            overloaded: outage.overloaded,
            host_cause: outage.host_cause.clone(),
            after_deploy: false,
            model: None,
            similar_cases: Vec::new(),
            actions: Vec::new(),
            timeline: Vec::new(),
            impact: BTreeMap::new(),
            load_fell: false,
            verdict: None,
            corrected: false,
            announced: false,
            narrative: None,
            postmortem: None,
        };
        self.name_deploy(&mut incident, scene);
        incident.note(
            now.wall,
            Stage::Detected,
            format!("Detected: {}", postmortem::describe_first(&outage.triggers)),
        );
        let mut active = Active::new(outage.id, Phase::Diagnosing, self.load_on(&incident), now);
        self.diagnose(&mut incident, &mut active, outage, scene);
        self.effects.push(Effect::Save(incident.id));
        self.active.insert(incident.id, active);
        self.incidents.insert(incident.id, incident);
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

    /// Blame may leave an incident's root cause and come back as a new outage. The incident goes
    /// with it, or the old outage's end would pass for a cure and renew the attempts.
    fn outage_began(&mut self, outage: &Outage, scene: Scene) {
        let culprit = outage.suspects.first().map(|suspect| &suspect.service);
        let open = self.active.iter_mut().filter(|(id, active)| {
            !active.recovered && self.incidents.get(id).map(|open| &open.root_cause) == culprit
        });
        let given_up = (self.standing.lingering.iter_mut())
            .filter(|lingering| Some(&lingering.root_cause) == culprit)
            .filter_map(|lingering| lingering.outage.as_mut());
        let mut unhealed = open.map(|(_, active)| &mut active.outage).chain(given_up);
        let Some(followed) = unhealed.next() else {
            return self.open(outage, scene);
        };
        let left = std::mem::replace(followed, outage.id);
        if let Some(left) = scene.monitor.outage(left) {
            self.open_if_unattended(&left, scene);
        }
    }

    pub(super) fn open_if_unattended(&mut self, outage: &Outage, scene: Scene) {
        let culprit = outage.suspects.first().map(|suspect| &suspect.service);
        let given_up = self.standing.lingering.iter().any(|lingering| {
            lingering.outage == Some(outage.id) && Some(&lingering.root_cause) == culprit
        });
        if !given_up && self.active.values().all(|it| it.outage != outage.id) {
            self.open(outage, scene);
        }
    }

    fn outage_ended(&mut self, outage: OutageId, new_level: Option<&[Trigger]>, scene: Scene) {
        let open = self
            .active
            .iter()
            .find(|(_, active)| active.outage == outage)
            .map(|(&id, _)| id);
        let Some(id) = open else {
            return self.lingering_ended(outage, new_level.is_some(), scene);
        };
        self.with_open(id, |this, incident, active| match new_level {
            None if scene.monitor.health(&incident.root_cause) == Health::Failing => {
                let text = format!("{} still fails, in another outage", incident.root_cause);
                this.close(incident, Ending::Unwatched(text), scene);
            }
            None => active.recovered = true,
            Some(triggers) => {
                let text = format!(
                    "a lasting new level is now the baseline: {}",
                    postmortem::describe_first(triggers)
                );
                this.close(incident, Ending::LevelAccepted(text), scene);
            }
        });
    }

    pub(super) fn close(&mut self, incident: &mut Incident, ending: Ending, scene: Scene) {
        let now = scene.now.wall;
        let healed = matches!(ending, Ending::Recovered);
        for attempt in &mut incident.actions {
            attempt.outcome = match attempt.outcome {
                ActionOutcome::Proposed => ActionOutcome::Skipped,
                ActionOutcome::Running | ActionOutcome::Verifying if healed => {
                    ActionOutcome::Succeeded
                }
                ActionOutcome::Running | ActionOutcome::Verifying => ActionOutcome::Failed,
                settled => settled,
            };
        }
        let seconds = between(incident.opened_at, now).as_secs_f64();
        (incident.state, incident.status) = match &ending {
            Ending::Recovered => {
                let how = match incident.remedies().last() {
                    Some(last) => {
                        format!("following a {} of {}", last.action.in_words(), last.service)
                    }
                    None => "with no action of the daemon's".into(),
                };
                (
                    State::Resolved,
                    format!("Resolved after {seconds:.1} s, {how}"),
                )
            }
            Ending::LevelAccepted(why) | Ending::GaveUp(why) | Ending::Unwatched(why) => {
                (State::Unresolved, format!("Unresolved: {why}"))
            }
        };
        if healed {
            incident.note(now, Stage::Verified, "Two healthy evaluations in a row");
        }
        incident.closed_at = Some(now);
        incident.note(now, Stage::Closed, incident.status.clone());
        if !matches!(ending, Ending::Unwatched(_)) {
            incident.verdict =
                tuning::verdict(incident, matches!(ending, Ending::LevelAccepted(_)));
        }
        incident.postmortem = Some(postmortem::write(incident));
        self.memory.keep(Case::of(incident));
        if let Some(verdict) = &incident.verdict {
            let reason = crate::name_of(verdict).replace('_', " ");
            self.effects.push(Effect::Retune {
                service: incident.root_cause.clone(),
                incident: incident.id,
                reason,
            });
        }
        if incident.announced {
            let fault_remains = matches!(ending, Ending::GaveUp(_));
            self.effects.push(Effect::Tell(
                incident.id,
                if fault_remains {
                    Occasion::GaveUp
                } else {
                    Occasion::Closed
                },
            ));
        }
        self.effects.push(Effect::Closed(incident.id));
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

pub(super) enum Ending {
    Recovered,
    LevelAccepted(String),
    GaveUp(String),
    /// The detector no longer follows its outage.
    Unwatched(String),
}

impl Active {
    fn new(outage: OutageId, phase: Phase, load: f64, now: Now) -> Self {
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
