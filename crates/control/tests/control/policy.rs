//! What the daemon may and may not do, once it has its proof.

use std::time::Duration;

use sre_control::{Command, Input, Refused, Rules};
use sre_model::{Action, Change, Failure, Hold, Mode, Occasion, Seen, State};

use crate::simulation::{Fault, World, replicas, rules, serving, with};

fn db() -> World {
    World::new(rules(&["db"]))
}

fn in_mode(mode: Mode, rules: Rules) -> World {
    World::new(with(rules, |it| it.mode = mode))
}

fn with_budget(restarts_per_hour: usize) -> World {
    let mut rules = rules(&["db"]);
    rules.policy.restarts_per_hour = restarts_per_hour;
    World::new(rules)
}

fn caller_and_callee() -> World {
    World::calling(rules(&["db", "web"]), &[("web", "db")])
}

fn approve(id: u64) -> Command {
    Command::Approve(id, Seen::default())
}

fn silence(service: &str, seconds: u64) -> Command {
    Command::Silence {
        service: Some(service.into()),
        length: Duration::from_secs(seconds),
        reason: String::new(),
    }
}

#[test]
fn observe_mode_only_says_what_it_would_do() {
    let mut world = in_mode(Mode::Observe, rules(&["db"]));
    world.suffer("db", Fault::Errors, 120);
    assert_eq!(world.actions(), ["restart db would_run"]);
    assert!(world.orders.is_empty());
}

#[test]
fn a_person_approves_even_just_after_a_start_and_a_rejected_action_is_not_proposed_again() {
    let mut world = in_mode(Mode::Approve, rules(&["db"]));
    world.suffer("db", Fault::Errors, 60);
    assert_eq!(
        (world.incident().state, world.orders.len()),
        (State::AwaitingApproval, 0)
    );
    world.restart_daemon();
    world.command(approve(1));
    assert_eq!(
        world.refusal(approve(1)),
        Refused::Answered("restart of db".into(), true)
    );
    world.pass(30);
    assert_eq!(world.actions(), ["restart db succeeded"]);
    assert_eq!(
        world.told,
        [Occasion::Opened, Occasion::Approval, Occasion::Closed]
    );

    world.suffer("db", Fault::Errors, 12);
    world.command(Command::Reject(2, Seen::default()));
    world.pass(60);
    assert_eq!(world.actions(), ["restart db rejected", "alert db done"]);
    assert_eq!(world.done(), ["restart db"]);
}

#[test]
fn an_approval_says_what_holds_it_and_can_be_taken_back() {
    let mut world = in_mode(Mode::Approve, rules(&["db"]));
    world.suffer("db", Fault::Errors, 12);
    world.command(Command::Pause(true));
    world.command(approve(1));
    world.pass(30);
    assert_eq!(
        world.incident().status,
        "Approved, and held: actions are paused"
    );
    world.command(Command::Reject(1, Seen::default()));
    world.command(Command::Pause(false));
    world.pass(30);
    assert!(world.orders.is_empty());
}

#[test]
fn an_approval_of_an_earlier_proposal_does_not_run_the_next() {
    let mut world = in_mode(Mode::Approve, replicas());
    let seen = |action, service: &str| Seen {
        action: Some(action),
        runbook: None,
        service: Some(service.into()),
    };
    world.suffer("a", Fault::Persistent, 12);
    world.command(Command::Reject(1, seen(Action::TrafficShift, "a")));
    for late in [seen(Action::TrafficShift, "a"), seen(Action::Restart, "b")] {
        let refusal = world.refusal(Command::Approve(1, late));
        assert_eq!(
            refusal,
            Refused::OtherProposal(1, Action::Restart, "a".into())
        );
    }
    world.pass(5);
    assert!(world.orders.is_empty());
    world.command(Command::Approve(1, seen(Action::Restart, "a")));
    assert_eq!(world.done(), ["restart a"]);
}

#[test]
fn an_approval_that_comes_after_the_recovery_does_nothing() {
    let mut world = in_mode(Mode::Approve, rules(&["db"]));
    world.suffer("db", Fault::Errors, 12);
    world.faults.clear();
    world.pass(1);
    world.command(approve(1));
    world.pass(5);
    assert_eq!(
        (world.actions(), world.orders.len()),
        (vec!["restart db skipped".into()], 0)
    );
}

