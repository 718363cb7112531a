//! The manual's list of what the daemon never does, held against arbitrary findings, commands,
//! results and crashes. The checks know only what went in and what came out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use sre_control::{Command, Control, Effect, Input, Rules, RunbookRule, Saved};
use sre_model::{
    Action, ActionOutcome, Case, CauseKind, Condition, Evidence, Fact, Failure, Findings, Health,
    Implication, Incident, Mode, Order, Outage, OutageId, Proof, Seen, Suspect, Symptom,
};

use crate::simulation::{replicas, rules, time};

const SERVICES: [&str; 6] = ["a", "b", "asked", "db", "gateway", "watched"];

fn all_rules() -> Rules {
    let mut rules = rules(&SERVICES);
    rules.services.extend(replicas().services);
    rules
        .services
        .values_mut()
        .for_each(|it| it.remedies.extend([Action::RateLimit]));
    let mut change = |name: &str, mode, is_gateway| {
        let service = rules.services.get_mut(name).unwrap();
        (service.mode, service.is_gateway) = (mode, is_gateway);
    };
    change("asked", Mode::Approve, false);
    change("watched", Mode::Observe, false);
    change("gateway", Mode::Auto, true);
    let db = rules.services.get_mut("db").unwrap();
    db.remedies.extend([Action::Rollback, Action::Runbook]);
    db.runbooks.push(RunbookRule {
        name: "cool".into(),
        when: vec![CauseKind::CpuSaturated],
        command: String::new(),
        has_undo: true,
    });
    (
        rules.policy.restarts_per_hour,
        rules.policy.host_restarts_per_hour,
    ) = (4, Some(11));
    rules
}

fn one_in(random: &mut Rng, chances: u8) -> bool {
    random.u8(..chances) == 0
}

/// A process that is gone has few facts, and one that lives may have any.
fn arbitrary_evidence(random: &mut Rng) -> Evidence {
    let mut evidence = Evidence {
        symptoms: [Symptom::Errors].into(),
        fresh: true,
        ..Evidence::default()
    };
    if one_in(random, 4) {
        evidence.add(Fact::Gone, true);
        evidence.add(Fact::NeverWell, one_in(random, 8));
        evidence.add(Fact::CleanExit, one_in(random, 8));
        return evidence;
    }
    let of_the_dead = [Fact::Gone, Fact::KilledForMemory, Fact::CrashLoop];
    for row in Fact::TABLE
        .iter()
        .filter(|it| !of_the_dead.contains(&it.fact))
    {
        evidence.add(row.fact, one_in(random, 70));
    }
    evidence.add(Fact::Computing, one_in(random, 8));
    evidence
}

