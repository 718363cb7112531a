//! `cargo xtask test`. A failed step does not stop the later ones, so one run shows every problem.

use std::env;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use crate::build::{self, Profile, npm_script};
use crate::setup;
use crate::shell::{Run, cargo, is_root, say};

#[derive(Args)]
pub struct Selection {
    /// Run only these steps
    steps: Vec<Step>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Step {
    Format,
    Clippy,
    Rust,
    Dashboard,
}

/// The probe and the fuzzers are built for other targets, so each is a workspace of its own.
const MANIFESTS: [&str; 3] = ["Cargo.toml", "sre-ebpf/Cargo.toml", "fuzz/Cargo.toml"];

pub fn run(selection: &Selection) -> Result<()> {
    setup::for_testing()?;
    // The daemon embeds the dashboard, and the tests run the daemon.
    npm_script("build")?;
    build::place_duckdb(Profile::Dev)?;

    let steps = if selection.steps.is_empty() {
        Step::value_variants()
    } else {
        &selection.steps
    };
    let mut summary = Vec::new();
    let mut failures = 0;
    for step in steps {
        say(format!("{step:?}"));
        let began = Instant::now();
        let outcome = match step.run() {
            Ok(()) => "ok".to_owned(),
            Err(error) => {
                failures += 1;
                format!("FAILED: {error:#}")
            }
        };
        summary.push(format!(
            "{step:?} ({} s): {outcome}",
            began.elapsed().as_secs()
        ));
    }
    summary.iter().for_each(say);
    ensure!(failures == 0, "{failures} of {} steps failed", steps.len());
    Ok(())
}

impl Step {
    fn run(self) -> Result<()> {
        match self {
            Self::Format => MANIFESTS.iter().try_for_each(|manifest| {
                cargo()
                    .args(["fmt", "--all", "--check", "--manifest-path", manifest])
                    .run()
            }),
            Self::Clippy => clippy(),
            Self::Rust => rust_tests(),
            Self::Dashboard => ["lint", "typecheck", "test"]
                .into_iter()
                .try_for_each(npm_script),
        }
    }
}

fn clippy() -> Result<()> {
    let deny = ["--", "-D", "warnings"];
    cargo()
        .args(["clippy", "--locked", "--workspace", "--all-targets"])
        .args(deny)
        .run()?;
    cargo()
        .args(["clippy", "--locked", "--manifest-path", "fuzz/Cargo.toml"])
        .args(deny)
        .run()
}

/// Cargo builds as the user, and starts each test program as root, one after another.
fn rust_tests() -> Result<()> {
    let mut test = cargo();
    test.args(["test", "--locked", "--workspace", "--no-fail-fast"]);
    if !is_root() {
        say("The tests attach probes, so they run through sudo");
        // sudo drops both variables, and a user's PATH lacks nginx and nft.
        let path = format!("PATH={}:/usr/sbin:/sbin", env::var("PATH")?);
        let libraries = format!("LD_LIBRARY_PATH={}", Profile::Dev.folder().display());
        let runner = ["sudo", "--preserve-env", "env", &path, &libraries];
        test.arg("--config")
            .arg(format!("target.'cfg(unix)'.runner = {runner:?}"));
    }
    test.run()
}
