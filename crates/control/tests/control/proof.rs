//! A restart waits for proof, and the incident says what holds it back.

use sre_control::Command;
use sre_model::{Call, CauseKind, Hold, Occasion, Poll, Processes, Role, Sample};

use crate::samples::{answering, app, assert_held, calling, calls, hung, running};
use crate::simulation::{Fault, World, figures, replicas, rules, serving};

#[test]
fn a_dead_process_and_a_replica_are_acted_on_at_once_and_a_live_one_after_the_patience() {
    assert_eq!(app().seconds_to_act("app", Fault::Crash), 2);
    assert_eq!(World::new(replicas()).seconds_to_act("a", Fault::Errors), 2);
    for fault in [Fault::Errors, Fault::Slow] {
        assert_eq!(app().seconds_to_act("app", fault), 11);
    }
}

#[test]
fn the_incident_opens_at_once_and_says_what_it_waits_for() {
    let mut world = app();
    world.suffer("app", Fault::Errors, 5);
    assert_held(&world, Hold::Lasted, CauseKind::Unknown);
    assert!(world.incident().status.contains("10 s to pass by itself"));
}

#[test]
fn a_hung_frozen_or_refusing_process_is_restarted_after_the_patience() {
    let stopped = running(0).map(|it| Processes {
        stopped: true,
        ..it
    });
    let refusing = Sample {
        poll: Some(Poll::Unreachable),
        processes: running(0),
        up: false,
        ..serving(&[])
    };
    for (sample, cause) in [
        (hung(running(0), Role::Application), CauseKind::Hung),
        (hung(running(1), Role::Application), CauseKind::Hung),
        (hung(stopped, Role::Store), CauseKind::Frozen),
        (hung(stopped, Role::Proxy), CauseKind::Frozen),
        (refusing, CauseKind::Unknown),
    ] {
        let mut world = app();
        world.show("app", sample.clone(), 10);
        assert_held(&world, Hold::Lasted, cause);
        world.show("app", sample, 1);
        assert_eq!(world.done(), ["restart app"]);
    }
}

#[test]
fn no_client_causes_a_restart_while_the_usual_requests_are_served() {
    for count in [2, 10, 30, 500] {
        for (failed, ms) in [(true, 10), (false, 3000), (true, 3000)] {
            let mut world = app();
            let same_route = serving(&[(20, false, 10), (count, failed, ms)]);
            world.show("app", same_route.clone(), 120);
            assert_eq!(world.done(), [""; 0], "{count} {failed} {ms}");

            let mut own_route = same_route;
            own_route.routes = [
                ("GET /order", (20, false, 10)),
                ("GET /feed", (count, failed, ms)),
            ]
            .map(|(route, group)| (route.into(), figures(&[group])))
            .into();
            world.show("app", own_route, 120);
            assert_held(&world, Hold::Broad, CauseKind::OneRoute);

            // Nor does its trouble count toward the patience of a pause that follows.
            world.show("app", hung(running(0), Role::Application), 6);
            assert_eq!(world.done(), [""; 0], "{count} {failed} {ms}");
        }
    }
}

#[test]
fn a_usual_client_that_turns_bad_is_named() {
    let mut sample = serving(&[(8, false, 10), (12, true, 10)]);
    sample.clients = [("10.0.0.1", (8, false, 10)), ("10.0.0.2", (12, true, 10))]
        .map(|(address, group)| (Some(address.into()), figures(&[group])))
        .into();
    let mut world = app();
    world.show("app", sample, 60);
    assert_held(&world, Hold::Broad, CauseKind::OneClient);
    assert!(world.incident().cause.summary.contains("10.0.0.2"));
}

#[test]
fn real_traffic_outranks_a_poll_and_with_none_the_poll_decides() {
    let failing_poll = |count| Sample {
        poll: Some(Poll::Failed),
        up: false,
        ..serving(&[(count, false, 10)])
    };
    let mut world = app();
    world.show("app", failing_poll(20), 60);
    assert_held(&world, Hold::UsersHurt, CauseKind::Unknown);

    let mut idle = World::cold(rules(&["app"]), &[]);
    idle.rate = 0;
    idle.pass(5);
    idle.show("app", failing_poll(0), 11);
    assert_eq!(idle.done(), ["restart app"]);
}

#[test]
fn what_never_worked_is_a_setting_to_mend() {
    for (fault, cause) in [
        (Fault::Errors, CauseKind::Unknown),
        (Fault::Crash, CauseKind::Crash),
    ] {
        let mut world = World::cold(rules(&["app"]), &[]);
        world.suffer("app", fault, 60);
        assert_held(&world, Hold::EverWell, cause);
        assert_eq!(world.actions(), ["alert app done"]);
    }
}

