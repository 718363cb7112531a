//! DuckDB, the record. One thread writes; readers take connections of their own.

mod answers;
mod archive;
mod availability;
mod backlog;
mod checkpoint;
mod damage;
mod folder;
pub mod output;
mod read;
mod recent;
mod reserve;
mod retention;
mod root;
mod sandbox;
mod schema;
mod series;
mod settings;
mod signals;
mod trust;
mod values;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, Weak};

use anyhow::Context;
use jiff::Timestamp;

pub use answers::{
    ChangeEffect, Hour, IncidentFilter, Mark, Point, Recurrence, RouteFigures, Series, SignalPoint,
    SignalSeries, SlowRecord,
};
pub use backlog::Record;
pub use folder::{Contact, DataFolder, random_token};
pub use output::{Rows, SqlFormat};
pub use read::QueuedNotice;
pub use retention::TIDY_EVERY;
pub use sandbox::{QUERY_COMMAND, QUERY_DEADLINE, Query, QueryError, answer_query};
pub use series::Second;
pub use settings::Storage;
pub use trust::require_trusted;
pub use writer::Writer;

use backlog::Backlog;
use damage::Depth;
use root::Root;

pub struct Store {
    /// None until it is next needed.
    root: Mutex<Option<Root>>,
    /// Held by every lease, so that the file is never open twice.
    in_use: RwLock<()>,
    log: Mutex<checkpoint::Log>,
    writer: Mutex<Weak<Sender<writer::WriteRequest>>>,
    /// What DuckDB has refused. Reads of the records see it too.
    refused: Mutex<Arc<Backlog>>,
    folder: DataFolder,
    settings: Storage,
    /// Where damaged files lay at the start.
    set_aside: Vec<PathBuf>,
    lost_actions: bool,
}

impl Store {
    fn new(folder: DataFolder, settings: &Storage, root: Option<Root>) -> Self {
        Self {
            root: Mutex::new(root),
            in_use: RwLock::default(),
            log: Mutex::default(),
            writer: Mutex::default(),
            refused: Mutex::default(),
            folder,
            settings: settings.clone(),
            set_aside: Vec::new(),
            lost_actions: false,
        }
    }

    /// Opens the folder for writing, and brings its schema up to date. Neither damage nor a full
    /// disk is an error: [`Self::damage`] and [`Writer::error`] tell of them.
    pub fn open(data_dir: &Path, settings: &Storage) -> anyhow::Result<Arc<Self>> {
        let mut store = Self::new(DataFolder::own(data_dir)?, settings, None);
        if let Some(dir) = &settings.archive_dir {
            std::fs::create_dir_all(dir)
                .with_context(|| format!("cannot make {}", dir.display()))?;
        }
        damage::mend(&store.folder, settings, Depth::Records)?;
        drop(store.connection()?);
        let cannot_write = store.checkpoint().is_err() && store.folder.has_room();
        if cannot_write || store.read_recent_series().is_err() {
            store.close();
            damage::mend(&store.folder, settings, Depth::Everything)?;
        }
        store.set_aside = store.folder.damaged_folders()?;
        store.lost_actions = store.folder.has_lost_actions();
        if let Some(damage) = store.damage() {
            tracing::error!("{damage}");
        }
        Ok(Arc::new(store))
    }

    /// Opens the folder for reading. None if a daemon has it.
    pub fn open_stopped(data_dir: &Path, settings: &Storage) -> anyhow::Result<Option<Self>> {
        let Some(folder) = DataFolder::borrow(data_dir)? else {
            return Ok(None);
        };
        let root = Root::for_reading(&folder, settings)?;
        Ok(Some(Self::new(folder, settings, Some(root))))
    }

    pub fn folder(&self) -> &DataFolder {
        &self.folder
    }

    /// A warning, for as long as damaged files that were set aside are still there.
    pub fn damage(&self) -> Option<String> {
        let folder = self.set_aside.iter().rfind(|folder| folder.exists())?;
        Some(format!(
            "the database was damaged, and some history may be missing; the damaged files are in {}, and removing that ends this warning",
            folder.display()
        ))
    }

    /// Whether damage may have taken some of the record of actions, and so of what is in force.
    /// It is true at every start until a state has been stored again.
    pub fn lost_actions(&self) -> bool {
        self.lost_actions
    }

    /// What the daemon goes on to read as it starts. Damage there would stop it.
    fn read_recent_series(&self) -> anyhow::Result<()> {
        self.baselines()?;
        self.polled_well()?;
        self.hours()?;
        self.ingested_ids(usize::from(u16::MAX)).map(drop)
    }

    /// Writes a consistent copy in the scratch folder. The caller removes it.
    pub fn snapshot(&self) -> anyhow::Result<PathBuf> {
        let name = format!("snapshot_{:016x}", fastrand::u64(..));
        let path = self.folder.scratch().join(format!("{name}.duckdb"));
        let connection = self.connection()?;
        connection.execute_batch(&format!(
            "ATTACH {} AS {name} (READ_WRITE)",
            path_literal(&path)
        ))?;
        // Undelivered notices are no part of the history.
        let copied = connection.execute_batch(&format!(
            "COPY FROM DATABASE sre TO {name}; DELETE FROM {name}.outbox"
        ));
        connection.execute_batch(&format!("DETACH {name}"))?;
        if copied.is_err() {
            std::fs::remove_file(&path).ok();
        }
        copied.context("cannot write the snapshot")?;
        Ok(path)
    }
}

/// For the statements that take no parameters.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn path_literal(path: &Path) -> String {
    literal(&path.to_string_lossy())
}

fn time_literal(time: Timestamp) -> String {
    format!("TIMESTAMPTZ '{time}'")
}

/// A query that panicked must not stop the others.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
