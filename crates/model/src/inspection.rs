//! What a person would log in to see, kept before a restart destroys it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Limit;

/// A service just before an action replaced its processes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ServiceSnapshot {
    #[schema(value_type = String)]
    pub at: Timestamp,
    pub service: String,
    pub processes: Vec<ProcessSnapshot>,
    pub limits: Vec<Limit>,
    pub waiting: Option<u32>,
    pub oldest_wait_ms: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProcessSnapshot {
    pub pid: i32,
    pub program: String,
    pub memory_mb: f64,
    pub descriptors: Option<usize>,
    /// The commonest first.
    pub threads: Vec<ThreadGroup>,
}

/// Threads that do the same.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ThreadGroup {
    pub count: u32,
    /// `running`, `sleeping`, `waiting for a disk`, `stopped` or `ended`.
    pub state: String,
    /// The kernel's function.
    pub waits_in: Option<String>,
}

/// Lines of a log that differ only in their values. The text is the service's, and so anybody's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LogPattern {
    pub level: LogLevel,
    pub pattern: String,
    pub count: u64,
    /// It had not been seen before the time in question.
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Error,
    Warning,
    Info,
}
