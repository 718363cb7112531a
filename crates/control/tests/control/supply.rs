//! What runs out is foreseen, and what only looks like it is not.

use sre_model::{CauseKind, Limit, Occasion, Proof, Resource, Role, Sample};

use crate::simulation::{World, rules, serving, with};

/// With a limit of 1,000 MB, for as long as nothing is done.
fn use_memory(world: &mut World, seconds: u64, megabytes: impl Fn(f64) -> f64) {
    for second in 0..seconds {
        let used = megabytes(second as f64);
        let limit = Limit {
            resource: Resource::Memory,
            place: None,
            used,
            limit: 1000.0,
            generation: 0,
        };
        let limits = Vec::from_iter((second % 5 == 0).then_some(limit));
        world.show(
            "app",
            Sample {
                limits,
                ..serving(&[(20, false, 10)])
            },
            1,
        );
        if !world.orders.is_empty() {
            return;
        }
    }
}

#[test]
fn a_leak_is_told_once_and_in_time_and_restarts_nothing() {
    let mut world = World::new(rules(&["app"]));
    use_memory(&mut world, 3000, |second| 100.0 + second / 5.0);
    let incident = &world.incidents[&1];
    assert_eq!(
        (incident.cause.kind, world.incidents.len()),
        (CauseKind::MemoryLeak, 1)
    );
    assert!(
        incident.cause.summary.ends_with("minutes"),
        "{}",
        incident.cause.summary
    );
    assert!(
        incident
            .suggestion
            .as_ref()
            .unwrap()
            .ends_with("planned_restart = true")
    );
    assert_eq!(
        (
            world
                .told
                .iter()
                .filter(|&&it| it == Occasion::Opened)
                .count(),
            world.orders.len()
        ),
        (1, 0)
    );
}

#[test]
fn a_service_that_allows_it_is_restarted_before_the_limit() {
    for seconds in [400.0, 4500.0] {
        let mut world = World::new(with(rules(&["app"]), |it| it.plans_restarts = true));
        use_memory(&mut world, seconds as u64, |second| {
            100.0 + 900.0 * second / seconds
        });
        assert_eq!(world.done(), ["restart app"], "{seconds}");
        assert_eq!(
            world.incident().remedies().next().unwrap().proof,
            Some(Proof::Foreseen)
        );
    }
}

#[test]
fn a_cache_that_levels_off_and_a_collectors_sawtooth_are_no_leak() {
    let shapes: [fn(f64) -> f64; 3] = [
        |second| 900.0 - 800.0 * (-second / 300.0).exp(),
        |second| 200.0 + second % 40.0 * 15.0,
        |second| 200.0 + second % 600.0 / 2.0,
    ];
    for (number, shape) in shapes.into_iter().enumerate() {
        let mut world = World::new(with(rules(&["app"]), |it| it.plans_restarts = true));
        use_memory(&mut world, 3600, shape);
        assert!(
            world.incidents.is_empty(),
            "{number}: {}",
            world.incident().cause.summary
        );
    }
}

#[test]
fn a_proxy_that_is_out_of_descriptors_has_no_callee_to_blame() {
    for (used, restarts) in [(100.0, 0), (1024.0, 1)] {
        let mut world = World::new(rules(&["proxy"]));
        let limit = Limit {
            resource: Resource::Descriptors,
            place: None,
            used,
            limit: 1024.0,
            generation: 0,
        };
        let mut sample = Sample {
            role: Role::Proxy,
            limits: vec![limit],
            ..serving(&[(20, true, 1)])
        };
        sample.failures.of_upstream = sample.failures.all;
        world.show("proxy", sample, 15);
        assert_eq!(world.orders.len(), restarts);
    }
}
