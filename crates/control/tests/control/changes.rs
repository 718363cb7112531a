//! Trouble that follows a change.

use sre_control::Input;
use sre_model::{Action, Call, CauseKind, Change, Hold, Poll, Sample, State};

use crate::simulation::{Fault, World, figures, rules, serving, with};

/// The orders after `web` is changed, and this many of its requests fail at a new address.
fn orders_with(served: u64, failed: u64) -> Vec<(Action, String)> {
    let mut world = World::new(with(rules(&["web"]), |it| {
        it.remedies.extend([Action::Rollback])
    }));
    let change = Input::Changed(Change::version("web", "its configuration changed"));
    world.input(change).unwrap();
    world.input(Input::Changed(Change::reload("web"))).unwrap();
    let mut sample = serving(&[(served, false, 10), (failed, true, 10)]);
    let call = Call {
        figures: figures(&[(failed, true, 0)]),
        ..Call::default()
    };
    sample.calls.insert("127.0.0.1:9001".into(), call);
    world.given.insert("web", sample);
    world.pass(14);
    assert_eq!(world.incidents[&1].root_cause, "web");
    // The address that it has left is nobody's incident.
    world.given.clear();
    world.pass(30);
    assert_eq!(
        (world.incidents.len(), world.incident().state),
        (1, State::Resolved)
    );
    let orders = world.orders.into_iter();
    orders.map(|(_, it)| (it.action, it.target)).collect()
}

#[test]
fn a_wrong_upstream_is_rolled_back_unless_the_usual_requests_are_still_served() {
    assert_eq!(orders_with(4, 16), [(Action::Rollback, "web".into())]);
    assert_eq!(orders_with(20, 16), []);
}

fn changed(remedies: &[Action]) -> World {
    let mut world = World::new(with(rules(&["web"]), |it| it.remedies.extend(remedies)));
    let change = Input::Changed(Change::version("web", "app.py changed"));
    world.input(change).unwrap();
    world
}

#[test]
fn a_deploy_that_is_still_under_way_is_not_rolled_back() {
    let mut world = changed(&[Action::Rollback]);
    world.suffer("web", Fault::Persistent, 25);
    assert_eq!(
        (world.orders.len(), world.incident().hold),
        (0, Some(Hold::Grace))
    );
    world.input(Input::Changed(Change::start("web"))).unwrap();
    world.pass(8);
    assert!(world.orders.is_empty());
    world.pass(5);
    assert_eq!(world.done(), ["roll web back"]);
}

#[test]
fn a_rollback_that_was_declined_is_ordered_again() {
    let mut world = changed(&[Action::Rollback]);
    world.failures = vec![sre_model::Failure::Declined(
        "Docker does not answer".into(),
    )];
    world.suffer("web", Fault::Persistent, 120);
    assert_eq!(world.done(), ["roll web back"; 2]);
}

#[test]
fn a_change_that_few_requests_have_tested_is_not_taken_for_working() {
    let mut world = changed(&[]);
    world.rate = 1;
    world.pass(8);
    world.rate = 20;
    world.suffer("web", Fault::Persistent, 200);
    let incident = world.incident();
    assert_eq!(
        (world.orders.len(), incident.hold, incident.cause.kind),
        (0, Some(Hold::EverWell), CauseKind::BadChange)
    );
}

#[test]
fn a_new_version_gets_the_restart_that_did_not_help_the_old_one() {
    let mut world = World::new(rules(&["web"]));
    world.suffer("web", Fault::Persistent, 100);
    world.faults.insert("web", Fault::Errors);
    world
        .input(Input::Changed(Change::version("web", "a fix")))
        .unwrap();
    world.pass(400);
    assert_eq!(
        (world.orders.len(), world.incident().state),
        (2, State::Resolved)
    );
}

#[test]
fn a_crash_loop_is_rolled_back_though_its_later_deaths_fall_between_polls() {
    for life in [2, 3, 5] {
        let mut world = changed(&[Action::Rollback]);
        let well = Sample {
            poll: Some(Poll::Healthy),
            waiting: Some(0),
            ..serving(&[(20, false, 10)])
        };
        let down = Sample {
            poll: Some(Poll::Unreachable),
            up: false,
            figures: figures(&[]),
            ..well.clone()
        };
        let started = Sample {
            has_started: true,
            figures: figures(&[(10, true, 10)]),
            ..well.clone()
        };
        for death in 0..10 {
            if !world.orders.is_empty() {
                break;
            }
            world.show("web", if death < 3 { &down } else { &well }.clone(), 1);
            world.show("web", started.clone(), 1);
            world.input(Input::Changed(Change::start("web"))).unwrap();
            world.show("web", well.clone(), life - 2);
        }
        assert_eq!(world.done(), ["roll web back"], "lives of {life} s");
        assert_eq!(world.incidents.len(), 1);
    }
}