struct Trial {
    random: Rng,
    rules: Rules,
    control: Control,
    second: u64,
    troubles: BTreeMap<&'static str, Evidence>,
    /// Whether the present daemon has had a tick.
    has_findings: bool,
    saved: Saved,
    stored: BTreeMap<u64, Incident>,
    running: Vec<Order>,
    restarts: Vec<(u64, String)>,
    failed_at: BTreeMap<String, u64>,
    deployed_at: BTreeMap<String, u64>,
    /// The bouts before short lulls, the present one, and when that was last seen.
    bouts: BTreeMap<&'static str, (Duration, Duration, u64)>,
    silenced_until: BTreeMap<String, u64>,
    /// The services that have changed since they were last rolled back.
    changed: BTreeSet<String>,
    approved: BTreeSet<u64>,
    paused: bool,
    proofs: Vec<Proof>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let rules = all_rules();
        Self {
            random: Rng::with_seed(seed),
            control: Control::restore(
                rules.clone(),
                Saved::default(),
                Vec::new(),
                Vec::new(),
                time(0),
            ),
            rules,
            second: 0,
            troubles: BTreeMap::new(),
            has_findings: false,
            saved: Saved::default(),
            stored: BTreeMap::new(),
            running: Vec::new(),
            restarts: Vec::new(),
            failed_at: BTreeMap::new(),
            deployed_at: BTreeMap::new(),
            bouts: BTreeMap::new(),
            silenced_until: BTreeMap::new(),
            changed: BTreeSet::new(),
            approved: BTreeSet::new(),
            paused: false,
            proofs: Vec::new(),
        }
    }

    fn tick(&mut self) {
        self.second += 1;
        let mut findings = Findings::default();
        for (id, name) in (0..).zip(SERVICES) {
            match self.random.u8(..90) {
                0 => drop(
                    self.troubles
                        .insert(name, arbitrary_evidence(&mut self.random)),
                ),
                1..3 => drop(self.troubles.remove(name)),
                _ => {}
            }
            let trouble = self.troubles.get_mut(name).map(|evidence| {
                evidence.lasted += Duration::from_secs(1);
                evidence.fresh = !one_in(&mut self.random, 10);
                evidence.age = Some(evidence.lasted);
                let (earlier, present, seen) = self.bouts.entry(name).or_default();
                match self.second - std::mem::replace(seen, self.second) {
                    1 => {}
                    ..=11 => *earlier += std::mem::take(present),
                    _ => (*earlier, *present) = Default::default(),
                }
                *present = evidence.lasted.max(*present);
                evidence.clone()
            });
            let is_gone = trouble.as_ref().is_some_and(|it| it.is_gone());
            let condition = Condition {
                health: if trouble.is_some() {
                    Health::Failing
                } else {
                    Health::Healthy
                },
                up: trouble.is_none() || !is_gone && one_in(&mut self.random, 2),
                harmed: trouble.is_some(),
                hurt_for: trouble.as_ref().map(|it| it.lasted),
                requests: if is_gone { 0.0 } else { 20.0 },
                usual_rate: Some(20.0),
                calls: SERVICES
                    .iter()
                    .filter(|_| name == "gateway")
                    .map(|&it| it.into())
                    .collect(),
                ..Condition::default()
            };
            findings.services.insert(name.into(), condition);
            findings.outages.extend(trouble.map(|evidence| Outage {
                id: OutageId(id),
                members: vec![name.into()],
                triggers: Vec::new(),
                suspects: vec![Suspect {
                    service: name.into(),
                    score: 1.0,
                    evidence: Vec::new(),
                    supported: evidence.first(Implication::AGAINST).is_none(),
                }],
                evidence,
            }));
        }
        self.has_findings = true;
        self.step(Input::Tick(findings));
    }

    fn interfere(&mut self) {
        let service = self.random.choice(SERVICES).unwrap().to_owned();
        let id = (self.stored.len() as u64).saturating_sub(self.random.u64(..6));
        match self.random.u16(..200) {
            0 => self.crash(),
            1 => {
                self.deployed_at.insert(service.clone(), self.second);
                self.changed.insert(service.clone());
                self.step(Input::Command(Command::Deployed(service)));
            }
            2 => {
                self.silenced_until
                    .insert(service.clone(), self.second + 20);
                let (service, length, reason) =
                    (Some(service), Duration::from_secs(20), String::new());
                self.step(Input::Command(Command::Silence {
                    service,
                    length,
                    reason,
                }));
            }
            3..10 => {
                self.paused = one_in(&mut self.random, 7);
                self.step(Input::Command(Command::Pause(self.paused)));
            }
            10..40 => {
                self.approved.insert(id);
                self.step(Input::Command(Command::Approve(id, Seen::default())));
            }
            40..43 => self.step(Input::Command(Command::Reject(id, Seen::default()))),
            43..53 => self.step(Input::Command(Command::Retry(id))),
            53..59 => {
                let action = self
                    .random
                    .choice([Action::Restart, Action::Rollback])
                    .unwrap();
                self.step(Input::Command(Command::Propose(id, action, None)));
            }
            _ if !self.running.is_empty() && one_in(&mut self.random, 2) => self.end_an_order(),
            _ => {}
        }
    }

    fn end_an_order(&mut self) {
        let order = self
            .running
            .swap_remove(self.random.usize(..self.running.len()));
        let result = match self.random.u8(..6) {
            0 => Err(Failure::Failed("no".into())),
            1 => Err(Failure::Declined("not now".into())),
            _ => Ok(()),
        };
        match (order.action, &result) {
            (Action::Restart, Err(Failure::Failed(_))) => {
                self.failed_at.insert(order.target.clone(), self.second);
            }
            (Action::Restart, Err(Failure::Declined(_))) => {
                let last = self.restarts.iter().rposition(|it| it.1 == order.target);
                self.restarts.remove(last.unwrap());
            }
            (Action::Rollback, Err(Failure::Declined(_))) => {
                self.changed.insert(order.target.clone());
            }
            (Action::Restart, Ok(())) if one_in(&mut self.random, 2) => {
                drop(self.troubles.remove(&*order.target))
            }
            _ => {}
        }
        self.step(Input::Ended(order, result));
    }

    /// Only what was saved comes back, through its stored form.
    fn crash(&mut self) {
        let saved: Saved =
            serde_json::from_value(serde_json::to_value(&self.saved).unwrap()).unwrap();
        let (closed, open): (Vec<_>, Vec<_>) =
            self.stored.values().partition(|it| it.closed_at.is_some());
        let needed = saved
            .incidents()
            .map(|id| &self.stored[&id])
            .filter(|it| it.closed_at.is_some());
        let incidents = open.into_iter().chain(needed).cloned().collect();
        let cases = closed.into_iter().map(Case::of).collect();
        self.control = Control::restore(
            self.rules.clone(),
            saved,
            cases,
            incidents,
            time(self.second),
        );
        (self.running, self.has_findings) = (Vec::new(), false);
    }

    fn step(&mut self, input: Input) {
        let mut has_run = false;
        for effect in self
            .control
            .step(input, time(self.second))
            .unwrap_or_default()
        {
            match effect {
                Effect::Save(incident) => {
                    assert!(!has_run && incident.remedies().count() <= 3);
                    self.stored.insert(incident.id, *incident);
                }
                Effect::SaveState(saved) => self.saved = *saved,
                Effect::Run { order, incident } => {
                    has_run = true;
                    self.check_order(&order);
                    if incident.is_some() {
                        self.check_attempt(&order);
                    }
                    self.running.push(order);
                }
                _ => {}
            }
        }
    }

    fn is_silenced(&self, service: &str) -> bool {
        self.silenced_until.get(service) > Some(&self.second)
    }

    fn check_order(&self, order: &Order) {
        assert!(
            self.running.iter().all(|it| it.target != order.target),
            "two at once: {order}"
        );
        assert!(!self.paused && !self.is_silenced(&order.target), "{order}");
        assert_ne!(order.target, "watched");
    }

    fn check_attempt(&mut self, order: &Order) {
        let is_written = |incident: &&Incident| {
            incident.actions.last().is_some_and(|it| {
                (it.action, it.outcome) == (order.action, ActionOutcome::Running)
                    && (it.service == order.target || order.rate.is_some())
            })
        };
        let incident = self
            .stored
            .values()
            .rev()
            .find(is_written)
            .expect("it is written down first");
        let (name, proof) = (
            incident.root_cause.clone(),
            incident.actions.last().unwrap().proof.unwrap(),
        );
        assert!(name != "watched" && !self.is_silenced(&name));
        assert!(name != "asked" || self.approved.contains(&incident.id));
        assert!(
            order.action != Action::Rollback || self.changed.remove(&name),
            "back and forth"
        );
        assert!(
            order.runbook.is_none() || incident.remedies().filter(|it| it.is(order)).count() == 1
        );
        if proof == Proof::Asked {
            assert!(self.approved.contains(&incident.id));
            self.restarts
                .extend((order.action == Action::Restart).then_some((self.second, name)));
            return self.proofs.push(proof);
        }
        let evidence = self.troubles.get(&*name).expect("it is in trouble");
        assert!(
            self.has_findings && evidence.first(&[Implication::Harmless]).is_none(),
            "{evidence:?}"
        );
        if proof == Proof::Fits {
            assert!(
                evidence
                    .first(&[Implication::Passing, Implication::Fading])
                    .is_none()
            );
            return self.proofs.push(proof);
        }
        assert!(
            evidence.fresh && evidence.first(&[Implication::UsualServed]).is_none(),
            "{evidence:?}"
        );
        if order.action == Action::Restart {
            self.check_restart(&name, evidence, proof);
            self.restarts.push((self.second, name));
        }
        self.proofs.push(proof);
    }

    fn check_restart(&self, name: &str, evidence: &Evidence, proof: Proof) {
        let policy = &self.rules.policy;
        let since =
            |at: Option<&u64>| at.map_or(Duration::MAX, |at| Duration::from_secs(self.second - at));
        assert_eq!(evidence.first(Implication::AGAINST), None);
        if !evidence.is_gone() {
            assert_eq!(
                evidence.first(&[Implication::Fading, Implication::Unproven]),
                None
            );
            let lasted =
                (evidence.lasted + self.bouts[name].0).min(since(self.deployed_at.get(name)));
            let least = policy.patience / if proof == Proof::Precedent { 2 } else { 1 };
            assert!(lasted >= least || name == "asked");
            let twin = self.rules.services[name].replicas.first();
            let twin_is_gone = twin
                .and_then(|it| self.troubles.get(&**it))
                .is_some_and(|it| it.is_gone());
            assert!(
                !twin_is_gone || self.control.is_drained(name),
                "the last replica"
            );
        }
        assert!(
            self.running.iter().all(|it| it.action != Action::Restart),
            "one at a time"
        );
        assert!(since(self.failed_at.get(name)) >= policy.cooldown);
        let last_hour = || self.restarts.iter().filter(|it| self.second - it.0 < 3600);
        assert!(last_hour().filter(|it| it.1 == name).count() < policy.restarts_per_hour);
        assert!(Some(last_hour().count()) < policy.host_restarts_per_hour);
    }
}

/// `SEEDS=2000 cargo test` searches wider.
#[test]
fn the_daemon_never() {
    let mut proofs = Vec::new();
    for seed in 0..std::env::var("SEEDS").map_or(30, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let mut trial = Trial::new(seed);
        for _ in 0..800 {
            trial.tick();
            trial.interfere();
        }
        proofs.append(&mut trial.proofs);
    }
    for proof in [
        Proof::Gone,
        Proof::Reversible,
        Proof::Precedent,
        Proof::Lasted,
        Proof::Fits,
        Proof::Asked,
    ] {
        assert!(proofs.contains(&proof), "no trial came to {proof:?}");
    }
}
