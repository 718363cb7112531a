//! How the model, the memory and the verdicts bear on an incident.

use sre_control::{Command, Input, Refused, Rules};
use sre_model::{Action, Answer, Consultation, DiagnosedBy, Failure, State, Verdict};

use crate::simulation::{Fault, World, replicas, rules};

fn shop(change: impl FnOnce(&mut Rules)) -> World {
    let mut rules = rules(&["cache", "db", "web"]);
    rules.policy.restarts_per_hour = 99;
    change(&mut rules);
    World::calling(rules, &[("web", "db"), ("web", "cache")])
}

fn plain() -> World {
    shop(|_| {})
}

fn with_model() -> World {
    shop(|rules| rules.has_model = true)
}

fn model_says(world: &mut World, root_cause: &str, action: Action, confidence: f64) {
    let said = Consultation {
        model: "m".into(),
        prompt: String::new(),
        reply: None,
        answer: Some(Answer {
            root_cause: root_cause.into(),
            action,
            confidence,
            reasoning: String::new(),
            cause: None,
            claims: Vec::new(),
        }),
        error: None,
        followed: false,
        seconds: 1.0,
        ..Consultation::default()
    };
    world
        .input(Input::Answered(world.incident().id, said))
        .unwrap();
}

fn correction(world: &World, verdict: Option<Verdict>, root_cause: Option<&str>) -> Command {
    Command::Correct {
        stored: Box::new(world.incident().clone()),
        verdict,
        root_cause: root_cause.map(String::from),
    }
}

fn k(world: &World, service: &str) -> f64 {
    world.control.k(service).unwrap()
}

fn to_heal_db(world: &mut World) -> u64 {
    world.seconds_to_act("db", Fault::Errors)
}

#[test]
fn a_model_that_blames_the_symptom_is_overruled_and_one_that_agrees_hastens_nothing() {
    for (blamed, by) in [("web", DiagnosedBy::Evidence), ("db", DiagnosedBy::Llm)] {
        let mut world = with_model();
        world.suffer("db", Fault::Errors, 5);
        model_says(&mut world, blamed, Action::Restart, 1.0);
        assert!(world.orders.is_empty());
        world.pass(6);
        assert_eq!(
            (world.done(), world.incident().diagnosed_by),
            (vec!["restart db".into()], by)
        );
    }
}

#[test]
fn a_model_that_is_silent_delays_nothing() {
    assert_eq!(with_model().seconds_to_act("db", Fault::Crash), 2);
    assert_eq!(to_heal_db(&mut with_model()), 11);
}

#[test]
fn no_answer_of_a_model_delays_or_prevents_what_is_proven() {
    for (action, confidence) in [(Action::Restart, 0.2), (Action::Monitor, 1.0)] {
        let mut world = with_model();
        world.suffer("db", Fault::Errors, 5);
        model_says(&mut world, "db", action, confidence);
        world.pass(6);
        assert_eq!(world.done(), ["restart db"]);
    }
}

#[test]
fn a_repeat_is_healed_sooner_and_a_look_alike_or_another_fault_is_not() {
    let mut world = with_model();
    assert_eq!([to_heal_db(&mut world), to_heal_db(&mut world)], [11, 6]);
    let repeat = world.incident();
    assert_eq!(
        (repeat.diagnosed_by, &repeat.similar_cases, world.consulted),
        (DiagnosedBy::Memory, &vec![1], 1)
    );
    assert_eq!(world.seconds_to_act("cache", Fault::Errors), 11);
    assert_eq!(world.seconds_to_act("db", Fault::Slow), 11);
}

#[test]
fn with_learning_off_a_repeat_is_proven_afresh() {
    let mut world = shop(|rules| rules.learning = false);
    assert_eq!([to_heal_db(&mut world), to_heal_db(&mut world)], [11, 11]);
    assert!(world.incident().similar_cases.is_empty());
}

#[test]
fn a_precedent_expires_unless_it_is_proven_again_and_old_records_are_none() {
    let mut world = plain();
    to_heal_db(&mut world);
    world.second += 20 * 24 * 3600;
    world.pass(5);
    assert_eq!(to_heal_db(&mut world), 6);
    world.second += 20 * 24 * 3600;
    world.pass(5);
    assert_eq!(to_heal_db(&mut world), 11);

    for incident in world.incidents.values_mut() {
        incident.patterns.clear();
        incident
            .actions
            .iter_mut()
            .for_each(|attempt| attempt.proof = None);
    }
    world.restart_daemon();
    world.pass(5);
    assert_eq!(to_heal_db(&mut world), 11);
}

#[test]
fn a_remedy_that_stops_working_loses_its_standing() {
    let mut world = plain();
    to_heal_db(&mut world);
    world.blip("db", Fault::Persistent, 120);
    assert_eq!(to_heal_db(&mut world), 11);
}

#[test]
fn what_passes_by_itself_is_a_false_alarm_and_earns_patience() {
    let mut world = plain();
    world.blip("db", Fault::Errors, 9);
    assert_eq!(
        (world.incident().verdict, k(&world, "db")),
        (Some(Verdict::FalsePositive), 3.2)
    );
    world.blip("db", Fault::Errors, 14);
    assert!(world.orders.is_empty());
    assert_eq!(to_heal_db(&mut world), 27);
    assert_eq!(world.seconds_to_act("db", Fault::Slow), 11);
}

