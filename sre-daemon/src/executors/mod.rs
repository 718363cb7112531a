//! Does what policy has ordered.

mod command;
mod executor;
pub mod owned;
mod render;
mod systemd;

use sre_model::Failure;

pub use executor::{Executor, Target, can_run};

fn failed(error: anyhow::Error) -> Failure {
    Failure::Failed(format!("{error:#}"))
}
