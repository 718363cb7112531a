//! One open incident, from its diagnosis through its attempts.

use std::time::Duration;

use jiff::Timestamp;
use sre_model::{
    Action, ActionOutcome, Consultation, DiagnosedBy, Disruption, Failure, Hold, Incident, Mode,
    Now, Occasion, Order, Outage, OutageId, Pattern, Proof, Seen, Stage, State,
};

use crate::advice::{self, Advice};
use crate::facts::Facts;
use crate::io::Refused;
use crate::load::LoadHistory;
use crate::memory::{Memory, Recollection};
use crate::plan::{Plan, Planner, Turns};
use crate::reason::{Reason, Urgency};
use crate::record::{self, Ending};
use crate::saved::Limits;
use crate::verify::{Progress, Verification};
use crate::{proof, words};

/// The pause after the last check declined an action, as for a unit that is starting.
const AFTER_DECLINE: Duration = Duration::from_secs(10);

#[derive(Debug)]
enum Phase {
    Deciding,
    /// No decision before this time.
    Resting(Timestamp),
    /// An approved action runs as soon as the evidence shows that it is still needed.
    Proposed {
        approved: bool,
        opposed_since: Option<Timestamp>,
    },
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
    /// The model has been asked, and has not answered.
    pub asking: bool,
    phase: Phase,
    advice: Advice,
    recalled: (Option<Pattern>, Recollection),
    /// The last time that anything spoke against a restart.
    doubted_at: Option<Timestamp>,
    held_since: Timestamp,
    /// The holds that the timeline has named since the last action.
    named: Vec<Hold>,
    load: LoadHistory,
}

impl Response {
    fn new(incident: Incident, phase: Phase, now: Now) -> Self {
        Self {
            incident,
            outage: None,
            news: Vec::new(),
            asking: false,
            phase,
            advice: Advice::default(),
            recalled: Default::default(),
            doubted_at: None,
            held_since: now.steady,
            named: Vec::new(),
            load: LoadHistory::default(),
        }
    }

