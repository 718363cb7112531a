//! Watches services, finds the root cause of trouble, heals it and learns from it.
//! `docs/architecture.md` describes the flow between these modules.

pub mod api;
pub mod cli;
mod clock;
pub mod config;
mod engine;
mod executors;
pub mod inventory;
mod lifecycle;
pub mod llm;
mod metrics;
pub mod notices;
mod outbound;
mod sources;
pub mod status;
mod tasks;

use tasks::{blocking, locked};
