//! Watches services, finds the root cause of trouble, heals it and learns from it.
//! `docs/architecture.md` describes the flow between these modules.

pub mod api;
pub mod cli;
pub mod clock;
pub mod config;
pub mod engine;
pub mod executors;
pub mod incident;
pub mod inventory;
pub mod learn;
pub mod llm;
pub mod notices;
mod outbound;
pub mod sources;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A task that panicked must not stop the others.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that blocks, such as a query, off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
