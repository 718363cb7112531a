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
    CpuSaturated,
    CpuThrottled,
    DiskFull,
    DiskSlow,
    Overload,
    OneRoute,
    OneClient,
    Dependency,
    Maintenance,
    /// Better than a guess.
    #[default]
    Unknown,
}
