//! What the daemon may and may not do.

use std::time::Duration;

use sre_daemon::executors::Failure;
use sre_daemon::notices::Occasion;
use sre_model::{Action, Seen, State};

use crate::simulation::{Fault, World, services};

fn auto(top: &str, service: &str) -> World {
    World::new(&format!(
        "mode = 'auto'\n{top}\n{}",
        services(&["db"], service)
    ))
}

fn replicas(extra: &str) -> World {
    World::new(&format!(
        "mode = 'auto'\n{}",
        services(&["a", "b"], &format!("replica_group = 'web'\n{extra}"))
    ))
}

fn caller_and_callee() -> World {
    World::new(&format!(
        "mode = 'auto'\n{}{}",
        services(&["db"], ""),
        services(&["web"], "depends_on = ['db']")
    ))
}

const SHIFT: &str = "shift = { away = ['true'], back = ['true'] }";

#[test]
fn observe_mode_of_one_service_only_says_what_it_would_do() {
    let mut world = auto("", "mode = 'observe'");
    world.suffer("db", Fault::Errors, 120);
    assert_eq!(world.actions(), ["restart db would_run"]);
    assert!(world.orders.is_empty());
}

#[test]
fn by_default_a_person_approves_and_a_rejected_action_is_not_proposed_again() {
    let mut world = World::new(&services(&["db"], ""));
    world.suffer("db", Fault::Errors, 60);
    assert_eq!(
        (world.incident().state, world.orders.len()),
        (State::AwaitingApproval, 0)
    );
    world.restart_daemon();
    world.pass(10);
    world
        .respond(|responder, scene| responder.approve(1, &Seen::default(), scene))
        .unwrap();
    assert!(
        world
            .respond(|responder, scene| responder.approve(1, &Seen::default(), scene))
            .is_err()
    );
    world.pass(30);
    assert_eq!(world.actions(), ["restart db succeeded"]);
    assert_eq!(
        world.told,
        [Occasion::Opened, Occasion::Approval, Occasion::Closed]
    );

    world.suffer("db", Fault::Errors, 10);
    world
        .respond(|responder, scene| responder.reject(2, &Seen::default(), scene))
        .unwrap();
    world.pass(60);
    assert_eq!(world.actions(), ["restart db rejected", "alert db done"]);
    assert_eq!(world.done(), ["restart db"]);
}

#[test]
fn an_approval_of_an_earlier_proposal_does_not_run_the_next() {
    let group = format!("replica_group = 'web'\n{SHIFT}");
    let mut world = World::new(&services(&["a", "b"], &group));
    let seen = |action, service: &str| Seen {
        action: Some(action),
        service: Some(service.into()),
    };
    world.suffer("a", Fault::Persistent, 10);
    let shift = seen(Action::TrafficShift, "a");
    world
        .respond(|responder, scene| responder.reject(1, &shift, scene))
        .unwrap();
    for late in [shift, seen(Action::Restart, "b")] {
        let refusal = world.respond(|responder, scene| responder.approve(1, &late, scene));
        assert!(refusal.unwrap_err().0.ends_with("a restart of a"));
    }
    world.pass(5);
    assert!(world.orders.is_empty());
    world
        .respond(|responder, scene| responder.approve(1, &seen(Action::Restart, "a"), scene))
        .unwrap();
    world.pass(1);
    assert_eq!(world.done(), ["restart a"]);
}

#[test]
fn an_approval_that_comes_after_the_recovery_does_nothing() {
    let mut world = World::new(&services(&["db"], ""));
    world.suffer("db", Fault::Errors, 10);
    world.faults.clear();
    world.pass(1);
    world
        .respond(|responder, scene| responder.approve(1, &Seen::default(), scene))
        .unwrap();
    world.pass(5);
    assert_eq!(
        (world.actions(), world.orders.len()),
        (vec!["restart db skipped".into()], 0)
    );
}

#[test]
fn three_attempts_with_cooldowns_then_nothing_until_a_person_retries() {
    let mut world = auto("[policy]\ncooldown = '1m'", "");
    world.suffer("db", Fault::Persistent, 2000);
    assert_eq!(
        (world.incident().id, world.incident().state),
        (1, State::Unresolved)
    );
    assert_eq!(world.actions(), ["restart db failed"; 3]);
    assert!(
        world
            .orders
            .windows(2)
            .all(|pair| pair[1].0 - pair[0].0 >= 70),
        "{:?}",
        world.orders
    );

    world.faults.insert("db", Fault::Errors);
    world
        .respond(|responder, scene| responder.retry(1, scene))
        .unwrap();
    world.pass(10);
    assert_eq!(
        (world.incident().id, world.incident().state),
        (2, State::Resolved)
    );
}

