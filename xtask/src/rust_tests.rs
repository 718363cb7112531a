//! Cargo builds the test programs once, as the user. They are then started without it, so that they
//! can run beside clippy, and as root where they need to.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use crate::build::Profile;
use crate::shell::{Run, as_root, cargo, command};
use crate::target::Target;

pub struct TestProgram {
    pub name: String,
    pub file: PathBuf,
    pub package: PathBuf,
    /// Otherwise it holds a crate's unit tests, or is a program that tests start.
    pub is_integration: bool,
    pub is_test: bool,
}

/// The integration tests that do no more than compute, read files and use loopback.
const UNPRIVILEGED: [&str; 6] = ["backtest", "control", "core", "gateway", "wire", "worlds"];

/// Always for the whole workspace, since another choice of features would compile much of it again.
pub fn build(only_unprivileged: bool) -> Result<Vec<TestProgram>> {
    let mut test = cargo();
    test.args(["test", "--locked", "--workspace"]);
    if only_unprivileged {
        test.arg("--lib")
            .args(UNPRIVILEGED.map(|it| format!("--test={it}")));
    }
    built_by(&mut test)
}

pub fn built_by(test: &mut Command) -> Result<Vec<TestProgram>> {
    test.args(["--no-run", "--message-format=json-render-diagnostics"]);
    let program = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(TestProgram {
            name: message["target"]["name"].as_str()?.into(),
            file: message["executable"].as_str()?.into(),
            package: PathBuf::from(message["manifest_path"].as_str()?)
                .parent()?
                .into(),
            is_integration: message["target"]["kind"][0] == "test",
            is_test: message["profile"]["test"] == true,
        })
    };
    Ok(test.read()?.lines().filter_map(program).collect())
}

impl TestProgram {
    pub fn needs_root(&self) -> bool {
        self.is_integration && !UNPRIVILEGED.contains(&&*self.name)
    }

    /// Unit tests that need it are in modules named `as_root`.
    pub fn may_need_root(&self) -> bool {
        self.needs_root() || !self.is_integration
    }

    /// As root it also goes before other work, which would otherwise show in the latencies that it measures.
    pub fn run(&self, is_root: bool, options: &[&str]) -> Result<()> {
        if !self.is_test {
            return Ok(());
        }
        let mut test = if is_root {
            as_root("nice")
        } else {
            command("nice")
        };
        let built = Profile::Dev.folder(Target::default());
        // sudo drops the environment, and a user's PATH lacks nginx and nft.
        test.args([
            "-n",
            if is_root { "-10" } else { "0" },
            "env",
            "RUST_LIB_BACKTRACE=0",
        ])
        .arg(format!("PATH={}:/usr/sbin:/sbin", env::var("PATH")?))
        .args(["LD_LIBRARY_PATH", "DUCKDB_LIB_DIR"].map(|it| format!("{it}={}", built.display())))
        .arg(&self.file)
        .args(options)
        .current_dir(&self.package)
        .run_aside()
    }
}
