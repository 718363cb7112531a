//! DuckDB as users meet it: their SQL, snapshots, months of data and a full disk.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use sre_capture::{RouteTraffic, Traffic};
use sre_core::{Figures, Latency, Sample};
use sre_daemon::api::model::Point;
use sre_daemon::config::Storage;
use sre_daemon::store::{QUERY_DEADLINE, Record, Second, Store, TIDY_EVERY, Writer};
use sre_wire::{Outcome, Spoken};

use crate::fixture::{Daemon, Patient, TOKEN, actions, checkout, until};
use crate::simulation::{Fault, World, services};

const START: i64 = 1_800_000_000 - 1800;

fn rows(store: &Store, sql: &str) -> Value {
    store
        .query(sql, QUERY_DEADLINE)
        .unwrap()
        .deserialize::<Value>()
        .unwrap()
        .into()
}

async fn an_hour(folder: &Path, settings: &Storage) -> (Arc<Store>, Writer) {
    let store = Store::open(folder, settings).unwrap();
    let writer = Writer::start(&store).unwrap();
    write_an_hour(&writer).await;
    (store, writer)
}

/// An hour of `db` and `web`, with ten requests a second of seeded, skewed durations.
async fn write_an_hour(writer: &Writer) {
    let mut random = fastrand::Rng::with_seed(7);
    for offset in 0..3600 {
        let mut second = Second {
            time: Timestamp::from_second(START + offset).unwrap(),
            seconds: 1.0,
            ks: vec![3.0; 2],
            ..Second::default()
        };
        let routes = ["db", "web"].map(|service| {
            let mut duration = Latency::default();
            (0..10).for_each(|_| duration.record(Duration::from_secs_f64(random.f64().powi(4))));
            second.tick.services.insert(
                service.into(),
                Sample {
                    figures: Figures::measured(10, 0, &duration),
                    ..Sample::default()
                },
            );
            let (method, route, first_byte) = ("GET", "/".into(), duration.clone());
            RouteTraffic {
                service: service.into(),
                spoken: Spoken::Http,
                method,
                route,
                status: 200,
                outcome: Outcome::Ok,
                error: "",
                duration,
                first_byte,
            }
        });
        writer.second(Second {
            traffic: Traffic {
                routes: routes.into(),
                ..Traffic::default()
            },
            ..second
        });
        if offset % 100 == 99 {
            assert!(writer.sync().await);
        }
    }
}

#[tokio::test]
async fn rolling_up_keeps_totals_percentiles_and_the_seconds_around_an_incident() {
    let (folder, settings) = (tempfile::tempdir().unwrap(), Storage::default());
    let (store, writer) = an_hour(folder.path(), &settings).await;
    let mut world = World::new(&format!("mode = 'auto'\n{}", services(&["db"], "")));
    world.suffer("db", Fault::Errors, 10);
    writer.records(vec![Record::Incident(Box::new(world.incident().clone()))]);
    assert!(writer.sync().await);

    let figures = || {
        let routes = "SELECT * REPLACE (round(mean_ms, 6) AS mean_ms) FROM route_latency('-infinity', 'infinity') ORDER BY service";
        (
            rows(&store, routes),
            rows(
                &store,
                "SELECT sum(requests) AS n, sum(seconds) AS s FROM service_series",
            ),
        )
    };
    let dashboards = |from: i64| {
        let [from, to] =
            [START + from, START + 9000].map(|second| Timestamp::from_second(second).unwrap());
        let route = store.routes("web", from, to).unwrap().remove(0);
        (route.requests, route.p50_ms, route.p99_ms)
    };
    let (before, ranges) = (figures(), [-9000, 600].map(dashboards));
    assert_eq!(ranges.map(|range| range.0), [36_000, 30_000]);
    // The 95th percentile of a uniform number to the fourth power.
    assert!(
        (before.0[0]["p95_ms"].as_f64().unwrap() / (0.95_f64.powi(4) * 1e3) - 1.0).abs() < 0.03
    );
    let later = Timestamp::from_second(START + 3600).unwrap() + settings.keep_seconds;
    for _ in 0..2 {
        store.tidy(later).unwrap();
        assert_eq!(figures(), before);
        assert_eq!([-9000, 600].map(dashboards), ranges);
    }
    assert_eq!(
        rows(&store, "SELECT count(*) AS n FROM request_hours"),
        json!([{"n": 4}])
    );
    let kept = 601 + world.incident().seconds_open().unwrap() as u64;
    assert_eq!(
        rows(
            &store,
            "SELECT service, count(*) AS n FROM request_seconds GROUP BY ALL"
        ),
        json!([{"service": "db", "n": kept}])
    );
    assert_eq!(
        rows(&store, "SELECT count(*) AS n FROM incident_series"),
        json!([{"n": kept + 1}])
    );

    store.tidy(later + settings.keep_minutes).unwrap();
    assert_eq!(
        rows(
            &store,
            "SELECT (SELECT count(*) FROM requests) AS a, (SELECT count(*) FROM incidents) AS b"
        ),
        json!([{"a": 0, "b": 1}])
    );
}

