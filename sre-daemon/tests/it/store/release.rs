//! Whatever worked with a release keeps working, and what it stored opens whole.
//! `schemas/record.sh` made each archive, and shows what happened in it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::Json;
use jiff::Timestamp;
use nix::sched::{CloneFlags, unshare};
use serde_json::{Value, json};
use sre_store::{Storage, Store};

use super::names::{self, Names, covers, items};
use super::rows;
use crate::fixture::{Daemon, Process, TOKEN, actions, checkout, until};
use crate::nginx::Cgroup;

const RELEASES: [&str; 2] = ["0.1.0", "0.1.0-schema-3"];

fn unpacked(release: &str) -> Daemon {
    let daemon = Daemon::prepare("");
    let archive = checkout().join(format!(
        "sre-daemon/tests/it/schemas/release-{release}.tar.gz"
    ));
    super::unpack(&archive, daemon.folder.path());
    daemon
}

fn said(daemon: &Daemon, name: &str) -> String {
    fs::read_to_string(daemon.path("said").join(name)).unwrap()
}

fn said_in_json(daemon: &Daemon, name: &str) -> Value {
    serde_json::from_str(&said(daemon, name)).unwrap()
}

/// The names of the files in a folder that have this ending, without it.
fn stems(folder: PathBuf, ending: &str) -> Vec<String> {
    let names = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let stems =
        Vec::from_iter(names.filter_map(|name| Some(name.to_str()?.strip_suffix(ending)?.into())));
    assert!(!stems.is_empty());
    stems
}

fn assert_kept(what: &str, old: &Names, new: &Names) {
    let gone = Vec::from_iter(old.difference(new));
    assert!(
        !old.is_empty() && gone.is_empty(),
        "gone from {what}: {gone:#?}"
    );
}

#[tokio::test]
async fn every_route_field_and_flag_is_still_there() {
    for daemon in RELEASES.map(unpacked) {
        assert_kept(
            "the API",
            &names::of_openapi(&said_in_json(&daemon, "openapi.json")),
            &names::of_openapi(&json!(sre_daemon::api::openapi())),
        );
        for command in stems(daemon.path("said/flags"), ".txt") {
            assert_kept(
                &command,
                &names::of_help(&said(&daemon, &format!("flags/{command}.txt"))),
                &names::of_help(&daemon.says(&["help", &command]).await),
            );
        }
    }
}

#[test]
fn every_column_and_row_is_still_there() {
    for daemon in RELEASES.map(unpacked) {
        let store = Store::open(&daemon.path("data"), &Storage::default()).unwrap();
        let columns = "SELECT table_name, column_name, data_type FROM duckdb_columns()";
        let [old, new] = [said_in_json(&daemon, "columns.json"), rows(&store, columns)]
            .map(|columns| items(&columns).map(Value::to_string).collect());
        assert_kept("SQL", &old, &new);

        for table in stems(daemon.path("said/rows"), ".json") {
            // The first has only the last hour. Migrations rewrite the others, and the next test uses them.
            if matches!(
                &*table,
                "slowest_routes" | "schema_version" | "daemon_state" | "change_records"
            ) {
                continue;
            }
            let new = rows(&store, &format!("FROM {table}"));
            let mut new = Vec::from_iter(items(&new));
            for old in items(&said_in_json(&daemon, &format!("rows/{table}.json"))) {
                let found = new.iter().position(|new| covers(new, old));
                new.remove(found.unwrap_or_else(|| panic!("gone from {table}: {old}")));
            }
            assert_eq!(new, [&Value::Null; 0], "{table}");
        }
        for old in items(&said_in_json(&daemon, "api/incidents.json")) {
            let mut new = json!(store.incident(old["id"].as_u64().unwrap()).unwrap());
            // An open incident's clock ran on in the API after it was last stored.
            if old["closed_at"].is_null() {
                new["doubted_seconds"] = old["doubted_seconds"].clone();
            }
            assert!(covers(&new, old), "{old:#} became {new:#}");
        }
    }
}

