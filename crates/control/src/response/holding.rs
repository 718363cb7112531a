//! Says why nothing is being done. People are told once for each kind of reason.

use jiff::Timestamp;
use sre_model::{Action, ActionOutcome, CauseKind, Hold, Incident, Signal, Stage, name_of};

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
            incident.suggestion = suggestion(incident, facts);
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

/// What the configuration lacks for this cause.
fn suggestion(incident: &Incident, facts: &Facts) -> Option<String> {
    let (name, cause) = (&incident.root_cause, incident.cause.kind);
    let service = facts.rules.services.get(name)?;
    let has = |action: Action| service.remedies.contains(&action);
    let is_leak = incident
        .triggers
        .iter()
        .all(|it| it.signal == Signal::RunsOut);
    let line = match cause {
        _ if service.runbooks.iter().any(|it| it.when.contains(&cause)) => return None,
        CauseKind::BadChange => {
            (!has(Action::Rollback)).then(|| r#"rollback = { command = ["PROGRAM"] }"#.into())
        }
        CauseKind::DiskFull
        | CauseKind::LockWait
        | CauseKind::SlowQuery
        | CauseKind::CpuSaturated
        | CauseKind::Overload
        | CauseKind::Certificate => Some(format!(
            r#"runbook = [{{ name = "NAME", when = ["{}"], command = ["PROGRAM"] }}]"#,
            name_of(&cause)
        )),
        _ if !Action::Restart.row().fits.contains(&cause) => None,
        _ if has(Action::Restart) => {
            (is_leak && cause != CauseKind::Unknown && !service.plans_restarts)
                .then(|| "planned_restart = true".into())
        }
        _ if incident.hold != Some(Hold::Curable) && !is_leak => None,
        _ if service.commands.contains_key(&Action::Restart) => {
            let all = service
                .remedies
                .iter()
                .chain([&Action::Restart])
                .map(|it| it.name());
            Some(format!("actions = {:?}", Vec::from_iter(all)))
        }
        _ => Some(r#"restart = { systemd = "UNIT" }"#.into()),
    };
    Some(format!(
        "# In the [[service]] with name = \"{name}\":\n{}",
        line?
    ))
}
