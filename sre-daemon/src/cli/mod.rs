//! The command line.

mod check;
mod client;
mod daemon;
mod data;
mod init;
mod mcp;
mod operate;
mod period;
mod report;
mod serve;
mod stacks;
mod top;
mod url;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use sre_store::output::printable;

use crate::config::{Config, DEFAULT_CONFIG};

/// Watches services through eBPF, finds the root cause of trouble and heals it.
#[derive(Parser)]
#[command(name = "sre-daemon", version)]
struct Cli {
    /// The configuration file. Without the default one, the daemon discovers services and only observes
    #[arg(
        long,
        short,
        global = true,
        env = "SRE_CONFIG",
        value_name = "FILE",
        default_value = DEFAULT_CONFIG
    )]
    config: PathBuf,
    #[command(subcommand)]
    command: Invocation,
}

#[derive(Subcommand)]
enum Invocation {
    /// Write a configuration for the services that listen on this host. It contacts none of them
    Init(init::InitArgs),
    /// Run the daemon. SIGHUP reloads the configuration, and SIGTERM stops it
    Run(serve::RunArgs),
    /// Test the configuration, the kernel, the rights and the services
    Check {
        /// Also send a test notice to each receiver. One that pages will page
        #[arg(long)]
        notify: bool,
    },
    /// Print the dashboard's address, with the token that signs in
    Url(url::UrlArgs),
    /// Show each service's state, and the open incidents
    Status(report::StatusArgs),
    /// Show live rate, errors and latency for each service and route
    Top(top::TopArgs),
    /// Show where a service's threads are now
    Stacks(stacks::StacksArgs),
    /// List the latest incidents, or show one
    Incidents(report::IncidentsArgs),
    /// Show what was done or would have been in a period, and which remedies have earned `auto`
    Report(period::ReportArgs),
    #[command(flatten)]
    Operate(operate::Verb),
    /// Run one SELECT, whether the daemon is running or not
    Sql(data::SqlArgs),
    /// Serve the read-only tools by MCP on standard input and output
    Mcp,
    /// Write a consistent copy of the database
    Snapshot { file: PathBuf },
    /// List the incidents that exported history would have opened
    Replay(sre_backtest::ReplayArgs),
    /// Rank the suspects for a stretch of exported history
    Diagnose(sre_backtest::DiagnoseArgs),
    /// End the processes that the daemon started, which outlive it
    StopOwned,
    /// Print the OpenAPI document
    Openapi,
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Run a gateway, as the daemon does for each one that is configured
    #[command(hide = true)]
    Gateway { settings: String },
    /// Run one query for the parent process
    #[command(hide = true, name = sre_store::QUERY_COMMAND)]
    AnswerQuery,
    /// Run one command of a remedy, whatever becomes of the daemon
    #[command(hide = true, name = crate::remedies::RUN_COMMAND)]
    RunCommand,
    /// Read stacks for the parent process
    #[command(hide = true, name = crate::sources::READ_STACKS)]
    ReadStacks,
}

pub fn main() -> ExitCode {
    match dispatch(Cli::parse(), &mut io::stdout()) {
        Ok(code) => code,
        // The reader, such as `head`, has seen enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn dispatch(cli: Cli, out: &mut dyn Write) -> anyhow::Result<ExitCode> {
    let is_bare =
        cli.config == Path::new(DEFAULT_CONFIG) && cli.config.try_exists().is_ok_and(|it| !it);
    let config = || match is_bare {
        true => Ok(Config::of_bare_host(&cli.config)),
        false => Config::load(&cli.config),
    };
    let of_daemon = || {
        if is_bare {
            return config();
        }
        let (config, mistake) = Config::load_leniently(&cli.config)?;
        if let Some(mistake) = mistake {
            eprintln!("warning: {}", printable(&format!("{mistake:#}")));
        }
        Ok(config)
    };
    match cli.command {
        Invocation::Init(args) => init::run(&args, &cli.config, out)?,
        Invocation::Top(args) => block_on(top::run(&args, &of_daemon()?, out))?,
        Invocation::Run(args) => serve::daemon(&args, config()?)?,
        Invocation::Gateway { settings } => serve::gateway(&settings)?,
        Invocation::AnswerQuery => return Ok(sre_store::answer_query()?),
        Invocation::RunCommand => return block_on(crate::remedies::run_command()),
        Invocation::ReadStacks => crate::sources::read_stacks(out)?,
        Invocation::Stacks(args) => block_on(stacks::run(&args, &of_daemon()?, out))?,
        Invocation::StopOwned => block_on(serve::stop_owned(&config()?))?,
        Invocation::Check { notify } => return block_on(check::run(&config()?, notify, out)),
        Invocation::Url(args) => block_on(url::run(&args, &of_daemon()?, out))?,
        Invocation::Status(args) => block_on(report::status(&args, &of_daemon()?, out))?,
        Invocation::Incidents(args) => block_on(report::incidents(&args, &of_daemon()?, out))?,
        Invocation::Report(args) => block_on(period::run(&args, &of_daemon()?, out))?,
        Invocation::Operate(verb) => return block_on(operate::run(verb, &of_daemon()?, out)),
        Invocation::Sql(args) => block_on(data::sql(&args, &of_daemon()?, out))?,
        Invocation::Mcp => block_on(mcp::serve(config()?))?,
        Invocation::Snapshot { file } => block_on(data::snapshot(&file, &of_daemon()?))?,
        Invocation::Replay(args) => sre_backtest::replay(args, &data::parquet_as_csv, out)?,
        Invocation::Diagnose(args) => sre_backtest::diagnose(args, &data::parquet_as_csv, out)?,
        Invocation::Openapi => writeln!(out, "{}", crate::api::openapi().to_pretty_json()?)?,
        Invocation::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "sre-daemon", out)
        }
        Invocation::Man => clap_mangen::Man::new(Cli::command()).render(out)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(work)
}