#[tokio::test]
async fn a_days_series_is_the_same_once_it_is_summed() {
    let (folder, settings) = (tempfile::tempdir().unwrap(), Storage::default());
    let (store, _) = an_hour(folder.path(), &settings).await;
    let day = |from: i64| {
        let [from, to] = [from, from + 86_400].map(|at| Timestamp::from_second(at).unwrap());
        let series = store.series("web", from, to).unwrap();
        assert_eq!(series.step_seconds, 300);
        let figures = |point: &Point| {
            // Sums are stored in single precision.
            let mean = format!("{:.2}", point.mean_ms.unwrap());
            (point.time, point.requests_per_second, mean, point.p99_ms)
        };
        series.points.iter().map(figures).collect::<Vec<_>>()
    };
    // Around the data, and with either end inside a period.
    let starts = [START - 9000, START + 660, START + 3060 - 86_400 - 1];
    let before = starts.map(day);
    assert_eq!(before.each_ref().map(Vec::len), [12, 10, 11]);

    let later = Timestamp::from_second(START + 3600).unwrap() + settings.keep_seconds;
    for (now, periods) in [
        (Timestamp::from_second(START + 3600).unwrap(), 12),
        (later, 24),
    ] {
        store.tidy(now).unwrap();
        let summed = rows(&store, "SELECT count(*) AS n FROM service_sums");
        assert_eq!(summed, json!([{"n": periods}]));
        assert_eq!(starts.map(day), before);
    }
}

#[tokio::test]
async fn an_hour_that_the_clock_repeats_is_summed_and_rolled_up_both_times() {
    let (folder, settings) = (tempfile::tempdir().unwrap(), Storage::default());
    let store = Store::open(folder.path(), &settings).unwrap();
    let writer = Writer::start(&store).unwrap();
    let at = |offset| Timestamp::from_second(START + offset).unwrap();
    for times in [1, 2] {
        write_an_hour(&writer).await;
        for now in [at(0) + TIDY_EVERY, at(3600) + settings.keep_seconds] {
            store.tidy(now).unwrap();
            let (from, to) = (at(-86_400), at(86_400));
            let route = store.routes("web", from, to).unwrap().remove(0);
            assert_eq!(route.requests, times * 36_000);
        }
        let left = "SELECT (SELECT count(*) FROM request_seconds) AS seconds,
            (SELECT sum(requests)::BIGINT FROM service_sums WHERE service = 'web') AS summed";
        assert_eq!(
            rows(&store, left),
            json!([{"seconds": 0, "summed": times * 36_000}])
        );
    }
}

