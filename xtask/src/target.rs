//! The machines that the daemon is built for, and how to build and run for another than this one.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::setup;
use crate::shell::{Run, cargo, command, target_dir, tools_dir};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Target {
    #[value(name = "x86_64-unknown-linux-gnu")]
    #[cfg_attr(not(target_arch = "aarch64"), default)]
    X86_64,
    #[value(name = "aarch64-unknown-linux-gnu")]
    #[cfg_attr(target_arch = "aarch64", default)]
    Aarch64,
}

impl Target {
    pub fn is_native(self) -> bool {
        self == Self::default()
    }

    /// As Rust, GCC and QEMU call it.
    pub fn arch(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn debian_arch(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    pub fn triple(self) -> String {
        format!("{}-unknown-linux-gnu", self.arch())
    }

    /// Where cargo puts the folders of its profiles.
    pub fn folder(self) -> PathBuf {
        match self.is_native() {
            true => target_dir(),
            false => cross_folder().join(self.triple()),
        }
    }

    pub fn duckdb_folder(self) -> PathBuf {
        tools_dir().join(match self.is_native() {
            true => "duckdb".into(),
            false => format!("duckdb-{}", self.arch()),
        })
    }

    /// Installs what that command needs for this target.
    pub fn cargo(self, subcommand: &str) -> Result<Command> {
        let mut cargo = cargo();
        cargo.args([subcommand, "--locked"]);
        if self.is_native() {
            return Ok(cargo);
        }
        let (triple, compiler) = (self.triple(), format!("{}-linux-gnu-gcc", self.arch()));
        let package = format!("crossbuild-essential-{}", self.debian_arch());
        setup::debian_packages(&[(&package, &compiler)])?;
        cargo
            .args(["--target", &triple, "--config"])
            .arg(format!("target.{triple}.linker='{compiler}'"))
            .env("CARGO_TARGET_DIR", cross_folder())
            .env("DUCKDB_LIB_DIR", self.duckdb_folder());
        let library = command("rustc")
            .args(["--print", "target-libdir", "--target", &triple])
            .read()?;
        // Without `rustup target add`, it is compiled from the source that the probe needs anyway.
        if !Path::new(&library).exists() {
            cargo.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1");
        }
        Ok(cargo)
    }

    /// Runs one of this target's programs here.
    pub fn command(self, program: impl AsRef<OsStr>) -> Result<Command> {
        if self.is_native() {
            return Ok(command(program));
        }
        let emulator = format!("qemu-{}", self.arch());
        setup::debian_packages(&[("qemu-user", &emulator)])?;
        let mut emulator = command(emulator);
        let libraries = format!("/usr/{}-linux-gnu", self.arch());
        emulator.args(["-L", &libraries]).arg(program);
        Ok(emulator)
    }
}

/// Build scripts watch the variables that are set for it, and would rebuild what is there for this machine.
fn cross_folder() -> PathBuf {
    target_dir().join("cross")
}
