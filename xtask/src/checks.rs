//! `cargo xtask test`. A failed step does not stop the others, so one run shows every problem.

use std::process::Command;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use crate::build::{self, Profile};
use crate::rust_tests::{self, TestProgram};
use crate::shell::{Run, as_root, cargo, command, root, say, target_dir};
use crate::target::Target;
use crate::vm_test::VmTest;
use crate::{layers, model, setup};

#[derive(Args)]
pub struct Selection {
    /// Run only these steps. The default is all but quick, model and vm
    steps: Vec<Step>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Step {
    /// Before a commit: format, layers and the tests that need no root
    Quick,
    Format,
    Layers,
    Clippy,
    /// ESLint, Prettier and TypeScript
    Lint,
    /// The tests of each crate
    Crates,
    /// The daemon, end to end
    Daemon,
    /// The dashboard, in a browser
    Dashboard,
    /// The notebooks, on what the dashboard's step has recorded
    Notebooks,
    /// The loop with a real model of 730 MB
    Model,
    /// The capture tests on Debian's kernel, under QEMU
    Vm,
}

/// One at a time: beside a compiler, the daemons under test would take its load for their services' trouble.
const DEFAULT: [Step; 8] = [
    Step::Format,
    Step::Layers,
    Step::Clippy,
    Step::Lint,
    Step::Crates,
    Step::Daemon,
    Step::Dashboard,
    Step::Notebooks,
];
const FUZZERS: &str = "crates/wire/fuzz/Cargo.toml";

pub fn run(selection: &Selection) -> Result<()> {
    let (began, chosen) = (Instant::now(), &selection.steps[..]);
    setup::for_building()?;
    // The daemon embeds the dashboard, and the tests run the daemon.
    build::dashboard()?;
    build::place_duckdb(Target::default(), Profile::Dev)?;
    let programs = &thread::scope(|scope| {
        let servers = scope.spawn(|| (chosen != [Step::Quick]).then(setup::for_testing));
        let programs = rust_tests::build(chosen == [Step::Quick]);
        servers.join().expect("set-up does not panic").transpose()?;
        programs
    })?;
    let built = began.elapsed().as_secs();

    let steps = if chosen.is_empty() { &DEFAULT } else { chosen };
    let results = Vec::from_iter(steps.iter().map(|step| {
        let began = Instant::now();
        (*step, step.run(programs), began.elapsed().as_secs())
    }));
    for (step, result, seconds) in &results {
        match result {
            Ok(()) => say(format!("{step:?} ({seconds} s): ok")),
            Err(error) => say(format!("{step:?} ({seconds} s): FAILED: {error:#}")),
        }
    }
    say(format!(
        "{} s in all, {built} s of it to install and build",
        began.elapsed().as_secs()
    ));
    let failures = results.iter().filter(|it| it.1.is_err()).count();
    ensure!(
        failures == 0,
        "{failures} of {} steps failed",
        results.len()
    );
    Ok(())
}

impl Step {
    fn run(self, programs: &[TestProgram]) -> Result<()> {
        let (daemon, crates): (Vec<_>, Vec<_>) = programs.iter().partition(|it| it.name == "it");
        match self {
            Self::Quick => {
                let unprivileged = crates.iter().filter(|it| !it.needs_root());
                let tests = unprivileged.map(|it| it.run(false, &["--quiet", "--skip=as_root"]));
                all(tests.chain([Self::Format, Self::Layers].map(|it| it.run(programs))))
            }
            Self::Format => all(["Cargo.toml", FUZZERS].map(|manifest| {
                cargo()
                    .args(["fmt", "--all", "--check", "--manifest-path", manifest])
                    .run_aside()
            })),
            Self::Layers => layers::check(),
            Self::Clippy => clippy(),
            Self::Lint => all(["lint", "typecheck"].map(|it| npm_script(it).run_aside())),
            Self::Crates => all(crates.iter().map(|it| it.run(it.may_need_root(), &[]))),
            Self::Daemon => all(daemon.iter().map(|it| it.run(true, &["--test-threads=5"]))),
            Self::Dashboard => go_first().and_then(|()| npm_script("test").run_aside()),
            Self::Notebooks => command(root().join("notebooks/check"))
                .arg(target_dir().join("dashboard-run/snapshot.duckdb"))
                .run_aside(),
            Self::Model => {
                model::install()?;
                all(daemon
                    .iter()
                    .map(|it| it.run(true, &["--ignored", "real_small_model"])))
            }
            Self::Vm => VmTest::default().run(),
        }
    }
}

/// The first error, once all have run.
fn all(results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    Vec::from_iter(results).into_iter().collect()
}

/// What this thread starts goes before other work, which would otherwise show in the latencies that it measures.
fn go_first() -> Result<()> {
    let thread = std::fs::read_link("/proc/thread-self")?;
    let mut renice = as_root("renice");
    renice
        .args(["--priority", "-10", "--pid"])
        .args(thread.file_name());
    renice.read().map(drop)
}

fn npm_script(name: &str) -> Command {
    let mut npm = command("npm");
    npm.args(["--prefix=dashboard", "run", name]);
    npm
}

fn clippy() -> Result<()> {
    let clippy = |arguments: &[&str]| {
        let mut clippy = cargo();
        clippy
            .args(["clippy", "--locked"])
            .args(arguments)
            .args(["--", "-D", "warnings"]);
        clippy
    };
    clippy(&["--workspace", "--all-targets"]).run_aside()?;
    clippy(&["--manifest-path", FUZZERS])
        .env("CARGO_TARGET_DIR", target_dir())
        .run_aside()?;
    clippy(&[
        "--package=sre-ebpf",
        "--features=probe",
        "--target=bpfel-unknown-none",
        "-Zbuild-std=core",
    ])
    .env("RUSTC_BOOTSTRAP", "1")
    .env("CARGO_TARGET_DIR", target_dir().join("ebpf"))
    .run_aside()
}
