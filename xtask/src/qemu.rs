//! Runs an emulated guest with no network.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::setup;
use crate::shell::command;
use crate::target::Target;

/// The command lacks only the kernel and the disks.
pub fn guest(target: Target, time_limit_seconds: &str, kernel_options: &str) -> Result<Command> {
    let (package, machine, console) = match target {
        Target::X86_64 => ("qemu-system-x86", "pc", "ttyS0"),
        Target::Aarch64 => ("qemu-system-arm", "virt -cpu neoverse-n1", "ttyAMA0"),
    };
    let emulator = format!("qemu-system-{}", target.arch());
    setup::debian_packages(&[(package, &emulator)])?;
    let mut qemu = command("timeout");
    qemu.args(["--foreground", time_limit_seconds, &emulator, "-machine"])
        .args(machine.split(' '))
        .args("-accel tcg -smp 2 -m 2048 -nic none -no-reboot".split(' '))
        .args("-display none -monitor none -serial stdio -append".split(' '))
        .arg(format!(
            "console={console} panic=-1 mitigations=off no_timer_check {kernel_options}"
        ));
    Ok(qemu)
}

/// Shows what the guest prints, and fails unless `verdict` is one of its lines.
pub fn watch_console(qemu: &mut Command, verdict: &str) -> Result<()> {
    let mut qemu = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut passed = false;
    for line in BufReader::new(qemu.stdout.take().context("it is piped")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        passed |= line == verdict;
        println!("{line}");
    }
    let status = qemu.wait()?;
    ensure!(passed, "the tests failed in the guest (QEMU: {status})");
    Ok(())
}
