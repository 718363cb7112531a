//! How the model, the memory and the verdicts bear on an incident.

use sre_daemon::executors::Failure;
use sre_daemon::learn::tuning;
use sre_model::{Action, Answer, Consultation, DiagnosedBy, State, Verdict};

use crate::simulation::{Fault, World, services};

fn with_model(extra: &str) -> World {
    let services =
        services(&["db", "cache"], "") + &services(&["web"], "depends_on = ['db', 'cache']");
    World::new(&format!(
        "mode = 'auto'\n{extra}\n[llm]\nbase_url = 'http://127.0.0.1:1'\nmodel = 'm'\n{services}"
    ))
}

fn model_says(world: &mut World, root_cause: &str, action: Action, confidence: f64) {
    let answer = Some(Answer {
        root_cause: root_cause.into(),
        action,
        confidence,
        reasoning: String::new(),
    });
    let said = Consultation {
        model: "m".into(),
        prompt: String::new(),
        reply: None,
        answer,
        error: None,
        followed: false,
        seconds: 1.0,
    };
    let id = world.incident().id;
    world.respond(|responder, scene| responder.model_answered(id, said, scene));
}

fn heal_once(world: &mut World, service: &'static str) {
    world.suffer(service, Fault::Errors, 5);
    model_says(world, service, Action::Restart, 0.9);
    world.pass(60);
    assert_eq!(
        (world.incident().state, world.incident().diagnosed_by),
        (State::Resolved, DiagnosedBy::Llm)
    );
}

fn correct(world: &mut World, verdict: Option<Verdict>, root_cause: Option<&str>) {
    let stored = world.incident().clone();
    world
        .respond(|responder, scene| {
            responder.correct(stored, verdict, root_cause.map(String::from), scene)
        })
        .unwrap();
}

fn k(world: &World, service: &str) -> f64 {
    tuning::k(3.0, service, &world.responder.memory)
}

#[test]
fn a_model_that_blames_the_symptom_is_overruled() {
    let mut world = with_model("");
    world.suffer("db", Fault::Errors, 5);
    assert!(world.orders.is_empty());
    model_says(&mut world, "web", Action::Restart, 1.0);
    assert_eq!(world.done(), ["restart db"]);
    assert_eq!(
        (
            world.incident().diagnosed_by,
            world.incident().model.as_ref().unwrap().followed
        ),
        (DiagnosedBy::Evidence, false)
    );
}

#[test]
fn an_unsure_or_passive_model_delays_the_remedy_and_cannot_prevent_it() {
    for (action, confidence) in [(Action::Restart, 0.2), (Action::Monitor, 1.0)] {
        let mut world = with_model("");
        world.suffer("db", Fault::Errors, 5);
        model_says(&mut world, "db", action, confidence);
        world.pass(8);
        assert!(world.orders.is_empty());
        world.pass(10);
        assert_eq!(world.actions(), ["monitor db done", "restart db succeeded"]);
    }
}

#[test]
fn a_repeat_skips_the_model_and_a_look_alike_does_not() {
    let mut world = with_model("");
    heal_once(&mut world, "db");
    world.suffer("db", Fault::Errors, 60);
    assert_eq!(
        (
            world.incident().diagnosed_by,
            &world.incident().similar_cases,
            world.consulted
        ),
        (DiagnosedBy::Memory, &vec![1], 1)
    );
    heal_once(&mut world, "cache");
    assert_eq!(world.done(), ["restart db", "restart db", "restart cache"]);
}

#[test]
fn with_learning_off_a_repeat_is_diagnosed_afresh() {
    let mut world = with_model("[learning]\nenabled = false");
    heal_once(&mut world, "db");
    heal_once(&mut world, "db");
    assert!(world.incident().similar_cases.is_empty());
}

#[test]
fn a_remedy_that_stops_working_loses_its_standing() {
    let mut world = with_model("");
    heal_once(&mut world, "db");
    world.suffer("db", Fault::Persistent, 120);
    world.faults.clear();
    world.pass(60);
    heal_once(&mut world, "db");
}

#[test]
fn memory_does_not_bypass_a_pause() {
    let mut world = with_model("");
    heal_once(&mut world, "db");
    world.respond(|responder, _| responder.pause(true));
    world.suffer("db", Fault::Errors, 60);
    assert_eq!(
        (world.incident().diagnosed_by, world.orders.len()),
        (DiagnosedBy::Memory, 1)
    );
}

#[test]
fn a_repeat_begins_with_what_worked_and_not_with_what_failed() {
    let replica = "replica_group = 'web'\nshift = { away = ['false'], back = ['true'] }";
    let mut world = World::new(&format!(
        "mode = 'auto'\n{}",
        services(&["a", "b"], replica)
    ));
    world
        .failures
        .push(Failure::Failed("the balancer refused".into()));
    world.suffer("a", Fault::Errors, 60);
    assert_eq!(
        world.actions(),
        ["traffic_shift a failed", "restart a succeeded"]
    );
    world.suffer("a", Fault::Errors, 60);
    assert_eq!(world.actions(), ["restart a succeeded"]);
}

#[test]
fn a_recovery_with_falling_load_credits_no_remedy() {
    let mut world = with_model("");
    world.suffer("db", Fault::Persistent, 5);
    model_says(&mut world, "db", Action::Restart, 0.9);
    world.rate = 20.0;
    world.pass(5);
    world.faults.clear();
    world.pass(60);
    assert!(world.incident().load_fell);
    heal_once(&mut world, "db");
}

#[test]
fn k_falls_to_its_floor_and_rises_to_its_cap() {
    let mut world = World::new(&format!(
        "mode = 'auto'\n[policy]\nrestarts_per_hour = 99\n{}",
        services(&["db"], "")
    ));
    world.suffer("db", Fault::Errors, 30);
    assert_eq!(k(&world, "db"), 2.9);
    (0..16).for_each(|_| world.suffer("db", Fault::Errors, 30));
    assert_eq!(k(&world, "db"), 1.5);

    world.respond(|responder, _| responder.pause(true));
    for round in 1..=14 {
        world.suffer("db", Fault::Slow, 6);
        world.faults.clear();
        world.pass(90);
        assert!(
            (k(&world, "db") - (1.5 + 0.2 * f64::from(round)).min(4.0)).abs() < 1e-9,
            "round {round}"
        );
    }
}

#[test]
fn a_correction_replaces_the_earlier_adjustment_and_unseats_the_memory() {
    let mut world = with_model("");
    heal_once(&mut world, "db");
    for _ in 0..2 {
        correct(&mut world, Some(Verdict::FalsePositive), None);
        assert_eq!(k(&world, "db"), 3.2);
    }
    correct(&mut world, Some(Verdict::TruePositive), Some("cache"));
    assert_eq!((k(&world, "db"), k(&world, "cache")), (3.0, 2.9));
    heal_once(&mut world, "db");
    assert_eq!(world.incident().similar_cases, [1]);
}
