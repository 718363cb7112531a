//! The report, the memory and SQL tell one story of the same incidents.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use sre_control::{Managed, report};
use sre_model::{Action, ActionOutcome, CauseKind, Incident, Mode, State, Verdict};
use sre_store::{Record, Storage, Store, Writer};

use super::rows;

const SERVICES: [&str; 3] = ["api", "db", "web"];

fn pick<T: Copy>(random: &mut fastrand::Rng, all: &[T]) -> T {
    all[random.usize(..all.len())]
}

fn closed(id: u64, root_cause: &str, at: Timestamp) -> Incident {
    Incident {
        id,
        service: root_cause.into(),
        root_cause: root_cause.into(),
        state: State::Resolved,
        opened_at: at,
        closed_at: Some(at + Duration::from_secs(20)),
        ..Incident::default()
    }
}

fn random_incident(id: u64, at: Timestamp, random: &mut fastrand::Rng) -> Incident {
    use ActionOutcome::*;
    let mut incident = closed(id, pick(random, &SERVICES), at);
    incident.cause.kind = pick(random, &[CauseKind::BadChange, CauseKind::DiskFull]);
    for _ in 0..random.usize(..4) {
        let action = pick(
            random,
            &[Action::Restart, Action::TrafficShift, Action::Alert],
        );
        let outcomes = [
            Succeeded,
            Succeeded,
            Contained,
            Failed,
            Inconclusive,
            Rejected,
            WouldRun,
            Verifying,
        ];
        incident.attempt(at, action, pick(random, &outcomes));
    }
    incident.load_fell = random.u8(..8) == 0;
    incident.state = pick(
        random,
        &[
            State::Resolved,
            State::Resolved,
            State::Unresolved,
            State::Watching,
        ],
    );
    incident
        .closed_at
        .take_if(|_| incident.state == State::Watching);
    incident
}

#[tokio::test]
async fn after_any_incidents_and_corrections_report_learning_and_sql_agree() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), &Storage::default()).unwrap();
    let (writer, mut random) = (Writer::start(&store).unwrap(), fastrand::Rng::with_seed(7));
    let period = (Timestamp::now() - Duration::from_hours(1), Timestamp::now());
    let mut incidents =
        Vec::from_iter((1..=150).map(|id| random_incident(id, period.0, &mut random)));
    for _ in 0..3 {
        writer.records(Vec::from_iter(
            incidents
                .iter()
                .map(|it| Record::Incident(Box::new(it.clone()))),
        ));
        assert!(writer.sync().await);
        let stored = store.incidents_between(period.0, period.1).unwrap();
        let report = report(&stored, period, &BTreeMap::new());

        let tried = report.remedies.iter().filter(|it| it.tried > 0);
        let mut tried = Vec::from_iter(tried.map(|it| {
            json!({"service": it.service, "action": it.action, "tried": it.tried, "worked": it.worked})
        }));
        tried.sort_by_key(|it| (it["service"].to_string(), it["action"].to_string()));
        assert_eq!(tried.len(), 6);
        assert_eq!(json!(store.track_records().unwrap()), json!(tried));
        assert_eq!(
            rows(&store, "FROM action_success ORDER BY ALL"),
            json!(tried)
        );

        let outcomes = report
            .cases
            .iter()
            .map(|it| json!({"id": it.id, "outcome": it.outcome}));
        assert_eq!(
            rows(&store, "SELECT id, outcome FROM incidents ORDER BY id"),
            Value::from_iter(outcomes)
        );

        let mut seen = BTreeMap::new();
        let real = (report.cases.iter())
            .filter(|it| !["open", "false_alarm"].contains(&&*it.outcome.to_string()));
        let repeats = real.map(|it| {
            let count = seen.entry((&it.root_cause, it.cause.kind)).or_insert(0);
            *count += 1;
            (it.id, *count)
        });
        let learned = store
            .recurrences()
            .unwrap()
            .into_iter()
            .map(|it| (it.id, it.recurrence));
        assert_eq!(Vec::from_iter(learned), Vec::from_iter(repeats));

        for incident in incidents.iter_mut().filter(|it| it.closed_at.is_some()) {
            match random.u8(..6) {
                0 => {
                    incident.verdict = Some(pick(
                        &mut random,
                        &[Verdict::FalsePositive, Verdict::TruePositive],
                    ))
                }
                1 => incident.root_cause = pick(&mut random, &SERVICES).into(),
                _ => {}
            }
        }
    }
}

#[test]
fn each_incident_has_the_one_outcome_that_a_person_would_give_it() {
    use ActionOutcome::*;
    let outcome = |attempts: &[(Action, ActionOutcome)], change: fn(&mut Incident)| {
        let mut incident = closed(1, "web", Timestamp::UNIX_EPOCH);
        for &(action, outcome) in attempts {
            incident.attempt(incident.opened_at, action, outcome);
        }
        change(&mut incident);
        incident.outcome().to_string()
    };
    let (drain, cure) = (
        (Action::TrafficShift, Contained),
        (Action::Restart, Succeeded),
    );
    assert_eq!(outcome(&[drain, cure], |_| ()), "healed");
    assert_eq!(outcome(&[drain], |_| ()), "passed_alone");
    assert_eq!(
        outcome(&[drain, (Action::Restart, Inconclusive)], |_| ()),
        "inconclusive"
    );
    assert_eq!(
        outcome(&[cure], |it| it.root_cause = "db".into()),
        "inconclusive"
    );
    assert_eq!(
        outcome(&[cure], |it| it.verdict = Some(Verdict::FalsePositive)),
        "false_alarm"
    );
    assert_eq!(
        outcome(&[drain], |it| it.state = State::Unresolved),
        "unresolved"
    );
    assert_eq!(outcome(&[drain], |it| it.closed_at = None), "open");
}

#[test]
fn what_has_earned_auto_is_one_line_that_keeps_the_other_modes() {
    let at = Timestamp::UNIX_EPOCH;
    let cures = [Action::Restart, Action::Reload]
        .repeat(3)
        .into_iter()
        .zip(1..)
        .map(|(action, id)| {
            let mut incident = closed(id, "web", at);
            incident.attempt(at, action, ActionOutcome::Succeeded);
            incident
        });
    let web = Managed {
        modes: [(Action::Rollback, Mode::Observe)].into(),
        ..Managed::new(Mode::Approve, Duration::ZERO, 3.0)
    };
    let report = report(
        &Vec::from_iter(cures),
        (at, Timestamp::now()),
        &[("web".into(), web)].into(),
    );
    let line: toml::Table = report.suggestions["web"].parse().unwrap();
    assert_eq!(
        json!(line),
        json!({"modes": {"reload": "auto", "restart": "auto", "rollback": "observe"}})
    );
}
