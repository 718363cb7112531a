//! Why nothing is being done.

use std::time::Duration;

use sre_model::{Action, Alibi, Breadth, Busy, Hold, Order};

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Alibi(Alibi),
    /// Its trouble is put down to another service at present.
    BlamedElsewhere,
    /// The host of a callee, and its incident.
    OwnedBy(String, Option<u64>),
    /// On this replica of another host.
    FailedOn(Action, String),
    Intended,
    LooksWell,
    OnlyWarning,
    OnlyPoll,
    OnlyRule,
    Narrow(Breadth),
    NeverWell,
    NotWellSinceDeploy,
    Busy(Busy),
    Fading,
    /// It has not yet lasted this long.
    Young(Duration),
    /// Nothing has shown the trouble in the latest ticks.
    Stale,
    NoRemedy,
    /// A planned restart waits for fewer requests.
    Unquiet,
    Silenced(String),
    Paused,
    Starting,
    /// An action on this service is under way.
    Turn(String),
    Cooldown,
    Budget(usize),
    HostBudget(usize),
    LastReplica,
    Observing(Order),
    Declined(String),
    ModelWantsPerson,
}

/// When a person is told of a reason.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Never,
    /// Once it has stood for as long as the patience.
    IfItLasts,
    Now,
}

impl Reason {
    pub fn hold(&self) -> Hold {
        match self {
            Self::Alibi(_) | Self::BlamedElsewhere | Self::OwnedBy(..) => Hold::OwnDoing,
            Self::Intended => Hold::Unintended,
            Self::LooksWell | Self::OnlyWarning | Self::OnlyPoll | Self::OnlyRule => {
                Hold::UsersHurt
            }
            Self::Narrow(_) => Hold::Broad,
            Self::NeverWell | Self::NotWellSinceDeploy => Hold::EverWell,
            Self::Busy(_) => Hold::Stuck,
            Self::Fading | Self::Young(_) | Self::Stale | Self::Unquiet => Hold::Lasted,
            Self::NoRemedy | Self::FailedOn(..) => Hold::Curable,
            Self::Silenced(_) => Hold::Silence,
            Self::Paused => Hold::Pause,
            Self::Starting => Hold::Grace,
            Self::Turn(_) => Hold::Turn,
            Self::Cooldown => Hold::Cooldown,
            Self::Budget(_) | Self::HostBudget(_) => Hold::Budget,
            Self::LastReplica => Hold::LastReplica,
            Self::Observing(_) => Hold::Mode,
            Self::Declined(_) => Hold::Declined,
            Self::ModelWantsPerson => Hold::Model,
        }
    }

    /// The evidence speaks against a restart, and doesn't merely fall short. The patience begins anew.
    pub fn refutes(&self) -> bool {
        match self {
            Self::Narrow(Breadth::Unproven) | Self::Busy(Busy::Demand) | Self::LooksWell => false,
            _ => self.hold() < Hold::Lasted,
        }
    }

    pub fn urgency(&self) -> Urgency {
        match self {
            Self::Alibi(Alibi::Outside)
            | Self::OnlyRule
            | Self::NoRemedy
            | Self::FailedOn(..)
            | Self::Budget(_)
            | Self::HostBudget(_)
            | Self::LastReplica
            | Self::Declined(_)
            | Self::ModelWantsPerson => Urgency::Now,
            Self::Alibi(Alibi::CalleeSettling(_))
            | Self::BlamedElsewhere
            | Self::OwnedBy(..)
            | Self::Intended => Urgency::Never,
            _ if self.hold() < Hold::Lasted => Urgency::IfItLasts,
            _ => Urgency::Never,
        }
    }
}

/// Why an incident is given up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Defeat {
    AttemptsSpent(usize),
    /// A restart failed, just after a deploy.
    AfterDeploy,
    DidNotHelp(Action),
}

/// Why an action that was carried out has failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setback {
    NotUp,
    TroubleGoesOn,
    Worse,
    ReplicasUnwell,
}
