//! Holds the `scores` view and the live detector together, through the real store.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use sre_detect::{Monitor, Settings, Transition};
use sre_model::{Evaluation, Figures, Sample, Signal, Tick};
use sre_store::{Second, Storage, Store, Writer};

#[derive(Debug, Deserialize)]
struct Score {
    service: String,
    signal: Signal,
    baseline: Option<f64>,
    spread: Option<f64>,
    score: Option<f64>,
}

/// One service with a short window that accepts a new level soon, and one with the defaults.
fn new_monitor() -> Monitor {
    let mut monitor = Monitor::default();
    let hasty = Settings {
        window: Duration::from_secs(20),
        accept_after: Duration::from_secs(30),
        ..Settings::default()
    };
    monitor.configure("hasty", hasty);
    monitor
}

/// Noisy traffic. `plain` has a passing fault, and `hasty` moves to a new level for good.
fn tick(second: u64, rng: &mut fastrand::Rng) -> Tick {
    let mut sample = |slow: bool| {
        let ms = 5.0 + 20.0 * rng.f64() + if slow { 400.0 } else { 0.0 };
        Sample {
            figures: Figures {
                requests: Some(f64::from(rng.u8(..120))),
                error_rate: Some(0.04 * rng.f64()),
                p95_ms: Some(ms),
                ..Figures::default()
            },
            waiting: Some(rng.u32(..6)),
            ..Sample::default()
        }
    };
    Tick {
        at: Duration::from_secs(second),
        services: [
            ("hasty".to_owned(), sample(second >= 60)),
            ("plain".to_owned(), sample((80..95).contains(&second))),
        ]
        .into(),
        ..Tick::default()
    }
}

fn assert_same(stored: &Score, live: &Evaluation) {
    assert_eq!(
        (&stored.service, stored.signal),
        (&live.service, live.signal)
    );
    for pair in [
        (stored.baseline, live.baseline),
        (stored.spread, live.spread),
        (stored.score, live.score),
    ] {
        match pair {
            (Some(a), Some(b)) => assert!((a - b).abs() < 1e-9, "{stored:?} {live:?}"),
            (a, b) => assert_eq!(a, b, "{stored:?} {live:?}"),
        }
    }
}

fn stored_scores(store: &Arc<Store>) -> Vec<Score> {
    let sql = "SELECT service, signal, baseline, spread, score FROM scores ORDER BY time, service, signal";
    serde_json::from_value(crate::store::rows(store, sql)).unwrap()
}

#[tokio::test]
async fn the_view_gives_the_live_scores_through_a_fault_a_new_level_and_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("data"), &Storage::default()).unwrap();
    let writer = Writer::start(&store).unwrap();
    let (start, mut rng) = (Timestamp::now(), fastrand::Rng::with_seed(7));
    let mut monitor = new_monitor();
    let (mut live, mut events): (Vec<Evaluation>, Vec<Transition>) = Default::default();

    for second in 1..=200 {
        if second == 151 {
            let before = monitor.usual_latency("plain").unwrap();
            monitor = new_monitor();
            for ((service, signal), values) in store.baselines().unwrap() {
                monitor.seed(&service, signal, &values);
            }
            let after = monitor.usual_latency("plain").unwrap();
            assert!((after - before).abs() < 1e-9);
        }
        let mut observation = monitor.observe(&tick(second, &mut rng));
        (observation.evaluations).sort_by_key(|it| (it.service.clone(), it.signal.name()));
        live.extend(observation.evaluations.clone());
        events.extend(observation.events);
        writer.second(Second {
            time: start + Duration::from_secs(second),
            seconds: 1.0,
            evaluations: observation.evaluations,
            ..Second::default()
        });
        // The writer drops seconds when too many wait.
        if second % 50 == 0 {
            assert!(writer.sync().await, "{:?}", writer.error());
        }
    }

    assert!(
        matches!(
            events[..],
            [
                Transition::Opened(_),
                Transition::Opened(_),
                Transition::LevelAccepted { .. },
                Transition::Recovered(_)
            ]
        ),
        "{events:?}"
    );
    let stored = stored_scores(&store);
    assert_eq!(stored.len(), live.len());
    assert!(stored.iter().filter(|row| row.score.is_some()).count() > 1000);
    for (stored, live) in stored.iter().zip(&live) {
        assert_same(stored, live);
    }
}
