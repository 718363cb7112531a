//! `cargo xtask vm-test`: the capture tests on Debian's own kernel, under QEMU.
//!
//! Verifiers and hooks differ between kernels, so passing on the host proves little for others.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tempfile::TempDir;

use crate::rust_tests::{self, TestProgram};
use crate::setup::{self, Package};
use crate::shell::{Run, command, find_program, say, tools_dir};

const HOST_PACKAGES: &[Package] = &[
    ("qemu-system-x86", "qemu-system-x86_64"),
    ("busybox-static", "busybox"),
];
/// What the tests start.
const GUEST_PACKAGES: &[Package] = &[
    ("iproute2", "ip"),
    ("nftables", "nft"),
    ("nginx-light", "nginx"),
    ("openssl", "openssl"),
    ("util-linux", "setpriv"),
];
const TESTS: &[&str] = &[
    "counting",
    "waiting",
    "network",
    "call_graph",
    "trouble",
    "tls",
    "unix",
    "whole_host",
];
/// The guest lacks these servers, and Caddy drops part of its load under emulation. It is the place
/// for the tests that hook the whole machine.
const OPTIONS: &str = "--color never --include-ignored --skip python --skip caddy --skip node_js";
/// Each after those that it needs.
const MODULES: &str = "inet_diag tcp_diag unix_diag veth libcrc32c nfnetlink nf_defrag_ipv4 nf_defrag_ipv6 \
    nf_conntrack nf_nat nf_tables nft_chain_nat nft_nat nft_redir nft_numgen";
const PASSED: &str = "every test passed in the guest";
const TIME_LIMIT_SECONDS: &str = "1200";

#[derive(Args, Default)]
pub struct VmTest {
    /// A kernel package to boot instead of this Debian release's cloud kernel
    #[arg(long, value_name = "DEB")]
    kernel: Option<PathBuf>,
    /// Run only the tests whose names contain this
    #[arg(value_parser = word)]
    filter: Option<String>,
}

fn word(text: &str) -> Result<String> {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(plain, "a test's name has only letters, digits and _");
    Ok(text.to_owned())
}

impl VmTest {
    pub fn run(&self) -> Result<()> {
        ensure!(cfg!(target_arch = "x86_64"), "vm-test needs an x86-64 host");
        setup::for_building()?;
        setup::debian_packages(&[HOST_PACKAGES, GUEST_PACKAGES].concat())?;

        let scratch = TempDir::new()?;
        let (kernel, guest) = (scratch.path().join("kernel"), scratch.path().join("guest"));
        let package = match &self.kernel {
            Some(package) => package
                .canonicalize()
                .context("cannot find the kernel package")?,
            None => download_kernel()?,
        };
        command("dpkg-deb")
            .arg("-x")
            .args([&package, &kernel])
            .run()?;
        self.fill_guest(&guest, &kernel)?;

        let initramfs = scratch.path().join("initramfs");
        command("sh")
            .args(["-c", "find . | busybox cpio -o -H newc -R 0:0"])
            .current_dir(&guest)
            .stdout(File::create(&initramfs)?)
            .run()?;
        let image = find(&kernel, "vmlinuz-*")?.context("the package holds no kernel")?;
        boot(&image, &initramfs)
    }

