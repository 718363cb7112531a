//! An action that waits for a person. Once approved, it runs as soon as the evidence shows that it
//! is still needed.

use jiff::Timestamp;
use sre_model::{ActionOutcome, Hold, Incident, Now, Seen, Stage};

use crate::facts::Facts;
use crate::plan::Plan;
use crate::refused::Refused;

#[derive(Debug, Default)]
pub struct Proposal {
    opposed_since: Option<Timestamp>,
}

pub enum ProposalState {
    Waits,
    Runs,
    Lapses,
}

impl Proposal {
    /// Given what would be done now if nothing were proposed.
    pub fn review(&mut self, incident: &mut Incident, plan: &Plan, facts: &Facts) -> ProposalState {
        let (now, proposed) = (facts.now, incident.proposal());
        let is_approved = proposed.is_some_and(|it| it.approved);
        let is_proposed = |order| proposed.is_some_and(|it| it.is(order));
        let stands = match plan {
            Plan::Act(order, _) if is_proposed(order) && is_approved => {
                return ProposalState::Runs;
            }
            Plan::Act(order, _) => is_proposed(order),
            Plan::Hold(it) => !it.is_against && it.hold != Hold::Curable,
            Plan::GiveUp(_) => false,
        };
        if let (Plan::Hold(reason), true) = (plan, is_approved) {
            incident.status = format!("Approved, and held: {}", reason.why);
            incident.hold = Some(reason.hold);
        }
        // A person must not be asked afresh for every waver in the evidence.
        self.opposed_since = (!stands).then(|| self.opposed_since.unwrap_or(now.steady));
        match self.opposed_since {
            Some(since) if now.since(since) >= facts.rules.policy.verify => ProposalState::Lapses,
            _ => ProposalState::Waits,
        }
    }
}

/// It can be rejected for as long as it has not run.
pub fn answer(
    incident: &mut Incident,
    seen: &Seen,
    approves: bool,
    now: Now,
) -> Result<(), Refused> {
    let proposal = (incident.proposal()).filter(|it| !(it.approved && approves));
    let Some(proposal) = proposal else {
        let last = incident.actions.iter().rfind(|it| it.action.is_remedy());
        return Err(match last {
            Some(it) if it.approved || it.outcome == ActionOutcome::Rejected => {
                Refused::Answered(it.in_words(), it.approved)
            }
            _ => Refused::NoProposal(incident.id),
        });
    };
    if !seen.is(proposal) {
        return Err(Refused::OtherProposal(
            incident.id,
            proposal.action,
            proposal.service.clone(),
        ));
    }
    let verb = if approves { "approved" } else { "rejected" };
    let text = format!("A person {verb} the {}", proposal.in_words());
    incident.note(now.wall, Stage::Operator, text);
    (incident.actions.last_mut().into_iter()).for_each(|it| it.approved = approves);
    if !approves {
        incident.conclude(ActionOutcome::Rejected, None);
    }
    Ok(())
}