#[tokio::test]
async fn a_minute_without_replies_spoils_no_mean() {
    let (folder, settings) = (tempfile::tempdir().unwrap(), Storage::default());
    let store = Store::open(folder.path(), &settings).unwrap();
    let writer = Writer::start(&store).unwrap();
    let at = |offset| Timestamp::from_second(START + offset).unwrap();
    for (offset, requests, own_ms) in [(0, 0.0, 900.0), (60, 10.0, 4.0)] {
        let mut second = Second {
            time: at(offset),
            seconds: 1.0,
            ks: vec![3.0],
            ..Second::default()
        };
        let sample = second.tick.services.entry("web".into()).or_default();
        (sample.figures.requests, sample.own_ms) = (Some(requests), Some(own_ms));
        writer.second(second);
    }
    assert!(writer.sync().await);
    store.tidy(at(120) + settings.keep_seconds).unwrap();
    assert_eq!(
        rows(
            &store,
            "SELECT count(*) AS n, avg(own_ms) AS ms FROM service_minutes"
        ),
        json!([{"n": 2, "ms": 4.0}])
    );
    let series = store.series("web", at(0), at(500_000)).unwrap();
    assert_eq!(series.points[0].own_ms, Some(4.0));
}

#[tokio::test]
async fn one_query_reads_two_hosts_archives() {
    let folder = tempfile::tempdir().unwrap();
    let archive = folder.path().join("archive");
    for host in ["north", "south"] {
        let settings = Storage {
            archive_dir: Some(archive.clone()),
            archive_host: Some(host.into()),
            ..Storage::default()
        };
        let (store, _) = an_hour(&folder.path().join(host), &settings).await;
        store.archive().unwrap();
        store.archive().unwrap();
        let stolen = store.query(
            &format!("FROM '{}/requests/*/*/*.parquet'", archive.display()),
            QUERY_DEADLINE,
        );
        assert!(stolen.is_err());
    }
    let query = format!(
        "SELECT string_agg(concat_ws(' ', host, day, n), ', ' ORDER BY host)
         FROM (SELECT host, day, sum(count) AS n FROM '{}/requests/*/*/*.parquet' GROUP BY ALL)",
        archive.display()
    );
    let totals: String = duckdb::Connection::open_in_memory()
        .unwrap()
        .query_row(&query, [], |row| row.get(0))
        .unwrap();
    assert_eq!(totals, "north 2027-01-15 72000, south 2027-01-15 72000");
}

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
        "COMMIT; INSERT INTO deploys VALUES (now(), 'x')".into(),
        "INSERT INTO deploys VALUES (now(), 'x'); SELECT 1".into(),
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
                store.query(&sql, QUERY_DEADLINE),
                Err(sre_daemon::store::QueryError::Refused(_))
            ),
            "{sql}"
        );
    }
    let endless = store.query(
        "SELECT max(hash(range)) FROM range(100000000000000)",
        Duration::from_millis(200),
    );
    assert!(endless.err().unwrap().to_string().contains("deadline"));

    let writer = Writer::start(&store).unwrap();
    writer.records(vec![Record::Deploy(Timestamp::now(), "it's".into())]);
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

struct SmallDisk(tempfile::TempDir);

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
    let (disk, patient) = (
        SmallDisk(tempfile::tempdir().unwrap()),
        Patient::start().await,
    );
    assert!(
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=16m", "none"])
            .arg(disk.0.path())
            .status()
            .unwrap()
            .success()
    );
    let mut daemon = Daemon::prepare(&format!("mode = 'auto'\n{}", patient.curable()));
    std::os::unix::fs::symlink(disk.0.path(), daemon.path("data")).unwrap();
    daemon.launch().await;
    assert!(fs::write(disk.0.path().join("ballast"), vec![1; 16 << 20]).is_err());
    until("the report", async || {
        daemon.get("/health").await["store_error"]
            .as_str()
            .map(drop)
    })
    .await;

    patient.fall_ill();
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
    fs::remove_file(disk.0.path().join("ballast")).unwrap();
    daemon.incident_in("resolved").await;
    daemon.stop().await;
    assert_eq!(
        daemon.sql("SELECT id, state FROM incidents").await,
        json!([{"id": 1, "state": "resolved"}])
    );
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
        assert!(
            Command::new("tar")
                .arg("-xf")
                .arg(archive)
                .current_dir(daemon.folder.path())
                .status()
                .unwrap()
                .success()
        );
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
