//! Plumbing that knows nothing of services.

pub mod clock;
pub mod outbound;
mod tasks;

pub use tasks::{blocking, locked};
