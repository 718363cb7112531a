//! Builds the probe, the dashboard, the daemon and the shop.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::setup::{self, DUCKDB};
use crate::shell::{Run, cargo, command, place, root, say};
use crate::target::Target;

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

    pub fn folder(self, target: Target) -> PathBuf {
        target.folder().join(match self {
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
    programs_for(Target::default(), profile)
}

pub fn programs_for(target: Target, profile: Profile) -> Result<PathBuf> {
    setup::for_building()?;
    setup::duckdb(target)?;
    dashboard()?;
    say(format!(
        "Building sre-daemon and shop in the {} profile",
        profile.name()
    ));
    // Always both, so that their shared dependencies get one set of features and compile once.
    (target.cargo("build")?)
        .args(["--package=sre-daemon", "--package=shop"])
        .args(["--profile", profile.name()])
        .run()?;
    place_duckdb(target, profile)?;
    Ok(profile.folder(target))
}

/// The daemon looks for the library in its own folder.
pub fn place_duckdb(target: Target, profile: Profile) -> Result<()> {
    let (from, to) = (target.duckdb_folder(), profile.folder(target));
    fs::create_dir_all(&to)?;
    place(&from.join(DUCKDB), &to.join(DUCKDB))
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
