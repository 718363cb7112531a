//! `cargo xtask package`: a Debian package and a tarball that need no Rust, Node or checkout.
//! `[package.metadata.deb]` in the daemon's `Cargo.toml` says which file goes where.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use tempfile::TempDir;

use crate::build::{self, Profile};
use crate::setup::{self, DUCKDB};
use crate::shell::{Run, command, place, root, say, target_dir};
use crate::target::Target;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The daemon's arguments, and the file for its output.
const GENERATED: [(&str, &str); 4] = [
    ("man", "sre-daemon.1"),
    ("completions bash", "sre-daemon.bash"),
    ("completions zsh", "_sre-daemon"),
    ("completions fish", "sre-daemon.fish"),
];
/// The licences of what is in the package beside crates.
const FURTHER_LICENCES: [(&str, &str); 3] = [
    ("DuckDB", "target/tools/duckdb/LICENSE"),
    (
        "The dashboard's libraries",
        "dashboard/dist/assets/licenses.md",
    ),
    (
        "The Inter font",
        "dashboard/node_modules/@fontsource-variable/inter/LICENSE",
    ),
];

#[derive(Args)]
pub struct Source {
    /// Take the programs in this folder, such as target/debug, instead of building a release
    #[arg(long, value_name = "FOLDER")]
    built: Option<PathBuf>,
}

impl Source {
    pub fn programs(&self, target: Target) -> Result<PathBuf> {
        match &self.built {
            Some(folder) => Ok(std::path::absolute(folder)?),
            None => build::programs_for(target, Profile::Release),
        }
    }
}

pub fn run(source: &Source, target: Target) -> Result<()> {
    stage(&source.programs(target)?, target)?;
    let dist = target_dir().join("dist");
    // A wildcard must find only this version.
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    fs::create_dir_all(&dist)?;
    let deb = deb(VERSION, &dist, target)?;
    for file in [&deb, &tarball(&deb, target)?] {
        say(format!("Made {}", file.display()));
    }
    Ok(())
}

/// Gathers the files that are made for the package.
pub fn stage(programs: &Path, target: Target) -> Result<()> {
    let (folder, daemon) = (root().join("target/package"), programs.join("sre-daemon"));
    fs::create_dir_all(&folder)?;
    place(&daemon, &folder.join("sre-daemon"))?;
    place(&programs.join(DUCKDB), &folder.join(DUCKDB))?;
    for (arguments, file) in GENERATED {
        let file = File::create(folder.join(file))?;
        (target.command(&daemon)?)
            .args(arguments.split(' '))
            .stdout(file)
            .run()?;
    }
    let mut notices = licences_of_crates(&folder)?;
    for (part, file) in FURTHER_LICENCES {
        notices += &format!(
            "\n\n======== {part}\n\n{}",
            fs::read_to_string(root().join(file))?
        );
    }
    Ok(fs::write(folder.join("copyright"), notices)?)
}

/// It takes minutes, so it is kept until the crates or the rules change.
fn licences_of_crates(folder: &Path) -> Result<String> {
    let (kept, stamp) = (folder.join("crates.txt"), folder.join("crates.stamp"));
    let inputs = [
        "Cargo.lock",
        "packaging/licences.toml",
        "packaging/copyright.hbs",
    ];
    let recipe = inputs
        .map(|it| fs::read(root().join(it)).unwrap_or_default())
        .concat();
    if !setup::holds(&stamp, &recipe) {
        let mut about = setup::cargo_plugin("cargo-about", "0.9.3", "cli")?;
        about.args([
            "generate",
            "--fail",
            "--locked",
            "--manifest-path=sre-daemon/Cargo.toml",
        ]);
        fs::write(
            &kept,
            about.args(["--config", inputs[1], inputs[2]]).read()?,
        )?;
        fs::write(stamp, recipe)?;
    }
    Ok(fs::read_to_string(kept)?)
}

pub fn deb(version: &str, folder: &Path, target: Target) -> Result<PathBuf> {
    setup::debian_packages(&[("dpkg-dev", "dpkg-shlibdeps")])?;
    let mut deb = setup::cargo_plugin("cargo-deb", "3.8.0", "")?;
    deb.args([
        "--package=sre-daemon",
        "--no-build",
        "--quiet",
        "--no-strip",
        "--fast",
        "--compress-system",
    ]);
    if !target.is_native() {
        deb.args(["--target", &target.triple()]);
    }
    Ok(deb
        .args(["--deb-version", version, "--output"])
        .arg(folder)
        .read()?
        .into())
}

/// The package's files in the layout of a prefix, so that they run where they are unpacked, or under `/usr/local`.
fn tarball(deb: &Path, target: Target) -> Result<PathBuf> {
    let (tree, name) = (
        TempDir::new()?,
        format!("sre-daemon-{VERSION}-{}", target.arch()),
    );
    command("dpkg-deb")
        .arg("-x")
        .args([deb, tree.path()])
        .run()?;
    fs::rename(tree.path().join("usr"), tree.path().join(&name))?;
    let unit = tree
        .path()
        .join(&name)
        .join("lib/systemd/system/sre-daemon.service");
    fs::write(
        &unit,
        fs::read_to_string(&unit)?.replace("/usr/", "/usr/local/"),
    )?;
    let file = deb.with_file_name(format!("{name}.tar.gz"));
    let mut tar = command("tar");
    tar.args(["--owner=0", "--group=0", "-czf"])
        .arg(&file)
        .arg(name)
        .current_dir(&tree)
        .run()?;
    Ok(file)
}