#[test]
fn what_a_failure_says_of_itself_counts() {
    for (sample, hold, cause) in [
        (
            answering(503, true, Role::Application),
            Hold::Unintended,
            CauseKind::Maintenance,
        ),
        (
            answering(502, false, Role::Application),
            Hold::OwnDoing,
            CauseKind::Dependency,
        ),
        (
            answering(503, false, Role::Proxy),
            Hold::OwnDoing,
            CauseKind::Dependency,
        ),
        (
            hung(running(0), Role::Proxy),
            Hold::OwnDoing,
            CauseKind::Dependency,
        ),
        (
            hung(running(0), Role::Store),
            Hold::OwnDoing,
            CauseKind::Hung,
        ),
    ] {
        let mut world = app();
        world.show("app", sample, 60);
        assert_held(&world, hold, cause);
    }
    let mut world = app();
    world.show("app", answering(503, false, Role::Application), 11);
    assert_eq!(world.done(), ["restart app"]);
}

#[test]
fn a_caller_with_an_unread_callee_is_not_restarted_within_the_doubt() {
    let unread = Call {
        unread: true,
        ..Call::default()
    };
    let mut world = app();
    world.show(
        "app",
        calling("unix:/run/db", unread, hung(running(0), Role::Application)),
        60,
    );
    assert_held(&world, Hold::OwnDoing, CauseKind::Hung);
}

#[test]
fn a_caller_whose_callee_begins_to_reject_it_is_not_restarted_unless_that_was_always_so() {
    let rejecting = |rejected, sample| {
        calling(
            "db",
            Call {
                rejected,
                ..calls(200, false)
            },
            sample,
        )
    };
    for (usually, restarts) in [(0.0, 0), (20.0, 1)] {
        let mut world = World::new(rules(&["app", "db"]));
        world.show("app", rejecting(usually, serving(&[(20, false, 10)])), 20);
        world.show("app", rejecting(20.0, serving(&[(20, true, 10)])), 15);
        assert_eq!(world.orders.len(), restarts);
    }
}

#[test]
fn an_open_breaker_gets_a_minute_after_its_callee_is_well_or_has_gone_unseen() {
    for callee in ["db", "10.0.0.9:80"] {
        let mut world = World::new(rules(&["app", "db"]));
        world.show(
            "app",
            calling(callee, calls(20, false), serving(&[(20, false, 10)])),
            20,
        );
        let refusing = answering(503, false, Role::Application);
        world.show("app", calling(callee, calls(5, true), refusing.clone()), 1);
        world.show("app", refusing.clone(), 55);
        assert_eq!(world.done(), [""; 0]);
        world.show("app", refusing, 150);
        assert_eq!(world.done(), ["restart app"]);
    }
}

#[test]
fn busy_is_not_stuck() {
    let slow = |count, runnable| Sample {
        processes: running(runnable),
        ..serving(&[(count, false, 600)])
    };
    for (sample, pressure, cause) in [
        (slow(20, 1), 0.1, CauseKind::CpuSaturated),
        (slow(20, 1), 0.9, CauseKind::CpuThrottled),
        (slow(30, 0), 0.1, CauseKind::Unknown),
        (slow(100, 0), 0.1, CauseKind::Overload),
    ] {
        let mut world = app();
        world.host.cpu_pressure = Some(pressure);
        world.show("app", sample, 60);
        assert_held(&world, Hold::Stuck, cause);
    }
    let mut asleep = app();
    asleep.host.cpu_pressure = Some(0.9);
    asleep.show("app", slow(20, 0), 12);
    assert_eq!(asleep.done(), ["restart app"]);
}

#[test]
fn a_service_that_spins_and_answers_nothing_is_hung_however_busy_the_host() {
    let mut world = app();
    world.host.cpu_pressure = Some(0.9);
    world.show("app", hung(running(1), Role::default()), 30);
    assert_eq!(world.incident().cause.kind, CauseKind::Hung);
}

#[test]
fn a_kill_for_memory_explains_a_death_for_as_long_as_that_lasts_and_no_later_one() {
    for (calm, cause) in [(0, CauseKind::OutOfMemory), (30, CauseKind::Crash)] {
        let mut world = app();
        world.command(Command::Pause(true));
        world.host.oom_kills = 1;
        world.pass(1);
        world.host.oom_kills = 0;
        world.pass(calm);
        world.suffer("app", Fault::Crash, 40);
        assert_eq!(world.incident().cause.kind, cause);
    }
}

