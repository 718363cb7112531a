//! Does what policy has ordered.

mod drift;
mod executor;
pub mod owned;
mod render;
mod runner;
mod slot;
mod systemd;

use sre_model::Failure;

pub use drift::drift;
pub use executor::{Executor, Target, means};
pub use runner::{RUN_COMMAND, run_command};
pub use slot::Slot;
pub use systemd::dependents;

fn failed(error: anyhow::Error) -> Failure {
    Failure::Failed(format!("{error:#}"))
}
