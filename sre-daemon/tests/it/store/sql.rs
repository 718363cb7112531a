//! Users' SQL and snapshots.

use std::fs;
use std::time::Duration;

use serde_json::json;
use sre_store::{Record, Storage, Store, Writer};

use super::{query, rows};
use crate::fixture::{Daemon, PATIENCE, TOKEN, until};

#[tokio::test]
async fn users_sql_can_only_read_tables() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), &Storage::default()).unwrap();
    let (scratch, wal) = (
        folder.path().join("db/scratch"),
        folder.path().join("db/sre.duckdb.wal"),
    );
    fs::write(scratch.join("kept.csv"), "a\n1\n").unwrap();
    let (scratch, wal) = (scratch.display(), wal.display());
    for sql in [
        format!("SELECT * FROM enable_logging(storage='file', storage_path='{scratch}')"),
        format!(
            "WITH a AS (SELECT (FROM system.main.\"Enable_Logging\"(storage='file', storage_path='{scratch}'))) FROM a"
        ),
        format!("COPY (SELECT 1) TO '{wal}'"),
        format!("COPY (SELECT 1) TO '{scratch}/out.csv'"),
        format!("FROM read_text('{scratch}/kept.csv')"),
        format!("FROM '{scratch}/kept.csv'"),
        format!("SUMMARIZE '{scratch}/kept.csv'"),
        format!("DESCRIBE \"{scratch}/kept.csv\""),
        format!("ATTACH '{scratch}/other.db'"),
        "COMMIT; INSERT INTO change_records VALUES (now(), 'x', '', 'start', true)".into(),
        "INSERT INTO change_records VALUES (now(), 'x', '', 'start', true); SELECT 1".into(),
        "SELECT 1; SELECT 2".into(),
        format!("SELECT json_serialize_plan('FROM read_csv(''{scratch}/kept.csv'')')"),
        "FROM query('FROM checkpoint()')".into(),
        "SET threads = 8".into(),
        "INSTALL httpfs".into(),
        "PRAGMA disable_checkpoint_on_shutdown".into(),
        "FROM range(100001)".into(),
        "SELECT repeat('x', 10000) FROM range(10000)".into(),
        format!("SELECT {}1{}", "(SELECT ".repeat(200), ")".repeat(200)),
        String::new(),
    ] {
        assert!(
            matches!(
                query(&store, &sql, PATIENCE).await,
                Err(sre_store::QueryError::Refused(_))
            ),
            "{sql}"
        );
    }
    let endless = query(
        &store,
        "SELECT max(hash(range)) FROM range(100000000000000)",
        Duration::from_millis(200),
    )
    .await;
    assert!(endless.err().unwrap().to_string().contains("deadline"));

    let writer = Writer::start(&store).unwrap();
    writer.records(vec![Record::Change(sre_model::Change::start("it's"))]);
    assert!(writer.sync().await);
    assert_eq!(
        rows(
            &store,
            "-- all\nselect service from deploys where service = 'it''s'; -- done"
        ),
        json!([{"service": "it's"}])
    );
    assert!(rows(&store, "SHOW TABLES").to_string().contains("requests"));
}

#[tokio::test]
async fn sql_and_snapshot_give_the_same_running_or_stopped() {
    let mut daemon = Daemon::start("").await;
    let query =
        "SELECT '=1+1' AS \"@a\", -2 AS b, NULL AS c, TIMESTAMPTZ '2026-01-31 13:00:00+01' AS t";
    let (_, by_http) = daemon.post("/sql", TOKEN, &json!({"sql": query})).await;
    assert_eq!(
        by_http,
        json!([{"@a": "=1+1", "b": -2, "c": null, "t": "2026-01-31T12:00:00Z"}])
    );
    assert!(
        daemon
            .complains(&["run"])
            .await
            .contains("another sre-daemon is using")
    );
    until("a stored second", async || {
        daemon.sql("FROM host").await.get(0).cloned()
    })
    .await;
    for copy in ["running.duckdb", "stopped.duckdb"] {
        assert_eq!(daemon.sql(query).await, by_http);
        assert_eq!(
            daemon.says(&["sql", query, "--format", "csv"]).await,
            "'@a,b,c,t\n'=1+1,-2,,2026-01-31T12:00:00Z\n"
        );
        assert_eq!(daemon.sql("FROM requests").await, json!([]));
        assert!(
            daemon
                .complains(&["sql", "DROP TABLE host"])
                .await
                .contains("read-only")
        );
        daemon.says(&["snapshot", copy]).await;
        let snapshot = duckdb::Connection::open(daemon.path(copy)).unwrap();
        let whole = "SELECT (SELECT count(*) > 0 FROM host) AND NOT EXISTS (FROM slowest_routes) AND NOT EXISTS (FROM recurrences)";
        assert!(
            snapshot
                .query_row(whole, [], |row| row.get::<_, bool>(0))
                .unwrap()
        );
        if daemon.process.is_some() {
            daemon.stop().await;
        }
    }
    duckdb::Connection::open(daemon.path("data/db/sre.duckdb"))
        .unwrap()
        .execute_batch("INSERT INTO schema_version VALUES (99)")
        .unwrap();
    assert!(
        daemon
            .complains(&["run"])
            .await
            .contains("from a newer sre-daemon")
    );
}