#[test]
fn log_patterns_that_a_model_once_looked_up_are_masked_and_all_else_stays() {
    let daemon = unpacked("0.1.0-schema-3");
    let consultation = |pattern: &str| {
        let page = json!({"rows": [{"count": 7, "pattern": pattern}]}).to_string();
        let other = json!({"rows": [{"pattern": "a column of that name"}]}).to_string();
        let steps = [("get_log_patterns", page), ("sql", other)]
            .map(|(tool, result)| json!({"tool": tool, "arguments": "{}", "result": result}));
        json!({"model": "m", "prompt": "p", "followed": true, "seconds": 1.5, "steps": steps})
    };
    let old = json!({"model": consultation(r#"login "a\b" at redis://app:hunter2@db"#)});
    let plant = "UPDATE incident_records SET record = json_merge_patch(record, ?) WHERE id = 1";
    let database = duckdb::Connection::open(daemon.path("data/db/sre.duckdb")).unwrap();
    assert_eq!(database.execute(plant, [old.to_string()]).unwrap(), 1);
    drop(database);

    let store = Store::open(&daemon.path("data"), &Storage::default()).unwrap();
    let new = json!(store.incident(1).unwrap());
    let stored = said_in_json(&daemon, "api/incidents.json");
    let mut expected = items(&stored).find(|it| it["id"] == 1).unwrap().clone();
    expected["model"] = consultation("<*>");
    assert!(covers(&new, &expected), "{new:#}");
}

#[test]
fn an_upgrade_carries_on_where_the_release_stopped() {
    for release in RELEASES {
        // In a network of its own, the thread can use the release's addresses.
        let isolated = move || {
            unshare(CloneFlags::CLONE_NEWNET).unwrap();
            assert!(
                Command::new("ip")
                    .args(["link", "set", "lo", "up"])
                    .status()
                    .unwrap()
                    .success()
            );
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime.unwrap().block_on(carry_on(unpacked(release)));
        };
        std::thread::spawn(isolated).join().unwrap();
    }
}

/// Moves the times of all that is unfinished, as if the release had stopped just now.
fn bring_to_the_present(daemon: &Daemon) {
    let since = Timestamp::now().duration_since(said(daemon, "stopped_at").trim().parse().unwrap());
    let database = duckdb::Connection::open(daemon.path("data/db/sre.duckdb")).unwrap();
    for (table, column) in [("daemon_state", "value"), ("incident_records", "record")] {
        let mut select = database
            .prepare(&format!("SELECT {column} FROM {table}"))
            .unwrap();
        let documents = select.query_map([], |row| row.get::<_, String>(0)).unwrap();
        for old in documents.map(Result::unwrap) {
            let moved = |text: &str| {
                text.parse()
                    .map_or(text.into(), |time: Timestamp| (time + since).to_string())
            };
            let new = Vec::from_iter(old.split('"').map(moved)).join("\"");
            let update = format!("UPDATE {table} SET {column} = ? WHERE {column}::VARCHAR = ?");
            assert_eq!(database.execute(&update, [new, old]).unwrap(), 1);
        }
    }
    let update = "UPDATE outbox SET queued_at = queued_at + to_seconds(?)";
    database.execute(update, [since.as_secs()]).unwrap();
}

fn start_services(daemon: &Daemon, cgroup: &Cgroup) -> Vec<Process> {
    let config = fs::read_to_string(daemon.path("sre.toml")).unwrap();
    fs::write(
        daemon.path("sre.toml"),
        config.replace("CGROUP", cgroup.0.to_str().unwrap()),
    )
    .unwrap();
    let start = |service: String| {
        let inside = r#"echo $$ > "$0/cgroup.procs" && exec /usr/sbin/nginx -p "$PWD" -c "$1.conf" -e stderr"#;
        let mut nginx = Command::new("sh");
        nginx.args(["-c", inside]).arg(&cgroup.0).arg(service);
        Process(nginx.current_dir(daemon.folder.path()).spawn().unwrap())
    };
    stems(daemon.path(""), ".conf")
        .into_iter()
        .map(start)
        .collect()
}

async fn start_receiver() -> Arc<Mutex<Vec<Value>>> {
    let received = Arc::<Mutex<Vec<Value>>>::default();
    let notices = received.clone();
    let take = async move |Json(notice): Json<Value>| notices.lock().unwrap().push(notice);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:9000")
        .await
        .unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(take)).into_future());
    received
}

async fn carry_on(mut daemon: Daemon) {
    let name = format!("sre-test-release-{}", std::process::id());
    let cgroup = Cgroup(sre_capture::cgroup_root().unwrap().join(name));
    fs::create_dir(&cgroup.0).unwrap();
    let _services = start_services(&daemon, &cgroup);
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let reaches = async |port: u16| {
        client
            .get(format!("http://127.0.0.1:{port}/items/7"))
            .send()
            .await
            .ok()
    };
    for port in 8001..=8006 {
        until("nginx", async || reaches(port).await).await;
    }
    let received = start_receiver().await;
    bring_to_the_present(&daemon);
    daemon.launch().await;
    let daemon = daemon;

    let queued = said_in_json(&daemon, "rows/outbox.json");
    let queued: Vec<Value> =
        Vec::from_iter(items(&queued).map(|row| row["body"].as_str().unwrap().parse().unwrap()));
    until("the queued notices", async || {
        let received = received.lock().unwrap();
        (queued.iter().all(|notice| received.contains(notice))).then_some(())
    })
    .await;
    assert!(!queued.is_empty());

    // The silenced service is left alone, though a restart would cure it.
    fs::write(daemon.path("silenced.fault"), "").unwrap();
    let on = async |service: &str| daemon.get(&format!("/incidents?service={service}")).await;
    let silenced = until("an incident under the silence", async || {
        on("silenced").await.get(0).cloned()
    })
    .await;
    assert_eq!(silenced["id"], 5);
    let service = async |name: &str| {
        let services = daemon.get("/services").await;
        items(&services)
            .find(|service| service["name"] == name)
            .cloned()
            .unwrap()
    };
    assert_eq!(service("silenced").await["silenced"], true);
    assert_eq!(service("replica-2").await["drained"], true);
    assert!(on("replica-2").await[0]["closed_at"].is_null());

    // The proposal can still be approved, and the drained replica gets its traffic back once it is well.
    until("the approval", async || {
        let (status, _) = daemon.post("/incidents/3/approve", TOKEN, &json!({})).await;
        (status == 200).then_some(())
    })
    .await;
    fs::remove_file(daemon.path("replica-2.fault")).unwrap();
    for (name, id) in [("guarded", 3), ("replica-2", 4)] {
        let resolved = until(name, async || {
            Some(on(name).await).filter(|all| all[0]["state"] == "resolved")
        })
        .await;
        assert_eq!(Vec::from_iter(items(&resolved).map(|one| &one["id"])), [id]);
    }
    until("the drain to end", async || {
        (!daemon.path("replica-2.drained").exists()).then_some(())
    })
    .await;
    assert!(daemon.path("silenced.fault").exists());
    let given_up = on("hopeless").await;
    assert_eq!(items(&given_up).count(), 1);
    let stored = said_in_json(&daemon, "api/incidents.json");
    let stored = items(&stored)
        .find(|it| it["root_cause"] == "hopeless")
        .unwrap();
    assert_eq!(actions(&given_up[0]), actions(stored));

    until("a counted request", async || {
        reaches(8001).await;
        daemon
            .text("/metrics")
            .await
            .contains("/items/{id}")
            .then_some(())
    })
    .await;
    assert_kept(
        "the metrics",
        &names::of_metrics(&said(&daemon, "metrics.txt")),
        &names::of_metrics(&daemon.text("/metrics").await),
    );
}
