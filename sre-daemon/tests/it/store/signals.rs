//! Every row of the table of signals is stored, pooled and served.

use jiff::Timestamp;
use serde_json::json;
use sre_model::{Bad, Pooling, Signal};
use sre_store::{Second, Storage, Store, Writer};

use super::rows;
use crate::fixture::Daemon;

#[tokio::test]
async fn every_signal_is_stored_pooled_by_its_row_archived_served_and_expired() {
    let mut daemon = Daemon::prepare("");
    let settings = Storage {
        archive_dir: Some(daemon.path("archive")),
        ..Storage::default()
    };
    let start = (Timestamp::now().as_second() / 3600 - 24) * 3600;
    let at = |offset| Timestamp::from_second(start + offset).unwrap();
    let store = Store::open(&daemon.path("data"), &settings).unwrap();
    let writer = Writer::start(&store).unwrap();
    // The minutes have unequal numbers of readings, so a mean of their means would be wrong.
    for (offset, value) in [(0, 1.0), (5, 2.0), (10, 3.0), (15, f64::NAN), (60, 10.0)] {
        let mut second = Second {
            time: at(offset),
            ..Second::default()
        };
        second
            .tick
            .services
            .entry("web".into())
            .or_default()
            .readings = Signal::TABLE
            .iter()
            .map(|row| (row.signal, value))
            .collect();
        writer.second(second);
    }
    assert!(writer.sync().await);
    let pooled = |mean: f64, least: f64, most: f64| {
        Vec::from_iter(
            Signal::TABLE
                .iter()
                .map(|row| match (row.pooling, row.bad) {
                    (Pooling::Mean, _) => mean,
                    (Pooling::Worst, Bad::Low) => least,
                    (Pooling::Worst, Bad::High) => most,
                }),
        )
    };
    let first_points = |from, to| {
        let signals = store.signals("web", at(from), at(to)).unwrap();
        Vec::from_iter(signals.iter().map(|series| series.points[0].value))
    };
    let counted = |each: usize| json!([{"n": each * Signal::TABLE.len()}]);
    for stored in [4, 2] {
        assert_eq!(
            rows(&store, "SELECT count(*) AS n FROM signals"),
            counted(stored)
        );
        assert_eq!(first_points(0, 600), pooled(2.0, 1.0, 3.0));
        assert_eq!(first_points(-9000, 77_000), pooled(4.0, 1.0, 10.0));
        store.tidy(Timestamp::now()).unwrap();
    }
    assert_eq!(
        rows(&store, "SELECT count(*) AS n FROM signal_sums"),
        counted(1)
    );
    let archived = format!(
        "SELECT count(value) FROM '{}/signals/*/*/*.parquet'",
        daemon.path("archive").display()
    );
    let archived: usize = (duckdb::Connection::open_in_memory().unwrap())
        .query_row(&archived, [], |row| row.get(0))
        .unwrap();
    assert_eq!(archived, 4 * Signal::TABLE.len());
    super::close(store, writer).await;

    daemon.launch().await;
    let path = format!("/services/web/signals?from={}&to={}", at(0), at(600));
    assert_eq!(
        daemon.get(&path).await[Signal::Cpu as usize],
        json!({"signal": "cpu", "label": "CPU", "unit": "cores",
            "points": [{"time": start, "value": 2.0}, {"time": start + 60, "value": 10.0}]})
    );
    daemon.stop().await;

    let store = Store::open(&daemon.path("data"), &settings).unwrap();
    store
        .tidy(Timestamp::now() + settings.keep_minutes)
        .unwrap();
    let left = "SELECT count(*) AS n FROM (FROM signal_series UNION ALL FROM signal_sums)";
    assert_eq!(rows(&store, left), counted(0));
}
