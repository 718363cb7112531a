//! Runs the live detector and ranker over a user's history.

mod diagnose;
mod figure;
mod history;
mod numbers;
mod progress;
mod prometheus;
mod replay;
mod table;
mod times;
mod titles;

use std::io::Read;
use std::path::{Path, PathBuf};

pub use diagnose::{DiagnoseArgs, diagnose};
pub use replay::{ReplayArgs, replay};

/// Turns a Parquet file into CSV text with a header.
pub type Parquet<'a> = &'a dyn Fn(&Path) -> anyhow::Result<Box<dyn Read>>;

/// The history to read, and how to read what it leaves open.
#[derive(Debug, clap::Args)]
struct Input {
    /// History as CSV or Parquet, with the columns time, service and any of requests, error_rate,
    /// mean_ms, p50_ms, p95_ms, p99_ms, cpu_cores, cpu_throttled, memory_mb, or with a column for each series
    #[arg(required_unless_present = "prometheus", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Who calls whom, with the columns caller, callee. With time and figures too, it is a series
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
    /// The first day, when times have only a clock
    #[arg(long, value_name = "DAY")]
    date: Option<jiff::civil::Date>,
    /// What a column holds: time, service or a figure, as in 'Latency=p95_ms'. Nothing after the
    /// = leaves it out
    #[arg(long, value_name = "TITLE=NAME")]
    column: Vec<Assignment>,
    /// The figure in a file whose series are named only by service, such as p95_ms or p95_s
    #[arg(long, value_name = "[FILE=]NAME")]
    figure: Vec<Assignment>,
    /// The service of a file that names none
    #[arg(long, value_name = "[FILE=]NAME")]
    service: Vec<Assignment>,
    /// The unit of latencies that state none
    #[arg(long, value_name = "UNIT", value_parser = ["ns", "us", "ms", "s"])]
    latency_unit: Option<String>,
    /// The label that names a series' service [default: service_name, service, app or job]
    #[arg(long, value_name = "LABEL")]
    service_label: Option<String>,
    #[command(flatten)]
    server: prometheus::Source,
}

impl Input {
    /// A time given on the command line.
    fn time(&self, text: &str) -> anyhow::Result<jiff::Timestamp> {
        let spellings = [(text.to_owned(), None)];
        Ok(times::column(&spellings, &self.calendar())?[0].earlier)
    }

    fn calendar(&self) -> times::Calendar {
        times::Calendar {
            zone: self.timezone.clone(),
            order: self.date_order,
            first_day: self.date,
        }
    }

    fn service_labels(&self) -> Vec<&str> {
        match &self.service_label {
            Some(label) => vec![label],
            None => vec!["service_name", "service", "app", "job"],
        }
    }
}

/// `VALUE`, or `TARGET=VALUE`.
#[derive(Clone, Debug)]
struct Assignment {
    target: Option<String>,
    value: String,
}

impl From<&str> for Assignment {
    fn from(text: &str) -> Self {
        let parts = text.rsplit_once('=');
        Self {
            target: parts.map(|(target, _)| target.trim().to_owned()),
            value: parts.map_or(text, |(_, value)| value).trim().to_owned(),
        }
    }
}

impl Assignment {
    /// The value given for this file, or else for all.
    fn for_file<'a>(all: &'a [Self], path: &Path) -> Option<&'a str> {
        let names_it = |one: &&Self| one.target.as_ref().is_some_and(|file| path.ends_with(file));
        let general = || all.iter().find(|one| one.target.is_none());
        Some(&all.iter().find(names_it).or_else(general)?.value)
    }
}

/// Keeps a name from a file from steering the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
