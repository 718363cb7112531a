//! Says why nothing is being done. People are told once for each kind of reason.

use jiff::Timestamp;
use sre_model::{Action, ActionOutcome, Hold, Incident, Stage};

use crate::facts::Facts;
use crate::reason::{Reason, Urgency};
use crate::words;

#[derive(Debug, Default)]
pub struct Holding {
    since: Option<Timestamp>,
    /// The holds that the timeline has named since the last action.
    named: Vec<Hold>,
}

impl Holding {
    /// True if a person is to be told now.
    pub fn explain(&mut self, incident: &mut Incident, reason: &Reason, facts: &Facts) -> bool {
        let (now, hold) = (facts.now, reason.hold());
        if incident.hold.replace(hold) != Some(hold) {
            self.since = None;
        }
        let held_for = now.since(*self.since.get_or_insert(now.steady));
        let was_told = incident.actions.iter().any(|it| it.hold == Some(hold));
        let needs_person = match reason.urgency() {
            Urgency::Never => false,
            Urgency::IfItLasts => was_told || held_for >= facts.rules.policy.patience,
            Urgency::Now => true,
        };
        incident.status = words::held(reason, &incident.root_cause, needs_person);
        let tells = needs_person && !was_told;
        if tells {
            let why = words::reason(reason, &incident.root_cause);
            let alert = incident.attempt(now.wall, Action::Alert, ActionOutcome::Done);
            (alert.detail, alert.hold) = (Some(why), Some(hold));
        }
        if tells || !self.has_named(hold) {
            self.named.push(hold);
            incident.note(now.wall, Stage::Policy, incident.status.clone());
        }
        tells
    }

    pub fn has_named(&self, hold: Hold) -> bool {
        self.named.contains(&hold)
    }
}
