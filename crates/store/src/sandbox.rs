//! Users' SQL. DuckDB's settings alone let `COPY`, `COMMIT; INSERT` and
//! `enable_logging` through, so the text is parsed and checked before it runs.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use duckdb::Connection;
use serde_json::Value;

use super::Store;

pub const QUERY_DEADLINE: Duration = Duration::from_secs(10);
const MAX_ROWS: usize = 100_000;
const MAX_BYTES: usize = 64 << 20;
const MAX_SQL_BYTES: usize = 64 << 10;

const TABLE_FUNCTIONS: &[&str] = &[
    "latency_percentiles",
    "route_latency",
    "range",
    "generate_series",
    "unnest",
    "json_each",
    "json_tree",
    "duckdb_columns",
    "duckdb_tables",
    "duckdb_views",
];

pub struct Rows {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// The query's own fault, fit to show to its author.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] anyhow::Error),
}

impl From<duckdb::Error> for QueryError {
    fn from(error: duckdb::Error) -> Self {
        // The rest quotes the wrapper around the query, not the query.
        let text = error.to_string();
        Self::Refused(
            text.split("\n\nLINE ")
                .next()
                .unwrap_or_default()
                .to_owned(),
        )
    }
}

fn refuse<T>(message: impl Into<String>) -> Result<T, QueryError> {
    Err(QueryError::Refused(message.into()))
}

impl Store {
    pub fn query(&self, sql: &str, deadline: Duration) -> Result<Rows, QueryError> {
        if sql.len() > MAX_SQL_BYTES {
            return refuse("the query is over the limit of 64 KiB");
        }
        let connection = self.connection()?;
        let interrupter = connection.interrupt_handle();
        let (finished, waiting) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let watchdog = scope.spawn(move || {
                let late = waiting.recv_timeout(deadline) == Err(RecvTimeoutError::Timeout);
                // Each new statement clears an interrupt, so one may not be enough.
                while waiting.recv_timeout(Duration::from_millis(20))
                    == Err(RecvTimeoutError::Timeout)
                {
                    interrupter.interrupt();
                }
                late
            });
            let rows = check(&connection, sql).and_then(|()| fetch(&connection, sql));
            drop(finished);
            match watchdog.join() {
                Ok(false) => rows,
                _ => refuse(format!(
                    "the query ran past its deadline of {deadline:?}; narrow its range of time"
                )),
            }
        })
    }
}

fn check(connection: &Connection, sql: &str) -> Result<(), QueryError> {
    let tree: String = connection.query_row(
        "SELECT json_serialize_sql(?::VARCHAR)::VARCHAR",
        [sql],
        |row| row.get(0),
    )?;
    let Ok(tree) = serde_json::from_str::<Value>(&tree) else {
        return refuse("the query is nested too deeply; split it with WITH");
    };
    match (tree["error_type"].as_str(), tree["statements"].as_array()) {
        (Some("parser"), _) => refuse(tree["error_message"].as_str().unwrap_or("syntax error")),
        (None, Some(statements)) if statements.len() == 1 => check_sources(&tree),
        _ => refuse("queries are read-only: give exactly one SELECT"),
    }
}

fn check_sources(node: &Value) -> Result<(), QueryError> {
    if node["type"] == "TABLE_FUNCTION" {
        let name = node["function"]["function_name"]
            .as_str()
            .unwrap_or_default();
        if !TABLE_FUNCTIONS.contains(&name.to_lowercase().as_str()) {
            return refuse(format!(
                "{name}() is not allowed; the table functions are {}",
                TABLE_FUNCTIONS.join(", ")
            ));
        }
    }
    // It binds the SQL in its argument, which is enough to open files.
    if node["function_name"]
        .as_str()
        .is_some_and(|name| name.eq_ignore_ascii_case("json_serialize_plan"))
    {
        return refuse("json_serialize_plan() is not allowed");
    }
    // DuckDB reads an unknown table's name as a file's.
    if node["table_name"].is_string() {
        let mut names = ["catalog_name", "schema_name", "table_name"]
            .into_iter()
            .filter_map(|part| node[part].as_str());
        if names.any(|name| name.contains(['/', '.', '\\'])) {
            return refuse("queries can't read files; name a table or a view");
        }
    }
    match node {
        Value::Array(items) => items.iter().try_for_each(check_sources),
        Value::Object(fields) => fields.values().try_for_each(check_sources),
        _ => Ok(()),
    }
}

fn fetch(connection: &Connection, sql: &str) -> Result<Rows, QueryError> {
    connection.execute_batch("BEGIN TRANSACTION READ ONLY")?;
    // The wrapper also gives columns of the same name different ones.
    let mut statement = connection.prepare(&format!("FROM query({})", super::literal(sql)))?;
    let schema = statement.stream_arrow([])?.get_schema();
    let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
    while let Some(chunk) = statement.step()? {
        rows += chunk.len();
        bytes += chunk.get_buffer_memory_size();
        if rows > MAX_ROWS || bytes > MAX_BYTES {
            return refuse(
                "the result is over the limit of 100,000 rows or 64 MiB; add a LIMIT, or take a snapshot",
            );
        }
        batches.push(RecordBatch::from(&chunk));
    }
    Ok(Rows { schema, batches })
}
