//! A query runs in a process of its own, which sees all that is stored and can harm nothing.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::Method;
use serde_json::json;
use sre_store::{Record, Second, Storage, Store, Writer};

use super::{query, rows};
use crate::fixture::{Daemon, PATIENCE, TOKEN, until};

#[tokio::test]
async fn no_query_takes_more_than_its_own_process_down() {
    let folder = tempfile::tempdir().unwrap();
    let settings = Storage {
        memory_mb: 64,
        ..Storage::default()
    };
    let store = Store::open(folder.path(), &settings).unwrap();
    let refusal = async |sql, deadline| {
        let error = query(&store, sql, deadline).await.unwrap_err();
        assert!(
            matches!(error, sre_store::QueryError::Refused(_)),
            "{error:#}"
        );
        error.to_string()
    };
    for greedy in [
        "SELECT json_structure(repeat('[', 500000) || repeat(']', 500000))",
        "SELECT len(range(100000000))",
        "SELECT repeat('x', 1000000) FROM range(30000)",
    ] {
        assert!(
            !refusal(greedy, PATIENCE).await.contains("deadline"),
            "{greedy}"
        );
    }
    let deaf = "SELECT levenshtein(repeat('a', 900000), repeat('b', 900000))";
    assert!(
        refusal(deaf, Duration::from_secs(1))
            .await
            .contains("deadline")
    );
    assert!(
        refusal("SELECT ?", PATIENCE)
            .await
            .contains("no parameters")
    );

    let spilling = "SELECT count(*) AS n FROM (SELECT DISTINCT hash(range) FROM range(5000000))";
    assert_eq!(rows(&store, spilling), json!([{"n": 5_000_000}]));
    assert_eq!(
        rows(
            &store,
            "SELECT 'infinity'::DOUBLE AS a, ['infinity'::TIMESTAMPTZ] AS b, '-infinity'::DATE AS c"
        ),
        json!([{"a": null, "b": [null], "c": null}])
    );
    assert_eq!(
        fs::read_dir(folder.path().join("db/scratch"))
            .unwrap()
            .count(),
        0
    );
}

#[tokio::test]
async fn a_query_has_no_rights_and_ends_when_its_client_leaves() {
    let daemon = Daemon::start("").await;
    let endless = json!({"sql": "SELECT max(hash(range)) FROM range(100000000000000)"});
    let request = daemon.request(Method::POST, "/sql").bearer_auth(TOKEN);
    let client = tokio::spawn(request.json(&endless).send());
    let parent = daemon.process.as_ref().unwrap().0.id() as i32;
    let child = until("a confined child", async || {
        let mut all = procfs::process::all_processes().unwrap().flatten();
        all.find(|process| {
            let no_core = |limits: procfs::process::Limits| {
                matches!(
                    limits.max_core_file_size.hard_limit,
                    procfs::process::LimitValue::Value(0)
                )
            };
            process
                .stat()
                .is_ok_and(|stat| stat.ppid == parent && stat.comm == "sre-query")
                && process.limits().is_ok_and(no_core)
        })
    })
    .await;
    let status = child.status().unwrap();
    assert_eq!(
        (status.suid, status.sgid, status.capprm),
        (65_534, 65_534, 0)
    );
    assert!(
        child
            .environ()
            .unwrap()
            .keys()
            .all(|name| name == "LD_LIBRARY_PATH")
    );
    for file in child.fd().unwrap().flatten().filter(|file| file.fd > 2) {
        assert!(
            !file.mode().contains(procfs::process::FDPermissions::WRITE),
            "{file:?}"
        );
    }

    client.abort();
    let ticks = std::cell::Cell::new(0);
    until("its end", async || match child.stat() {
        Ok(stat) if stat.state != 'Z' => {
            ticks.set(stat.utime);
            None
        }
        _ => Some(()),
    })
    .await;
    // Measured in its own time, which load doesn't stretch.
    assert!(ticks.get() < 5 * procfs::ticks_per_second());
    assert_eq!(daemon.sql("SELECT 1 AS a").await, json!([{"a": 1}]));
    // Readers may share the file, and a second writer still may not.
    assert!(duckdb::Connection::open(daemon.path("data/db/sre.duckdb")).is_err());
}

#[tokio::test]
async fn a_query_sees_each_write_once_on_either_side_of_a_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), &Storage::default()).unwrap();
    let writer = Writer::start(&store).unwrap();
    let archive = crate::fixture::checkout().join("sre-daemon/tests/it/schemas/1.tar.gz");
    let old = tempfile::tempdir().unwrap();
    super::unpack(&archive, old.path());
    let old = Store::open(&old.path().join("data"), &Storage::default()).unwrap();
    let mut incident = old.incident(1).unwrap().unwrap();
    let seen = "SELECT (SELECT count(*) FROM host) AS seconds, (SELECT count(*) FROM deploys) AS deploys,
        (SELECT count(*) FROM outbox) AS notices, (SELECT list(root_cause) FROM incidents) AS causes,
        (SELECT list(value::INT) FROM daemon_state WHERE key = 'round') AS rounds";
    for round in 1..=6 {
        incident.root_cause = round.to_string();
        writer.second(Second {
            time: Timestamp::now(),
            ..Second::default()
        });
        writer.records(vec![
            Record::Incident(Box::new(incident.clone())),
            Record::State("round", json!(round)),
            Record::Change(sre_model::Change::start("web")),
            Record::Notice {
                receiver: "hook".into(),
                body: json!({}),
            },
        ]);
        assert!(writer.sync().await);
        match round {
            2 => store.checkpoint().unwrap(),
            4 => store.tidy(Timestamp::now()).unwrap(),
            _ => {}
        }
        assert_eq!(
            rows(&store, seen),
            json!([{"seconds": round, "deploys": round, "notices": round, "causes": [round.to_string()], "rounds": [round]}])
        );
    }
}