#[test]
fn the_hourly_budget_survives_a_restart_and_re_arms() {
    let mut world = auto("[policy]\nrestarts_per_hour = 2", "");
    world.suffer("db", Fault::Errors, 60);
    world.suffer("db", Fault::Errors, 60);
    world.restart_daemon();
    world.suffer("db", Fault::Errors, 3400);
    assert_eq!(
        (world.actions(), world.orders.len()),
        (vec!["alert db done".into()], 2)
    );
    world.pass(100);
    assert_eq!(world.actions(), ["alert db done", "restart db succeeded"]);
}

#[test]
fn a_silence_holds_back_actions_and_notices_and_a_pause_only_actions() {
    let mut world = auto("", "");
    world
        .respond(|responder, scene| {
            responder.silence(
                Some("db".into()),
                Duration::from_mins(1),
                String::new(),
                scene,
            )
        })
        .unwrap();
    world.respond(|responder, _| responder.pause(true));
    world.suffer("db", Fault::Errors, 50);
    assert_eq!((world.told.len(), world.orders.len()), (0, 0));
    world.restart_daemon();
    world.pass(50);
    assert_eq!(
        (&world.told[..], world.orders.len()),
        (&[Occasion::Opened][..], 0)
    );
    world.respond(|responder, _| responder.pause(false));
    world.pass(10);
    assert_eq!(world.actions(), ["restart db succeeded"]);
}

#[test]
fn only_listed_actions_are_taken_and_databases_list_none() {
    for settings in ["actions = ['alert']", "protocol = 'postgres'"] {
        let mut world = auto("", settings);
        world.suffer("db", Fault::Errors, 60);
        assert_eq!(
            (world.actions(), world.orders.len()),
            (vec!["alert db done".into()], 0)
        );
    }
}

#[test]
fn an_action_that_was_running_at_a_crash_is_verified_and_not_repeated() {
    let mut world = auto("", "");
    world.stuck = true;
    world.suffer("db", Fault::Errors, 10);
    assert_eq!(world.actions(), ["restart db running"]);
    world.restart_daemon();
    world.pass(3);
    world.faults.clear();
    world.pass(30);
    assert_eq!(
        (world.incident().state, world.orders.len()),
        (State::Resolved, 1)
    );
}

#[test]
fn a_declined_restart_costs_no_attempt_and_no_budget() {
    let mut world = auto("[policy]\nrestarts_per_hour = 1", "");
    world.failures = vec![Failure::Declined("db.service is starting".into()); 5];
    world.suffer("db", Fault::Errors, 90);
    assert_eq!(world.actions(), ["alert db done", "restart db succeeded"]);
}

#[test]
fn trouble_after_a_deploy_gets_its_grace_then_one_restart_and_an_alert() {
    let mut world = auto("", "");
    world.respond(|responder, scene| responder.started("db", scene));
    world.suffer("db", Fault::Persistent, 25);
    assert!(world.orders.is_empty());
    world.pass(120);
    assert_eq!(world.actions(), ["restart db failed", "alert db done"]);
    assert!(
        world
            .incident()
            .postmortem
            .as_ref()
            .unwrap()
            .contains("just been deployed")
    );
}

#[test]
fn the_daemons_own_restart_is_no_deploy() {
    let mut world = auto("", "");
    world.suffer("db", Fault::Persistent, 5);
    world.respond(|responder, scene| responder.started("db", scene));
    world.pass(120);
    assert_eq!(world.actions(), ["restart db failed"; 3]);
}

#[test]
fn a_caller_is_never_restarted_for_its_callee() {
    let mut world = caller_and_callee();
    world.suffer("db", Fault::Persistent, 300);
    assert_eq!(
        (world.done(), world.responder.incidents.len()),
        (vec!["restart db".into(); 3], 1)
    );
}

#[test]
fn a_callees_passing_trouble_credits_no_restart_and_renews_no_attempts() {
    let mut world = caller_and_callee();
    world.suffer("web", Fault::Persistent, 4);
    assert_eq!(world.done(), ["restart web"]);
    world.suffer("db", Fault::Errors, 3);
    world.faults.remove("db");
    world.pass(300);
    assert_eq!(world.done(), ["restart web"; 3]);
    assert_eq!(world.responder.incidents.len(), 1);
    assert_eq!(world.incident().state, State::Unresolved);
}

