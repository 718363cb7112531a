//! Does what policy has ordered.

mod executor;
pub mod owned;
mod render;
mod systemd;

use sre_model::Failure;

pub use executor::{Executor, Target, means};
pub use systemd::dependents;

fn failed(error: anyhow::Error) -> Failure {
    Failure::Failed(format!("{error:#}"))
}
