//! Against a real systemd: a user's instance, in a cgroup and a mount namespace of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::*;

/// A user's instance wants to see that systemd booted the machine.
const START: &str = "echo 0 > $CGROUP/cgroup.procs && exec unshare --mount --cgroup sh -c '
    mount -t tmpfs none /run && mkdir -p /run/systemd/system &&
    mount -t tmpfs none /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup &&
    exec /lib/systemd/systemd --user --unit=empty.target'";

struct Systemd {
    process: Child,
    cgroup: PathBuf,
    folder: TempDir,
    /// The variable that leads `systemctl` to it.
    whereabouts: String,
}

impl Systemd {
    /// Each unit is a name, what its shell does on SIGTERM, and further settings.
    async fn start(units: &[(&str, &str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
        write("empty.target", "[Unit]\n");
        for (name, trap, more) in units {
            let script =
                format!("trap \"{trap}\" TERM; touch %t/{name}.up; while :; do sleep 0.1; done");
            write(
                &format!("{name}.service"),
                &format!(
                    "[Unit]\nDefaultDependencies=no\n[Service]\nSlice=-.slice\nExecStart=/bin/sh -c '{script}'\n{more}\n"
                ),
            );
        }
        let mounts = procfs::mounts().unwrap();
        let unified = mounts
            .iter()
            .find(|mount| mount.fs_vfstype == "cgroup2")
            .unwrap();
        let cgroup =
            Path::new(&unified.fs_file).join(format!("sre-systemd-{:x}", fastrand::u64(..)));
        fs::create_dir(&cgroup).unwrap();
        let process = Command::new("sh")
            .args(["-c", START])
            .env("CGROUP", &cgroup)
            .envs(
                ["HOME", "XDG_RUNTIME_DIR", "SYSTEMD_UNIT_PATH"].map(|name| (name, folder.path())),
            )
            .stdin(Stdio::null())
            .spawn();
        let systemd = Self {
            process: process.unwrap(),
            whereabouts: format!("XDG_RUNTIME_DIR={}", folder.path().display()),
            cgroup,
            folder,
        };
        until(|| systemd.folder.path().join("systemd/private").exists()).await;
        systemd
    }

    fn systemctl(&self) -> [&str; 5] {
        [
            "env",
            "-uDBUS_SESSION_BUS_ADDRESS",
            &self.whereabouts,
            "systemctl",
            "--user",
        ]
    }

    fn run(&self, line: &str) -> String {
        let [program, arguments @ ..] = self.systemctl();
        let output = Command::new(program)
            .args(arguments)
            .args(line.split(' '))
            .output();
        String::from_utf8(output.unwrap().stdout)
            .unwrap()
            .trim()
            .to_owned()
    }

    async fn launch(&self, unit: &str) {
        self.run(&format!("start --no-block {unit}"));
        until(|| self.folder.path().join(format!("{unit}.up")).exists()).await;
    }

    async fn restart(&self, unit: &str, grace: Duration) -> Result<(), Failure> {
        let text =
            "[policy]\naction_timeout = '3s'\n[[service]]\nname = 'web'\naddress = '127.0.0.1:1'";
        let config = Config::parse(text, &self.folder.path().join("sre.toml")).unwrap();
        restart_by(&self.systemctl(), unit, grace, &config).await
    }
}

impl Drop for Systemd {
    fn drop(&mut self) {
        fs::write(self.cgroup.join("cgroup.kill"), "1").ok();
        self.process.wait().ok();
        let remove =
            "for try in 1 2 3 4 5; do find $0 -depth -type d -delete && break; sleep 0.2; done";
        Command::new("sh")
            .args(["-c", remove])
            .arg(&self.cgroup)
            .status()
            .ok();
    }
}

async fn until(check: impl Fn() -> bool) {
    let holds = async || Ok(check().then_some(()));
    shop::wait_until("systemd", Duration::from_mins(1), holds)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_unit_that_was_stopped_is_left_and_one_that_died_is_restarted_whatever_the_status() {
    let units = [
        ("stop-129", "exit 129", ""),
        ("stop-137", "exit 137", ""),
        ("stop-1", "exit 1", "Restart=always"),
        ("stop-deaf", "", "TimeoutStopSec=200ms"),
        ("stop-unready", "exit 1", "Type=notify"),
        ("kill-143", "exit 143", ""),
        ("kill-129", "exit 129", ""),
    ];
    let systemd = Systemd::start(&units).await;
    for (unit, ..) in units {
        let (verb, _) = unit.split_once('-').unwrap();
        systemd.launch(unit).await;
        systemd.run(&format!("{verb} {unit}"));
        until(|| systemd.run(&format!("is-active {unit}")) == "failed").await;
        let result = systemd.restart(unit, Duration::ZERO).await;
        let state = systemd.run(&format!("is-active {unit}"));
        match (verb, &result, state.as_str()) {
            ("stop", Err(Failure::Declined(_)), "failed") | ("kill", Ok(()), "active") => {}
            _ => panic!("{unit}: {result:?}, {state}"),
        }
    }
}

#[tokio::test]
async fn a_restart_waits_out_a_stop_that_is_longer_than_the_action_timeout() {
    let systemd = Systemd::start(&[("deaf", "", "TimeoutStopSec=4s")]).await;
    systemd.launch("deaf").await;
    let before = systemd.run("show --property=MainPID deaf");
    let young = systemd.restart("deaf", Duration::from_hours(1)).await;
    assert!(matches!(young, Err(Failure::Declined(_))), "{young:?}");
    systemd.restart("deaf", Duration::ZERO).await.unwrap();
    assert_eq!(systemd.run("is-active deaf"), "active");
    assert_ne!(systemd.run("show --property=MainPID deaf"), before);
}