#[test]
fn a_kill_for_memory_explains_no_earlier_death() {
    let mut world = app();
    world.command(Command::Pause(true));
    world.suffer("app", Fault::Crash, 20);
    world.host.oom_kills = 1;
    world.pass(20);
    assert_eq!(world.incident().cause.kind, CauseKind::Crash);
}

#[test]
fn a_busy_host_excuses_a_crowd_only_while_the_service_wants_a_cpu() {
    for (awake_every, done) in [(1, vec![]), (3, vec!["restart app"])] {
        let mut world = app();
        world.host.cpu_pressure = Some(0.9);
        for second in 1..=25 {
            let crowded = Sample {
                processes: running((second % awake_every == 0).into()),
                waiting: Some(20 * second.min(3)),
                oldest_wait_ms: Some(1000.0 * f64::from(second.min(3))),
                ..serving(&[(if second > 3 { 20 } else { 0 }, false, 3000)])
            };
            world.show("app", crowded, 1);
        }
        assert_eq!(world.done(), done, "{awake_every}");
    }
}

#[test]
fn seconds_with_hardly_a_request_do_not_lower_what_is_usual() {
    let mut world = app();
    for _ in 0..12 {
        world.show("app", serving(&[(2, false, 10)]), 3);
        world.show("app", serving(&[(20, false, 10)]), 5);
    }
    world.show("app", serving(&[(10, false, 10), (10, true, 10)]), 15);
    assert_eq!(world.done(), ["restart app"]);
}

#[test]
fn a_cache_that_fills_is_left_to_fill() {
    let mut random = fastrand::Rng::with_seed(1);
    for seconds in [20, 40, 90] {
        let mut world = app();
        for left in (1..=seconds).rev() {
            let ms = 10 + 900 * left / seconds;
            world.show(
                "app",
                serving(&[(20, false, ms + random.u64(..ms / 20 + 1))]),
                1,
            );
        }
        assert_eq!(world.done(), [""; 0], "{seconds}");
    }
}

#[test]
fn of_many_that_fail_together_one_is_tried_and_the_others_follow_only_if_that_helped() {
    for (fault, restarts) in [(Fault::Errors, 4), (Fault::Persistent, 1)] {
        let names = ["a", "b", "c", "d"];
        let mut world = World::new(rules(&names));
        world.faults.extend(names.map(|name| (name, fault)));
        world.pass(55);
        assert_held(&world, Hold::OwnDoing, CauseKind::Unknown);
        assert_eq!(
            (world.incidents.len(), &world.told[..]),
            (4, &[Occasion::Opened][..])
        );
        world.pass(300);
        assert_eq!(world.orders.len(), restarts);
    }
}

#[test]
fn faults_that_began_apart_are_no_crowd_after_a_restart_of_the_daemon() {
    let names = ["a", "b", "c"];
    let mut world = World::new(rules(&names));
    world.command(Command::Pause(true));
    names
        .into_iter()
        .for_each(|name| world.suffer(name, Fault::Errors, 20));
    world.restart_daemon();
    world.command(Command::Pause(false));
    world.pass(30);
    assert_eq!(world.done(), ["restart a", "restart b", "restart c"]);
}

#[test]
fn many_that_die_together_come_back_one_at_a_time_callees_first_and_within_the_hosts_budget() {
    let names = ["api", "db", "web", "z"];
    let mut rules = rules(&names);
    rules.policy.host_restarts_per_hour = Some(3);
    let mut world = World::calling(rules, &[("web", "api"), ("api", "db"), ("z", "web")]);
    world.faults.extend(names.map(|name| (name, Fault::Crash)));
    world.pass(60);
    assert_eq!(world.done(), ["restart db", "restart api", "restart web"]);
    assert!(world.orders.windows(2).all(|pair| pair[0].0 < pair[1].0));
    assert_eq!(world.incident().hold, Some(Hold::Budget));
}

#[test]
fn a_hang_is_healed_though_its_only_client_gives_up_each_time_and_asks_again() {
    for (patience, answers_others, done) in [
        (1, false, vec!["restart app"]),
        (5, false, vec!["restart app"]),
        (1, true, vec![]),
    ] {
        let mut world = app();
        world.rate = 1;
        world.pass(120);
        for second in 0..45 {
            if !world.orders.is_empty() {
                break;
            }
            let asked_again = Sample {
                waiting: Some(1),
                oldest_wait_ms: Some((second % patience * 1000 + 500) as f64),
                abandoned: (second % patience == 0).into(),
                processes: running(0),
                ..serving(&[(answers_others.into(), false, 10)])
            };
            world.show("app", asked_again, 1);
        }
        assert_eq!(world.done(), done, "a client that waits {patience} s");
    }
}
