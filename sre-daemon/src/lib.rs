//! Watches services, finds the root cause of trouble, heals it and learns from it.
//!
//! ```text
//! config ─► runtimes ─► inventory ─► sources ─► engine ─► remedies, llm, reports, fleet
//!                                                  └─► api, cli
//! ```
//!
//! `docs/architecture.md` follows a request and an incident through these folders.

pub mod api;
mod balancers;
pub mod cli;
pub mod config;
mod engine;
pub mod fleet;
pub mod inventory;
pub mod llm;
mod remedies;
pub mod reports;
pub mod runtimes;
pub mod sources;
mod support;