#[test]
fn a_restart_that_did_not_help_is_not_repeated_until_a_person_retries() {
    let mut world = db();
    world.suffer("db", Fault::Persistent, 2000);
    assert_eq!(
        (world.incident().id, world.incident().state),
        (1, State::Unresolved)
    );
    assert_eq!(world.actions(), ["restart db failed"]);

    world.faults.insert("db", Fault::Errors);
    world.command(Command::Retry(1));
    world.pass(10);
    let retry = world.incident();
    assert_eq!(
        (retry.state, retry.retry_of, retry.detect_seconds),
        (State::Resolved, Some(1), None)
    );
    assert_eq!(
        (world.incidents[&1].retried_as, world.control.k("db")),
        (Some(2), Some(2.9))
    );
}

#[test]
fn a_process_that_keeps_ending_gets_three_attempts_and_then_one_after_each_growing_pause() {
    let mut world = db();
    world.suffer("db", Fault::CrashLoop, 2000);
    let attempts = world.incidents.values().map(|it| it.remedies().count());
    assert_eq!(Vec::from_iter(attempts), [3, 1, 1, 1]);
    let pauses = world.orders.windows(2).map(|pair| pair[1].0 - pair[0].0);
    assert_eq!(Vec::from_iter(pauses), [40, 40, 90, 210, 570]);
}

#[test]
fn giving_up_does_not_hide_the_next_fault_and_expires() {
    let mut world = db();
    world.suffer("db", Fault::Persistent, 100);
    world.restart_daemon();
    world.pass(20);
    assert_eq!(world.seconds_to_act("db", Fault::Crash), 2);
    assert_eq!(
        (world.incident().id, world.incident().state),
        (2, State::Resolved)
    );

    world.suffer("db", Fault::Persistent, 100);
    world.second += 24 * 3600;
    world.pass(100);
    assert_eq!(
        (world.incident().retry_of, world.orders.len()),
        (Some(3), 4)
    );
}

#[test]
fn the_hourly_budget_survives_a_restart_and_re_arms() {
    let mut world = with_budget(2);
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
    let mut world = db();
    world.command(silence("db", 60));
    world.command(Command::Pause(true));
    world.suffer("db", Fault::Errors, 50);
    assert_eq!((world.told.len(), world.orders.len()), (0, 0));
    world.restart_daemon();
    world.pass(50);
    assert_eq!(
        (&world.told[..], world.orders.len()),
        (&[Occasion::Opened, Occasion::Alert][..], 0)
    );
    world.command(Command::Pause(false));
    world.pass(10);
    assert_eq!(world.actions(), ["restart db succeeded"]);
}

#[test]
fn an_overload_is_limited_at_its_gateway_unless_that_is_silenced() {
    let mut rules = with(rules(&["api", "gateway"]), |it| {
        it.remedies.extend([Action::RateLimit])
    });
    rules.services.get_mut("gateway").unwrap().is_gateway = true;
    let mut world = World::calling(rules, &[("gateway", "api")]);
    world.command(silence("gateway", 20));
    world.show("api", serving(&[(100, false, 900)]), 19);
    assert_eq!(
        (world.done(), world.incident().hold),
        (vec![], Some(Hold::Silence))
    );
    world.show("api", serving(&[(100, false, 900)]), 3);
    world.pass(30);
    assert_eq!(
        world.done(),
        [
            "limit gateway to 24 requests a second",
            "lift the limit on gateway"
        ]
    );
}

#[test]
fn with_no_remedy_a_person_is_told() {
    let mut world = World::new(with(rules(&["db"]), |it| it.remedies.clear()));
    world.suffer("db", Fault::Errors, 60);
    assert_eq!(
        (world.actions(), world.orders.len()),
        (vec!["alert db done".into()], 0)
    );
}

#[test]
fn with_its_record_lost_it_only_proposes_until_a_person_resumes() {
    let mut world = db();
    world.input(Input::Distrust).unwrap();
    world.restart_daemon();
    world.suffer("db", Fault::Crash, 30);
    assert_eq!(world.actions(), ["restart db proposed"]);
    world.command(approve(1));
    world.command(Command::Pause(false));
    world.pass(30);
    assert_eq!(world.seconds_to_act("db", Fault::Crash), 2);
}

