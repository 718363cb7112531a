//! Installs what is missing, and says so. With nothing missing it needs no network and no sudo.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::shell::{Run, as_root, cargo, command, find_program, place, root, say, tools_dir};
use crate::target::Target;

/// A Debian package, and a program or file that makes it unnecessary.
pub type Package<'a> = (&'a str, &'a str);

const BUILD_PACKAGES: &[Package] = &[("build-essential", "cc")];
const TEST_PACKAGES: &[Package] = &[
    ("caddy", "caddy"),
    ("chromium", "chromium"),
    ("curl", "curl"),
    ("dbus-daemon", "dbus-daemon"),
    ("default-jdk-headless", "javac"),
    ("dnsmasq-base", "dnsmasq"),
    ("haproxy", "haproxy"),
    ("iproute2", "ip"),
    ("libfaketime", "faketime"),
    ("libmemcached-tools", "memccp"),
    ("mariadb-server", "mariadb-install-db"),
    ("memcached", "memcached"),
    ("nats-server", "nats-server"),
    ("nftables", "nft"),
    ("nghttp2-client", "h2load"),
    ("nginx-light", "nginx"),
    ("openssl", "openssl"),
    ("pgbouncer", "/usr/sbin/pgbouncer"),
    ("php-cli", "php"),
    ("php-fpm", "php-fpm"),
    ("php-mysql", "/usr/share/doc/php-mysql"),
    ("postgresql", "initdb"),
    ("prometheus", "prometheus"),
    ("prometheus-alertmanager", "prometheus-alertmanager"),
    ("python3-aiosmtpd", "aiosmtpd"),
    (
        "python3-grpcio",
        "/usr/lib/python3/dist-packages/grpc/__init__.py",
    ),
    ("redis-server", "redis-server"),
    ("supervisor", "supervisord"),
    ("systemd", "/lib/systemd/systemd"),
    ("wrk", "wrk"),
];

const BPF_LINKER_VERSION: &str = "0.13.0";
const PYTHON_CLIENTS: [&str; 2] = ["mcp==1.30.0", "pymongo==4.20.3"];
const DUCKDB_VERSION: &str = "1.5.6-r.1";
pub const DUCKDB: &str = "libduckdb.so";
/// Without a network rustup hangs instead of failing.
const RUSTUP_SECONDS: &str = "45";

pub fn for_probe() -> Result<()> {
    debian_packages(BUILD_PACKAGES)?;
    rust_source()?;
    bpf_linker()
}

pub fn for_building() -> Result<()> {
    for_probe()?;
    duckdb(Target::default())?;
    node_modules()
}

pub fn for_testing() -> Result<()> {
    debian_packages(TEST_PACKAGES)?;
    if !command("python3")
        .args(["-c", "import ensurepip"])
        .succeeds()
    {
        apt_install(&["python3-venv"])?;
    }
    python_clients()?;
    for (component, subcommand) in [("rustfmt", "fmt"), ("clippy", "clippy")] {
        if !cargo().args([subcommand, "--version"]).succeeds() {
            say(format!("Installing {component} with rustup"));
            rustup_add(component)?;
        }
    }
    mongodb()
}

/// The protocols' own clients, for the tests.
fn python_clients() -> Result<()> {
    let (folder, wanted) = (tools_dir().join("python"), PYTHON_CLIENTS.join(" "));
    if !holds(&folder.join("installed"), wanted.as_bytes()) {
        say(format!("Installing {wanted} from PyPI"));
        command("python3").args(["-m", "venv"]).arg(&folder).run()?;
        command(folder.join("bin/pip"))
            .args(["install", "--quiet"])
            .args(PYTHON_CLIENTS)
            .run()?;
        fs::write(folder.join("installed"), wanted)?;
    }
    Ok(())
}

/// Debian has none.
fn mongodb() -> Result<()> {
    let prefix = tools_dir().join("mongodb");
    if prefix.join("bin/mongod").exists() {
        return Ok(());
    }
    say(format!(
        "Installing conda-forge's MongoDB in {}",
        prefix.display()
    ));
    conda_forge(&prefix, &["mongodb=8"]).context("the tests get MongoDB with micromamba")
}

