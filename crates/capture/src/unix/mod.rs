//! Unix sockets. Who is connected to whom, and what lies unread, is sampled from `sock_diag`. Where
//! the kernel allows it, hooks report the watched listeners' requests too.

mod ends;
mod hook;
mod links;
mod listing;
mod ownership;
mod sampler;

pub use ends::{at_both_ends, listener_of};
pub use hook::Hook;
pub use links::Links;
pub use listing::{UnixListener, accepted, listeners};
pub use sampler::{Sampler, Sighting};
