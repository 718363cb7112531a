//! Tells the binary where to find DuckDB's library, and builds the dashboard for `cargo install`.

use std::env;
use std::path::Path;
use std::process::Command;

const DASHBOARD: &str = "../dashboard";

fn main() {
    println!("cargo::rerun-if-env-changed=DUCKDB_LIB_DIR");
    println!("cargo::rerun-if-changed={DASHBOARD}/dist");
    if let Err(remedy) = link_duckdb().and_then(|()| build_missing_dashboard()) {
        println!("cargo::error={remedy}");
    }
}

/// The crate's `bundled` build is no way out: it lacks ICU, and so the time zones that queries need.
fn link_duckdb() -> Result<(), String> {
    let folder = env::var("DUCKDB_LIB_DIR").unwrap_or_default();
    if !Path::new(&folder).join("libduckdb.so").exists() {
        return Err(
            "DUCKDB_LIB_DIR must name a folder with libduckdb.so. In a checkout, run \
            `cargo xtask setup`. For `cargo install`, see \"With cargo\" in docs/operations.md"
                .into(),
        );
    }
    // Beside the binary in a build, and in its own folder once installed.
    println!("cargo::rustc-link-arg=-Wl,-rpath,$ORIGIN:$ORIGIN/../lib/sre-daemon");
    // A release runs as root, so it never loads from the checkout.
    if env::var("PROFILE").as_deref() == Ok("debug") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
    Ok(())
}

/// `cargo xtask` builds it beforehand, and keeps it up to date.
fn build_missing_dashboard() -> Result<(), String> {
    if Path::new(DASHBOARD).join("dist/index.html").exists() {
        return Ok(());
    }
    for arguments in ["ci --include=dev --no-audit --no-fund", "run build"] {
        let mut npm = Command::new("npm");
        npm.args(arguments.split(' ')).current_dir(DASHBOARD);
        let problem = match npm.stdout(std::io::stderr()).status() {
            Ok(status) if status.success() => continue,
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        return Err(format!(
            "`npm {arguments}` failed ({problem}). The dashboard needs Node 20.19 or later, \
             with npm on PATH: see https://nodejs.org"
        ));
    }
    Ok(())
}