/// Installs the packages that are missing.
pub fn debian_packages(packages: &[Package]) -> Result<()> {
    let missing: Vec<&str> = packages
        .iter()
        .filter(|(package, program)| find_program(program).is_none() && !is_installed(package))
        .map(|(package, _)| *package)
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    apt_install(&missing)
}

fn is_installed(package: &str) -> bool {
    let status = command("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status}", package])
        .output();
    status.is_ok_and(|status| status.stdout == b"installed")
}

fn apt_install(packages: &[&str]) -> Result<()> {
    let names = packages.join(", ");
    ensure!(
        find_program("apt-get").is_some(),
        "install your distribution's equivalent of Debian's {names}, then run this again"
    );
    say(format!("Installing Debian packages: {names}"));
    let apt = || {
        let mut apt = as_root("env");
        apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"]);
        apt.args(["-o", "DPkg::Lock::Timeout=300"]);
        apt
    };
    // One unreachable third-party source fails the update, though Debian's own lists arrive.
    if let Err(error) = apt().arg("update").run() {
        say(format!("Going on, although {error}"));
    }
    apt()
        .args(["install", "--yes", "--no-install-recommends"])
        .args(packages)
        .run()
}

fn rustup_add(component: &str) -> Result<()> {
    command("timeout")
        .args([RUSTUP_SECONDS, "rustup", "component", "add", component])
        .run()
}

fn rustc_fact(name: &str) -> Result<String> {
    let facts = command("rustc").arg("-vV").read()?;
    let value = facts
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    Ok(value
        .with_context(|| format!("`rustc -vV` names no {name}"))?
        .to_owned())
}

/// The probe's target has no prebuilt `core`, so that is compiled from source.
fn rust_source() -> Result<()> {
    let sysroot = PathBuf::from(command("rustc").args(["--print", "sysroot"]).read()?);
    let rustlib = sysroot.join("lib/rustlib");
    if rustlib.join("src/rust/library/core").is_dir() {
        return Ok(());
    }
    say("Installing rust-src with rustup");
    let Err(error) = rustup_add("rust-src") else {
        return Ok(());
    };
    ensure!(
        find_program("micromamba").is_some(),
        "{error}. Install rust-src for this toolchain, or micromamba to get it from conda-forge"
    );
    say(format!(
        "rustup did not deliver; installing conda-forge's rust-src in {}",
        rustlib.display()
    ));
    let scratch = TempDir::new()?;
    let prefix = scratch.path().join("rust-src");
    conda_forge(
        &prefix,
        &["--no-deps", &format!("rust-src={}", rustc_fact("release")?)],
    )?;
    command("cp")
        .arg("-RL")
        .arg(prefix.join("lib/rustlib/src"))
        .arg(rustlib)
        .run()
}

pub fn conda_forge(prefix: &Path, request: &[&str]) -> Result<()> {
    command("micromamba")
        .args([
            "create",
            "--yes",
            "--quiet",
            "--channel",
            "conda-forge",
            "--prefix",
        ])
        .arg(prefix)
        .args(request)
        .run()
}

/// The linker reads rustc's bitcode, so it is built against the same major version of LLVM.
fn bpf_linker() -> Result<()> {
    if command("bpf-linker").arg("--version").succeeds() {
        return Ok(());
    }
    let version = rustc_fact("LLVM version")?;
    let llvm = version.split('.').next().unwrap_or(&version);
    let llvm_config = format!("llvm-config-{llvm}");
    let library = |name| Path::new(&format!("/usr/lib/llvm-{llvm}/lib/{name}")).exists();
    if !(library("libLLVMCore.a") && library("libPolly.a")) {
        apt_install(&[&format!("llvm-{llvm}-dev"), &format!("libpolly-{llvm}-dev")]).context(
            format!(
                "bpf-linker needs LLVM {llvm}, like this rustc. Debian 12 has LLVM 22 in its \
                 bookworm-security suite, and https://apt.llvm.org has every version. Or put a \
                 release from https://github.com/aya-rs/bpf-linker on PATH"
            ),
        )?;
    }
    say(format!(
        "Installing bpf-linker {BPF_LINKER_VERSION} with cargo"
    ));
    let llvm_programs = command(llvm_config).arg("--bindir").read()?;
    cargo()
        .args([
            "install",
            "bpf-linker",
            "--version",
            BPF_LINKER_VERSION,
            "--locked",
            "--force",
        ])
        .args([
            "--no-default-features",
            "--features",
            &format!("llvm-{llvm}"),
        ])
        .env("PATH", format!("{llvm_programs}:{}", env::var("PATH")?))
        .run()
}

