//! A damaged database is set aside as it is, and what can be read of it is kept.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use duckdb::{AccessMode, Connection};
use jiff::Timestamp;

use crate::folder::DATABASE;
use crate::{DataFolder, Storage, path_literal, root, schema};

/// What the daemon remembers of its own actions.
const MEMORY: [&str; 2] = ["incident_records", "daemon_state"];
/// The small tables. All others are series.
const RECORDS: [&str; 6] = [
    MEMORY[0],
    MEMORY[1],
    "outbox",
    "k_history",
    "change_records",
    "schema_version",
];
/// Watching matters more than old series, and systemd waits only so long for a start.
const SALVAGE_TIME: Duration = Duration::from_secs(40);
/// DuckDB stores this many rows together, so they are lost together.
const ROW_GROUP: usize = 122_880;
/// Ample, since a trial that failed for want of memory would pass for damage.
const TRIAL_MEMORY_MB: u32 = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Records,
    /// Takes many seconds for a month of series.
    Everything,
}

/// Nothing else in this process may have the database open.
pub fn mend(folder: &DataFolder, settings: &Storage, depth: Depth) -> anyhow::Result<()> {
    let database = folder.database();
    if !database.exists() {
        return Ok(());
    }
    require_access(folder)?;
    let Err(error) = read(&database, depth) else {
        return Ok(());
    };
    let aside = folder.new_damaged_folder(Timestamp::now())?;
    tracing::error!(
        "the database is damaged, and goes to {}: {error:#}",
        aside.display()
    );
    let lost_before = folder.has_lost_actions();
    folder.set_lost_actions(true)?;
    let logs = folder.logs()?;
    for log in &logs {
        fs::rename(log, within(&aside, log))?;
    }
    let kept_actions = if read(&database, depth).is_ok() {
        // A checkpoint that was cut short leaves a second log.
        restore_log(folder, &within(&aside, &folder.log())).map(|whole| whole && logs.len() == 1)
    } else {
        fs::rename(&database, aside.join(DATABASE))?;
        salvage(folder, settings, &aside.join(DATABASE))
    };
    match kept_actions {
        Ok(true) => folder.set_lost_actions(lost_before)?,
        Ok(false) => {}
        Err(error) => tracing::error!("what was set aside can't be read: {error:#}"),
    }
    Ok(())
}

fn within(folder: &Path, file: &Path) -> PathBuf {
    folder.join(file.file_name().unwrap_or_default())
}

/// A file that is forbidden, or that another program has open, is not damaged.
fn require_access(folder: &DataFolder) -> anyhow::Result<()> {
    for path in folder.logs()?.into_iter().chain([folder.database()]) {
        let file = (File::options().write(true).open(&path))
            .with_context(|| format!("cannot open {}", path.display()))?;
        root::lock(&file, nix::libc::F_WRLCK)
            .with_context(|| format!("another program has {} open; end it", path.display()))?;
    }
    Ok(())
}

fn open_to_read(database: &Path) -> anyhow::Result<Connection> {
    root::connect(database, AccessMode::ReadOnly, TRIAL_MEMORY_MB)
}

/// Replays the log, and has DuckDB test the checksum of each block. It writes nothing.
fn read(database: &Path, depth: Depth) -> anyhow::Result<()> {
    let connection = open_to_read(database)?;
    for (table, _) in tables(&connection, "sre")? {
        if depth == Depth::Everything || RECORDS.contains(&table.as_str()) {
            connection.execute_batch(&format!("SELECT max(hash(COLUMNS(*))) FROM \"{table}\""))?;
        }
    }
    Ok(())
}

/// Each table's name and number of rows, deleted ones included. The records come first.
fn tables(connection: &Connection, catalog: &str) -> duckdb::Result<Vec<(String, usize)>> {
    let mut tables: Vec<(String, usize)> = connection
        .prepare("SELECT table_name, estimated_size FROM duckdb_tables() WHERE database_name = ?")?
        .query_map([catalog], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    tables.sort_by_key(|(table, rows)| (!RECORDS.contains(&table.as_str()), *rows));
    Ok(tables)
}

/// Puts back the longest start of the log that can be replayed, and says whether that is all of it.
/// DuckDB itself gets over a log that stops short.
fn restore_log(folder: &DataFolder, damaged: &Path) -> anyhow::Result<bool> {
    let bytes = fs::read(damaged)?;
    let replays = |length: usize| {
        fs::write(folder.log(), &bytes[..length])?;
        anyhow::Ok(open_to_read(&folder.database()).is_ok())
    };
    // A power cut leaves zeros in place of a commit that never returned, and so led to no action.
    let written = bytes
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1);
    if written > 0 && replays(written)? {
        return Ok(true);
    }
    let (mut good, mut bad) = (0, written);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *(if replays(middle)? {
            &mut good
        } else {
            &mut bad
        }) = middle;
    }
    if good == 0 || !replays(good)? {
        fs::remove_file(folder.log()).ok();
    }
    Ok(false)
}

/// Copies what can be read into a new database, and says whether that includes every action.
fn salvage(folder: &DataFolder, settings: &Storage, damaged: &Path) -> anyhow::Result<bool> {
    anyhow::ensure!(folder.has_room(), "the disk is full");
    let began = Instant::now();
    let mut connection = root::connect(
        &folder.database(),
        AccessMode::ReadWrite,
        settings.memory_mb,
    )?;
    let attach = |path: &Path| {
        connection.execute_batch(&format!(
            "ATTACH {} AS damaged (READ_ONLY)",
            path_literal(path)
        ))
    };
    let mut kept_actions = attach(damaged).is_ok();
    if !kept_actions {
        let without_log = folder.scratch().join("damaged.duckdb");
        fs::hard_link(damaged, &without_log)?;
        let attached = attach(&without_log);
        fs::remove_file(without_log)?;
        attached?;
    }
    // The damaged file may be an earlier release's. Its rows are migrated when the new one is opened.
    let version = connection.query_row(
        "SELECT max(version) FROM damaged.schema_version",
        [],
        |it| it.get(0),
    );
    schema::migrate_tables(&mut connection, version.unwrap_or(usize::MAX))?;
    for (table, rows) in tables(&connection, "damaged")? {
        if table == "schema_version" {
            continue;
        }
        let mut whole = true;
        for first in (0..rows).step_by(ROW_GROUP) {
            let copy = format!(
                "INSERT INTO sre.\"{table}\" BY NAME FROM damaged.\"{table}\"
                 WHERE rowid >= {first} AND rowid < {first} + {ROW_GROUP}"
            );
            whole &= began.elapsed() < SALVAGE_TIME && connection.execute_batch(&copy).is_ok();
        }
        if !whole {
            tracing::error!("rows of {table} are lost");
            kept_actions &= !MEMORY.contains(&table.as_str());
        }
    }
    Ok(kept_actions)
}
