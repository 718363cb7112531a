//! Every action, as one row. The policy, the API, the CLI, the metrics, the model's choices and the
//! dashboard take all that they know of it from here.

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::Implication::{self, Fading, Harmless, OutlivesRestart, Passing, Unproven, UsualServed};

#[derive(Debug)]
pub struct ActionRow {
    pub action: Action,
    /// An order in words, with `{target}`, `{rate}` and `{runbook}`.
    pub order: &'static str,
    /// The same for what undoes it, if anything does.
    pub undo: Option<&'static str>,
    /// The facts that rule it out, for as long as they hold.
    pub ruled_out_by: &'static [Implication],
    /// How many start-ups' worth of the requests that are still served it loses.
    pub price: f64,
    pub disruption: Disruption,
}

/// What an action costs if it was needless, and so how much proof it takes. Gentlest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disruption {
    /// It changes nothing.
    None,
    /// It turns away load that could not be served anyway.
    Sheds,
    /// It can be undone at no cost.
    Reversible,
    /// It is the user's own command, for a cause that the user has named.
    Runs,
    /// It replaces a service's workers, and its listener stays.
    Graceful,
    /// It drops requests in flight, empties caches and destroys the evidence.
    Restarts,
    /// As a restart, and it takes a change back.
    Reverts,
}

macro_rules! actions {
    ($($action:ident: $disruption:ident, $price:literal, $against:expr, $order:literal, $undo:expr;)*) => {
        /// The whitelist.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display, strum::IntoStaticStr)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum Action { $($action),* }

        impl Action {
            pub const TABLE: &[ActionRow] = &[$(ActionRow {
                action: Self::$action,
                order: $order,
                undo: $undo,
                ruled_out_by: &$against,
                price: $price,
                disruption: Disruption::$disruption,
            }),*];
        }
    };
}

actions! {
    Restart: Restarts, 1.0, [Harmless, UsualServed, Passing, Fading, OutlivesRestart, Unproven],
        "restart {target}", None;
    TrafficShift: Reversible, 0.0, [Harmless, UsualServed, Fading],
        "shift traffic away from {target}", Some("give {target} its traffic back");
    RateLimit: Sheds, 0.0, [Harmless, UsualServed],
        "limit {target} to {rate} requests a second", Some("lift the limit on {target}");
    Reload: Graceful, 0.0, [Harmless, UsualServed, Passing, Fading, OutlivesRestart, Unproven],
        "reload {target}", None;
    Rollback: Reverts, 1.0, [Harmless, UsualServed, Passing, Fading, Unproven],
        "roll {target} back", None;
    Runbook: Runs, 0.0, [Harmless, Passing, Fading],
        "run {runbook} for {target}", Some("undo {runbook} for {target}");
    Alert: None, 0.0, [], "tell a person about {target}", None;
    Monitor: None, 0.0, [], "watch {target}", None;
}

impl Action {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::TABLE.iter().map(|row| row.action)
    }

    pub fn row(self) -> &'static ActionRow {
        &Self::TABLE[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn in_words(self) -> String {
        self.name().replace('_', " ")
    }

    /// Whether it changes anything.
    pub fn is_remedy(self) -> bool {
        self.row().disruption != Disruption::None
    }

    /// Whether it replaces processes. It then takes full proof, and a turn and a budget of the host's.
    pub fn is_disruptive(self) -> bool {
        self.row().disruption >= Disruption::Graceful
    }

    /// Whether the user made it for one cause, so that it goes before the others.
    pub fn is_specific(self) -> bool {
        matches!(
            self.row().disruption,
            Disruption::Runs | Disruption::Reverts
        )
    }
}

/// It holds only names: every command, argument and URL comes from the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub action: Action,
    pub target: String,
    /// Requests a second, for a limit.
    pub rate: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runbook: Option<String>,
    /// For a container's rollback, the image that last worked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    pub undo: bool,
}

impl Order {
    pub fn new(action: Action, target: &str) -> Self {
        Self {
            action,
            target: target.into(),
            rate: None,
            runbook: None,
            image: None,
            undo: false,
        }
    }

    pub fn undoing(&self) -> Self {
        Self {
            undo: true,
            rate: None,
            ..self.clone()
        }
    }
}

impl std::fmt::Display for Order {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let row = self.action.row();
        let words = row.undo.filter(|_| self.undo).unwrap_or(row.order);
        let rate = self.rate.unwrap_or_default().to_string();
        let words = words.replace("{runbook}", self.runbook.as_deref().unwrap_or_default());
        out.write_str(&(words.replace("{rate}", &rate)).replace("{target}", &self.target))
    }
}

/// Why an order was not carried out.
#[derive(Clone, Debug)]
pub enum Failure {
    /// The last check said no, and nothing was done.
    Declined(String),
    /// This replica group's turn is another host's, and nothing was done.
    OutOfTurn(String),
    Failed(String),
}

impl Failure {
    pub fn did_nothing(&self) -> bool {
        !matches!(self, Self::Failed(_))
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    /// Say what would be done.
    Observe,
    /// A person confirms each action.
    Approve,
    Auto,
}

/// What allowed an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// The process is gone.
    Gone,
    /// It can be undone at no cost.
    Reversible,
    /// It cured this fault before.
    Precedent,
    /// The wait is over, and has cost more requests than the remedy will.
    Lasted,
    /// The cause that it was made for outlasted the patience.
    Fits,
    /// A limit will be reached, and the service allows a restart before that.
    Foreseen,
    /// A person or an agent asked for it, and a person approved.
    Asked,
}

/// The kind of reason that holds an action back.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Hold {
    UsersHurt,
    EverWell,
    Broad,
    OwnDoing,
    Unintended,
    Stuck,
    Lasted,
    Curable,
    Silence,
    Pause,
    Grace,
    /// Another action comes first.
    Turn,
    Cooldown,
    Budget,
    LastReplica,
    /// The mode is `observe`.
    Mode,
    /// The executor's last check said no.
    Declined,
    Model,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remedy_fits_some_cause() {
        for action in Action::all() {
            assert_eq!(
                action.is_remedy(),
                crate::CAUSES
                    .iter()
                    .any(|row| row.remedies.contains(&action))
                    || action == Action::Runbook
            );
        }
    }
}
