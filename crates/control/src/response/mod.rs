//! One open incident, from its diagnosis through its attempts.

mod advice;
mod diagnosis;
mod holding;
mod load;
mod proposal;
mod verify;

use std::time::Duration;

use jiff::Timestamp;
use sre_model::{
    Action, ActionOutcome, Consultation, DiagnosedBy, Failure, Hold, Incident, Mode, Now, Occasion,
    Order, Outage, OutageId, Proof, Seen, Stage, State,
};

use self::diagnosis::Diagnosis;
use self::holding::Holding;
use self::load::LoadHistory;
use self::proposal::{Fate, Proposal};
use self::verify::{Progress, Verification};
use crate::facts::Facts;
use crate::memory::Memory;
use crate::plan::{Plan, Planner, Turns};
use crate::reason::Reason;
use crate::record::{self, Ending};
use crate::refused::Refused;
use crate::saved::Limits;
use crate::words;

/// The pause after the last check declined an action, as for a unit that is starting.
const AFTER_DECLINE: Duration = Duration::from_secs(10);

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
    pub news: Vec<Occasion>,
    phase: Phase,
    diagnosis: Diagnosis,
    holding: Holding,
    load: LoadHistory,
}

impl Response {
    fn new(incident: Incident, phase: Phase) -> Self {
        Self {
            incident,
            outage: None,
            news: Vec::new(),
            phase,
            diagnosis: Diagnosis::default(),
            holding: Holding::default(),
            load: LoadHistory::default(),
        }
    }

    pub fn open(id: u64, outage: &Outage, limits: &Limits, memory: &Memory, facts: &Facts) -> Self {
        let mut incident = record::open(id, outage, facts);
        Self {
            diagnosis: Diagnosis::begin(&mut incident, outage, &limits.starts, memory, facts),
            outage: Some(outage.id),
            ..Self::new(incident, Phase::Deciding)
        }
    }

