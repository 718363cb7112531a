//! The schema's version is the number of migrations that it has had.

use anyhow::ensure;
use duckdb::{Connection, params};
use sre_model::{Case, Incident};

/// A released migration never changes. `tests/it/schemas/record.sh` keeps each release's data.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
    include_str!("migrations/6.sql"),
    include_str!("migrations/7.sql"),
];

pub fn version(connection: &Connection) -> anyhow::Result<usize> {
    let version: usize = connection.query_row(
        "SELECT coalesce(max(version), 0) FROM schema_version",
        [],
        |row| row.get(0),
    )?;
    ensure!(
        version <= MIGRATIONS.len(),
        "the database has schema {version}, from a newer sre-daemon, and this one knows {}; upgrade, or choose another data_dir",
        MIGRATIONS.len()
    );
    Ok(version)
}

pub fn migrate(connection: &mut Connection) -> anyhow::Result<()> {
    migrate_tables(connection, MIGRATIONS.len())?;
    let transaction = connection.transaction()?;
    transaction.execute_batch(&crate::signals::macros())?;
    transaction.execute_batch(include_str!("views.sql"))?;
    transaction.execute_batch(include_str!("scores.sql"))?;
    Ok(transaction.commit()?)
}

pub fn migrate_tables(connection: &mut Connection, up_to: usize) -> anyhow::Result<()> {
    connection.execute_batch("CREATE TABLE IF NOT EXISTS schema_version (version INTEGER)")?;
    for (index, migration) in (MIGRATIONS.iter().enumerate().take(up_to)).skip(version(connection)?)
    {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        if index + 1 == MIGRATIONS.len() {
            summarise_anew(&transaction)?;
        }
        transaction.execute("INSERT INTO schema_version VALUES (?)", [index + 1])?;
        transaction.commit()?;
        // DuckDB can't replay every change of schema from its log.
        connection.execute_batch("CHECKPOINT")?;
    }
    Ok(())
}

/// The views read each incident's summary, which follows from its record by this version's rules.
fn summarise_anew(connection: &Connection) -> anyhow::Result<()> {
    connection.execute_batch("CREATE TEMP TABLE summaries (id UBIGINT, summary VARCHAR)")?;
    // In pages, since the records are long.
    let mut select = connection
        .prepare("SELECT id, record FROM incident_records WHERE id > $1 AND id <= $1 + 500")?;
    let last: Option<u64> =
        connection.query_row("SELECT max(id) FROM incident_records", [], |row| row.get(0))?;
    let mut summaries = connection.appender("summaries")?;
    for after in (0..last.unwrap_or(0)).step_by(500) {
        for row in select.query_map([after], |row| <(u64, String)>::try_from(row))? {
            let (id, record) = row?;
            if let Ok(incident) = serde_json::from_str::<Incident>(&record) {
                summaries.append_row(params![id, serde_json::to_string(&Case::of(&incident))?])?;
            }
        }
    }
    summaries.flush()?;
    drop(summaries);
    Ok(connection.execute_batch(
        "UPDATE incident_records SET case_summary = summary FROM summaries
         WHERE summaries.id = incident_records.id;
         DROP TABLE summaries",
    )?)
}
