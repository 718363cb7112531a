use sre_model::Action;

/// The command doesn't fit the present state.
#[derive(Clone, Debug, PartialEq)]
pub enum Refused {
    NoProposal(u64),
    OtherProposal(u64, Action, String),
    NotGivenUp(u64),
    /// A person has said that the service to be retried was not at fault.
    Cleared(u64, String),
    StillOpen(u64),
    TooManySilences(usize),
    NoSilence(u64),
}
