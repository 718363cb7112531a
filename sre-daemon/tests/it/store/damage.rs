//! Damage costs only what it touches, and a folder that others can change is refused.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::sync::Arc;

use serde_json::json;
use sre_store::{Record, Storage, Store, Writer};
use tempfile::TempDir;

use super::rows;
use crate::fixture::{Daemon, Patient, until};

const FILE: &str = "db/sre.duckdb";
const LOG: &str = "db/sre.duckdb.wal";
const COUNTS: &str = "SELECT (SELECT count(*) FROM daemon_state) AS states, (SELECT count(*) FROM deploys) AS deploys";

/// A folder as a crash leaves it: a state and a deploy in the file, and three states in the log.
fn crashed() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    drop(Store::open(folder.path(), &Storage::default()).unwrap());
    // Text that doesn't compress is given blocks of its own, in which it can be found.
    let long =
        |mark| format!("'{mark}' || (SELECT string_agg(md5('{mark}' || range)) FROM range(30000))");
    duckdb::Connection::open(folder.path().join(FILE))
        .and_then(|connection| {
            connection.execute_batch(&format!(
                "SET force_compression = 'uncompressed';
                 INSERT INTO change_records VALUES (now(), {}, '', 'start', true); CHECKPOINT;
                 INSERT INTO daemon_state VALUES ('old', to_json({})); CHECKPOINT;
                 PRAGMA disable_checkpoint_on_shutdown;
                 INSERT INTO daemon_state VALUES ('first', '1');
                 INSERT INTO daemon_state VALUES ('second', '2');
                 INSERT INTO daemon_state VALUES ('third', '3')",
                long("the text of a deploy"),
                long("the text of a state"),
            ))
        })
        .unwrap();
    folder
}

fn spoil(text: &'static str) -> impl Fn(&mut Vec<u8>) {
    move |bytes| {
        let found = bytes
            .windows(text.len())
            .position(|part| part == text.as_bytes());
        bytes[found.unwrap()] ^= 1;
    }
}

fn open_after(name: &str, damage: impl Fn(&mut Vec<u8>)) -> (Arc<Store>, TempDir) {
    let folder = crashed();
    let mut bytes = fs::read(folder.path().join(name)).unwrap();
    damage(&mut bytes);
    fs::write(folder.path().join(name), &bytes).unwrap();
    let store = Store::open(folder.path(), &Storage::default()).unwrap();

    let mut entries = fs::read_dir(folder.path().join("db")).unwrap().flatten();
    let aside = entries.find(|entry| entry.file_name().to_string_lossy().starts_with("damaged-"));
    let aside = aside.unwrap().path();
    assert!(fs::read(aside.join(name.trim_start_matches("db/"))).unwrap() == bytes);
    assert!(store.damage().unwrap().contains(aside.to_str().unwrap()));
    fs::remove_dir_all(aside).unwrap();
    assert_eq!(store.damage(), None);
    (store, folder)
}

fn assert_keeps(name: &str, damage: impl Fn(&mut Vec<u8>), states: u32, deploys: u32) {
    let (store, _folder) = open_after(name, damage);
    assert_eq!(
        rows(&store, COUNTS),
        json!([{"states": states, "deploys": deploys}])
    );
    assert_eq!(store.lost_actions(), states < 4);
}

#[test]
fn zeros_after_the_log_cost_nothing() {
    assert_keeps(LOG, |bytes| bytes.extend([0; 4096]), 4, 1);
}

#[test]
fn a_damaged_log_is_kept_up_to_the_damage() {
    assert_keeps(LOG, spoil("third"), 3, 1);
}

#[test]
fn a_damaged_block_costs_only_its_own_table() {
    assert_keeps(FILE, spoil("the text of a deploy"), 4, 0);
    assert_keeps(FILE, spoil("the text of a state"), 0, 1);
}

#[tokio::test]
async fn the_loss_of_everything_is_remembered_until_a_state_is_stored() {
    let (store, folder) = open_after(FILE, |bytes| bytes.fill(7));
    let open = || Store::open(folder.path(), &Storage::default()).unwrap();
    assert!(store.lost_actions());
    drop(store);
    let store = open();
    assert!(store.lost_actions());
    let writer = Writer::start(&store).unwrap();
    writer.records(vec![Record::State("distrust", json!(true))]);
    assert!(writer.sync().await);
    super::close(store, writer).await;
    assert!(!open().lost_actions());
}

#[tokio::test]
async fn with_its_record_lost_it_says_so_and_only_proposes_until_resumed() {
    let patient = Patient::start().await;
    let mut daemon = Daemon::prepare(&format!(
        "mode = 'auto'\npolicy.patience = '2s'\n{}",
        patient.curable()
    ));
    fs::create_dir_all(daemon.path("data/db")).unwrap();
    fs::write(daemon.path("data").join(FILE), [7; 100_000]).unwrap();
    daemon.launch().await;
    daemon.stop().await;
    daemon.launch().await;
    assert!(daemon.get("/health").await["store_damage"].is_string());
    assert!(daemon.says(&["status"]).await.contains("damaged-"));
    until("a good poll", async || {
        daemon.sql("FROM polls").await.get(2).cloned()
    })
    .await;

    patient.fall_ill(&daemon).await;
    daemon.incident_in("awaiting_approval").await;
    assert!(patient.fault().exists());
    assert_eq!(daemon.get("/overview").await["only_proposes"], true);
    daemon.says(&["resume"]).await;
    until("it to act by itself again", async || {
        (daemon.get("/overview").await["only_proposes"] == false).then_some(())
    })
    .await;
    daemon.incident_in("resolved").await;
}

#[tokio::test]
async fn a_database_that_another_program_has_open_is_not_damaged() {
    let mut daemon = Daemon::start("").await;
    daemon.stop().await;
    let _other = duckdb::Connection::open(daemon.path("data/db/sre.duckdb")).unwrap();
    assert!(
        daemon
            .complains(&["run"])
            .await
            .contains("another program has")
    );
}

#[tokio::test]
async fn root_refuses_what_another_user_can_change() {
    let daemon = Daemon::prepare("");
    fs::create_dir_all(daemon.path("data/db")).unwrap();
    for name in ["sre.toml", "data", "data/db", ""] {
        let path = daemon.path(name);
        for (user, mode, remedy) in [(65_534, 0o755, "chown root"), (0, 0o757, "chmod go-w")] {
            chown(&path, Some(user), None).unwrap();
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
            assert!(daemon.complains(&["run"]).await.contains(remedy), "{name}");
        }
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
    }
    chown(daemon.path("data"), None, Some(65_534)).unwrap();
    fs::set_permissions(daemon.path("data"), Permissions::from_mode(0o775)).unwrap();
    assert!(daemon.complains(&["run"]).await.contains("chmod go-w"));
}
