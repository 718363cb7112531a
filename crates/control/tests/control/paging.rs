//! Whom a fault wakes.

use sre_model::{Mode, Occasion, Sample};

use crate::samples::hung;
use crate::simulation::{Fault, World, figures, rules, serving, with};

/// The seconds into the fault, and the occasions, of its pages.
fn pages(mode: Mode, has_remedy: bool, fault: Fault, seconds: u64) -> Vec<(u64, Occasion)> {
    let mut world = World::new(with(rules(&["web"]), |it| {
        it.mode = mode;
        it.remedies.retain(|_| has_remedy);
    }));
    let began = world.second;
    world.faults.insert("web", fault);
    world.pass(seconds);
    world.faults.clear();
    world.pass(120);
    assert!(world.told.contains(&Occasion::Opened));
    Vec::from_iter(world.pages.iter().map(|it| (it.0 - began, it.1)))
}

#[test]
fn what_is_healed_or_passes_by_itself_pages_nobody() {
    for fault in [Fault::Errors, Fault::Crash] {
        assert_eq!(pages(Mode::Auto, true, fault, 300), []);
    }
    for mode in [Mode::Auto, Mode::Observe] {
        assert_eq!(pages(mode, mode == Mode::Observe, Fault::Errors, 40), []);
    }
    assert_eq!(pages(Mode::Auto, false, Fault::Slow, 300), []);
}

#[test]
fn a_fault_that_comes_and_goes_pages_too_but_not_for_each_bout() {
    let mut world = World::new(with(rules(&["web"]), |it| it.mode = Mode::Observe));
    for _ in 0..6 {
        world.suffer("web", Fault::Errors, 15);
        world.faults.clear();
        world.pass(5);
    }
    assert_eq!(world.pages.len(), 1);
}

#[test]
fn two_passing_troubles_of_different_kinds_do_not_add_up_to_a_page() {
    let mut world = World::new(with(rules(&["web"]), |it| it.mode = Mode::Observe));
    world.show("web", hung(None, Default::default()), 40);
    world.pass(6);
    world.blip("web", Fault::Errors, 40);
    assert_eq!((world.incidents.len(), world.pages), (2, vec![]));
}

#[test]
fn a_fault_that_is_not_healed_pages_once_however_often_it_is_tried_again() {
    for (mode, has_remedy, fault, occasion, within) in [
        (Mode::Auto, true, Fault::Persistent, Occasion::GaveUp, 90),
        (Mode::Auto, true, Fault::CrashLoop, Occasion::GaveUp, 240),
        (Mode::Approve, true, Fault::Errors, Occasion::Approval, 20),
        (Mode::Observe, true, Fault::Errors, Occasion::Alert, 65),
        (Mode::Auto, false, Fault::Errors, Occasion::Alert, 65),
        (Mode::Auto, false, Fault::Crash, Occasion::Alert, 15),
    ] {
        let pages = pages(mode, has_remedy, fault, 3600);
        assert!(
            matches!(pages[..], [(at, on)] if at <= within && on == occasion),
            "{occasion:?}: {pages:?}"
        );
    }
}

#[test]
fn one_slow_route_is_no_page() {
    let mut world = World::new(with(rules(&["web"]), |it| it.remedies.clear()));
    let shop = |ms| -> Sample {
        let mut sample = serving(&[(40, false, 10), (4, false, ms)]);
        let routes = [
            ("GET /order", (40, false, 10)),
            ("GET /report", (4, false, ms)),
        ];
        sample.routes = routes
            .map(|(name, it)| (name.into(), figures(&[it])))
            .into();
        sample
    };
    for (ms, seconds) in [(10, 70), (3000, 300)] {
        world.given.insert("web", shop(ms));
        world.pass(seconds);
    }
    assert!(
        world.told.contains(&Occasion::Opened) && world.pages.is_empty(),
        "{:?}",
        world.pages
    );
}
