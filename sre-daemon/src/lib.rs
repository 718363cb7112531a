//! Watches services, finds the root cause of trouble, heals it and learns from it.
//! `docs/architecture.md` describes the flow between these modules.

pub mod api;
pub mod cli;
pub mod clock;
pub mod config;
pub mod diagnose;
pub mod engine;
pub mod incident;
pub mod learn;
pub mod locate;
pub mod notify;
pub mod observe;
mod outbound;
pub mod remediate;
pub mod store;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A task that panicked must not stop the others.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An enum's name as the API spells it.
fn name_of(variant: &impl serde::Serialize) -> String {
    serde_json::to_value(variant)
        .ok()
        .and_then(|value| value.as_str().map(String::from))
        .unwrap_or_default()
}

fn random_token() -> anyhow::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("the system gives no random bytes: {error}"))?;
    Ok(hex::encode(bytes))
}

/// At most `limit` bytes, cut between characters.
fn clipped(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// Runs work that blocks, such as a query, off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
