//! Old series keep their figures when they are summed, rolled up or archived.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use sre_capture::{RouteTraffic, Traffic};
use sre_model::{Figures, Latency, Sample};
use sre_store::{Point, QUERY_DEADLINE, Record, Second, Storage, Store, TIDY_EVERY, Writer};
use sre_wire::{Outcome, Protocol};

use super::rows;

const START: i64 = 1_800_000_000 - 1800;

fn at(offset: i64) -> Timestamp {
    Timestamp::from_second(START + offset).unwrap()
}

fn open(folder: &Path, settings: &Storage) -> (Arc<Store>, Writer) {
    let store = Store::open(folder, settings).unwrap();
    let writer = Writer::start(&store).unwrap();
    (store, writer)
}

async fn an_hour(folder: &Path, settings: &Storage) -> (Arc<Store>, Writer) {
    let (store, writer) = open(folder, settings);
    write_an_hour(&writer).await;
    (store, writer)
}

/// An hour of `db` and `web`, with ten requests a second of seeded, skewed durations.
async fn write_an_hour(writer: &Writer) {
    let mut random = fastrand::Rng::with_seed(7);
    for offset in 0..3600 {
        let mut second = Second {
            time: at(offset),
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
                spoken: Protocol::Http,
                method,
                route,
                is_declared: false,
                sole_client: None,
                status: 200,
                outcome: Outcome::Ok,
                error: "",
                intended: false,
                is_skimmed: false,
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
    let incident = sre_model::Incident {
        id: 1,
        opened_at: at(1872),
        closed_at: Some(at(1874)),
        affected: vec!["db".into()],
        ..Default::default()
    };
    writer.records(vec![Record::Incident(Box::new(incident))]);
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
        let route = store.routes("web", at(from), at(9000)).unwrap().remove(0);
        (route.requests, route.p50_ms, route.p99_ms)
    };
    let (before, ranges) = (figures(), [-9000, 600].map(dashboards));
    assert_eq!(ranges.map(|range| range.0), [36_000, 30_000]);
    // The 95th percentile of a uniform number to the fourth power.
    assert!(
        (before.0[0]["p95_ms"].as_f64().unwrap() / (0.95_f64.powi(4) * 1e3) - 1.0).abs() < 0.03
    );
    let later = at(3600) + settings.keep_seconds;
    for _ in 0..2 {
        store.tidy(later).unwrap();
        assert_eq!(figures(), before);
        assert_eq!([-9000, 600].map(dashboards), ranges);
    }
    assert_eq!(
        rows(&store, "SELECT count(*) AS n FROM request_hours"),
        json!([{"n": 4}])
    );
    let kept = 603;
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

    let later = at(3600) + settings.keep_seconds;
    for (now, periods) in [(at(3600), 12), (later, 24)] {
        store.tidy(now).unwrap();
        let summed = rows(&store, "SELECT count(*) AS n FROM service_sums");
        assert_eq!(summed, json!([{"n": periods}]));
        assert_eq!(starts.map(day), before);
    }
}

#[tokio::test]
async fn an_hour_that_the_clock_repeats_is_summed_and_rolled_up_both_times() {
    let (folder, settings) = (tempfile::tempdir().unwrap(), Storage::default());
    let (store, writer) = open(folder.path(), &settings);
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
    let (store, writer) = open(folder.path(), &settings);
    for (offset, requests, own_ms) in [(0, 0.0, 900.0), (60, 10.0, 4.0)] {
        let mut second = Second {
            time: at(offset),
            seconds: 1.0,
            ks: vec![3.0],
            ..Second::default()
        };
        let sample = second.tick.services.entry("web".into()).or_default();
        (sample.figures.requests, sample.figures.mean_ms) = (Some(requests), Some(own_ms));
        sample.own_share = Some(1.0);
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
        let stolen = format!("FROM '{}/requests/*/*/*.parquet'", archive.display());
        assert!(super::query(&store, &stolen, QUERY_DEADLINE).await.is_err());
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
async fn a_routes_errors_are_the_servers_own_failures_before_and_after_rolling_up() {
    let folder = tempfile::tempdir().unwrap();
    let (store, writer) = open(folder.path(), &Storage::default());
    let ends = [
        (Outcome::Ok, 1),
        (Outcome::Rejected, 2),
        (Outcome::Error, 4),
        (Outcome::Dropped, 8),
        (Outcome::Unanswered, 16),
    ];
    let routes = ends.map(|(outcome, count)| {
        let mut duration = Latency::default();
        (0..count).for_each(|_| duration.record(Duration::from_millis(5)));
        RouteTraffic {
            service: "db".into(),
            spoken: Protocol::Postgres,
            method: "SELECT",
            route: String::new(),
            is_declared: false,
            sole_client: None,
            status: 0,
            outcome,
            error: "",
            intended: false,
            is_skimmed: false,
            first_byte: duration.clone(),
            duration,
        }
    });
    writer.second(Second {
        time: at(1),
        traffic: Traffic {
            routes: routes.into(),
            ..Traffic::default()
        },
        ..Second::default()
    });
    assert!(writer.sync().await);
    for now in [2, 100_000] {
        store.tidy(at(now)).unwrap();
        let route = store.routes("db", at(-9000), at(9000)).unwrap().remove(0);
        assert_eq!((route.requests, route.errors), (31, 12));
        let failed = rows(
            &store,
            "SELECT sum(count)::INT AS n FROM requests WHERE failed",
        );
        assert_eq!(failed, json!([{"n": 12}]));
    }
}