#[test]
fn a_callee_gets_its_own_attempts_while_its_caller_stays_given_up_on() {
    for (fault, restarts, state) in [
        (Fault::Errors, 1, State::Resolved),
        (Fault::Persistent, 3, State::Unresolved),
    ] {
        let mut world = caller_and_callee();
        world.suffer("web", Fault::Persistent, 300);
        world.suffer("db", fault, 300);
        assert_eq!(world.done()[3..], vec!["restart db"; restarts]);
        assert_eq!(world.incident().state, state);
        assert!(!world.told.contains(&Occasion::Cleared));

        world.faults.clear();
        world.pass(30);
        assert_eq!(world.responder.incidents.len(), 2);
        assert!(world.responder.standing.lingering.is_empty());
    }
}

#[test]
fn a_root_cause_that_passes_into_another_outage_is_not_called_cured() {
    for seconds in [4, 300] {
        let mut world = World::new(&format!(
            "mode = 'auto'\n[[service]]\nname = 'cache'\n[[service]]\nname = 'db'\n{}",
            services(&["web"], "depends_on = ['cache', 'db']")
        ));
        world.suffer("web", Fault::Persistent, seconds);
        world.suffer("db", Fault::Errors, 2);
        world.suffer("cache", Fault::Errors, 2);
        world.faults.remove("db");
        world.pass(30);
        assert_eq!(world.responder.incidents[&1].state, State::Unresolved);
        assert!(!world.told.contains(&Occasion::Cleared));

        world.faults.clear();
        world.pass(30);
        assert_eq!(world.responder.open_incidents().count(), 0);
        assert!(world.responder.standing.lingering.is_empty());
    }
}

#[test]
fn a_drained_replica_with_no_checks_is_proven_by_real_traffic() {
    let mut world = replicas(SHIFT);
    world.suffer("a", Fault::Errors, 30);
    assert_eq!(
        world.actions(),
        ["traffic_shift a contained", "restart a succeeded"]
    );
    assert_eq!(
        world.done()[..3],
        [
            "shift traffic away from a",
            "restart a",
            "give a its traffic back"
        ]
    );
    assert!(world.responder.standing.ledger.mitigations.is_empty());
}

#[test]
fn a_replica_that_only_looks_well_without_traffic_is_drained_again() {
    let mut world = replicas(SHIFT);
    world.suffer("a", Fault::Persistent, 100);
    assert_eq!(world.incident().state, State::Unresolved);
    assert_eq!(world.done().last().unwrap(), "shift traffic away from a");
    world.faults.clear();
    world.pass(90);
    assert!(world.responder.standing.ledger.mitigations.is_empty());
}

#[test]
fn traffic_never_shifts_to_a_sick_replica_and_the_last_that_serves_is_not_restarted() {
    let mut world = replicas(SHIFT);
    world.suffer("a", Fault::Persistent, 100);
    world.orders.clear();
    world.suffer("b", Fault::Errors, 10);
    assert!(world.orders.is_empty(), "{:?}", world.orders);
    assert!(
        world
            .incident()
            .status
            .contains("b is the last replica that still serves")
    );
}

#[test]
fn a_resumed_incident_waits_for_fresh_trouble() {
    let mut world = auto("", "");
    world.respond(|responder, _| responder.pause(true));
    world.suffer("db", Fault::Errors, 10);
    world.restart_daemon();
    world.respond(|responder, _| responder.pause(false));
    world.rate = 0.0;
    world.pass(60);
    assert!(world.orders.is_empty(), "{:?}", world.orders);
    world.rate = 100.0;
    world.pass(10);
    assert_eq!(world.done(), ["restart db"]);
}

#[test]
fn a_shift_that_failed_halfway_is_undone_in_the_end() {
    let mut world = replicas(SHIFT);
    world.failures.push(Failure::Failed("it timed out".into()));
    world.suffer("a", Fault::Errors, 30);
    assert_eq!(
        world.done(),
        [
            "shift traffic away from a",
            "restart a",
            "give a its traffic back"
        ]
    );
}

#[test]
fn a_quiet_service_gets_time_to_prove_that_its_restart_worked() {
    let mut world = auto("", "");
    world.suffer("db", Fault::Errors, 2);
    for second in 0..300 {
        world.rate = f64::from(second % 20 == 0);
        world.pass(1);
    }
    assert_eq!(world.actions(), ["restart db succeeded"]);
}
