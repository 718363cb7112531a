//! The `[store]` table.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    /// Older seconds are rolled up into minutes.
    #[serde(with = "humantime_serde")]
    pub keep_seconds: Duration,
    /// Older series are dropped. Incidents stay.
    #[serde(with = "humantime_serde")]
    pub keep_minutes: Duration,
    /// DuckDB's limit, in the daemon and again in each query. At least 64.
    pub memory_mb: u32,
    /// Where to add Parquet files every ten minutes.
    pub archive_dir: Option<PathBuf>,
    /// This host's name in the archive. The default is the machine's.
    pub archive_host: Option<String>,
}

impl Default for Storage {
    fn default() -> Self {
        Self {
            keep_seconds: Duration::from_hours(6),
            keep_minutes: Duration::from_hours(30 * 24),
            memory_mb: 256,
            archive_dir: None,
            archive_host: None,
        }
    }
}
