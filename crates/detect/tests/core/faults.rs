//! Whole faults in the simulated shop, from onset through restart to recovery.

use std::collections::BTreeSet;
use std::ops::Range;

use sre_detect::Settings;

use crate::series::{Watch, is_overloaded};
use crate::shop::{DATABASE, Fault, Kind, MAILER, POLLED, Script, ticks};

const KINDS: [Kind; 6] = [
    Kind::Slow(0.4, 0.4),
    Kind::Slow(2.0, 5.0),
    Kind::Errors(0.5),
    Kind::Degraded,
    Kind::Hang,
    Kind::Crash,
];

/// `SEEDS=200 cargo test` searches wider.
fn seeds() -> Range<u64> {
    0..std::env::var("SEEDS").map_or(4, |count| count.parse().unwrap())
}

fn run(script: &Script, seed: u64) -> Watch {
    let mut watch = Watch::default();
    let k = if seed.is_multiple_of(2) { 1.5 } else { 3.0 };
    for name in POLLED.into_iter().chain([DATABASE]) {
        watch.monitor.configure(
            name,
            Settings {
                k,
                ..Settings::default()
            },
        );
    }
    ticks(script, seed)
        .iter()
        .for_each(|tick| watch.observe(tick));
    watch
}

/// Begins at any phase of a tick, and ends 6 to 18 s later.
fn fault(service: &'static str, kind: Kind, seed: u64) -> Fault {
    let mut rng = fastrand::Rng::with_seed(seed);
    let start = 20.0 + rng.f64();
    Fault {
        service,
        kind,
        during: start..start + 6.0 + 12.0 * rng.f64(),
        restarted: seed % 4 != 3,
    }
}

fn with_faults(faults: Vec<Fault>) -> Script {
    Script {
        seconds: 55,
        faults,
        ..Script::default()
    }
}

/// Checks the whole story of one fault, and returns how long the outage took to open.
fn one_outage(fault: Fault, seed: u64) -> f64 {
    let watch = run(&with_faults(vec![fault.clone()]), seed);
    let story = format!("seed {seed}, {fault:?}\n{watch}");
    assert_eq!(watch.culprits(), [fault.service], "{story}");
    assert_eq!(
        watch.blamed,
        BTreeSet::from([fault.service.to_owned()]),
        "{story}"
    );
    if fault.service == MAILER {
        assert_eq!(watch.supported, [], "{story}");
    } else {
        assert_eq!(
            watch.ever_supported(),
            BTreeSet::from([fault.service]),
            "{story}"
        );
        assert!(watch.supported[0].0 <= watch.opened[0].0 + 1.0, "{story}");
    }
    let (opened_at, outage) = &watch.opened[0];
    assert!(!is_overloaded(outage), "{story}");
    assert_eq!(watch.recovered.len(), 1, "{story}");
    let lag = watch.recovered[0].0 - fault.during.end;
    assert!((0.0..10.0).contains(&lag), "recovered after {lag}: {story}");
    opened_at - fault.during.start
}

#[test]
fn each_fault_in_each_service_is_one_outage_that_opens_within_three_seconds() {
    for kind in KINDS {
        let mut delays: Vec<f64> = Vec::new();
        for (service, offset) in POLLED.into_iter().zip((0..).step_by(1000)) {
            let seeds = seeds().map(|seed| seed + offset);
            delays.extend(seeds.map(|seed| one_outage(fault(service, kind, seed), seed)));
        }
        delays.sort_by(f64::total_cmp);
        let (median, worst) = (delays[delays.len() / 2], delays[delays.len() - 1]);
        println!(
            "{kind:?}: {} runs, median {median:.1} s, worst {worst:.1} s",
            delays.len()
        );
        assert!(median <= 3.0 && worst <= 4.0, "{kind:?}: {delays:?}");
    }
}

#[test]
fn a_frozen_or_dead_database_is_blamed_without_a_poll() {
    for seed in seeds() {
        for kind in [Kind::Hang, Kind::Crash] {
            assert!(one_outage(fault(DATABASE, kind, seed), seed) <= 3.0);
        }
    }
}

#[test]
fn an_outside_callee_is_blamed_and_nobody_is_restarted_for_it() {
    for seed in seeds() {
        for kind in [Kind::Slow(0.4, 0.4), Kind::Hang, Kind::Crash] {
            assert!(one_outage(fault(MAILER, kind, seed), seed) <= 4.0);
        }
    }
}

#[test]
fn twenty_bursty_minutes_with_stalls_open_nothing_at_the_lowest_k() {
    let script = Script {
        seconds: 1200,
        ..Script::default()
    };
    for seed in seeds().step_by(4) {
        assert_eq!(run(&script, seed).opened, []);
    }
}

