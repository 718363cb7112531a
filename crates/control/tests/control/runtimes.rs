//! What a runtime says of its intent.

use sre_control::{Input, Means};
use sre_model::{Action, CauseKind, Change, Intent, Occasion, Poll, Sample, State};

use crate::simulation::{Fault, World, rules, serving, with};

fn down(intent: Intent) -> Sample {
    Sample {
        poll: Some(Poll::Unreachable),
        up: false,
        intent,
        ..serving(&[])
    }
}

fn up(intent: Intent) -> Sample {
    Sample {
        intent,
        ..serving(&[(20, false, 10)])
    }
}

#[test]
fn a_stop_is_no_incident_however_long_it_lasts_and_a_crash_after_it_is_one() {
    let mut world = World::new(rules(&["web"]));
    world.show("web", down(Intent::Stopped), 3600);
    world.show("web", down(Intent::Starting), 8);
    world.show("web", up(Intent::Starting), 5);
    world.pass(30);
    assert!(world.incidents.is_empty() && world.orders.is_empty());
    assert!(world.seconds_to_act("web", Fault::Crash) <= 3);
}

#[test]
fn callers_of_what_was_stopped_page_nobody_and_are_not_restarted() {
    let mut rules = rules(&["web", "db"]);
    rules.has_model = true;
    let mut world = World::calling(rules, &[("web", "db")]);
    world.faults.insert("db", Fault::Crash);
    world.show("db", down(Intent::Stopped), 600);
    let incident = world.incident();
    assert_eq!(
        (&*incident.root_cause, incident.cause.kind),
        ("db", CauseKind::Maintenance)
    );
    world.faults.clear();
    world.show("db", up(Intent::Starting), 5);
    world.pass(60);
    assert_eq!(world.incident().state, State::Resolved);
    assert_eq!(
        (world.told.len(), world.orders.len(), world.consulted),
        (0, 0, 0)
    );
}

#[test]
fn trouble_that_outlasts_a_planned_start_is_told_with_its_own_cause() {
    let mut world = World::calling(rules(&["web", "db"]), &[("web", "db")]);
    world.faults.insert("db", Fault::Crash);
    world.show("db", down(Intent::Starting), 20);
    world.pass(1);
    assert_eq!(
        (world.incident().cause.kind, &world.told[..]),
        (CauseKind::Crash, &[Occasion::Opened][..])
    );
}

#[test]
fn a_start_that_never_comes_up_is_an_outage() {
    let mut world = World::new(rules(&["web"]));
    world.show("web", down(Intent::Stopped), 60);
    world.show("web", down(Intent::Starting), 30);
    world.suffer("web", Fault::Crash, 30);
    assert_eq!(
        (world.done(), world.told[0]),
        (vec!["restart web".into()], Occasion::Opened)
    );
}

#[test]
fn a_runtime_that_restarts_it_is_left_to_that_until_it_loops_or_gives_up() {
    for end in [Intent::Looping, Intent::Failed] {
        let mut world = World::new(rules(&["web"]));
        world.show("web", down(Intent::Restarting), 25);
        assert!(world.orders.is_empty());
        world.show("web", down(end), 2);
        assert_eq!(world.done(), ["restart web"]);
    }
}

#[test]
fn a_rollback_goes_to_the_image_that_last_worked_and_only_if_the_image_changed() {
    let gone_back_to = |replaced: &[Option<&str>]| {
        let means = Means {
            takes_image: true,
            ..Means::built_in("replace it")
        };
        let mut world = World::new(with(rules(&["web"]), |it| {
            it.remedies = [Action::Rollback].into();
            it.means = [(Action::Rollback, means.clone())].into();
        }));
        for replaced in replaced {
            let change = Change {
                replaced: replaced.map(String::from),
                ..Change::version("web", "it changed")
            };
            world.input(Input::Changed(change)).unwrap();
            world.show("web", down(Intent::Starting), 40);
        }
        world.restart_daemon();
        world.input(Input::Changed(Change::start("web"))).unwrap();
        world.show("web", down(Intent::Failed), 20);
        Vec::from_iter(world.orders.into_iter().filter_map(|it| it.1.image))
    };
    assert_eq!(gone_back_to(&[Some("good")]), ["good"]);
    assert_eq!(gone_back_to(&[Some("good"), Some("bad")]), ["good"]);
    assert_eq!(gone_back_to(&[None]), [""; 0]);
}

#[test]
fn a_plain_restart_that_has_worked_explains_no_later_trouble() {
    let mut world = World::new(rules(&["db"]));
    world.input(Input::Changed(Change::start("db"))).unwrap();
    world.pass(216);
    world.suffer("db", Fault::Errors, 5);
    assert!(!world.incident().after_deploy);
}
