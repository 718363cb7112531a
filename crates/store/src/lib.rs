//! DuckDB, the record. One thread writes; readers take connections of their own.

mod answers;
mod archive;
mod folder;
pub mod output;
mod read;
mod retention;
mod sandbox;
mod schema;
mod series;
mod settings;
mod signals;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use anyhow::Context;
use duckdb::{AccessMode, Connection};
use jiff::Timestamp;

pub use answers::{
    Hour, IncidentFilter, Mark, Point, Recurrence, RouteFigures, Series, SignalPoint, SignalSeries,
};
pub use folder::{Contact, DataFolder, random_token};
pub use read::Letter;
pub use retention::TIDY_EVERY;
pub use sandbox::{QUERY_DEADLINE, QueryError, Rows};
pub use series::Second;
pub use settings::Storage;
pub use writer::{Record, Writer};

pub struct Store {
    /// Only ever cloned. None while the file can't be opened again.
    root: Mutex<Option<Connection>>,
    /// Held by every lease, so that the file is never open twice.
    in_use: RwLock<()>,
    folder: DataFolder,
    settings: Storage,
}

struct Lease<'a> {
    connection: Connection,
    _in_use: RwLockReadGuard<'a, ()>,
}

impl std::ops::Deref for Lease<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Store {
    /// Opens the folder for writing, and brings its schema up to date.
    pub fn open(data_dir: &Path, settings: &Storage) -> anyhow::Result<Arc<Self>> {
        let folder = DataFolder::own(data_dir)?;
        if let Some(dir) = &settings.archive_dir {
            std::fs::create_dir_all(dir)
                .with_context(|| format!("cannot make {}", dir.display()))?;
        }
        let mut connection = connect(&folder, settings, AccessMode::ReadWrite)?;
        schema::migrate(&mut connection)?;
        Ok(Arc::new(Self {
            root: Mutex::new(Some(connection)),
            in_use: RwLock::default(),
            folder,
            settings: settings.clone(),
        }))
    }

    /// Opens the folder for reading. None if a daemon has it.
    pub fn open_stopped(data_dir: &Path, settings: &Storage) -> anyhow::Result<Option<Self>> {
        let Some(folder) = DataFolder::borrow(data_dir)? else {
            return Ok(None);
        };
        let connection = connect(&folder, settings, AccessMode::ReadOnly)?;
        schema::version(&connection)?;
        Ok(Some(Self {
            root: Mutex::new(Some(connection)),
            in_use: RwLock::default(),
            folder,
            settings: settings.clone(),
        }))
    }

    pub fn folder(&self) -> &DataFolder {
        &self.folder
    }

    fn connection(&self) -> anyhow::Result<Lease<'_>> {
        let in_use = self.in_use.read().unwrap_or_else(PoisonError::into_inner);
        let mut root = locked(&self.root);
        let root = match &mut *root {
            Some(root) => root,
            closed => closed.insert(connect(
                &self.folder,
                &self.settings,
                AccessMode::ReadWrite,
            )?),
        };
        Ok(Lease {
            connection: root.try_clone()?,
            _in_use: in_use,
        })
    }

    /// A checkpoint that meets a full disk leaves DuckDB unusable until it is opened anew.
    fn reopen_if_invalidated(&self, error: &str) {
        if error.contains("invalidated") {
            let _alone = self.in_use.write();
            *locked(&self.root) = None;
        }
    }

    /// Moves the log of writes into the file, which is then whole by itself.
    pub fn checkpoint(&self) -> anyhow::Result<()> {
        Ok(self.connection()?.execute_batch("CHECKPOINT")?)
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

fn connect(
    folder: &DataFolder,
    settings: &Storage,
    mode: AccessMode,
) -> anyhow::Result<Connection> {
    let config = duckdb::Config::default()
        .access_mode(mode)?
        .enable_autoload_extension(false)?
        .max_memory(&format!("{}MB", settings.memory_mb))?
        // Each query then runs on its caller's thread alone, and can't hold up the writer.
        .threads(1)?;
    let path = folder.database();
    let connection = Connection::open_with_flags(&path, config)
        .with_context(|| format!("cannot open {}", path.display()))?;
    let scratch = folder.scratch();
    let allowed: Vec<_> = [Some(&scratch), settings.archive_dir.as_ref()]
        .into_iter()
        .flatten()
        .map(|dir| path_literal(dir))
        .collect();
    connection.execute_batch(&format!(
        "SET GLOBAL TimeZone = 'UTC';
         SET temp_directory = {};
         SET max_temp_directory_size = '2GB';
         SET checkpoint_threshold = '4MB';
         SET allowed_directories = [{}];
         SET enable_external_access = false;
         SET lock_configuration = true",
        path_literal(&scratch.join("spill")),
        allowed.join(", "),
    ))?;
    Ok(connection)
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