#[test]
fn trouble_that_comes_straight_back_has_not_passed_and_its_bouts_add_up() {
    for (bout, lull) in [(4, 3), (6, 4), (9, 7)] {
        let mut world = plain();
        let mut bouts = 0;
        while world.orders.is_empty() {
            bouts += 1;
            assert!(
                (bouts - 1) * bout <= 15,
                "bouts of {bout} s are left standing"
            );
            world.suffer("db", Fault::Errors, bout);
            world.faults.clear();
            world.pass(lull);
        }
        assert!(bouts * bout > 10, "it acted before the patience was over");
        world.pass(60);
        assert!(to_heal_db(&mut world) <= 11);
    }
}

#[test]
fn a_recovery_well_after_the_restart_or_with_falling_load_credits_no_remedy() {
    let mut late = plain();
    late.blip("db", Fault::Persistent, 18);
    assert_eq!(
        (late.actions(), late.incident().verdict),
        (vec!["restart db inconclusive".into()], None)
    );

    let mut unloaded = plain();
    unloaded.suffer("db", Fault::Errors, 11);
    unloaded.rate = 2;
    unloaded.pass(20);
    assert!(unloaded.incident().load_fell);
    unloaded.rate = 20;
    unloaded.pass(120);
    for mut world in [late, unloaded] {
        let case = sre_model::Case::of(world.incident());
        assert!(matches!(&case.remedies[..], [it] if it.is_unproven && !it.worked));
        assert_eq!(to_heal_db(&mut world), 11);
    }
}

#[test]
fn memory_does_not_bypass_a_pause() {
    let mut world = plain();
    to_heal_db(&mut world);
    world.command(Command::Pause(true));
    world.suffer("db", Fault::Errors, 60);
    assert_eq!(
        (world.incident().diagnosed_by, world.orders.len()),
        (DiagnosedBy::Memory, 1)
    );
}

#[test]
fn a_repeat_begins_with_what_worked_and_not_with_what_failed() {
    let mut world = World::new(replicas());
    world.failures = vec![Failure::Failed("the balancer refused".into())];
    world.suffer("a", Fault::Slow, 60);
    assert_eq!(
        world.actions(),
        ["traffic_shift a failed", "restart a succeeded"]
    );
    world.suffer("a", Fault::Slow, 60);
    assert_eq!(world.actions(), ["restart a succeeded"]);
}

#[test]
fn k_falls_to_its_floor_and_rises_to_its_cap() {
    let mut world = plain();
    world.suffer("db", Fault::Errors, 30);
    assert_eq!(k(&world, "db"), 2.9);
    (0..16).for_each(|_| world.suffer("db", Fault::Errors, 30));
    assert_eq!(k(&world, "db"), 1.5);
    for round in 1..=14 {
        world.blip("db", Fault::Slow, 6);
        let expected = (1.5 + 0.2 * f64::from(round)).min(4.0);
        assert!((k(&world, "db") - expected).abs() < 1e-9, "round {round}");
    }
}

#[test]
fn a_correction_replaces_the_earlier_adjustment_and_unseats_the_memory() {
    let mut world = plain();
    to_heal_db(&mut world);
    world.command(correction(&world, Some(Verdict::TruePositive), Some("db")));
    assert!(!world.incident().corrected);

    world.command(correction(&world, Some(Verdict::FalsePositive), None));
    let tried = sre_model::Case::of(world.incident()).remedies;
    assert_eq!((k(&world, "db"), tried.len()), (3.2, 0));
    assert!(
        world
            .incident()
            .postmortem
            .as_ref()
            .unwrap()
            .contains("a false alarm")
    );

    world.command(correction(
        &world,
        Some(Verdict::TruePositive),
        Some("cache"),
    ));
    assert_eq!((k(&world, "db"), k(&world, "cache")), (3.0, 2.9));
    assert_eq!(to_heal_db(&mut world), 11);
    assert_eq!(world.incident().similar_cases, [1]);
}

#[test]
fn a_service_that_a_correction_cleared_is_not_retried() {
    let mut world = plain();
    world.suffer("db", Fault::Persistent, 60);
    assert_eq!(world.incident().state, State::Unresolved);
    world.command(correction(&world, None, Some("cache")));
    assert_eq!(
        world.refusal(Command::Retry(1)),
        Refused::Cleared(1, "db".into())
    );
}

#[test]
fn a_cure_does_not_make_a_blip_a_reason_to_restart() {
    let mut world = plain();
    to_heal_db(&mut world);
    world.blip("db", Fault::Errors, 5);
    assert_eq!(world.orders.len(), 1);
}

#[test]
fn a_crash_teaches_nothing_about_k_whoever_mends_it() {
    let mut world = plain();
    world.suffer("db", Fault::Crash, 60);
    assert_eq!(world.incident().verdict, Some(Verdict::TruePositive));
    world.command(Command::Pause(true));
    world.blip("db", Fault::Crash, 8);
    assert_eq!((world.incident().verdict, k(&world, "db")), (None, 3.0));
}
