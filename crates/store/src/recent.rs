//! The rows written since the last checkpoint. A query's process reads the file as of that
//! checkpoint, is sent these, and hides each table behind a temporary view of both.
//!
//! Tidying moves rows and adds none, so the query may see it late.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use duckdb::Connection;

#[derive(Clone, Copy, PartialEq)]
enum Growth {
    Appended,
    /// Rows are replaced by their `id`.
    Incidents,
    /// It is small, and is sent whole.
    Any,
}

/// Every table that the writer writes.
const TABLES: [(&str, Growth); 13] = [
    ("request_seconds", Growth::Appended),
    ("service_seconds", Growth::Appended),
    ("signal_seconds", Growth::Appended),
    ("call_seconds", Growth::Appended),
    ("slow_records", Growth::Appended),
    ("events", Growth::Appended),
    ("evaluations", Growth::Appended),
    ("host", Growth::Appended),
    ("k_history", Growth::Appended),
    ("change_records", Growth::Appended),
    ("incident_records", Growth::Incidents),
    ("outbox", Growth::Any),
    ("daemon_state", Growth::Any),
];

/// Where the recent rows begin.
#[derive(Clone)]
pub struct CheckpointMark {
    /// Only a checkpoint renumbers rows.
    last_rows: BTreeMap<&'static str, i64>,
    pub incidents: BTreeSet<u64>,
}

impl CheckpointMark {
    pub fn after_checkpoint(connection: &Connection) -> duckdb::Result<Self> {
        let appended = TABLES.iter().filter(|table| table.1 == Growth::Appended);
        let last_rows = appended.map(|&(table, _)| {
            let sql = format!("SELECT coalesce(max(rowid), -1) FROM {table}");
            Ok((table, connection.query_row(&sql, [], |row| row.get(0))?))
        });
        Ok(Self {
            last_rows: last_rows.collect::<duckdb::Result<_>>()?,
            incidents: BTreeSet::new(),
        })
    }
}

fn among(names: &[impl AsRef<str>]) -> impl Iterator<Item = (&'static str, Growth)> {
    (TABLES.into_iter()).filter(|(table, _)| names.iter().any(|name| name.as_ref() == *table))
}

/// The tables in a query's plan. If the plan can't be shown, it may read any.
pub fn read_by(connection: &Connection, sql: &str) -> duckdb::Result<Vec<&'static str>> {
    let (plan, failed): (String, bool) = connection.query_row(
        "SELECT plan::VARCHAR, (plan -> 'error')::BOOLEAN
         FROM (SELECT json_serialize_plan(?::VARCHAR, optimize := false) AS plan)",
        [sql],
        |row| row.try_into(),
    )?;
    let tables = TABLES.into_iter().map(|(table, _)| table);
    Ok(Vec::from_iter(tables.filter(|table| {
        failed || plan.contains(&format!(r#""table":"{table}""#))
    })))
}

/// An Arrow stream for each table, all as of one moment.
pub fn export(
    connection: &Connection,
    mark: &CheckpointMark,
    tables: &[String],
) -> anyhow::Result<Vec<u8>> {
    let mut streams = Vec::new();
    let transaction = connection.unchecked_transaction()?;
    for (table, change) in among(tables) {
        let recent = match change {
            Growth::Appended => format!("rowid > {}", mark.last_rows[table]),
            Growth::Incidents => {
                let ids: String = mark.incidents.iter().map(|id| format!(", {id}")).collect();
                format!("id IN (NULL{ids})")
            }
            Growth::Any => "true".into(),
        };
        let mut statement = transaction.prepare(&format!("FROM {table} WHERE {recent}"))?;
        let mut batches = statement.query_arrow([])?;
        let mut stream = StreamWriter::try_new(&mut streams, &batches.get_schema())?;
        batches.try_for_each(|batch| stream.write(&batch))?;
        stream.finish()?;
    }
    Ok(streams)
}

pub fn import(
    connection: &Connection,
    tables: &[&str],
    streams: &mut impl Read,
) -> anyhow::Result<()> {
    for (table, change) in among(tables) {
        let older = match change {
            Growth::Appended => "true",
            Growth::Incidents => "id NOT IN (SELECT id FROM recent_incident_records)",
            Growth::Any => "false",
        };
        // DuckDB looks among temporary names first, also for the stored views and macros.
        connection.execute_batch(&format!(
            "CREATE TEMP TABLE recent_{table} AS FROM {table} LIMIT 0;
             CREATE TEMP VIEW {table} AS FROM sre.main.{table} WHERE {older} UNION ALL FROM recent_{table}"
        ))?;
        let mut appender =
            connection.appender_to_catalog_and_db(&format!("recent_{table}"), "temp", "main")?;
        for batch in StreamReader::try_new(&mut *streams, None)? {
            appender.append_record_batch(batch?)?;
        }
        appender.flush()?;
    }
    Ok(())
}