#[test]
fn an_action_that_was_running_at_a_crash_is_verified_and_not_repeated() {
    let mut world = db();
    world.stuck = true;
    world.suffer("db", Fault::Errors, 12);
    assert_eq!(world.actions(), ["restart db running"]);
    world.restart_daemon();
    world.blip("db", Fault::Errors, 3);
    assert_eq!(
        (world.incident().state, world.orders.len()),
        (State::Resolved, 1)
    );
}

#[test]
fn a_declined_restart_costs_no_attempt_and_no_budget() {
    let mut world = with_budget(1);
    world.failures = vec![Failure::Declined("db.service is starting".into()); 5];
    world.suffer("db", Fault::Errors, 90);
    assert_eq!(world.actions(), ["alert db done", "restart db succeeded"]);
}

#[test]
fn trouble_after_a_deploy_gets_its_grace_then_one_restart_and_an_alert() {
    let mut world = db();
    world.input(Input::Changed(Change::start("db"))).unwrap();
    world.suffer("db", Fault::CrashLoop, 25);
    assert!(world.orders.is_empty());
    world.pass(60);
    assert_eq!(world.actions(), ["restart db failed", "alert db done"]);
    assert!((world.incident().postmortem.as_ref().unwrap()).contains("just been deployed"));
}

#[test]
fn what_has_not_been_well_since_its_deploy_is_not_restarted_within_the_deploy_window() {
    for (well_for, restarts) in [(2, 0), (10, 1)] {
        let mut world = db();
        world.input(Input::Changed(Change::start("db"))).unwrap();
        world.pass(well_for);
        world.suffer("db", Fault::Persistent, 280);
        assert_eq!(world.orders.len(), restarts);
        assert_eq!(
            world.incident().status.contains("consider rolling back"),
            restarts == 0
        );
        world.pass(300);
        assert_eq!(world.orders.len(), 1);
    }
}

#[test]
fn the_daemons_own_restart_is_no_deploy() {
    let mut world = db();
    world.suffer("db", Fault::CrashLoop, 5);
    world.input(Input::Changed(Change::start("db"))).unwrap();
    world.pass(130);
    assert_eq!(world.actions(), ["restart db failed"; 3]);
}

#[test]
fn a_caller_is_never_restarted_for_its_callee() {
    let mut world = caller_and_callee();
    world.suffer("db", Fault::Persistent, 300);
    assert_eq!(
        (world.done(), world.incidents.len()),
        (vec!["restart db".into()], 1)
    );
}

#[test]
fn a_callees_passing_trouble_credits_no_restart_and_renews_no_attempts() {
    let mut world = caller_and_callee();
    world.suffer("web", Fault::Persistent, 13);
    assert_eq!(world.done(), ["restart web"]);
    world.suffer("db", Fault::Errors, 3);
    world.faults.remove("db");
    world.pass(300);
    assert_eq!(world.done(), ["restart web"]);
    assert_eq!(world.incidents[&1].state, State::Unresolved);
    assert_eq!(world.control.open_incidents().count(), 0);
}

#[test]
fn a_callee_gets_its_own_attempts_while_its_caller_stays_given_up_on() {
    for (fault, state) in [
        (Fault::Errors, State::Resolved),
        (Fault::Persistent, State::Unresolved),
    ] {
        let mut world = caller_and_callee();
        world.suffer("web", Fault::Persistent, 300);
        world.suffer("db", fault, 300);
        assert_eq!(world.done(), ["restart web", "restart db"]);
        assert_eq!(world.incident().state, state);
        assert!(!world.told.contains(&Occasion::Cleared));

        world.faults.clear();
        world.pass(30);
        assert_eq!(
            (world.incidents.len(), world.control.given_up().count()),
            (2, 0)
        );
    }
}

#[test]
fn a_resumed_incident_waits_for_fresh_trouble() {
    let mut world = db();
    world.command(Command::Pause(true));
    world.suffer("db", Fault::Errors, 20);
    world.restart_daemon();
    world.command(Command::Pause(false));
    world.rate = 0;
    world.pass(60);
    world.rate = 20;
    world.pass(9);
    assert!(world.orders.is_empty(), "{:?}", world.orders);
    world.pass(10);
    assert_eq!(world.done(), ["restart db"]);
}

#[test]
fn a_quiet_service_gets_time_to_prove_that_its_restart_worked() {
    let mut world = db();
    world.suffer("db", Fault::Errors, 11);
    for second in 0..300 {
        world.rate = u64::from(second % 20 == 0);
        world.pass(1);
    }
    assert_eq!(world.actions(), ["restart db succeeded"]);
}
