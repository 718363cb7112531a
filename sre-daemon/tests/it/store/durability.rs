//! Data outlasts a full disk and an upgrade.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use sre_store::{Record, Storage, Store, Writer};

use super::rows;
use crate::commands::slow_to_restart;
use crate::fixture::{Daemon, Mock, Patient, actions, checkout, until};

struct SmallDisk(tempfile::TempDir);

impl SmallDisk {
    fn mount() -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", "size=16m", "none"]);
        assert!(mount.arg(disk.0.path()).status().unwrap().success());
        disk
    }

    fn fill(&self) {
        assert!(fs::write(self.0.path().join("ballast"), vec![1; 17 << 20]).is_err());
    }

    fn free(&self) {
        fs::remove_file(self.0.path().join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        Command::new("umount")
            .arg("--lazy")
            .arg(self.0.path())
            .status()
            .unwrap();
    }
}

#[tokio::test]
async fn on_a_full_disk_it_acts_and_tells_and_repeats_nothing_after_a_crash() {
    let (disk, patient) = (SmallDisk::mount(), Patient::start().await);
    let receiver = Mock::start([]).await;
    let mut daemon = Daemon::prepare(&format!(
        "{}[[notify]]\nkind = 'webhook'\nurl = 'http://{}'",
        slow_to_restart(&patient, &format!("rm {}", patient.fault().display())),
        receiver.address
    ));
    std::os::unix::fs::symlink(disk.0.path(), daemon.path("data")).unwrap();
    daemon.launch().await;
    disk.fill();
    until("the report", async || {
        daemon.get("/health").await["store_error"]
            .as_str()
            .map(drop)
    })
    .await;

    patient.fall_ill(&daemon).await;
    // The full disk may explain its errors, so a person asks for the restart.
    until("the command", async || {
        daemon.cli(&["propose", "1", "restart"]).await;
        daemon.cli(&["approve", "1"]).await;
        fs::metadata(daemon.path("runs")).ok()
    })
    .await;
    until("a notice", async || receiver.calls().pop()).await;
    daemon.process = None;

    disk.free();
    daemon.launch().await;
    fs::write(daemon.path("go"), "").unwrap();
    let resolved = actions(&daemon.incident_in("resolved").await);
    assert!(resolved.iter().any(|it| it.starts_with("restart web")));
    assert_eq!(fs::read_to_string(daemon.path("runs")).unwrap(), "run\n");
    daemon.stop().await;
    assert_eq!(
        daemon.sql("SELECT id, state FROM incidents").await,
        json!([{"id": 1, "state": "resolved"}])
    );
}

#[tokio::test]
async fn it_opens_on_a_full_disk_and_writes_once_there_is_room() {
    let disk = SmallDisk::mount();
    let deploy = || vec![Record::Change(sre_model::Change::start("web"))];
    // First with no database at all, and then with one.
    for stored in [0, 1] {
        disk.fill();
        let store = Store::open(disk.0.path(), &Storage::default()).unwrap();
        assert_eq!(
            store.state::<u32>("runs").unwrap(),
            (stored > 0).then_some(stored)
        );
        assert_eq!((store.damage(), store.lost_actions()), (None, false));
        let token = store.folder().token().unwrap();
        let writer = Writer::start(&store).unwrap();
        writer.records(deploy());
        writer.records(vec![Record::State("runs", json!(stored + 1))]);
        // Only the second has a reserve, from when there was room.
        assert_eq!(writer.sync().await, stored > 0);
        assert!(writer.error().is_some());

        disk.free();
        until("a write", async || {
            (writer.sync().await && writer.error().is_none()).then_some(())
        })
        .await;
        assert_eq!(
            rows(&store, "SELECT count(*) AS n FROM deploys"),
            json!([{"n": stored + 1}])
        );
        assert_eq!(
            fs::read_to_string(disk.0.path().join("token")).unwrap(),
            token
        );
        super::close(store, writer).await;
    }
}

#[tokio::test]
async fn the_reserve_is_read_on_a_full_disk_and_written_to_the_database_once() {
    let disk = SmallDisk::mount();
    let open = || {
        let store = Store::open(disk.0.path(), &Storage::default()).unwrap();
        (Writer::start(&store).unwrap(), store)
    };
    let (writer, store) = open();
    super::close(store, writer).await;
    disk.fill();
    let (writer, store) = open();
    let notice = Record::Notice {
        receiver: "hook".into(),
        body: json!({}),
    };
    writer.records(vec![Record::State("runs", json!(1)), notice]);
    assert!(writer.sync().await && writer.error().is_some());
    super::close(store, writer).await;

    let reserve = disk.0.path().join("db/reserve");
    let before = fs::read(&reserve).unwrap();
    for round in [
        "full",
        "with room",
        "as if it crashed before it cleared the reserve",
    ] {
        let (writer, store) = open();
        assert!(writer.sync().await);
        let found = (
            store.state("runs").unwrap(),
            store.notices("hook").unwrap().len(),
        );
        assert_eq!(found, (Some(1), 1), "{round}");
        if round != "full" {
            assert_eq!(
                rows(&store, "SELECT count(*) AS n FROM outbox"),
                json!([{"n": 1}])
            );
        }
        super::close(store, writer).await;
        match round {
            "full" => disk.free(),
            _ => fs::write(&reserve, &before).unwrap(),
        }
    }
}

/// Each archive is the data folder that a daemon of that schema left after healing one fault.
#[tokio::test]
async fn the_data_of_every_released_schema_opens_whole() {
    let totals = "SELECT (SELECT sum(count) FROM requests) AS requests, (SELECT count(*) FROM timeline) AS moments,
        (SELECT count(*) FROM polls) AS polls";
    let released = [(1, json!([{"requests": 8805, "moments": 6, "polls": 136}]))];
    for (schema, expected) in released {
        let mut daemon = Daemon::prepare(
            "[store]\nkeep_seconds = '99y'\nkeep_minutes = '99y'\n[[service]]\nname = 'inventory'",
        );
        let archive = checkout().join(format!("sre-daemon/tests/it/schemas/{schema}.tar.gz"));
        super::unpack(&archive, daemon.folder.path());
        // The first run migrates, and is killed before it can tidy up.
        daemon.launch().await;
        daemon.process = None;
        daemon.launch().await;
        assert_eq!(daemon.sql(totals).await, expected);
        assert_eq!(
            actions(&daemon.get("/incidents/1").await),
            ["restart inventory succeeded"]
        );
        assert_eq!(daemon.get("/services").await[0]["k"], 2.9);

        daemon.stop().await;
        let store = Store::open(&daemon.path("data"), &Storage::default()).unwrap();
        let opened_at = store.incident(1).unwrap().unwrap().opened_at;
        store.tidy(opened_at + Duration::from_secs(86_400)).unwrap();
        let summed = "SELECT sum(requests) > 0 AND sum(requests) = (SELECT sum(requests) FROM service_series) AS whole
            FROM service_sums";
        assert_eq!(rows(&store, summed), json!([{"whole": true}]));
    }
}
