//! The commands that keep running.

use std::io::IsTerminal;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tracing_subscriber::EnvFilter;

use crate::config::Config;
use crate::runtimes::owned::Owned;

#[derive(clap::Args)]
pub struct RunArgs {
    /// RUST_LOG sets the level
    #[arg(long, env = "SRE_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn daemon(args: &RunArgs, config: Config) -> anyhow::Result<()> {
    config.require_trusted()?;
    prepare(args.log_format)?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(16)
        .enable_all()
        .build()?;
    let result = runtime.block_on(crate::cli::daemon::run(config));
    // A query or a roll-up may still be running, and DuckDB survives its being cut short.
    runtime.shutdown_background();
    result
}

pub fn gateway(settings: &str) -> anyhow::Result<()> {
    prepare(LogFormat::Text)?;
    super::block_on(sre_gateway::serve(serde_json::from_str(settings)?))
}

pub async fn stop_owned(config: &Config) -> anyhow::Result<()> {
    config.require_trusted()?;
    sre_store::require_trusted(&config.data_dir)?;
    let stopped = sre_store::Store::open_stopped(&config.data_dir, &config.store)?;
    anyhow::ensure!(
        stopped.is_some(),
        "the daemon is running, and would start them again; stop it first"
    );
    for service in config.services.iter().filter(|it| it.is_owned()) {
        Owned { config, service }.stop().await?;
    }
    Ok(())
}

fn prepare(format: LogFormat) -> anyhow::Result<()> {
    let filter = EnvFilter::builder()
        .with_default_directive(tracing::Level::INFO.into())
        .from_env()?
        // They would log each try to connect and each request.
        .add_directive("async_nats=off".parse()?)
        .add_directive("rmcp=warn".parse()?);
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    let (_, most_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(
        Resource::RLIMIT_NOFILE,
        most_descriptors,
        most_descriptors,
    )?)
}
