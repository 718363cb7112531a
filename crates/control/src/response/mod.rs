//! One open incident, from its diagnosis through its attempts.

mod acting;
mod advice;
mod diagnosis;
mod holding;
mod load;
mod losses;
mod preview;
mod proposal;
mod verify;

use std::time::Duration;

use jiff::Timestamp;
use sre_model::{
    Action, ActionOutcome, CauseKind, Consultation, Disruption, Fact, Hold, Incident, Next, Now,
    Occasion, Order, Outage, OutageId, Severity, Stage, State,
};

use self::diagnosis::Diagnosis;
use self::holding::Holding;
use self::load::LoadHistory;
use self::losses::Losses;
use self::proposal::Proposal;
use self::verify::{Progress, Verification};
use crate::facts::Facts;
use crate::guards::Turns;
use crate::hold_reason::{AlertWhen, HoldReason};
use crate::memory::Memory;
use crate::record::{self, Ending};
use crate::saved::Limits;
use crate::wait::Bout;

#[derive(Debug)]
enum Phase {
    Deciding,
    /// No decision before this time.
    Resting(Timestamp),
    Proposed(Proposal),
    Acting,
    Verifying(Verification),
}

/// What it needs of the others.
pub enum Move {
    Run(Order),
    Close(Ending),
}

#[derive(Debug)]
pub struct Response {
    pub incident: Incident,
    pub outage: Option<OutageId>,
    /// What people are yet to be told.
    pub news: Vec<(Occasion, Severity)>,
    phase: Phase,
    diagnosis: Diagnosis,
    holding: Holding,
    load: LoadHistory,
    losses: Losses,
    was_silenced: bool,
    is_planned: bool,
}

impl Response {
    fn new(incident: Incident, phase: Phase) -> Self {
        Self {
            was_silenced: false,
            is_planned: incident.cause.kind == CauseKind::Maintenance,
            incident,
            outage: None,
            news: Vec::new(),
            phase,
            diagnosis: Diagnosis::default(),
            holding: Holding::default(),
            load: LoadHistory::default(),
            losses: Losses::default(),
        }
    }

    pub fn open(
        id: u64,
        outage: &Outage,
        limits: &Limits,
        memory: (&Memory, bool),
        facts: &Facts,
    ) -> Self {
        let mut incident = record::open(id, outage, facts);
        Self {
            diagnosis: Diagnosis::begin(&mut incident, outage, &limits.starts, memory, facts),
            outage: Some(outage.id),
            ..Self::new(incident, Phase::Deciding)
        }
    }

    /// What an incident of this service would be like as it opens.
    pub fn blank(id: u64, root_cause: &str) -> Self {
        let incident = Incident {
            id,
            root_cause: root_cause.into(),
            ..Incident::default()
        };
        Self::new(incident, Phase::Deciding)
    }

    /// An action that was written down may or may not have run. It is never run again, only verified.
    pub fn resume(mut incident: Incident, now: Now) -> Self {
        incident.note(
            now.wall,
            Stage::Policy,
            "The daemon started again, and resumes this incident",
        );
        let was_silenced = incident.hold == Some(Hold::Silence);
        let phase = match incident.actions.last_mut() {
            Some(attempt)
                if matches!(
                    attempt.outcome,
                    ActionOutcome::Running | ActionOutcome::Verifying
                ) =>
            {
                if attempt.outcome == ActionOutcome::Running {
                    attempt.detail = Some("the daemon stopped while this ran".into());
                }
                (attempt.outcome, incident.state) = (ActionOutcome::Verifying, State::Verifying);
                Phase::Verifying(Verification::new(attempt, now))
            }
            Some(attempt) if attempt.outcome == ActionOutcome::Proposed => {
                // What held it is worked out again at the first tick.
                let answer = if attempt.approved {
                    "Approved"
                } else {
                    "Awaiting approval"
                };
                incident.status = format!("{answer}: the {}", attempt.in_words());
                incident.hold = None;
                Phase::Proposed(Proposal::default())
            }
            _ => Phase::Deciding,
        };
        Self {
            was_silenced,
            ..Self::new(incident, phase)
        }
    }

    /// Goes back to acting, if this is the attempt that was running as the daemon stopped.
    pub fn await_result(&mut self, order: &Order) -> bool {
        let attempt = self.incident.actions.last_mut().filter(|it| {
            let was_cut_short = it.outcome == ActionOutcome::Verifying && it.detail.is_some();
            was_cut_short && it.is(order) && it.service == order.target && !order.undo
        });
        let Some(attempt) = attempt else {
            return false;
        };
        (attempt.outcome, attempt.detail) = (ActionOutcome::Running, None);
        (self.incident.state, self.phase) = (State::Remediating, Phase::Acting);
        true
    }