    /// An action that was written down may or may not have run. It is never run again, only verified.
    pub fn resume(mut incident: Incident, now: Now) -> Self {
        incident.note(
            now.wall,
            Stage::Policy,
            "The daemon started again, and resumes this incident",
        );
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
                Phase::Verifying(Verification::new(attempt.action, now))
            }
            Some(attempt) if attempt.outcome == ActionOutcome::Proposed => {
                Phase::Proposed(Proposal::default())
            }
            _ => Phase::Deciding,
        };
        Self::new(incident, phase)
    }

    pub fn wants_the_model(&self) -> bool {
        self.diagnosis.asking
    }

    /// Adds what it has under way.
    pub fn claim(&self, turns: &mut Turns, facts: &Facts) {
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
                format!("{service} was started by someone else"),
            );
        }
        if incident.root_cause == service {
            incident.after_deploy = true;
            self.diagnosis.doubt(now);
        }
    }

    /// Takes in a tick, and says if the incident is over.
    pub fn observe(
        &mut self,
        limits: &mut Limits,
        memory: &Memory,
        facts: &Facts,
    ) -> Option<Ending> {
        let name = self.incident.root_cause.clone();
        record::count_impact(&mut self.incident, facts);
        self.load.observe(&self.incident, facts);
        if !self.incident.announced && !limits.holds.is_silenced(&name, facts.rules, facts.now) {
            self.incident.announced = true;
            self.news.push(Occasion::Opened);
        }
        if let Some(outage) = facts.outage_of(&name) {
            self.outage = Some(outage.id);
            record::absorb(&mut self.incident, outage);
            if !matches!(self.phase, Phase::Acting | Phase::Verifying(_)) {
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
        if !facts.is_in_trouble(&name) {
            self.incident.load_fell = self.load.has_fallen();
            let promptly = !matches!(&self.phase, Phase::Verifying(it) if !it.was_prompt());
            return Some(Ending::Recovered { promptly });
        }
        self.verify(&name, limits, facts);
        None
    }

    fn verify(&mut self, name: &str, limits: &mut Limits, facts: &Facts) {
        let Phase::Verifying(verification) = &mut self.phase else {
            return;
        };
        let (outcome, text) = match verification.review(name, self.diagnosis.advice.cautious, facts)
        {
            Progress::Pending => return,
            Progress::Up => return limits.mitigations.hasten_trial(name),
            Progress::Failed(setback) => {
                return self.fail(setback.to_string(), true, limits, facts.now);
            }
            Progress::Contained => (
                ActionOutcome::Contained,
                format!("The other replicas carry {name}'s traffic"),
            ),
            Progress::Cured if verification.was_prompt() => {
                (ActionOutcome::Succeeded, format!("{name} is well again"))
            }
            Progress::Cured => (
                ActionOutcome::Inconclusive,
                format!("{name} is well again, after a while"),
            ),
        };
        self.incident.conclude(outcome, None);
        self.incident.note(facts.now.wall, Stage::Verified, text);
        self.phase = Phase::Deciding;
    }

    fn fail(&mut self, why: String, ineffective: bool, limits: &mut Limits, now: Now) {
        self.phase = Phase::Deciding;
        let Some(attempt) = self.incident.actions.last_mut() else {
            return;
        };
        if attempt.action.is_disruptive() {
            limits.starts.failed(&attempt.service, now);
        }
        attempt.ineffective = ineffective;
        let text = format!(
            "The {} of {} failed: {why}",
            attempt.action.in_words(),
            attempt.service
        );
        self.incident.note(now.wall, Stage::Action, text);
        self.incident.conclude(ActionOutcome::Failed, Some(why));
    }

    pub fn planner<'a>(
        &'a self,
        limits: &'a Limits,
        turns: &'a Turns,
        facts: &'a Facts,
    ) -> Planner<'a> {
        let is_approved = matches!(&self.phase, Phase::Proposed(it) if it.approved);
        Planner {
            facts,
            limits,
            turns,
            incident: &self.incident,
            recalled: &self.diagnosis.recalled,
            advised: self.diagnosis.advice.first,
            approved: self
                .incident
                .proposal()
                .filter(|_| is_approved)
                .map(|it| it.action),
            undoubted: self.diagnosis.undoubted(facts.now),
        }
    }

    pub fn decide(&mut self, limits: &Limits, turns: &Turns, facts: &Facts) -> Option<Move> {
        let now = facts.now;
        match self.phase {
            Phase::Resting(until) if now.steady >= until => self.phase = Phase::Deciding,
            Phase::Deciding | Phase::Proposed(_) => {}
            _ => return None,
        }
        let mut plan = self.planner(limits, turns, facts).next();
        if matches!(plan, Plan::Act(..)) && self.diagnosis.advice.not_before > Some(now.steady) {
            plan = Plan::Hold(Reason::ModelUnsure(facts.rules.policy.verify));
        }
        if let Phase::Proposed(proposal) = &mut self.phase {
            match (proposal.review(&mut self.incident, &plan, facts), &plan) {
                (Fate::Runs, Plan::Act(order, proof)) => {
                    self.incident.conclude(ActionOutcome::Running, None);
                    return Some(self.act(order.clone(), *proof, now));
                }
                (Fate::Lapses, _) => self.withdraw_proposal(),
                _ => return None,
            }
        }
        match plan {
            Plan::Act(order, proof) => self.propose(order, proof, limits, facts),
            Plan::GiveUp(defeat) => Some(Move::Close(Ending::GaveUp(defeat))),
            Plan::Hold(reason) => {
                self.hold(&reason, facts);
                None
            }
        }
    }

    fn withdraw_proposal(&mut self) {
        if matches!(self.phase, Phase::Proposed(_)) {
            (self.incident).conclude(
                ActionOutcome::Skipped,
                Some("no longer the next step".into()),
            );
            self.phase = Phase::Deciding;
        }
    }

    fn hold(&mut self, reason: &Reason, facts: &Facts) {
        let tells = self.holding.explain(&mut self.incident, reason, facts);
        self.incident.state = if self.diagnosis.asking {
            State::Diagnosing
        } else {
            State::Watching
        };
        // The notice of the opening, if it has yet to go out, will say it.
        if tells && self.incident.announced && !self.news.contains(&Occasion::Opened) {
            self.news.push(Occasion::Alert);
        }
    }

    fn propose(
        &mut self,
        order: Order,
        proof: Proof,
        limits: &Limits,
        facts: &Facts,
    ) -> Option<Move> {
        let (incident, now, action) = (&mut self.incident, facts.now, order.action);
        // A limit touches the gateway as well as the overloaded service, and the stricter mode holds.
        let touched = [&incident.root_cause, &order.target];
        let modes = touched
            .iter()
            .filter_map(|&name| Some(facts.rules.services.get(name)?.mode));
        let mode = modes
            .chain(limits.holds.distrusted.then_some(Mode::Approve))
            .min()?;
        if proof == Proof::Precedent {
            incident.diagnosed_by = DiagnosedBy::Memory;
        }
        match mode {
            Mode::Observe => {
                if incident.count(action, &incident.root_cause, ActionOutcome::WouldRun) == 0 {
                    incident
                        .attempt(now.wall, action, ActionOutcome::WouldRun)
                        .proof = Some(proof);
                }
                self.hold(&Reason::Observing(order), facts);
                None
            }
            Mode::Approve => {
                incident
                    .attempt(now.wall, action, ActionOutcome::Proposed)
                    .proof = Some(proof);
                let status = format!("Awaiting approval to {order}");
                incident.enter(now.wall, State::AwaitingApproval, Stage::Policy, status);
                incident.hold = None;
                self.news.push(Occasion::Approval);
                self.phase = Phase::Proposed(Proposal::default());
                None
            }
            Mode::Auto => {
                // A declined action that is tried again stays one line in the record.
                (incident.actions)
                    .retain(|it| (it.action, it.outcome) != (action, ActionOutcome::Skipped));
                incident
                    .attempt(now.wall, action, ActionOutcome::Running)
                    .proof = Some(proof);
                Some(self.act(order, proof, now))
            }
        }
    }

    /// The attempt is in the record already.
    fn act(&mut self, order: Order, proof: Proof, now: Now) -> Move {
        let incident = &mut self.incident;
        let status = format!(
            "Attempt {}: {order}, since {}",
            incident.remedies().count(),
            words::proof(proof)
        );
        if self.holding.has_named(Hold::Declined) {
            (incident.state, incident.status) = (State::Remediating, status);
        } else {
            incident.enter(now.wall, State::Remediating, Stage::Action, status);
        }
        (incident.hold, self.phase) = (None, Phase::Acting);
        Move::Run(order)
    }

    pub fn attempt_ended(
        &mut self,
        order: &Order,
        result: Result<(), Failure>,
        limits: &mut Limits,
        facts: &Facts,
    ) {
        let now = facts.now;
        if !matches!(result, Err(Failure::Declined(_))) {
            self.holding = Holding::default();
        }
        match result {
            Ok(()) => {
                self.incident.conclude(ActionOutcome::Verifying, None);
                let status = format!("Done: {order}. Verifying");
                self.incident
                    .enter(now.wall, State::Verifying, Stage::Action, status);
                self.phase = Phase::Verifying(Verification::new(order.action, now));
            }
            Err(Failure::Failed(why)) => self.fail(why, false, limits, now),
            Err(Failure::Declined(why)) => {
                self.incident
                    .conclude(ActionOutcome::Skipped, Some(why.clone()));
                self.hold(&Reason::Declined(why), facts);
                self.phase = Phase::Resting(now.steady + AFTER_DECLINE);
            }
        }
    }

    pub fn answered(&mut self, consultation: Consultation, facts: &Facts) {
        self.diagnosis.asking = false;
        self.diagnosis.advice = advice::weigh(&mut self.incident, consultation, facts);
        if self.diagnosis.advice.first == Some(Action::Alert)
            && matches!(self.phase, Phase::Deciding)
        {
            self.hold(&Reason::ModelWantsPerson, facts);
        }
    }

    pub fn answer_proposal(
        &mut self,
        seen: &Seen,
        approves: bool,
        now: Now,
    ) -> Result<(), Refused> {
        let Phase::Proposed(proposal) = &mut self.phase else {
            return Err(Refused::NoProposal(self.incident.id));
        };
        proposal.answer(&mut self.incident, seen, approves, now)?;
        if !approves {
            self.phase = Phase::Deciding;
        }
        Ok(())
    }
}
