//! Builds the kernel programs of `sre-ebpf`, for `include_bytes!`.

use std::env;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const TARGET: &str = "bpfel-unknown-none";

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=../../sre-ebpf");
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            println!("cargo::error={error}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), Box<dyn Error>> {
    require_tools()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // Beside `debug` and `release`, so that every profile and clippy share one build.
    let target_dir = out.ancestors().nth(4).unwrap_or(&out).join("ebpf");
    // Uprobes read the registers of the machine that will run them.
    let arch = env::var("CARGO_CFG_TARGET_ARCH")?;
    let flags = format!("-C debuginfo=2 -C link-arg=--btf --cfg bpf_target_arch=\"{arch}\"");
    let status = Command::new(env::var("CARGO")?)
        .args([
            "build",
            "--release",
            "--package=sre-ebpf",
            "--features=probe",
        ])
        .args(["--target", TARGET, "-Zbuild-std=core", "--target-dir"])
        .arg(&target_dir)
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_PROFILE_RELEASE_STRIP", "none")
        .env("RUSTFLAGS", flags)
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the probe did not build; the compiler's messages are below".into());
    }
    let object = target_dir.join(TARGET).join("release/sre-probe");
    fs::copy(object, out.join("sre-probe"))?;
    Ok(())
}

fn require_tools() -> Result<(), Box<dyn Error>> {
    let sysroot = Command::new(env::var("RUSTC")?)
        .args(["--print", "sysroot"])
        .output()?;
    let sysroot = Path::new(str::from_utf8(&sysroot.stdout)?.trim());
    if !sysroot.join("lib/rustlib/src/rust/library/core").is_dir() {
        return Err("the probe needs Rust's source: run `cargo xtask setup`, \
             or `rustup component add rust-src`"
            .into());
    }
    if let Err(error) = Command::new("bpf-linker").arg("--version").output() {
        return Err(format!(
            "the probe needs bpf-linker on PATH ({error}): run `cargo xtask setup`"
        )
        .into());
    }
    Ok(())
}
