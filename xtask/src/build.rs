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
    dashboard()?;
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

/// Builds only after a change, since new files in `dist` make the daemon compile again.
pub fn dashboard() -> Result<()> {
    const BUILT: &str = "dashboard/dist/index.html";
    const SOURCES: &str = "docs/openapi.json dashboard/src dashboard/index.html \
        dashboard/package.json dashboard/package-lock.json dashboard/tsconfig.json dashboard/vite.config.ts";
    let is_current = root().join(BUILT).exists()
        && command("find")
            .args(SOURCES.split(' '))
            // Every lint writes the generated types again.
            .args(["!", "-name", "schema.d.ts", "-newer", BUILT])
            .read()?
            .is_empty();
    if is_current {
        return Ok(());
    }
    command("npm")
        .args(["--prefix=dashboard", "run", "build"])
        .run()
}
