//! Why a service is in trouble.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cause {
    pub kind: CauseKind,
    pub summary: String,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Crash,
    OutOfMemory,
    Frozen,
    Hung,
    MemoryLeak,
    Descriptors,
    CpuSaturated,
    CpuThrottled,
    DiskFull,
    DiskSlow,
    PoolExhausted,
    LockWait,
    SlowQuery,
    BadChange,
    Overload,
    OneRoute,
    OneClient,
    Dependency,
    Dns,
    Network,
    Certificate,
    Maintenance,
    /// Better than a guess.
    #[default]
    Unknown,
}
