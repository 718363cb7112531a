//! The daemon's own DuckDB, of which every connection is a clone.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLockReadGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use duckdb::{AccessMode, Connection};
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use crate::{DataFolder, Storage, Store, locked, path_literal, schema};

const BETWEEN_TRIES: Duration = Duration::from_secs(5);

pub struct Root {
    connection: Connection,
    /// Why it is only open for reading, and since when.
    refusal: Option<(String, Instant)>,
    /// Closing any descriptor of the file would end the process's lock on it.
    _lock: Option<File>,
}

pub struct Lease<'a> {
    connection: Connection,
    _in_use: RwLockReadGuard<'a, ()>,
}

impl std::ops::Deref for Lease<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Root {
    fn for_writing(folder: &DataFolder, settings: &Storage) -> anyhow::Result<Self> {
        let path = folder.database();
        let mut connection = connect(&path, AccessMode::ReadWrite, settings.memory_mb)?;
        connection.execute_batch("SET checkpoint_threshold = '1TB'")?;
        // Less than a block, or DuckDB's allocator keeps all that each commit has freed.
        connection.execute_batch("SET allocator_bulk_deallocation_flush_threshold = '128KB'")?;
        seal_within(&connection, folder, settings)?;
        schema::migrate(&mut connection)?;
        // This turns DuckDB's lock into a shared one, which admits queries and still no writer.
        let file = File::open(path)?;
        lock(&file, libc::F_RDLCK)?;
        Ok(Self {
            connection,
            refusal: None,
            _lock: Some(file),
        })
    }

    pub fn for_reading(folder: &DataFolder, settings: &Storage) -> anyhow::Result<Self> {
        let connection = connect(&folder.database(), AccessMode::ReadOnly, settings.memory_mb)?;
        seal_within(&connection, folder, settings)?;
        schema::version(&connection)?;
        Ok(Self {
            connection,
            refusal: None,
            _lock: None,
        })
    }

    /// A full disk must not keep the daemon from watching, so it then reads what there is.
    fn at_best(folder: &DataFolder, settings: &Storage) -> anyhow::Result<Self> {
        let is_new = !folder.database().exists();
        let refusal = match Self::for_writing(folder, settings) {
            Ok(root) => return Ok(root),
            Err(error) => Some((format!("{error:#}"), Instant::now())),
        };
        if !is_new {
            let root = Self::for_reading(folder, settings)?;
            return Ok(Self { refusal, ..root });
        }
        // Half a new file would pass for a damaged one.
        fs::remove_file(folder.database()).ok();
        fs::remove_file(folder.log()).ok();
        let mut connection = connect(
            ":memory:".as_ref(),
            AccessMode::ReadWrite,
            settings.memory_mb,
        )?;
        seal_within(&connection, folder, settings)?;
        schema::migrate(&mut connection)?;
        Ok(Self {
            connection,
            refusal,
            _lock: None,
        })
    }
}

impl Store {
    pub(super) fn connection(&self) -> anyhow::Result<Lease<'_>> {
        Ok(self.lease()?.0)
    }

    pub(super) fn connection_to_write(&self) -> anyhow::Result<Lease<'_>> {
        match self.lease()? {
            (lease, None) => Ok(lease),
            (lease, Some((why, since))) => {
                drop(lease);
                if since.elapsed() > BETWEEN_TRIES && self.folder.has_room() {
                    self.close();
                }
                bail!(why)
            }
        }
    }

    fn lease(&self) -> anyhow::Result<(Lease<'_>, Option<(String, Instant)>)> {
        let in_use = self.in_use.read().unwrap_or_else(PoisonError::into_inner);
        let mut root = locked(&self.root);
        let root = match &mut *root {
            Some(root) => root,
            closed => closed.insert(Root::at_best(&self.folder, &self.settings)?),
        };
        let lease = Lease {
            connection: root.connection.try_clone()?,
            _in_use: in_use,
        };
        Ok((lease, root.refusal.clone()))
    }

    /// A checkpoint that meets a full disk leaves DuckDB unusable until it is opened anew.
    pub(super) fn close_if_invalidated(&self) {
        if !(self.connection()).is_ok_and(|it| it.execute_batch("SELECT 1").is_ok()) {
            self.close();
        }
    }

    /// Unless it is in use. Waiting would hang a holder that needs a second connection, and
    /// whatever called for this will do so again.
    pub(super) fn close(&self) {
        if let Ok(_alone) = self.in_use.try_write() {
            *locked(&self.root) = None;
        }
    }
}

pub fn connect(path: &Path, mode: AccessMode, memory_mb: u32) -> anyhow::Result<Connection> {
    let config = duckdb::Config::default()
        .access_mode(mode)?
        .enable_autoload_extension(false)?
        .max_memory(&format!("{memory_mb}MB"))?
        // Each query then runs on its caller's thread alone, and can't hold up the writer.
        .threads(1)?;
    Connection::open_with_flags(path, config)
        .with_context(|| format!("cannot open {}", path.display()))
}

/// Sets all that is left to set, for good.
pub fn seal(connection: &Connection, spill: &Path, allowed: &[&PathBuf]) -> duckdb::Result<()> {
    connection.execute_batch(&format!(
        "SET GLOBAL TimeZone = 'UTC';
         SET temp_directory = {};
         SET max_temp_directory_size = '2GB';
         SET allowed_directories = [{}];
         SET enable_external_access = false;
         SET lock_configuration = true",
        path_literal(spill),
        Vec::from_iter(allowed.iter().map(|dir| path_literal(dir))).join(", "),
    ))
}

fn seal_within(
    connection: &Connection,
    folder: &DataFolder,
    settings: &Storage,
) -> duckdb::Result<()> {
    let scratch = folder.scratch();
    let allowed = Vec::from_iter([&scratch].into_iter().chain(&settings.archive_dir));
    seal(connection, &scratch.join("spill"), &allowed)
}

/// Takes the kind of lock that DuckDB takes.
pub fn lock(file: &File, kind: libc::c_int) -> nix::Result<()> {
    let whole = libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    };
    fcntl(file, FcntlArg::F_SETLK(&whole)).map(drop)
}
