//! Builds the probe, the dashboard, the daemon and the shop.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::setup;
use crate::shell::{Run, cargo, command, place, root, say, target_dir};

#[derive(Clone, Copy)]
pub enum Profile {
    Dev,
    Release,
}

impl Profile {
    fn name(self) -> &'static str {
        match self {
            Self::Dev => "dev",
            Self::Release => "release",
        }
    }

    pub fn folder(self) -> PathBuf {
        target_dir().join(match self {
            Self::Dev => "debug",
            Self::Release => "release",
        })
    }
}

/// The build script of `sre-capture` compiles the probe and embeds it.
pub fn probe() -> Result<()> {
    setup::for_probe()?;
    cargo().args(["build", "--package", "sre-capture"]).run()
}

/// Builds `sre-daemon` and `shop`, and returns their folder.
pub fn programs(profile: Profile) -> Result<PathBuf> {
    setup::for_building()?;
    npm_script("build")?;
    say(format!(
        "Building sre-daemon and shop in the {} profile",
        profile.name()
    ));
    // Always both, so that their shared dependencies get one set of features and compile once.
    cargo()
        .args([
            "build",
            "--locked",
            "--package",
            "sre-daemon",
            "--package",
            "shop",
        ])
        .args(["--profile", profile.name()])
        .run()?;
    place_duckdb(profile)?;
    Ok(profile.folder())
}

/// The daemon looks for the library in its own folder.
pub fn place_duckdb(profile: Profile) -> Result<()> {
    fs::create_dir_all(profile.folder())?;
    place(
        &setup::duckdb_library(),
        &profile.folder().join("libduckdb.so"),
    )
}

pub fn npm_script(name: &str) -> Result<()> {
    command("npm")
        .args(["run", name])
        .current_dir(root().join("dashboard"))
        .run()
}
