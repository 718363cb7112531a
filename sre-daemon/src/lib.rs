//! Watches services, finds the root cause of trouble, heals it and learns from it.
//! `docs/architecture.md` describes the flow between these modules.

pub mod api;
mod balancer;
pub mod cli;
mod clock;
mod command;
pub mod config;
mod engine;
mod executors;
pub mod fleet;
pub mod inventory;
mod lifecycle;
pub mod llm;
pub mod logs;
mod metrics;
pub mod notices;
mod outbound;
mod sources;
pub mod status;
mod tasks;
pub mod tools;

use tasks::{blocking, locked};