/// One of cargo's plugins, from crates.io. Unoptimised, it builds in a third of the time.
pub fn cargo_plugin(name: &str, version: &str, features: &str) -> Result<Command> {
    let folder = tools_dir().join("cargo");
    cargo()
        .args([
            "install",
            "--quiet",
            "--locked",
            "--debug",
            "--no-default-features",
            // It compares each file with each licence.
            "--config=profile.dev.package.spdx.opt-level=3",
        ])
        .args([name, "--version", version, "--features", features, "--root"])
        .arg(&folder)
        .run()?;
    Ok(command(folder.join("bin").join(name)))
}

/// DuckDB's own build, which saves twenty minutes of compiling C++.
pub fn duckdb(target: Target) -> Result<()> {
    let folder = target.duckdb_folder();
    let stamp = folder.join("version");
    if folder.join(DUCKDB).exists() && holds(&stamp, DUCKDB_VERSION.as_bytes()) {
        return Ok(());
    }
    let (arch, checksum) = match target {
        Target::X86_64 => (
            "x64",
            "1b9f82478539bb9a1d1df44bd103121a12ae52142c07158dc52b97d2ec1d69ff",
        ),
        Target::Aarch64 => (
            "arm64",
            "3a45a6305b3235a781ed9de25aa795a3862acd042782d1f864e1bdb656de212b",
        ),
    };
    let package = format!("@duckdb/node-bindings-linux-{arch}@{DUCKDB_VERSION}");
    say(format!(
        "Installing libduckdb.so from npm's {package} in {}",
        folder.display()
    ));
    let scratch = TempDir::new()?;
    let name = command("npm")
        .args(["pack", "--silent", &package])
        .current_dir(&scratch)
        .read()?;
    let archive = scratch.path().join(name);
    verify(&archive, checksum)?;
    command("tar")
        .arg("-xzf")
        .arg(archive)
        .current_dir(&scratch)
        .run()?;
    fs::create_dir_all(&folder)?;
    for file in ["LICENSE", DUCKDB] {
        place(
            &scratch.path().join("package").join(file),
            &folder.join(file),
        )?;
    }
    Ok(fs::write(stamp, DUCKDB_VERSION)?)
}

pub fn verify(file: &Path, sha256: &str) -> Result<()> {
    let line = command("sha256sum").stdin(fs::File::open(file)?).read()?;
    let found = line.trim_end_matches([' ', '-']);
    ensure!(
        found == sha256,
        "{} has the SHA-256 {found}, not {sha256}",
        file.display()
    );
    Ok(())
}

fn node_modules() -> Result<()> {
    let dashboard = root().join("dashboard");
    let changed = |file| fs::metadata(dashboard.join(file)).and_then(|file| file.modified());
    let locked = changed("package-lock.json").context("cannot read the dashboard's lock file")?;
    // npm writes this file last in every installation.
    if changed("node_modules/.package-lock.json").is_ok_and(|installed| installed >= locked) {
        return Ok(());
    }
    say("Installing the dashboard's packages with npm");
    command("npm")
        .args(["ci", "--no-audit", "--no-fund"])
        .current_dir(dashboard)
        .run()
}

/// Whether an installation's stamp file says that it was made from `source`.
pub fn holds(stamp: &Path, source: &[u8]) -> bool {
    fs::read(stamp).is_ok_and(|held| held == source)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_with_another_checksum_is_refused() {
        const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "abc").unwrap();
        verify(file.path(), ABC).unwrap();
        fs::write(&file, "abd").unwrap();
        assert!(
            verify(file.path(), ABC)
                .unwrap_err()
                .to_string()
                .contains("SHA-256")
        );
    }
}
