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
fn a_retry_is_no_recurrence_and_an_old_record_has_the_cause_unknown() {
    let actions = json!([{"action": "restart", "service": "web", "outcome": "failed", "proof": "it is gone"}]);
    let old = json!({"actions": actions});
    let retry = json!({"cause": {"kind": "crash", "summary": "web is gone"}});
    let [first, second] = [false, true].map(|it| json!({"outcome": "unresolved", "is_retry": it}));
    let (store, _folder) = store_with(&format!(
        "INSERT INTO incident_records (id, closed_at, case_summary, record) VALUES
         (1, now(), '{first}', '{old}'), (2, now(), '{second}', '{retry}')"
    ));
    assert_eq!(
        rows(&store, "SELECT id, recurrence FROM recurrences ORDER BY id"),
        json!([{"id": 1, "recurrence": 1}])
    );
    assert_eq!(
        rows(
            &store,
            "SELECT cause, cause_summary FROM incidents ORDER BY id"
        ),
        json!([{"cause": "unknown", "cause_summary": "unknown"}, {"cause": "crash", "cause_summary": "web is gone"}])
    );
    assert_eq!(
        rows(&store, "SELECT proof, hold FROM actions WHERE incident = 1"),
        json!([{"proof": "it is gone", "hold": null}])
    );
}

#[test]
fn a_change_is_judged_apart_from_the_incident_before_it_and_the_remedy_after_it() {
    // An incident from second 10 to 40, a bad release at 100, and its rollback at 120.
    let at = |second: f64| format!("to_timestamp(1800000000 + {second})");
    let rolled_back = Timestamp::from_second(1_800_000_120).unwrap();
    let record =
        json!({"actions": [{"at": rolled_back, "service": "web", "outcome": "succeeded"}]});
    let (store, _folder) = store_with(&format!(
        r#"INSERT INTO service_seconds (time, service, seconds, requests, errors, mean_ms)
           SELECT to_timestamp(1800000000 + range), 'web', 1, 10,
               if(range BETWEEN 10 AND 40 OR range BETWEEN 100 AND 121, 10, 0), 5 FROM range(400);
           INSERT INTO incident_records (id, opened_at, closed_at, affected, record) VALUES
               (1, {}, {}, '["web"]', '{{}}'), (2, {}, {}, '["web"]', '{record}');
           INSERT INTO change_records VALUES ({}, 'web', 'release', 'version', true), ({}, 'web', 'rollback', 'version', false)"#,
        at(12.0),
        at(43.0),
        at(102.0),
        at(124.0),
        at(100.01),
        at(121.01)
    ));
    let sides = "SELECT what, error_rate_before AS before, error_rate_after AS after
        FROM change_effects(to_timestamp(1800000000), to_timestamp(1800000400)) ORDER BY time";
    assert_eq!(
        rows(&store, sides),
        json!([{"what": "release", "before": 0.0, "after": 1.0}, {"what": "rollback", "before": 1.0, "after": 0.0}])
    );
}

#[test]
fn slow_requests_are_thinned_to_five_a_minute_with_the_seconds() {
    let start = (Timestamp::now().as_second() / 60 - 24 * 60) * 60;
    let (store, _folder) = store_with(&format!(
        "INSERT INTO host (time) SELECT to_timestamp({start} + range) FROM range(120);
         INSERT INTO slow_records SELECT to_timestamp({start} + range), 'web', 'GET', '/', 200, range FROM range(120)"
    ));
    store.tidy(Timestamp::now()).unwrap();
    assert_eq!(
        rows(
            &store,
            "SELECT list(wait_ms::INT ORDER BY time) AS kept FROM slow_records"
        ),
        json!([{"kept": [55, 56, 57, 58, 59, 115, 116, 117, 118, 119]}])
    );
}
