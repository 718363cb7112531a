//! Why nothing is being done.

use std::time::Duration;

use sre_model::{ActionOutcome, Evidence, Fact, Hold, Implication, Incident, Intent};

use crate::facts::Facts;

#[derive(Clone, Debug, PartialEq)]
pub struct HoldReason {
    pub hold: Hold,
    pub why: String,
    /// The evidence speaks against the remedy, and doesn't merely fall short.
    pub is_against: bool,
    /// The remedy that is due, in words, and how soon, if nothing changes.
    pub due: Option<(String, Duration)>,
    pub tell: AlertWhen,
}

/// When a person is told of a reason.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AlertWhen {
    Now,
    AfterPatience,
    /// It should end by itself. If the incident is still held after twice `policy.doubt`, it has not.
    IfOverdue,
    /// A person has asked for this, someone else tells, or nobody is hurt just now.
    Never,
}

impl HoldReason {
    pub fn new(hold: Hold, tell: AlertWhen, why: impl Into<String>) -> Self {
        Self {
            hold,
            why: why.into(),
            is_against: false,
            due: None,
            tell,
        }
    }

    pub fn of(fact: Fact, evidence: &Evidence, name: &str) -> Self {
        let row = fact.row();
        let is_against = Implication::AGAINST.contains(&row.implication);
        let tell = match fact {
            Fact::Outside | Fact::OnlyRule => AlertWhen::Now,
            Fact::BlamedOn | Fact::CalleeSettling | Fact::Intended => AlertWhen::IfOverdue,
            _ if is_against && row.implication != Implication::Passing => AlertWhen::AfterPatience,
            _ => AlertWhen::IfOverdue,
        };
        Self {
            is_against,
            ..Self::new(row.hold, tell, evidence.sentence(fact, name))
        }
    }

    pub fn planned(name: &str, facts: &Facts) -> Self {
        let fact = match facts.is(name, |it| it.intent == Intent::Stopped) {
            true => Fact::StoppedOnPurpose,
            false => Fact::StartedOnPurpose,
        };
        Self {
            tell: AlertWhen::Never,
            ..Self::of(fact, &Evidence::default(), name)
        }
    }

    pub fn turn(other: &str) -> Self {
        Self::new(
            Hold::Turn,
            AlertWhen::IfOverdue,
            format!("an action on {other} is under way"),
        )
    }

    pub fn no_remedy(incident: &Incident) -> Self {
        let (name, mut attempts) = (&incident.root_cause, incident.actions.iter());
        let why = match attempts.rfind(|it| it.outcome == ActionOutcome::Rejected) {
            Some(it) => format!(
                "someone rejected the {}, and no other remedy fits this fault",
                it.in_words()
            ),
            None if incident.remedies().next().is_some() => {
                format!("{name} has no further remedy that fits this fault")
            }
            None => format!("the daemon has no remedy that it may use for this fault in {name}"),
        };
        Self::new(Hold::Curable, AlertWhen::Now, why)
    }

    pub fn stale(name: &str) -> Self {
        let why = format!("{name} has shown no trouble in the last few seconds");
        Self::new(Hold::Lasted, AlertWhen::Never, why)
    }

    pub fn lasting(mut self, what: &impl ToString, left: Duration) -> Self {
        self.due = Some((what.to_string(), left));
        self
    }
}
