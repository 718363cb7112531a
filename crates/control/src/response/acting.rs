//! From a plan to a hold, a proposal or an order.

use sre_model::constants::AFTER_DECLINE;
use sre_model::{
    Action, ActionOutcome, DiagnosedBy, Failure, Hold, Mode, Now, Occasion, Order, Proof, Seen,
    Stage, State,
};

use super::preview::{means, preview};
use super::proposal::{self, Proposal, ProposalState};
use super::verify::Verification;
use super::{Move, Phase, Response};
use crate::facts::Facts;
use crate::guards::Turns;
use crate::hold_reason::{AlertWhen, HoldReason};
use crate::paging;
use crate::plan::{Plan, Planner};
use crate::record::{self, Ending};
use crate::refused::Refused;
use crate::saved::Limits;
use crate::words;

impl Response {
    pub fn planner<'a>(
        &'a self,
        limits: &'a Limits,
        turns: &'a Turns,
        facts: &'a Facts,
    ) -> Planner<'a> {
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
                .filter(|it| it.approved && it.proof != Some(Proof::Asked))
                .map(|it| it.action),
            waited: &self.diagnosis.waited,
        }
    }

    pub fn decide(&mut self, limits: &Limits, turns: &Turns, facts: &Facts) -> Option<Move> {
        let now = facts.now;
        self.follow_silence(limits, facts);
        match self.phase {
            Phase::Resting(until) if now.steady >= until => self.phase = Phase::Deciding,
            Phase::Deciding | Phase::Proposed(_) => {}
            _ => return None,
        }
        let mut plan = self.planner(limits, turns, facts).next();
        // No proposal holds up what is proven and needs no approval.
        if matches!(&plan, Plan::Act(order, _) if self.mode_of(order, limits, facts) == Some(Mode::Auto))
        {
            self.withdraw_proposal();
        } else if let Some(asked) = self
            .incident
            .proposal()
            .filter(|it| it.proof == Some(Proof::Asked))
        {
            plan = self.planner(limits, turns, facts).on_request(asked);
        }
        // An approval is for the command that was shown, which a reload may have changed.
        if let (Plan::Act(order, _), Some(proposal)) = (&plan, self.incident.proposal())
            && proposal.is(order)
            && (proposal.preview.as_ref()).is_some_and(|it| it.command != means(order, facts).text)
        {
            self.withdraw_proposal();
            (self.incident).conclude(ActionOutcome::Skipped, Some("its command changed".into()));
            // What a person asked for may have no proof of its own, so the next tick plans anew.
            return None;
        }
        if let Phase::Proposed(proposal) = &mut self.phase {
            match (proposal.review(&mut self.incident, &plan, facts), &plan) {
                (ProposalState::Runs, Plan::Act(order, proof)) => {
                    self.incident.conclude(ActionOutcome::Running, None);
                    return Some(self.act(order.clone(), *proof, now));
                }
                (ProposalState::Lapses, _) => self.withdraw_proposal(),
                _ => return None,
            }
        }
        match plan {
            Plan::Act(order, proof) => self.propose(order, proof, limits, facts),
            Plan::GiveUp(why) => Some(Move::Close(Ending::GaveUp(why))),
            Plan::Hold(reason) => {
                self.hold(&reason, facts);
                None
            }
        }
    }

    pub(super) fn withdraw_proposal(&mut self) {
        if matches!(self.phase, Phase::Proposed(_)) {
            (self.incident).conclude(
                ActionOutcome::Skipped,
                Some("no longer the next step".into()),
            );
            self.phase = Phase::Deciding;
        }
    }

    pub(super) fn hold(&mut self, reason: &HoldReason, facts: &Facts) {
        let tells = self.holding.explain(&mut self.incident, reason, facts);
        self.incident.state = if self.diagnosis.asking {
            State::Diagnosing
        } else {
            State::Watching
        };
        let incident = &mut self.incident;
        let open_for = sre_model::between(incident.opened_at, facts.now.wall)
            + self.diagnosis.waited.earlier.unpaged;
        let pages =
            incident.paged_as.is_none() && paging::is_overdue(incident, open_for, reason, facts);
        if (tells || pages) && incident.announced {
            let severity = paging::ask_for_person(incident, pages);
            // The notice of the opening, if it has yet to go out, will say it.
            match self.news.iter_mut().find(|it| it.0 == Occasion::Opened) {
                Some(opening) => opening.1 = opening.1.max(severity),
                None => self.news.push((Occasion::Alert, severity)),
            }
        }
    }

    /// A limit touches the gateway as well as the overloaded service, and the stricter mode holds.
    fn mode_of(&self, order: &Order, limits: &Limits, facts: &Facts) -> Option<Mode> {
        let touched = [&self.incident.root_cause, &order.target].into_iter();
        let modes =
            touched.filter_map(|name| Some(facts.rules.services.get(name)?.mode_of(order.action)));
        let is_gone = facts
            .outage_of(&order.target)
            .is_some_and(|it| it.evidence.is_gone());
        let is_cut_off = facts
            .findings
            .fleet
            .groups
            .get(&order.target)
            .is_some_and(|it| it.is_cut_off);
        let needs_person =
            limits.holds.distrusted || is_cut_off && order.action.is_disruptive() && !is_gone;
        modes.chain(needs_person.then_some(Mode::Approve)).min()
    }

    fn write_down(&mut self, order: &Order, outcome: ActionOutcome, proof: Proof, facts: &Facts) {
        let preview = preview(
            &self.incident,
            order,
            proof,
            &self.diagnosis.recalled,
            facts,
        );
        // A remedy has been configured since the alert suggested one.
        self.incident.suggestion = None;
        let attempt = self.incident.attempt(facts.now.wall, order.action, outcome);
        (attempt.runbook, attempt.proof, attempt.preview) =
            (order.runbook.clone(), Some(proof), Some(preview));
    }

    fn propose(
        &mut self,
        order: Order,
        proof: Proof,
        limits: &Limits,
        facts: &Facts,
    ) -> Option<Move> {
        let mode = self.mode_of(&order, limits, facts)?;
        // The record names the cause that the remedy is for. One that is only observed is due at
        // every tick, and must not bring every waver of the evidence along.
        let is_first = self.incident.count(&order, ActionOutcome::WouldRun) == 0
            && (self.incident.remedies()).all(|it| !it.action.is_disruptive());
        if let Some(outage) = facts
            .outage_of(&self.incident.root_cause)
            .filter(|_| is_first)
        {
            record::describe(&mut self.incident, outage, facts);
        }
        if proof == Proof::Precedent {
            self.incident.diagnosed_by = DiagnosedBy::Memory;
        }
        match mode {
            Mode::Observe => {
                if self.incident.count(&order, ActionOutcome::WouldRun) == 0 {
                    self.write_down(&order, ActionOutcome::WouldRun, proof, facts);
                }
                self.hold(
                    &HoldReason::new(Hold::Mode, AlertWhen::Never, format!("it would {order}")),
                    facts,
                );
            }
            Mode::Approve => self.await_approval(&order, proof, facts),
            Mode::Auto => {
                // A declined action that is tried again stays one line in the record.
                (self.incident.actions)
                    .retain(|it| !(it.is(&order) && it.outcome == ActionOutcome::Skipped));
                self.write_down(&order, ActionOutcome::Running, proof, facts);
                return Some(self.act(order, proof, facts.now));
            }
        }
        None
    }

    fn await_approval(&mut self, order: &Order, proof: Proof, facts: &Facts) {
        self.write_down(order, ActionOutcome::Proposed, proof, facts);
        let status = format!("Awaiting approval to {order}");
        (self.incident).enter(
            facts.now.wall,
            State::AwaitingApproval,
            Stage::Policy,
            status,
        );
        self.incident.hold = None;
        // Whoever asked for it is there already.
        let is_urgent = proof != Proof::Asked && paging::hurts(&self.incident, facts);
        let severity = paging::ask_for_person(&mut self.incident, is_urgent);
        self.news.push((Occasion::Approval, severity));
        self.phase = Phase::Proposed(Proposal::default());
    }

    /// Whether it has neither a proposal nor an action under way.
    pub fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Deciding | Phase::Resting(_))
    }

    /// A request never takes another proposal's place, since a person may be about to approve that.
    pub fn may_request(
        &self,
        action: Action,
        runbook: Option<&String>,
        limits: &Limits,
        facts: &Facts,
    ) -> Result<Order, Refused> {
        if !self.is_idle() {
            return Err(Refused::Occupied(self.incident.id));
        }
        let turns = Turns::default();
        let order = match self
            .planner(limits, &turns, facts)
            .asked_for(action, runbook)
        {
            Ok(_) if self.incident.remedies().count() >= facts.rules.policy.max_attempts => {
                Err("this incident has used all its attempts")
            }
            Ok(order) if self.mode_of(&order, limits, facts) <= Some(Mode::Observe) => {
                Err("the mode is observe")
            }
            order => order,
        };
        order.map_err(|why| Refused::NotPossible(action, self.incident.root_cause.clone(), why))
    }

    /// Makes a remedy the proposal, whatever the evidence says.
    pub fn request(&mut self, order: &Order, facts: &Facts) {
        self.await_approval(order, Proof::Asked, facts);
    }

    /// The attempt is in the record already.
    fn act(&mut self, order: Order, proof: Proof, now: Now) -> Move {
        let incident = &mut self.incident;
        (incident.actions.last_mut().into_iter())
            .for_each(|it| (it.at, it.errors_before) = (now.wall, self.load.errors));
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
        if !result.as_ref().is_err_and(Failure::did_nothing) {
            self.holding.acted();
        }
        match result {
            Ok(()) => {
                self.incident.conclude(ActionOutcome::Verifying, None);
                let status = format!("Done: {order}. Verifying");
                self.incident
                    .enter(now.wall, State::Verifying, Stage::Action, status);
                let verification = self
                    .incident
                    .actions
                    .last()
                    .map(|it| Verification::new(it, now));
                self.phase = verification.map_or(Phase::Deciding, Phase::Verifying);
            }
            Err(Failure::Failed(why)) => self.fail(why, false, limits, facts),
            Err(Failure::OutOfTurn(group)) => {
                let reason = HoldReason::turn(&format!("another host's replica of {group}"));
                self.incident.conclude(ActionOutcome::Skipped, None);
                self.hold(&reason, facts);
                self.phase = Phase::Resting(now.steady + AFTER_DECLINE / 5);
            }
            Err(Failure::Declined(why)) => {
                self.incident
                    .conclude(ActionOutcome::Skipped, Some(why.clone()));
                self.hold(&HoldReason::new(Hold::Declined, AlertWhen::Now, why), facts);
                self.phase = Phase::Resting(now.steady + AFTER_DECLINE);
            }
        }
    }

    pub fn answer_proposal(
        &mut self,
        seen: &Seen,
        approves: bool,
        now: Now,
    ) -> Result<(), Refused> {
        proposal::answer(&mut self.incident, seen, approves, now)?;
        if !approves {
            self.phase = Phase::Deciding;
        }
        Ok(())
    }
}
