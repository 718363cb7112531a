//! `cargo xtask`: everything that a checkout needs beyond `cargo` itself.

mod audit;
mod bench;
mod build;
mod checks;
#[path = "../../services/src/flags.rs"]
mod flags;
mod guest;
mod layers;
mod model;
mod package;
mod qemu;
mod rust_tests;
mod setup;
mod shell;
mod shop;
mod target;
mod vm_test;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::build::Profile;
use crate::target::Target;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
struct Cli {
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Install whatever is missing to build and test
    Setup {
        /// Also install Ollama and a small model
        #[arg(long)]
        llm: bool,
    },
    /// Build the eBPF probe
    BuildEbpf,
    /// Build the dashboard and target/release/sre-daemon
    Build,
    /// Make a .deb and a tarball in target/dist
    Package {
        #[command(flatten)]
        source: package::Source,
        /// The machine that is to run it
        #[arg(long, value_enum, default_value_t)]
        target: Target,
    },
    /// Run the Vagrantfile's install script, and test the package, in Debian 12 under QEMU
    GuestTest(guest::GuestTest),
    /// Look up the Rust and npm dependencies in their advisory databases
    Audit,
    /// Run the daemon over a shop that keeps breaking
    Demo(flags::Demo),
    /// Inject every fault into the shop, and score the daemon
    Gameday(flags::Gameday),
    /// Run the format, lint and type checks and the tests
    Test(checks::Selection),
    /// Run the capture tests on Debian's kernel under QEMU
    VmTest(vm_test::VmTest),
    /// Measure what the daemon costs, beside httpry
    Bench(bench::Bench),
}

fn main() -> Result<()> {
    match Cli::parse().task {
        Task::Setup { llm } => {
            if llm {
                model::install()?;
            }
            setup::for_building()?;
            setup::for_testing()
        }
        Task::BuildEbpf => build::probe(),
        Task::Build => build::programs(Profile::Release).map(drop),
        Task::Package { source, target } => package::run(&source, target),
        Task::GuestTest(test) => guest::run(&test),
        Task::Audit => audit::run(),
        Task::Demo(flags) => shop::demo(&flags),
        Task::Gameday(flags) => shop::gameday(&flags),
        Task::Test(selection) => checks::run(&selection),
        Task::VmTest(test) => test.run(),
        Task::Bench(bench) => bench.run(),
    }
}
