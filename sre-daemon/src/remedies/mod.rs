//! Does what policy has ordered.

mod drift;
mod executor;
mod replace;
mod runner;
mod slot;

use sre_model::Failure;

pub use drift::drift;
pub use executor::{Executor, Target, means};
pub use runner::{RUN_COMMAND, run_command};
pub use slot::Slot;

fn failed(error: anyhow::Error) -> Failure {
    Failure::Failed(format!("{error:#}"))
}
