//! Commands on the stored data. They go through the daemon while it has the file.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use backon::{ConstantBuilder, Retryable};
use sre_store::{Query, Rows, SqlFormat, Store, path_literal};

use super::client::Client;
use crate::api::model::{Snapshot, SqlRequest};
use crate::config::Config;
use crate::reports::status::Overview;

#[derive(clap::Args)]
pub struct SqlArgs {
    #[arg(allow_hyphen_values = true)]
    query: String,
    #[arg(long, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

pub enum Source {
    Stopped(Arc<Store>),
    Running(Client),
}

impl Source {
    /// A daemon that is starting or stopping has the file but doesn't answer, so this waits a little.
    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        let attempt = async || match Store::open_stopped(&config.data_dir, &config.store) {
            Ok(None) => {
                let client = Client::new(config)?;
                client.get::<Overview>("/overview").await?;
                anyhow::Ok(Ok(Self::Running(client)))
            }
            Ok(Some(store)) => Ok(Ok(Self::Stopped(Arc::new(store)))),
            Err(lasting) => Ok(Err(lasting)),
        };
        attempt
            .retry(
                ConstantBuilder::new()
                    .with_delay(Duration::from_millis(100))
                    .with_max_times(150),
            )
            .await?
    }
}

pub async fn sql(args: &SqlArgs, config: &Config, out: &mut dyn Write) -> anyhow::Result<()> {
    let rows = match Source::open(config).await? {
        Source::Stopped(store) => Rows::from_arrow(
            &store
                .query(Query::new(&args.query, SqlFormat::Arrow))
                .await?,
        )?,
        Source::Running(client) => {
            let request = SqlRequest {
                sql: args.query.clone(),
                format: SqlFormat::Arrow,
            };
            Rows::from_arrow(&client.post("/sql", &request).await?.bytes().await?)?
        }
    };
    match args.format {
        Format::Table => writeln!(out, "{}", rows.to_table()?)?,
        Format::Csv => out.write_all(&rows.to_csv()?)?,
        Format::Json => writeln!(out, "{}", String::from_utf8(rows.to_json()?)?)?,
    }
    Ok(())
}

pub async fn snapshot(file: &Path, config: &Config) -> anyhow::Result<()> {
    ensure!(
        !file.exists(),
        "{} exists; remove it, or choose another name",
        file.display()
    );
    let source = Source::open(config).await?;
    let made = match &source {
        Source::Stopped(store) => store.snapshot()?,
        Source::Running(client) => {
            client
                .post("/snapshot", &())
                .await?
                .json::<Snapshot>()
                .await?
                .path
        }
    };
    let copied = fs::copy(&made, file);
    fs::remove_file(&made)?;
    copied
        .map(drop)
        .with_context(|| format!("cannot write {}", file.display()))
}

pub fn parquet_as_csv(path: &Path) -> anyhow::Result<Box<dyn Read>> {
    let folder = tempfile::tempdir()?;
    // DuckDB would read `*` or `[` in the user's file name as a pattern.
    let (parquet, csv) = (
        folder.path().join("history.parquet"),
        folder.path().join("history.csv"),
    );
    std::os::unix::fs::symlink(path.canonicalize()?, &parquet)?;
    let connection = duckdb::Connection::open_in_memory_with_flags(
        duckdb::Config::default().enable_autoload_extension(false)?,
    )?;
    let (from, to) = (path_literal(&parquet), path_literal(&csv));
    connection
        .execute_batch(&format!(
            "SET TimeZone = 'UTC'; COPY (FROM read_parquet({from})) TO {to} (HEADER)"
        ))
        .with_context(|| format!("cannot read {} as Parquet", path.display()))?;
    Ok(Box::new(File::open(csv)?))
}