    fn fill_guest(&self, guest: &Path, kernel: &Path) -> Result<()> {
        for folder in ["bin", "dev", "etc", "modules", "proc", "run", "sys", "tmp"] {
            fs::create_dir_all(guest.join(folder))?;
        }
        fs::write(guest.join("etc/passwd"), "root:x:0:0::/:/bin/sh\n")?;
        fs::write(guest.join("etc/group"), "root:x:0:\n")?;
        for (index, name) in MODULES.split_whitespace().enumerate() {
            // One that is missing is built in.
            if let Some(module) = find(kernel, &format!("{name}.ko*"))? {
                fs::copy(module, guest.join(format!("modules/{index:02}.ko")))?;
            }
        }
        let programs = GUEST_PACKAGES.iter().map(|&(_, program)| program);
        for name in programs.chain(["busybox"]) {
            let program = find_program(name).with_context(|| format!("cannot find {name}"))?;
            install(&program, &Path::new("/bin").join(name), guest)?;
        }

        // They keep their paths, since the tests know the fixture's.
        let mut runs = String::new();
        let of_capture = |it: &TestProgram| {
            it.package.ends_with("capture") && (!it.is_test || TESTS.contains(&&*it.name))
        };
        for test in rust_tests::build(false)?.into_iter().filter(of_capture) {
            let program = &test.file;
            install(program, program, guest)?;
            if test.is_test {
                let filter = self.filter.as_deref().unwrap_or_default();
                runs += &format!("'{}' {OPTIONS} {filter} || failed=1\n", program.display());
            }
        }
        let init = guest.join("init");
        fs::write(&init, init_script(&runs))?;
        Ok(fs::set_permissions(
            init,
            fs::Permissions::from_mode(0o755),
        )?)
    }
}

fn init_script(runs: &str) -> String {
    format!(
        "#!/bin/busybox sh
export PATH=/bin
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t devtmpfs dev /dev
busybox mount -t cgroup2 cgroup /sys/fs/cgroup
busybox mount -t tmpfs run /run
busybox mkdir -p /var && busybox ln -s /run /var/run
for module in /modules/*; do busybox insmod $module; done
ip link set lo up
busybox uname -sr
{runs}
[ -z \"$failed\" ] && echo '{PASSED}'
busybox poweroff -f
"
    )
}

fn download_kernel() -> Result<PathBuf> {
    let folder = tools_dir().join("kernel");
    fs::create_dir_all(&folder)?;
    if let Some(package) = find(&folder, "*.deb")? {
        return Ok(package);
    }
    let depends = command("apt-cache")
        .args(["depends", "linux-image-cloud-amd64"])
        .read();
    let depends = depends.context("run `apt-get update`, or pass --kernel")?;
    let name = (depends.lines())
        .find_map(|line| line.trim().strip_prefix("Depends: "))
        .context("apt knows no cloud kernel; pass --kernel")?;
    say(format!("Downloading {name} to {}", folder.display()));
    command("apt-get")
        .args(["download", name])
        .current_dir(&folder)
        .run()?;
    find(&folder, "*.deb")?.context("apt-get left no package")
}

fn find(folder: &Path, pattern: &str) -> Result<Option<PathBuf>> {
    let found = command("find")
        .arg(folder)
        .args(["-name", pattern])
        .read()?;
    Ok(found.lines().next().map(PathBuf::from))
}

/// Copies a program and its shared libraries into the guest.
fn install(program: &Path, to: &Path, guest: &Path) -> Result<()> {
    // ldd fails for a static program, which needs nothing.
    let libraries = String::from_utf8(command("ldd").arg(program).output()?.stdout)?;
    let libraries = libraries
        .split_whitespace()
        .filter(|word| word.starts_with('/'));
    let libraries = libraries.map(|library| (Path::new(library), Path::new(library)));
    for (from, to) in libraries.chain([(program, to)]) {
        let to = guest.join(to.strip_prefix("/")?);
        fs::create_dir_all(to.parent().context("a file has a folder")?)?;
        fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    }
    Ok(())
}

fn boot(kernel: &Path, initramfs: &Path) -> Result<()> {
    say("Booting the guest");
    let mut qemu = command("timeout");
    qemu.args(["--foreground", TIME_LIMIT_SECONDS, "qemu-system-x86_64"])
        .args("-accel tcg -smp 2 -m 2048 -nic none -no-reboot".split(' '))
        .args("-display none -monitor none -serial stdio".split(' '))
        .args([
            "-append",
            "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check",
        ])
        .args([
            Path::new("-kernel"),
            kernel,
            Path::new("-initrd"),
            initramfs,
        ]);
    watch_console(&mut qemu, PASSED)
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
