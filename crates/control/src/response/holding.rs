//! Says why nothing is being done. People are told once for each kind of reason.

use std::time::Duration;

use jiff::Timestamp;
use sre_model::{Action, ActionOutcome, CauseKind, Hold, Incident, Next, Signal, Stage};

use crate::facts::Facts;
use crate::hold_reason::{AlertWhen, HoldReason};

#[derive(Debug, Default)]
pub struct Holding {
    /// Since when the present hold has stood, and since when any has that a person may be told of.
    since: Option<Timestamp>,
    first: Option<Timestamp>,
    /// The holds that the timeline has named since the last action.
    named: Vec<Hold>,
}

impl Holding {
    /// True if a person is to be told now.
    pub fn explain(&mut self, incident: &mut Incident, reason: &HoldReason, facts: &Facts) -> bool {
        let (now, policy, HoldReason { hold, why, .. }) = (facts.now, &facts.rules.policy, reason);
        let hold = *hold;
        if incident.hold.replace(hold) != Some(hold) {
            self.since = None;
        }
        let left = |since: &mut Option<Timestamp>, wait: Duration| {
            wait.saturating_sub(now.since(*since.get_or_insert(now.steady)))
        };
        let mut overdue = || left(&mut self.first, 2 * policy.doubt.max(policy.patience));
        let tells_in = match reason.tell {
            AlertWhen::Never => None,
            AlertWhen::Now => Some(Duration::ZERO),
            AlertWhen::AfterPatience => Some(overdue().min(left(&mut self.since, policy.patience))),
            AlertWhen::IfOverdue => Some(overdue()),
        };
        let was_told = incident.actions.iter().any(|it| it.hold == Some(hold));
        let needs_person =
            tells_in == Some(Duration::ZERO) || was_told && reason.tell == AlertWhen::AfterPatience;
        let opening = match hold {
            Hold::Mode => "Observing",
            _ if needs_person => "A person is needed",
            _ if reason.is_against => "Not acting",
            _ => "Waiting",
        };
        incident.status = format!("{opening}: {why}");
        let (left, what) = match (&reason.due, tells_in.filter(|_| !needs_person && !was_told)) {
            (Some((remedy, left)), _) => (*left, format!("{remedy}, if the trouble goes on")),
            (None, Some(left)) => (left, "tell a person, unless this changes".into()),
            (None, None) => (
                Duration::ZERO,
                format!("decide again as soon as this changes: {why}"),
            ),
        };
        incident.next = Some(Next {
            at: now.wall.saturating_add(left).unwrap_or(now.wall),
            what,
        });
        let tells = needs_person && !was_told;
        if tells {
            incident.suggestion = suggestion(incident, facts);
            let alert = incident.attempt(now.wall, Action::Alert, ActionOutcome::Done);
            (alert.detail, alert.hold) = (Some(why.clone()), Some(hold));
        }
        if tells || !self.has_named(hold) {
            self.named.push(hold);
            incident.note(now.wall, Stage::Policy, incident.status.clone());
        }
        tells
    }

    pub fn acted(&mut self) {
        (self.since, self.named) = Default::default();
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
            cause
        )),
        _ if !cause.is_helped_by(Action::Restart) => None,
        _ if has(Action::Restart) => {
            (is_leak && cause != CauseKind::Unknown && !service.plans_restarts)
                .then(|| "planned_restart = true".into())
        }
        _ if incident.hold != Some(Hold::Curable) && !is_leak => None,
        _ if service.means.contains_key(&Action::Restart) => {
            let all = service
                .remedies
                .iter()
                .chain([&Action::Restart])
                .map(|it| it.name());
            Some(format!("actions = {:?}", Vec::from_iter(all)))
        }
        _ if service.has_runtime => return Some(format!("[discover]\nheal = [\"{name}\"]")),
        _ => Some(r#"restart = { systemd = "UNIT" }  # or { command = ["PROGRAM"] }"#.into()),
    };
    Some(format!(
        "# In the [[service]] with name = \"{name}\":\n{}",
        line?
    ))
}
