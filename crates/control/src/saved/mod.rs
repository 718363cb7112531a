//! What outlasts incidents and the daemon itself. Times are steady ones, but for silences.

mod holds;
mod mitigations;
mod starts;
mod undos;
mod unresolved;
mod versions;

use serde::{Deserialize, Serialize};

pub use holds::Holds;
pub use mitigations::{Mitigations, Need};
pub use starts::Starts;
pub use undos::Undos;
pub use unresolved::{Review, Unresolved};
pub use versions::Versions;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    pub(crate) limits: Limits,
    pub(crate) unresolved: Vec<Unresolved>,
}

/// What bears on whether an action is allowed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    #[serde(flatten)]
    pub holds: Holds,
    pub mitigations: Mitigations,
    pub starts: Starts,
    pub undos: Undos,
    pub versions: Versions,
}

impl Saved {
    /// The closed incidents that this still speaks of.
    pub fn incidents(&self) -> impl Iterator<Item = u64> {
        (self.unresolved.iter().map(|it| it.incident))
            .chain(self.limits.mitigations.incidents())
            .chain(self.limits.undos.incidents())
    }
}
