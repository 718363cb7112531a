//! Users' SQL. A query can overflow the stack, outgrow DuckDB's memory limit and ignore an
//! interrupt, so each runs in a process of its own. This is the daemon's side.
//!
//! The daemon sends a [`Job`] as a line of JSON, and the child answers with a line that lists the
//! tables that it will read. The daemon sends each one's recent rows as an Arrow stream. All that
//! the child then writes is the result or, if its exit code says so, a message.

mod check;
mod child;
mod confine;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::task::spawn_blocking;

pub use child::answer_query;

use crate::folder::DATABASE;
use crate::output::SqlFormat;
use crate::{Store, recent};

pub const QUERY_DEADLINE: Duration = Duration::from_secs(10);
/// The program's command that calls [`answer_query`].
pub const QUERY_COMMAND: &str = "answer-query";
const MAX_SQL_BYTES: usize = 64 << 10;
/// As text, a result may be longer than the 64 MiB that it has in memory.
const MAX_REPLY_BYTES: u64 = 128 << 20;
const TOO_LARGE: &str =
    "the result is over the limit of 100,000 rows or 64 MiB; add a LIMIT, or take a snapshot";

const EXIT_REFUSED: u8 = 10;
const EXIT_FAILED: u8 = 11;

pub struct Query<'a> {
    pub sql: &'a str,
    pub format: SqlFormat,
    pub deadline: Duration,
    /// It must have the command [`QUERY_COMMAND`].
    pub program: &'a Path,
}

impl<'a> Query<'a> {
    pub fn new(sql: &'a str, format: SqlFormat) -> Self {
        Self {
            sql,
            format,
            deadline: QUERY_DEADLINE,
            // Unlike its path, this is still the running version after an upgrade.
            program: Path::new("/proc/self/exe"),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Job {
    sql: String,
    format: SqlFormat,
    deadline: Duration,
    memory_mb: u32,
    database: PathBuf,
    /// Whether `database` lacks its log of writes, and so the recent rows.
    lacks_recent: bool,
    /// An empty folder for what doesn't fit in memory. A full disk has none.
    spill: Option<PathBuf>,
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
        // The rest quotes the wrapper around the query, or is DuckDB's own stack.
        let text = error.to_string();
        let ends = ["\n\nLINE ", "\n\nStack Trace"].map(|rest| text.find(rest));
        Self::Refused(text[..ends.into_iter().flatten().min().unwrap_or(text.len())].to_owned())
    }
}

fn refuse<T>(message: impl Into<String>) -> Result<T, QueryError> {
    Err(QueryError::Refused(message.into()))
}

impl Store {
    /// The result in the query's format. Dropping the future kills the query.
    pub async fn query(self: &Arc<Self>, query: Query<'_>) -> Result<Vec<u8>, QueryError> {
        if query.sql.len() > MAX_SQL_BYTES {
            return refuse("the query is over the limit of 64 KiB");
        }
        let Ok(ended) = tokio::time::timeout(query.deadline, self.run(&query)).await else {
            return refuse(format!(
                "the query ran past its deadline of {:?}; narrow its range of time",
                query.deadline
            ));
        };
        let Some((status, reply)) = ended? else {
            return refuse(TOO_LARGE);
        };
        match status.code().and_then(|code| u8::try_from(code).ok()) {
            Some(0) => Ok(reply),
            Some(EXIT_REFUSED) => refuse(String::from_utf8_lossy(&reply)),
            Some(EXIT_FAILED) => Err(anyhow!("{}", String::from_utf8_lossy(&reply)).into()),
            _ => refuse(format!(
                "the query's process ended ({status}); it may be too large or nested too deeply"
            )),
        }
    }

    /// None if the reply is too long.
    async fn run(
        self: &Arc<Self>,
        query: &Query<'_>,
    ) -> anyhow::Result<Option<(std::process::ExitStatus, Vec<u8>)>> {
        let store = self.clone();
        let (hold, folder, link) = spawn_blocking(move || {
            let hold = store.hold_checkpoints();
            let folder = tempfile::tempdir_in(store.folder.scratch()).ok();
            // Replaying the log would take up to a second, and under this name the file has none.
            let link = (folder.as_ref().filter(|_| hold.knows_recent()))
                .map(|folder| folder.path().join(DATABASE))
                .filter(|link| fs::hard_link(store.folder.database(), link).is_ok());
            (hold, folder, link)
        })
        .await?;
        let job = Job {
            sql: query.sql.into(),
            format: query.format,
            deadline: query.deadline,
            memory_mb: self.settings.memory_mb,
            lacks_recent: link.is_some(),
            database: link.unwrap_or_else(|| self.folder.database()),
            spill: folder.as_ref().map(|folder| folder.path().join("spill")),
        };
        let mut child = Command::new(query.program)
            .arg0("sre-daemon")
            .arg(QUERY_COMMAND)
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .context("cannot start a process for the query")?;
        let (mut input, output) =
            (child.stdin.take().zip(child.stdout.take())).context("no pipes")?;
        let mut output = BufReader::new(output).take(MAX_REPLY_BYTES);

        // If the child ends early, its status says why, and a broken pipe adds nothing.
        let line = serde_json::to_string(&job)? + "\n";
        input.write_all(line.as_bytes()).await.ok();
        let mut tables = String::new();
        output.read_line(&mut tables).await?;
        let tables: Vec<String> = serde_json::from_str(&tables).unwrap_or_default();
        let store = self.clone();
        let (_hold, rows) = spawn_blocking(move || {
            let rows = match hold.mark.as_ref().filter(|_| !tables.is_empty()) {
                Some(mark) => {
                    (store.connection()).and_then(|it| recent::export(&it, mark, &tables))
                }
                None => Ok(Vec::new()),
            };
            (hold, rows)
        })
        .await?;
        input.write_all(&rows?).await.ok();
        drop(input);

        let mut reply = Vec::new();
        output.read_to_end(&mut reply).await?;
        if output.limit() == 0 {
            return Ok(None);
        }
        Ok(Some((child.wait().await?, reply)))
    }
}
