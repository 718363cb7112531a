//! `cargo xtask vm-test`: the capture tests on Debian's own kernel, under QEMU.
//!
//! Verifiers and hooks differ between kernels, so passing on the host proves little for others.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tempfile::TempDir;

use crate::rust_tests::{self, TestProgram};
use crate::shell::{Run, as_root, command, say, tools_dir};
use crate::target::Target;
use crate::{qemu, setup};

/// What the tests start.
const GUEST_PACKAGES: &str = "busybox-static,caddy,iproute2,libgcc-s1,nftables,nghttp2-client,\
    nginx-light,openssl,python3,util-linux";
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
/// It is the place for the tests that hook the whole machine. Node is too slow to emulate.
const OPTIONS: &str = "--color never --include-ignored --skip node_js";
/// Each after those that it needs.
const MODULES: &str = "inet_diag tcp_diag unix_diag veth libcrc32c nfnetlink nf_defrag_ipv4 nf_defrag_ipv6 \
    nf_conntrack nf_nat nf_tables nft_chain_nat nft_nat nft_redir nft_numgen";
const PASSED: &str = "every test passed in the guest";
const TIME_LIMIT_SECONDS: &str = "1200";

#[derive(Args, Default)]
pub struct VmTest {
    /// A kernel package to boot instead of Debian 12's cloud kernel
    #[arg(long, value_name = "DEB")]
    kernel: Option<PathBuf>,
    /// The machine to emulate
    #[arg(long, value_enum, default_value_t)]
    target: Target,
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
        setup::for_building()?;
        setup::debian_packages(&[("cpio", "cpio"), ("mmdebstrap", "mmdebstrap")])?;

        let scratch = TempDir::new()?;
        let (kernel, guest) = (self.kernel(scratch.path())?, scratch.path().join("guest"));
        self.fill_guest(&guest, &kernel)?;
        // The kernel unpacks one archive after another.
        let initramfs = scratch.path().join("initramfs");
        let archives = File::create(&initramfs)?;
        for folder in [self.debian("programs", GUEST_PACKAGES)?, guest] {
            as_root("sh")
                .args([
                    "-c",
                    "find . ! -path './usr/share/*' | cpio --quiet -o -H newc -R 0:0",
                ])
                .current_dir(folder)
                .stdout(archives.try_clone()?)
                .run()?;
        }
        let image = find(&kernel, "vmlinuz-*")?.context("the package holds no kernel")?;

        say("Booting the guest");
        let mut qemu = qemu::guest(self.target, TIME_LIMIT_SECONDS, "loglevel=5")?;
        qemu.arg("-kernel").arg(image).arg("-initrd").arg(initramfs);
        qemu::watch_console(&mut qemu, PASSED)
    }

    /// The folder that holds its package's files.
    fn kernel(&self, scratch: &Path) -> Result<PathBuf> {
        let Some(package) = &self.kernel else {
            let name = match self.target {
                Target::X86_64 => "linux-image-cloud-amd64",
                // On arm64, 6.1 lacks the hooks for Unix sockets.
                Target::Aarch64 => "linux-image-6.12-cloud-arm64",
            };
            return self.debian("kernel", name);
        };
        let (package, folder) = (std::path::absolute(package)?, scratch.join("kernel"));
        command("dpkg-deb")
            .arg("-x")
            .args([&package, &folder])
            .run()?;
        Ok(folder)
    }

    /// Unpacks these packages once. They are of this machine's release, whose C library the tests are linked to.
    fn debian(&self, name: &str, packages: &str) -> Result<PathBuf> {
        let arch = self.target.debian_arch();
        let folder = tools_dir().join(format!("vm-{arch}-{name}"));
        let stamp = folder.with_extension("stamp");
        if !setup::holds(&stamp, packages.as_bytes()) {
            say(format!("Unpacking {packages} in {}", folder.display()));
            let release = command("sh")
                .args(["-c", ". /etc/os-release; echo $VERSION_CODENAME"])
                .read()?;
            as_root("rm").arg("-rf").arg(&folder).run()?;
            as_root("mmdebstrap")
                .args(["--quiet", "--variant=extract", "--skip=check/qemu"])
                .args(["--architectures", arch, "--include", packages, &release])
                .arg(&folder)
                .run()?;
            fs::write(stamp, packages)?;
        }
        Ok(folder)
    }

    fn fill_guest(&self, guest: &Path, kernel: &Path) -> Result<()> {
        for folder in ["dev", "etc", "modules", "proc", "run", "sys", "tmp"] {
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

        let programs = match self.target.is_native() {
            true => rust_tests::build(false)?,
            false => rust_tests::built_by(self.target.cargo("test")?.arg("--package=sre-capture"))?,
        };
        let of_capture = |it: &TestProgram| {
            it.package.ends_with("capture") && (!it.is_test || TESTS.contains(&&*it.name))
        };
        let mut runs = String::new();
        for test in programs.into_iter().filter(of_capture) {
            // They keep their paths, since the tests know the fixture's.
            let program = &test.file;
            command("cp")
                .arg("--parents")
                .args([program, guest])
                .run()?;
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
export PATH=/usr/sbin:/usr/bin:/sbin:/bin EMULATED=1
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

fn find(folder: &Path, pattern: &str) -> Result<Option<PathBuf>> {
    let found = command("find")
        .arg(folder)
        .args(["-name", pattern])
        .read()?;
    Ok(found.lines().next().map(PathBuf::from))
}