    pub fn open(id: u64, outage: &Outage, limits: &Limits, memory: &Memory, facts: &Facts) -> Self {
        let mut response = Self::new(record::open(id, outage, facts), Phase::Deciding, facts.now);
        response.outage = Some(outage.id);
        response.name_deploy(limits, facts);
        response.recall(outage, memory, facts);
        let supported = outage.suspects.iter().any(|suspect| suspect.supported);
        let incident = &mut response.incident;
        if let Some(action) = response.recalled.1.worked.filter(|_| supported) {
            let why = format!("{} worked on the same fault before", action.name());
            record::diagnosed(incident, DiagnosedBy::Memory, &why, facts);
        } else if facts.rules.has_model {
            response.asking = true;
        } else {
            let why = incident.cause.summary.clone();
            record::diagnosed(incident, DiagnosedBy::Evidence, &why, facts);
        }
        response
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
            Some(attempt) if attempt.outcome == ActionOutcome::Proposed => Phase::Proposed {
                approved: false,
                opposed_since: None,
            },
            _ => Phase::Deciding,
        };
        Self::new(incident, phase, now)
    }

    pub fn is_acting(&self) -> bool {
        matches!(self.phase, Phase::Acting)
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
        let incident = &mut self.incident;
        (incident.root_cause, incident.after_deploy) = (outage.culprit().into(), false);
        (incident.patterns, incident.doubted_seconds) = Default::default();
        record::describe(incident, outage);
        let text = format!(
            "The evidence now names {}: {}",
            incident.root_cause, incident.cause.summary
        );
        incident.note(facts.now.wall, Stage::Diagnosed, text);
        (self.recalled, self.advice, self.doubted_at) = Default::default();
        self.name_deploy(limits, facts);
    }

    fn name_deploy(&mut self, limits: &Limits, facts: &Facts) {
        let incident = &mut self.incident;
        if let Some(age) = limits.starts.recent_deploy(&incident.root_cause, facts) {
            incident.after_deploy = true;
            let text = format!(
                "{} was deployed {} s earlier",
                incident.root_cause,
                age.as_secs()
            );
            incident.note(incident.opened_at, Stage::Deploy, text);
        }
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
            (incident.after_deploy, self.doubted_at) = (true, Some(now.steady));
        }
    }

    fn recall(&mut self, outage: &Outage, memory: &Memory, facts: &Facts) {
        let pattern = record::pattern(outage);
        if facts.rules.learning && self.recalled.0 != Some(pattern) {
            self.recalled = (
                Some(pattern),
                memory.recall(&self.incident, pattern, facts.now),
            );
            if self.incident.similar_cases.is_empty() {
                self.incident
                    .similar_cases
                    .clone_from(&self.recalled.1.similar);
            }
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
            self.weigh_evidence(outage, memory, facts);
        }
        // The action's own result comes first, so that it is recorded truly.
        if self.is_acting() {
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

    fn weigh_evidence(&mut self, outage: &Outage, memory: &Memory, facts: &Facts) {
        let (evidence, now) = (&outage.evidence, facts.now);
        self.outage = Some(outage.id);
        record::absorb(&mut self.incident, outage);
        if matches!(self.phase, Phase::Acting | Phase::Verifying(_)) {
            return;
        }
        let doubt = proof::doubt(Disruption::Restarts, evidence, facts.rules);
        if doubt.is_some_and(|doubt| doubt.refutes()) {
            self.doubted_at = Some(now.steady);
        } else if evidence.fresh && !evidence.condition.is_gone() {
            let lasted = evidence.lasted.min(self.undoubted(now)).as_secs_f64();
            self.incident.doubted_seconds =
                Some(lasted.max(self.incident.doubted_seconds.unwrap_or(0.0)));
        }
        if evidence.fresh {
            self.recall(outage, memory, facts);
            if self
                .incident
                .remedies()
                .all(|it| !it.action.is_disruptive())
            {
                record::describe(&mut self.incident, outage);
            }
        }
    }

    fn undoubted(&self, now: Now) -> Duration {
        self.doubted_at.map_or(Duration::MAX, |at| now.since(at))
    }

    fn verify(&mut self, name: &str, limits: &mut Limits, facts: &Facts) {
        let Phase::Verifying(verification) = &mut self.phase else {
            return;
        };
        let (outcome, text) = match verification.review(name, self.advice.cautious, facts) {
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
        let is_approved = matches!(self.phase, Phase::Proposed { approved: true, .. });
        Planner {
            facts,
            limits,
            turns,
            incident: &self.incident,
            recalled: &self.recalled.1,
            advised: self.advice.first,
            approved: self
                .incident
                .proposal()
                .filter(|_| is_approved)
                .map(|it| it.action),
            undoubted: self.undoubted(facts.now),
        }
    }

    pub fn decide(&mut self, limits: &Limits, turns: &Turns, facts: &Facts) -> Option<Move> {
        let now = facts.now;
        match self.phase {
            Phase::Resting(until) if now.steady >= until => self.phase = Phase::Deciding,
            Phase::Deciding | Phase::Proposed { .. } => {}
            _ => return None,
        }
        let mut plan = self.planner(limits, turns, facts).next();
        if matches!(plan, Plan::Act(..)) && self.advice.not_before > Some(now.steady) {
            plan = Plan::Hold(Reason::ModelUnsure(facts.rules.policy.verify));
        }
        if let Phase::Proposed {
            approved,
            opposed_since,
        } = &mut self.phase
        {
            let proposed = self.incident.proposal().map(|it| it.action);
            let stands = match &plan {
                Plan::Act(order, proof) if Some(order.action) == proposed && *approved => {
                    self.incident.conclude(ActionOutcome::Running, None);
                    return Some(self.act(order.clone(), *proof, now));
                }
                Plan::Act(order, _) => Some(order.action) == proposed,
                Plan::Hold(reason) => !reason.refutes() && *reason != Reason::NoRemedy,
                Plan::GiveUp(_) => false,
            };
            *opposed_since = (!stands).then(|| opposed_since.unwrap_or(now.steady));
            if let (Plan::Hold(reason), true) = (&plan, *approved) {
                let why = words::reason(reason, &self.incident.root_cause);
                (self.incident.status, self.incident.hold) =
                    (format!("Approved, and held: {why}"), Some(reason.hold()));
            }
            // A person must not be asked afresh for every waver in the evidence.
            if opposed_since.is_none_or(|since| now.since(since) < facts.rules.policy.verify) {
                return None;
            }
            self.withdraw_proposal();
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
        if matches!(self.phase, Phase::Proposed { .. }) {
            (self.incident).conclude(
                ActionOutcome::Skipped,
                Some("no longer the next step".into()),
            );
            self.phase = Phase::Deciding;
        }
    }

    /// Says why nothing is being done. People are told once for each kind of reason.
    fn hold(&mut self, reason: &Reason, facts: &Facts) {
        let (incident, now, hold) = (&mut self.incident, facts.now, reason.hold());
        if incident.hold.replace(hold) != Some(hold) {
            self.held_since = now.steady;
        }
        let was_told = incident.actions.iter().any(|it| it.hold == Some(hold));
        let needs_person = match reason.urgency() {
            Urgency::Never => false,
            Urgency::IfItLasts => {
                was_told || now.since(self.held_since) >= facts.rules.policy.patience
            }
            Urgency::Now => true,
        };
        incident.status = words::held(reason, &incident.root_cause, needs_person);
        incident.state = if self.asking {
            State::Diagnosing
        } else {
            State::Watching
        };
        let tells = needs_person && !was_told;
        if tells {
            let why = words::reason(reason, &incident.root_cause);
            let alert = incident.attempt(now.wall, Action::Alert, ActionOutcome::Done);
            (alert.detail, alert.hold) = (Some(why), Some(hold));
            // The notice of the opening, if it has yet to go out, will say it.
            if incident.announced && !self.news.contains(&Occasion::Opened) {
                self.news.push(Occasion::Alert);
            }
        }
        if tells || !self.named.contains(&hold) {
            self.named.push(hold);
            incident.note(now.wall, Stage::Policy, incident.status.clone());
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
                self.phase = Phase::Proposed {
                    approved: false,
                    opposed_since: None,
                };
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
        if self.named.contains(&Hold::Declined) {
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
            self.named.clear();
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
        self.asking = false;
        self.advice = advice::weigh(&mut self.incident, consultation, facts);
        if self.advice.first == Some(Action::Alert) && matches!(self.phase, Phase::Deciding) {
            self.hold(&Reason::ModelWantsPerson, facts);
        }
    }

    /// A proposal can be rejected for as long as it has not run.
    pub fn answer_proposal(
        &mut self,
        seen: &Seen,
        approves: bool,
        now: Now,
    ) -> Result<(), Refused> {
        let (incident, id) = (&self.incident, self.incident.id);
        let (Some(proposal), Phase::Proposed { approved, .. }) =
            (incident.proposal(), &mut self.phase)
        else {
            return Err(Refused::NoProposal(id));
        };
        if !seen.is(proposal) {
            return Err(Refused::OtherProposal(
                id,
                proposal.action,
                proposal.service.clone(),
            ));
        }
        if *approved && approves {
            return Err(Refused::NoProposal(id));
        }
        let verb = if approves { "approved" } else { "rejected" };
        let text = format!(
            "A person {verb} the {} of {}",
            proposal.action.in_words(),
            proposal.service
        );
        self.incident.note(now.wall, Stage::Operator, text);
        *approved = approves;
        if !approves {
            self.incident.conclude(ActionOutcome::Rejected, None);
            self.phase = Phase::Deciding;
        }
        Ok(())
    }
}
