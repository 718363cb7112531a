//! What the daemon says of itself and its services.

pub mod burn;
pub mod metrics;
pub mod notices;
pub mod otlp;
pub mod period;
pub mod status;
