//! Unix sockets. No hook sees their bytes, so who is connected to whom, and what lies unread, is
//! sampled from `sock_diag`.

mod links;
mod listing;
mod ownership;
mod sampler;

pub use links::Links;
pub use listing::{UnixListener, accepted, listeners};
pub use sampler::{Sampler, Sighting};