    /// What it hands on, should the trouble that has just closed it come straight back.
    pub fn bout(&self) -> Bout {
        let (incident, waited) = (&self.incident, &self.diagnosis.waited);
        let span = |seconds: Option<f64>| {
            Duration::try_from_secs_f64(seconds.unwrap_or_default()).unwrap_or_default()
        };
        Bout {
            lasted: span(incident.doubted_seconds),
            lost: waited.lost_unopposed(),
            unpaged: (waited.earlier.unpaged + span(incident.seconds_open()))
                * u32::from(incident.paged_as.is_none()),
        }
    }

    pub fn carry_on(&mut self, earlier: u64, bout: Bout, now: Now) {
        self.diagnosis.waited.earlier = bout;
        let text = format!("The trouble of incident {earlier} is back, so its wait goes on");
        self.incident.note(now.wall, Stage::Policy, text);
    }

    pub fn wants_the_model(&self) -> bool {
        self.diagnosis.asking
    }

    /// Adds what it has under way.
    pub fn claim(&self, turns: &mut Turns, facts: &Facts) {
        turns.note_trial(&self.incident);
        let holds_the_turn = match (&self.phase, self.incident.actions.last()) {
            (Phase::Acting, Some(attempt)) => attempt.action.is_disruptive(),
            (Phase::Verifying(verification), _) => verification.holds_the_turn(facts),
            _ => return,
        };
        turns.busy.insert(self.incident.root_cause.clone());
        if holds_the_turn {
            turns.restarting = Some(self.incident.root_cause.clone());
        }
    }

    /// A remedy that may change the service itself is running, or being verified.
    pub fn is_changing(&self) -> bool {
        matches!(self.phase, Phase::Acting | Phase::Verifying(_))
            && (self.incident.actions.last())
                .is_some_and(|it| it.action.row().disruption > Disruption::Reversible)
    }

    /// The blame has moved within its outage.
    pub fn blame(&mut self, outage: &Outage, limits: &Limits, facts: &Facts) {
        self.withdraw_proposal();
        self.diagnosis
            .revise(&mut self.incident, outage, &limits.starts, facts);
    }

    pub fn deployed(&mut self, service: &str, now: Now) {
        let incident = &mut self.incident;
        if incident.affected.iter().any(|name| name == service) {
            incident.note(
                now.wall,
                Stage::Deploy,
                format!("{service} was changed or started by someone else"),
            );
        }
        if incident.root_cause == service {
            incident.after_deploy = true;
            self.diagnosis.waited.begin_anew(now);
        }
    }

    /// Services that fail together are one piece of news, which the first of them tells.
    pub fn leads_a_crowd(&self) -> bool {
        self.diagnosis.waited.in_crowd && self.incident.announced
    }

    /// Takes in a tick, and says if the incident is over. `crowd_is_told` is true if another leads one.
    pub fn observe(
        &mut self,
        limits: &mut Limits,
        (memory, crowd_is_told): (&Memory, bool),
        facts: &Facts,
    ) -> Option<Ending> {
        let name = self.incident.root_cause.clone();
        record::count_impact(&mut self.incident, facts);
        self.load.observe(&self.incident, facts);
        self.diagnosis.waited.lost = self.losses.count(&mut self.incident, facts);
        let in_crowd = facts
            .outage_of(&name)
            .is_some_and(|it| it.evidence.has(Fact::OthersFail));
        let is_silenced = self.follow_silence(limits, facts);
        let is_told = self.incident.announced || in_crowd && crowd_is_told;
        // A planned stop is no news, and neither is what it leaves behind as it ends.
        self.is_planned = facts.planned_cause_of(&name).is_some()
            || self.is_planned && !facts.is(&name, |it| it.harmed);
        if !is_told && facts.is_ours_to_tell(&self.incident) && !is_silenced && !self.is_planned {
            self.incident.announced = true;
            self.news.push((Occasion::Opened, Severity::Info));
        }
        if let Some(outage) = facts.outage_of(&name) {
            self.outage = Some(outage.id);
            record::absorb(&mut self.incident, outage);
            if !self.is_changing() {
                self.diagnosis
                    .weigh(&mut self.incident, outage, memory, facts);
            }
        }
        // The action's own result comes first, so that it is recorded truly.
        if matches!(self.phase, Phase::Acting) {
            return None;
        }
        if let Some(triggers) = self.outage.and_then(|id| facts.findings.accepted.get(&id)) {
            return Some(Ending::LevelAccepted(triggers.clone()));
        }
        if self
            .outage
            .is_some_and(|id| facts.findings.idle.contains(&id))
        {
            return Some(Ending::Idle);
        }
        if !facts.is_in_trouble(&name) {
            self.incident.load_fell = self.load.has_fallen();
            let now = facts
                .condition(&name)
                .filter(|it| it.requests > 0.0 && matches!(self.phase, Phase::Verifying(_)));
            if let Some((attempt, now)) = self.incident.actions.last_mut().zip(now) {
                attempt.errors_after = Some(now.errors / now.requests);
            }
            let promptly = !matches!(&self.phase, Phase::Verifying(it) if !it.was_prompt());
            return Some(Ending::Recovered { promptly });
        }
        self.verify(&name, limits, facts);
        None
    }

