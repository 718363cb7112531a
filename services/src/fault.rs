//! The ways in which a shop service can be broken.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

const MAX_LATENCY_SECONDS: f64 = 60.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Requests are slow. `/health` stays green.
    Latency,
    /// Some requests get a 500. `/health` stays green.
    Errors,
    /// Replies are 200, `/health` too, but lack fields and say `"status": "degraded"`.
    Degraded,
    /// Connections are accepted, and only the chaos routes are answered.
    Hang,
    /// The process exits.
    Crash,
    /// A new release fails every request, however often it is restarted.
    BadRelease,
    /// An old archive fills its spool, which every request needs.
    FullDisk,
}

impl Mode {
    /// Those that a restart cures.
    pub const ALL: [Self; 5] = [
        Self::Latency,
        Self::Errors,
        Self::Degraded,
        Self::Hang,
        Self::Crash,
    ];
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// The body of `POST /chaos/enable`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub mode: Mode,
    /// In seconds.
    #[serde(default = "default_latency_min")]
    pub latency_min: f64,
    #[serde(default = "default_latency_max")]
    pub latency_max: f64,
    #[serde(default = "default_error_rate")]
    pub error_rate: f64,
    /// Whether the fault survives a restart.
    #[serde(default)]
    pub persistent: bool,
}

fn default_latency_min() -> f64 {
    2.0
}

fn default_latency_max() -> f64 {
    5.0
}

fn default_error_rate() -> f64 {
    0.5
}

impl From<Mode> for Fault {
    fn from(mode: Mode) -> Self {
        Self {
            mode,
            latency_min: default_latency_min(),
            latency_max: default_latency_max(),
            error_rate: default_error_rate(),
            persistent: false,
        }
    }
}

impl Fault {
    /// A fault that no restart cures.
    pub fn persistent(mode: Mode) -> Self {
        Self {
            persistent: true,
            ..mode.into()
        }
    }

    pub(crate) fn parse(json: &[u8]) -> Result<Self> {
        let fault: Self = serde_json::from_slice(json)?;
        let Self {
            latency_min: min,
            latency_max: max,
            error_rate,
            ..
        } = fault;
        ensure!(
            0.0 <= min && min <= max && max <= MAX_LATENCY_SECONDS,
            "latency_min ({min}) and latency_max ({max}) are seconds from 0 to \
             {MAX_LATENCY_SECONDS}, the smaller first"
        );
        ensure!(
            (0.0..=1.0).contains(&error_rate),
            "error_rate ({error_rate}) runs from 0 to 1"
        );
        Ok(fault)
    }
}
