//! Data outlasts a full disk and an upgrade.

use std::fs;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use sre_store::{Record, Storage, Store, Writer};

use super::rows;
use crate::fixture::{Daemon, Patient, actions, checkout, until};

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
async fn on_a_full_disk_detection_goes_on_and_no_incident_is_lost() {
    let (disk, patient) = (SmallDisk::mount(), Patient::start().await);
    let mut daemon = Daemon::prepare(&format!("mode = 'auto'\n{}", patient.curable()));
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
    until("an alert", async || {
        daemon
            .get("/incidents")
            .await
            .get(0)
            .filter(|one| actions(one).contains(&"alert web done".into()))
            .cloned()
    })
    .await;
    assert!(
        patient.fault().exists(),
        "it acted without writing that down"
    );
    disk.free();
    daemon.incident_in("resolved").await;
    daemon.stop().await;
    assert_eq!(
        daemon.sql("SELECT id, state FROM incidents").await,
        json!([{"id": 1, "state": "resolved"}])
    );
}

#[tokio::test]
async fn it_opens_on_a_full_disk_and_writes_once_there_is_room() {
    let disk = SmallDisk::mount();
    let deploy = || vec![Record::Deploy(Timestamp::now(), "web".into())];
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
        assert!(!writer.sync().await && writer.error().is_some());

        disk.free();
        until("a write", async || writer.sync().await.then_some(())).await;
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
