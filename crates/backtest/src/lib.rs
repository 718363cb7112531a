//! Runs the live detector and ranker over a user's exported history.

mod calls;
mod diagnose;
mod history;
mod numbers;
mod progress;
mod replay;
mod table;
mod times;

use std::io::Read;
use std::path::{Path, PathBuf};

pub use diagnose::{DiagnoseArgs, diagnose};
pub use replay::{ReplayArgs, replay};

/// Turns a Parquet file into CSV text with a header.
pub type Parquet<'a> = &'a dyn Fn(&Path) -> anyhow::Result<Box<dyn Read>>;

/// The files to read, and how to read what they leave open.
#[derive(Debug, clap::Args)]
struct Input {
    /// History as CSV or Parquet, with the columns time, service and any of requests, error_rate,
    /// mean_ms, p50_ms, p95_ms, p99_ms
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Who calls whom, with the columns caller, callee
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
    /// The zone of times that name none, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = times::zone)]
    timezone: jiff::tz::TimeZone,
    /// How to read 01/02/2024, when no other date in the file settles it
    #[arg(long, value_name = "ORDER")]
    date_order: Option<times::DateOrder>,
    /// The decimal mark, when no number in the file settles it
    #[arg(long, value_name = "MARK")]
    decimal: Option<numbers::Mark>,
}

/// Keeps a name from a file from steering the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
