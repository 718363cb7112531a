//! Each service's logs, as patterns. A thread of its own reads them.
//!
//! Log text is anybody's, so it stays out of DuckDB, where a model's SQL could reach it.

mod book;
mod clean;
mod journal;
mod kept;
mod level;
mod reader;
mod record;
mod tail;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use sre_model::{Incident, LogPattern, Signal};

use self::book::PatternBook;
use self::kept::KeptPatterns;
use crate::config::{Handle, Service};
use crate::inventory::Inventory;
use crate::runtimes::Runtimes;
use crate::support::locked;

/// A service says what is wrong up to this long before its first bad sign.
const FOREWARNING: Duration = Duration::from_secs(10);

/// Where to look for a service's logs.
#[derive(Clone)]
pub struct LogSource {
    service: String,
    patterns: Vec<PathBuf>,
    master: Option<i32>,
    runtime: Option<Handle>,
    runtimes: Arc<Runtimes>,
}

impl LogSource {
    pub fn of(service: &Service, master: Option<i32>, inventory: &Inventory) -> Self {
        let config = &inventory.config;
        let patterns = service.logs.iter().map(|it| config.folder().join(it));
        Self {
            service: service.name.clone(),
            patterns: patterns.filter(|_| config.logs.enabled).collect(),
            master: master.filter(|_| config.logs.enabled),
            runtime: service
                .found
                .runtime
                .clone()
                .filter(|_| config.logs.enabled),
            runtimes: inventory.runtimes.clone(),
        }
    }
}

/// An open incident, whose root cause's patterns are kept.
#[derive(Clone)]
pub struct LogInterest {
    pub incident: u64,
    pub service: String,
    pub since: Timestamp,
}

impl From<&Incident> for LogInterest {
    fn from(incident: &Incident) -> Self {
        let lead =
            Duration::try_from_secs_f64(incident.detect_seconds.unwrap_or(0.0)).unwrap_or_default();
        Self {
            incident: incident.id,
            service: incident.root_cause.clone(),
            since: incident.opened_at - lead - FOREWARNING,
        }
    }
}

#[derive(Default)]
struct Exchange {
    sources: Vec<LogSource>,
    interests: Vec<LogInterest>,
    readings: HashMap<String, BTreeMap<Signal, f64>>,
    read_since: HashMap<String, Timestamp>,
}

pub struct Logs {
    kept: KeptPatterns,
    exchange: Mutex<Exchange>,
    /// Apart, so that the loop never waits for a log to be read.
    books: Mutex<HashMap<String, PatternBook>>,
}

impl Logs {
    /// It reads no log, and knows those of past incidents.
    pub fn stopped(data_dir: &Path) -> Self {
        Self {
            kept: KeptPatterns::in_data_dir(data_dir),
            exchange: Mutex::default(),
            books: Mutex::default(),
        }
    }

    pub fn start(data_dir: &Path) -> std::io::Result<Arc<Self>> {
        let logs = Arc::new(Self::stopped(data_dir));
        let shared = logs.clone();
        std::thread::Builder::new()
            .name("logs".into())
            .spawn(move || reader::run(&shared))?;
        Ok(logs)
    }

    pub fn follow(&self, sources: impl Iterator<Item = LogSource>) {
        locked(&self.exchange).sources = sources
            .filter(|it| it.master.is_some() || !it.patterns.is_empty())
            .collect();
    }

    pub fn keep_for(&self, interests: Vec<LogInterest>) {
        locked(&self.exchange).interests = interests;
    }

    pub fn take_readings(&self) -> HashMap<String, BTreeMap<Signal, f64>> {
        std::mem::take(&mut locked(&self.exchange).readings)
    }

    /// For each service whose log is read, since when its patterns are known.
    pub fn read_since(&self) -> HashMap<String, Timestamp> {
        locked(&self.exchange).read_since.clone()
    }

    /// Worst and commonest first. Only the last 15 minutes are known.
    pub fn patterns(&self, service: &str, from: Timestamp, to: Timestamp) -> Vec<LogPattern> {
        let [from, to, now] = [from, to, Timestamp::now()].map(Timestamp::as_second);
        locked(&self.books)
            .get(service)
            .map(|it| it.between(from, to, now))
            .unwrap_or_default()
    }

    /// Those that were new or rose as it began.
    pub fn of_incident(&self, id: u64) -> Vec<LogPattern> {
        self.kept.read(id)
    }
}
