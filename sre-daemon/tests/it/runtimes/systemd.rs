//! A user's instance of systemd, with a bus and mounts of its own, stands in for the system's.

use std::fs;

use serde_json::Value;

use super::Host;
use crate::fixture::{actions, free_address, until};
use crate::site::Load;

/// It wants to see that systemd booted the machine.
const START: &str = "unshare --mount --cgroup sh -c '
    mount -t tmpfs none /run && mkdir -p /run/systemd/system &&
    mount -t tmpfs none /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup &&
    SYSTEMD_UNIT_PATH=$HOME exec /lib/systemd/systemd --user --unit=all.target'";
const BUS: &str = "ExecStart=/usr/bin/dbus-daemon --session --address=systemd: --nofork --nopidfile --systemd-activation";

fn write_unit(host: &Host, name: &str, settings: &str) {
    let text = format!(
        "[Unit]\nDefaultDependencies=no\n[Service]\nSlice=-.slice\nWorkingDirectory=%t\n{settings}\n"
    );
    fs::write(host.daemon.path(&format!("{name}.service")), text).unwrap();
}

#[tokio::test]
async fn a_unit_is_healed_when_systemd_cannot_and_left_alone_when_stopped_whatever_its_status() {
    let mut host = Host::new("['shop-*']");
    let units = [
        // Its stop takes longer than `action_timeout`.
        ("shop-hangs", "KillSignal=SIGWINCH\nTimeoutStopSec=6"),
        ("shop-stop-clean", ""),
        ("shop-stop-failed", "Environment=EXIT=137\nRestart=always"),
        (
            "shop-stop-deaf",
            "KillSignal=SIGWINCH\nTimeoutStopSec=200ms",
        ),
        ("shop-exits", "Environment=EXIT=143"),
        ("shop-comes-back", "Restart=always\nRestartSec=5"),
        ("shop-gives-up", "Restart=always"),
        ("shop-edited", ""),
    ]
    .map(|(name, more)| (name, more, free_address()));
    let mut wanted = "dbus.socket dbus.service".to_owned();
    let app = |port: u16, more: &str| format!("ExecStart=/usr/bin/python3 app.py {port}\n{more}");
    for (name, more, address) in units {
        write_unit(&host, name, &app(address.port(), more));
        wanted += &format!(" {name}.service");
    }
    write_unit(&host, "dbus", BUS);
    let socket = "[Unit]\nDefaultDependencies=no\n[Socket]\nSlice=-.slice\nListenStream=%t/bus";
    fs::write(host.daemon.path("dbus.socket"), socket).unwrap();
    fs::write(
        host.daemon.path("all.target"),
        format!("[Unit]\nWants={wanted}"),
    )
    .unwrap();
    host.start(START);
    let bus = format!("unix:path={}", host.daemon.path("bus").display());
    until("systemd on the bus", async || {
        let ask = format!("busctl --address={bus} status org.freedesktop.systemd1");
        host.run(&ask).await.contains("PID=").then_some(())
    })
    .await;
    host.daemon
        .environment
        .push(("DBUS_SYSTEM_BUS_ADDRESS", bus));
    host.daemon.launch().await;
    let _load = Load::on(units[0].2, 10);
    host.settle("shop-hangs").await;

    host.touch("hang", units[0].2);
    host.touch("crash", units[6].2);
    write_unit(
        &host,
        "shop-edited",
        &app(units[7].2.port(), "Environment=NEW=1"),
    );
    host.run(
        "systemctl --user daemon-reload; systemctl --user restart shop-edited
        systemctl --user stop shop-stop-clean shop-stop-failed shop-stop-deaf
        systemctl --user kill shop-exits; systemctl --user kill -s KILL shop-comes-back shop-gives-up",
    )
    .await;
    let is_resolved = |it: &Value| it["state"] == "resolved";
    for name in ["shop-hangs", "shop-exits"] {
        let incident = host.incident(name, is_resolved).await;
        assert_eq!(actions(&incident), [format!("restart {name} succeeded")]);
    }
    let exited = host.incident("shop-exits", is_resolved).await;
    assert!(
        exited["cause"]["summary"]
            .as_str()
            .unwrap()
            .ends_with("status 143"),
        "{exited}"
    );
    assert_eq!(
        actions(&host.incident("shop-comes-back", is_resolved).await),
        [""; 0]
    );
    host.incident("shop-gives-up", |it| {
        it["actions"][0]["action"] == "restart"
    })
    .await;

    for name in ["shop-stop-clean", "shop-stop-failed", "shop-stop-deaf"] {
        host.state(name, "stopped").await;
        assert_eq!(host.incidents_of(name).await, Vec::<Value>::new());
    }
    assert_eq!(host.incidents_of("shop-edited").await, Vec::<Value>::new());
    assert_eq!(
        host.daemon.sql("SELECT service, what FROM changes").await,
        serde_json::json!([{"service": "shop-edited", "what": "its unit changed"}])
    );
}
