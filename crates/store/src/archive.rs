//! Parquet files as `TABLE/host=NAME/day=DATE/*.parquet`.

use super::{Store, literal, path_literal};

/// Each table's name in the archive, its source, and its time column.
const TABLES: [(&str, &str, &str); 5] = [
    // Readers of a tree of files need the same columns in all of them.
    (
        "requests",
        "(SELECT * EXCLUDE (failed) FROM request_seconds)",
        "time",
    ),
    (
        "services",
        "(SELECT * EXCLUDE (abandoned, missed, down_seconds) FROM service_seconds)",
        "time",
    ),
    ("calls", "call_seconds", "time"),
    (
        "signals",
        "(SELECT * EXCLUDE (readings) FROM signal_seconds)",
        "time",
    ),
    ("incidents", "incidents", "closed_at"),
];

impl Store {
    /// Adds all that is new. Files are named by where they begin, so a run
    /// that a crash cut short is overwritten and not doubled.
    pub fn archive(&self) -> anyhow::Result<()> {
        let Some(dir) = &self.settings.archive_dir else {
            return Ok(());
        };
        let host = match &self.settings.archive_host {
            Some(host) => host.clone(),
            None => nix::unistd::gethostname()?.to_string_lossy().into_owned(),
        };
        let from: i64 = self.state("archived_until")?.unwrap_or(0);
        let connection = self.connection_to_write()?;
        let transaction = connection.unchecked_transaction()?;
        let latest: Option<i64> =
            transaction.query_row("SELECT epoch_us(max(time)) FROM host", [], |row| row.get(0))?;
        let Some(to) = latest.filter(|&to| to > from) else {
            return Ok(());
        };
        for (name, source, time) in TABLES {
            transaction.execute_batch(&format!(
                "COPY (
                     SELECT *, {} AS host, {time}::DATE AS day FROM {source}
                     WHERE {time} > make_timestamptz({from}) AND {time} <= make_timestamptz({to})
                 ) TO {} (FORMAT parquet, COMPRESSION zstd, PARTITION_BY (host, day),
                          FILENAME_PATTERN '{from}_{{i}}', OVERWRITE_OR_IGNORE)",
                literal(&host),
                path_literal(&dir.join(name)),
            ))?;
        }
        transaction.execute(
            "INSERT OR REPLACE INTO daemon_state VALUES ('archived_until', ?)",
            [to.to_string()],
        )?;
        Ok(transaction.commit()?)
    }
}
