//! Policy decides what may be done, and the executor does it.

mod command;
mod executor;
pub mod mitigation;
pub mod owned;
pub mod policy;
pub mod silence;
mod systemd;

pub use executor::{Executor, Failure, Order};