#[test]
fn two_leaves_that_fail_at_once_are_two_outages_and_end_apart() {
    for seed in seeds() {
        for (one, other) in [
            (Kind::Errors(0.5), Kind::Slow(0.4, 0.4)),
            (Kind::Slow(0.4, 0.4), Kind::Crash),
            (Kind::Degraded, Kind::Hang),
        ] {
            let mut faults = vec![
                fault("inventory", one, seed),
                fault("notification", other, seed),
            ];
            (faults[0].during.end, faults[1].during.end) = (28.0, 42.0);
            let watch = run(&with_faults(faults), seed);
            let story = format!("seed {seed}, {one:?} and {other:?}\n{watch}");
            let both = BTreeSet::from(["inventory", "notification"]);
            assert_eq!(watch.opened.len(), 2, "{story}");
            assert_eq!(watch.ever_supported(), both, "{story}");
            let ends: Vec<f64> = watch.recovered.iter().map(|(at, _)| *at).collect();
            assert!(
                ends.len() == 2 && ends[0] < 36.0 && ends[1] > 42.0,
                "{ends:?}: {story}"
            );
        }
    }
}

#[test]
fn a_fault_soon_after_another_is_found_as_fast() {
    for seed in seeds() {
        let mut faults = vec![
            fault("inventory", Kind::Slow(2.0, 5.0), 0),
            fault("orders-1", Kind::Errors(0.5), 0),
        ];
        (faults[0].during, faults[1].during) = (20.5..25.0, 32.5..40.0);
        let watch = run(&with_faults(faults), seed);
        assert_eq!(
            watch.culprits(),
            ["inventory", "orders-1"],
            "seed {seed}\n{watch}"
        );
        let (at, outage) = &watch.opened[1];
        assert!(
            *at <= 35.5 && outage.suspects[0].supported,
            "seed {seed}\n{watch}"
        );
    }
}

#[test]
fn a_drained_replica_recovers_only_when_its_polled_orders_succeed() {
    for seed in seeds() {
        for kind in [Kind::Slow(0.4, 0.4), Kind::Errors(1.0), Kind::Hang] {
            let mut fault = fault("orders-1", kind, seed);
            fault.during.end = 45.0;
            let script = Script {
                seconds: 70,
                drained: Some(25.0..70.0),
                ..with_faults(vec![fault])
            };
            let watch = run(&script, seed);
            assert_eq!(
                watch.culprits(),
                ["orders-1"],
                "seed {seed}, {kind:?}\n{watch}"
            );
            assert!(
                matches!(watch.recovered[..], [(at, _)] if at > 45.0),
                "seed {seed}, {kind:?}\n{watch}"
            );
        }
    }
}

#[test]
fn a_surge_is_an_outage_only_when_it_hurts_and_is_then_called_overload() {
    for seed in seeds() {
        let mut script = Script {
            seconds: 60,
            surge: Some((30.3..36.0, 6.0)),
            ..Script::default()
        };
        assert_eq!(run(&script, seed).opened, []);

        script.bottleneck = Some(("inventory", 0.003));
        let watch = run(&script, seed);
        assert_eq!(watch.culprits(), ["inventory"], "seed {seed}\n{watch}");
        assert!(is_overloaded(&watch.opened[0].1), "seed {seed}\n{watch}");
        assert_eq!(
            watch.ever_supported(),
            BTreeSet::from(["inventory"]),
            "seed {seed}\n{watch}"
        );
    }
}

#[test]
fn a_fault_that_began_before_the_monitor_is_still_traced() {
    for seed in seeds() {
        for kind in KINDS.into_iter().skip(1) {
            let mut fault = fault("inventory", kind, seed);
            fault.during.start = 0.0;
            let watch = run(&with_faults(vec![fault]), seed);
            assert_eq!(
                watch.culprits(),
                ["inventory"],
                "seed {seed}, {kind:?}\n{watch}"
            );
            assert_eq!(watch.ever_supported(), BTreeSet::from(["inventory"]));
            assert_eq!(watch.recovered.len(), 1, "seed {seed}, {kind:?}\n{watch}");
        }
    }
}

#[test]
fn evidence_says_how_much_of_a_rise_was_spent_waiting() {
    let watch = run(
        &with_faults(vec![fault("inventory", Kind::Slow(0.4, 0.4), 0)]),
        0,
    );
    let suspects = &watch.opened[0].1.suspects;
    let evidence = |name: &str| {
        &suspects
            .iter()
            .find(|it| it.service == name)
            .unwrap()
            .evidence[0]
    };
    assert!(
        evidence("inventory").ends_with(" ms its own time"),
        "{suspects:?}"
    );
    assert!(
        evidence("orders-1").ends_with(" ms waiting on inventory"),
        "{suspects:?}"
    );
}
