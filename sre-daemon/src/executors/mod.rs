//! Policy decides what may be done, and the executor does it.

mod command;
mod executor;
mod ledger;
pub mod mitigation;
pub mod owned;
pub mod policy;
mod render;
mod scene;
mod systemd;

pub use executor::{Executor, Failure, Order};
pub use ledger::Ledger;
pub use scene::Scene;
