//! `cargo xtask guest-test`: the Vagrantfile's install script and the package, under a real systemd.
//!
//! The guest is a fresh Debian 12 with no network. `packaging/vagrant/check-*.sh` hold the checks.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use tempfile::TempDir;

use crate::package::{self, Source, VERSION};
use crate::shell::{Run, as_root, command, say, tools_dir};
use crate::target::Target;
use crate::{qemu, setup};

const PACKAGES: &str = "systemd-sysv,dbus,udev,linux-image-cloud-amd64,curl,jq,busybox-static,apparmor,\
    docker.io,docker-compose,podman,crun,netavark,aardvark-dns,nginx-light,php-fpm,php-mysql,mariadb-server";
const TARGET: Target = Target::X86_64;
const PARTS: [&str; 3] = ["package", "runtimes", "grants"];
const PASSED: &str = "every check passed in the guest";
const KERNEL_OPTIONS: &str = "root=/dev/vda rw quiet rcupdate.rcu_expedited=1";
const TIME_LIMIT_SECONDS: &str = "2700";

/// Run in the guest's root before it becomes a disk.
const PREPARE: &str = r#"
printf '/dev/vda / ext4 defaults\n/dev/vdb /vagrant ext4 ro\n' > /etc/fstab
printf '%s\n' '[Service]' 'ExecStart=/vagrant/packaging/vagrant/check.sh' \
    'ExecStopPost=systemctl poweroff --force --force' 'StandardOutput=tty' > /etc/systemd/system/check.service
echo guest > /etc/hostname
rm -f /var/cache/apt/archives/*.deb
systemctl add-wants multi-user.target check.service
systemctl disable docker.service docker.socket containerd.service nginx php8.2-fpm mariadb \
    podman.service podman.socket podman-restart.service podman-auto-update.service podman-auto-update.timer
systemctl mask serial-getty@.service getty@.service
"#;

#[derive(Args)]
pub struct GuestTest {
    #[command(flatten)]
    source: Source,
    /// Each gets a guest of its own
    #[arg(value_parser = PARTS, default_values = PARTS)]
    parts: Vec<String>,
}

pub fn run(GuestTest { source, parts }: &GuestTest) -> Result<()> {
    setup::debian_packages(&[
        ("debootstrap", "debootstrap"),
        ("e2fsprogs", "mkfs.ext4"),
        ("vagrant", "vagrant"),
    ])?;
    let scratch = TempDir::new()?;
    command("vagrant")
        .args(["validate", "--ignore-provider"])
        .env("VAGRANT_CHECKPOINT_DISABLE", "1")
        .env("VAGRANT_DOTFILE_PATH", scratch.path().join("dotfiles"))
        .run()?;
    let (programs, guest) = (source.programs(TARGET)?, debian()?);

    // What `build.sh` leaves in Vagrant's /vagrant, and a later version of the package.
    let shared = scratch.path().join("vagrant");
    for folder in ["target/dist", "target/release"] {
        fs::create_dir_all(shared.join(folder))?;
    }
    fs::copy(programs.join("shop"), shared.join("target/release/shop"))?;
    command("cp").args(["-R", "packaging"]).arg(&shared).run()?;
    package::stage(&programs, TARGET)?;
    package::deb(VERSION, &shared.join("target/dist"), TARGET)?;
    let upgrade = package::deb(&format!("{VERSION}+next"), &shared, TARGET)?;
    fs::rename(upgrade, shared.join("upgrade.deb"))?;
    fs::copy(compose()?, shared.join("docker-compose"))?;
    let disk = scratch.path().join("vagrant.ext4");
    make_disk(&shared, &disk)?;
    parts.iter().try_for_each(|part| boot(&guest, &disk, part))
}

/// Debian has only the first version, whose steps differ.
fn compose() -> Result<PathBuf> {
    let prefix = tools_dir().join("compose");
    let program = prefix.join("bin/docker-compose");
    if !program.exists() {
        setup::conda_forge(&prefix, &["--no-deps", "docker-compose=2"])?;
    }
    Ok(program)
}

fn boot(guest: &Path, disk: &Path, part: &str) -> Result<()> {
    say(format!("Booting the guest for the part `{part}`"));
    let options = format!("{KERNEL_OPTIONS} systemd.setenv=PART={part}");
    let mut qemu = qemu::guest(TARGET, TIME_LIMIT_SECONDS, &options)?;
    qemu.args("-snapshot -kernel root/vmlinuz -initrd root/initrd.img".split(' '))
        .current_dir(guest);
    for disk in [Path::new("root.ext4"), disk] {
        qemu.args([
            "-drive",
            &format!("file={},format=raw,if=virtio", disk.display()),
        ]);
    }
    qemu::watch_console(&mut qemu, PASSED)
}

/// Made once. A run's changes are thrown away.
fn debian() -> Result<PathBuf> {
    let folder = tools_dir().join("guest");
    let (root, stamp) = (folder.join("root"), folder.join("recipe"));
    let recipe = format!("{PACKAGES}{PREPARE}");
    if setup::holds(&stamp, recipe.as_bytes()) {
        return Ok(folder);
    }
    ensure!(
        !root.exists(),
        "{} is unfinished or out of date; remove it as root, then run this again",
        folder.display()
    );
    say(format!("Installing Debian 12 in {}", folder.display()));
    fs::create_dir_all(&folder)?;
    as_root("debootstrap")
        .args(["--variant=minbase", "--include", PACKAGES, "bookworm"])
        .arg(&root)
        .run()?;
    as_root("chroot")
        .arg(&root)
        .args(["sh", "-ec", PREPARE])
        .run()?;
    make_disk(&root, &folder.join("root.ext4"))?;
    fs::write(stamp, recipe)?;
    Ok(folder)
}

fn make_disk(folder: &Path, disk: &Path) -> Result<()> {
    as_root("mkfs.ext4")
        .args(["-q", "-F", "-d"])
        .args([folder, disk])
        .arg("4G")
        .run()
}