    /// A hold has said what comes next already.
    pub fn look_ahead(&mut self, facts: &Facts) {
        let (now, name) = (facts.now, &self.incident.root_cause);
        let last = self
            .incident
            .actions
            .last()
            .map(|it| it.in_words())
            .unwrap_or_default();
        let (left, what) = match &self.phase {
            Phase::Deciding if self.incident.next.is_some() => return,
            Phase::Deciding => (Duration::ZERO, "decide what to do".into()),
            Phase::Resting(until) => (
                sre_model::between(now.steady, *until),
                format!("try again to heal {name}"),
            ),
            Phase::Proposed(_) if self.incident.proposal().is_some_and(|it| it.approved) => (
                Duration::ZERO,
                format!("run the {last}, once nothing holds it"),
            ),
            Phase::Proposed(_) => (
                Duration::ZERO,
                format!("run the {last}, once a person approves it"),
            ),
            Phase::Acting => (
                Duration::ZERO,
                format!("verify the {last}, once it has run"),
            ),
            Phase::Verifying(it) => (
                it.left(name, facts),
                format!("judge whether the {last} helped"),
            ),
        };
        self.incident.next = Some(Next {
            at: now.wall + left,
            what,
        });
    }

    /// Whether its service is silenced. A silence's end goes into the timeline.
    fn follow_silence(&mut self, limits: &Limits, facts: &Facts) -> bool {
        let name = &self.incident.root_cause;
        let is_silenced = limits.holds.is_silenced(name, facts.rules, facts.now);
        if std::mem::replace(&mut self.was_silenced, is_silenced) && !is_silenced {
            let text = format!("The silence of {name} ended");
            self.incident.note(facts.now.wall, Stage::Policy, text);
        }
        is_silenced
    }

    fn verify(&mut self, name: &str, limits: &mut Limits, facts: &Facts) {
        let Phase::Verifying(verification) = &mut self.phase else {
            return;
        };
        let progress = verification.review(name, self.diagnosis.advice.cautious, facts);
        (self.incident.actions.last_mut().into_iter())
            .for_each(|it| it.errors_after = verification.errors_after());
        let (outcome, text) = match progress {
            Progress::Pending => return,
            Progress::Up(took) => {
                limits.starts.came_up(name, took);
                return limits.mitigations.hasten_trial(name);
            }
            Progress::Failed(why) => return self.fail(why.into(), true, limits, facts),
            Progress::Untested => (
                ActionOutcome::Inconclusive,
                format!("Too few requests came to tell whether {name} is well"),
            ),
            Progress::Contained => (
                ActionOutcome::Contained,
                format!("The other replicas carry {name}'s traffic"),
            ),
            Progress::Cured if verification.was_prompt() => {
                (ActionOutcome::Succeeded, format!("{name} is well again"))
            }
            Progress::Cured => (
                ActionOutcome::Inconclusive,
                format!("{name} is well again, but too late to credit the action"),
            ),
        };
        self.incident.conclude(outcome, None);
        self.incident.note(facts.now.wall, Stage::Verified, text);
        self.phase = Phase::Deciding;
    }

    fn fail(&mut self, why: String, ineffective: bool, limits: &mut Limits, facts: &Facts) {
        let now = facts.now;
        self.phase = Phase::Deciding;
        let Some(attempt) = self.incident.actions.last_mut() else {
            return;
        };
        if attempt.action.is_disruptive() {
            limits.starts.failed(&attempt.service, now);
        }
        // What is left under a limit is no longer the overload.
        if attempt.action.row().disruption == Disruption::Sheds {
            self.diagnosis.waited.begin_anew(now);
        }
        attempt.ineffective = ineffective;
        let order = Order {
            runbook: attempt.runbook.clone(),
            ..Order::new(attempt.action, &attempt.service)
        };
        if facts.rules.runbook(&order).is_some_and(|it| it.has_undo) {
            limits.undos.owe(self.incident.id, &order);
        }
        let text = format!("The {} failed: {why}", attempt.in_words());
        self.incident.note(now.wall, Stage::Action, text);
        self.incident.conclude(ActionOutcome::Failed, Some(why));
    }

    pub fn answered(&mut self, consultation: Consultation, facts: &Facts) {
        self.diagnosis.asking = false;
        self.diagnosis.advice = advice::weigh(&mut self.incident, consultation, facts);
        if self.diagnosis.advice.first == Some(Action::Alert)
            && matches!(self.phase, Phase::Deciding)
        {
            let why = "the model advises that a person looks at it";
            self.hold(&HoldReason::new(Hold::Model, AlertWhen::Now, why), facts);
        }
    }
}
