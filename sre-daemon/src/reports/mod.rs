//! What the daemon says of itself and its services.

pub mod metrics;
pub mod notices;
pub mod status;
