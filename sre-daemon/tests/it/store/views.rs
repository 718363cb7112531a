//! What the views and the daemon's own queries make of stored rows.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use sre_store::{Hour, Storage, Store};
use tempfile::TempDir;

use super::rows;

fn store_with(inserts: &str) -> (Arc<Store>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let open = || Store::open(folder.path(), &Storage::default()).unwrap();
    drop(open());
    duckdb::Connection::open(folder.path().join("db/sre.duckdb"))
        .and_then(|connection| connection.execute_batch(inserts))
        .unwrap();
    (open(), folder)
}

#[test]
fn only_a_poll_that_passed_shows_that_a_service_was_well() {
    let (store, _folder) = store_with(
        "INSERT INTO events (service, status_code, is_degraded, source) VALUES
         ('fine', 204, false, 'poller'), ('fine', 500, true, 'poller'), ('guarded', 401, false, 'poller'),
         ('failing', 503, false, 'poller'), ('gone', 0, false, 'poller'), ('hollow', 200, true, 'poller'),
         ('told', 200, false, 'ingest')",
    );
    assert_eq!(store.polled_well().unwrap(), ["fine", "guarded"]);
}

#[test]
fn hours_are_the_same_once_they_are_summed() {
    let start = (Timestamp::now().as_second() / 3600 - 4) * 3600;
    // Latency climbs by 1 ms every five minutes, and the second hour is idle.
    let (store, _folder) = store_with(&format!(
        "INSERT INTO service_seconds (time, service, seconds, requests, mean_ms)
         SELECT to_timestamp({start} + range), 'web', 1, if(range // 3600 = 1, 0, 5), range // 300 FROM range(3 * 3600)
         UNION ALL SELECT to_timestamp({start} - 15 * 86400), 'old', 1, 5, 1"
    ));
    let hour = |offset, ms| Hour {
        time: Timestamp::from_second(start + offset).unwrap(),
        ms,
        requests_per_second: 5.0,
    };
    for _ in 0..2 {
        assert_eq!(
            store.hours().unwrap(),
            [("web".into(), vec![hour(0, 8.25), hour(7200, 32.25)])].into()
        );
        store.tidy(Timestamp::now()).unwrap();
    }
}

#[test]
fn retries_and_false_positives_are_not_counted() {
    let actions = json!([{"action": "restart", "service": "web", "outcome": "failed", "proof": "it is gone"}]);
    let old = json!({"actions": actions});
    let retry = json!({"retry_of": 1, "cause": {"kind": "crash", "summary": "web is gone"}});
    let mistake = json!({"retry_of": null, "actions": actions});
    let (store, _folder) = store_with(&format!(
        "INSERT INTO incident_records (id, closed_at, verdict, record) VALUES
         (1, now(), NULL, '{old}'), (2, now(), NULL, '{retry}'), (3, now(), 'false_positive', '{mistake}')"
    ));
    assert_eq!(
        rows(&store, "SELECT id, recurrence FROM recurrences ORDER BY id"),
        json!([{"id": 1, "recurrence": 1}, {"id": 3, "recurrence": 2}])
    );
    assert_eq!(
        rows(&store, "SELECT tried FROM action_success"),
        json!([{"tried": 1}])
    );
    assert_eq!(
        rows(
            &store,
            "SELECT cause, cause_summary FROM incidents WHERE id < 3 ORDER BY id"
        ),
        json!([{"cause": "unknown", "cause_summary": "unknown"}, {"cause": "crash", "cause_summary": "web is gone"}])
    );
    assert_eq!(
        rows(&store, "SELECT proof, hold FROM actions WHERE incident = 1"),
        json!([{"proof": "it is gone", "hold": null}])
    );
}
