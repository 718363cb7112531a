//! The real detector and the real policy, on made-up seconds.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use sre_control::{Command, Control, Effect, Input, Managed, Policy, Refused, Rules, Saved};
use sre_detect::Monitor;
use sre_model::{
    Action, Case, Failure, Figures, Host, Incident, Latency, Mode, Now, Occasion, Order, Poll,
    Sample, Signal, Tick,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Half of its requests fail until it is restarted.
    Errors,
    /// The same, and a restart doesn't help.
    Persistent,
    /// Slower than usual, but under every fixed threshold.
    Slow,
    Crash,
    /// It ends again after each restart.
    CrashLoop,
}

pub struct World {
    pub rules: Rules,
    pub calls: Vec<(&'static str, &'static str)>,
    pub control: Control,
    pub faults: BTreeMap<&'static str, Fault>,
    /// Samples that take the place of those that the faults would give.
    pub given: BTreeMap<&'static str, Sample>,
    pub host: Host,
    /// Requests a second at each service.
    pub rate: u64,
    /// What the next orders end with, before they begin to work.
    pub failures: Vec<Failure>,
    /// Leaves orders running for ever.
    pub stuck: bool,
    pub orders: Vec<(u64, Order)>,
    pub told: Vec<Occasion>,
    /// The second and the occasion of each notice that paged.
    pub pages: Vec<(u64, Occasion)>,
    pub consulted: usize,
    /// As the store would have them.
    pub incidents: BTreeMap<u64, Incident>,
    pub second: u64,
    saved: Saved,
    monitor: Monitor,
}

/// Services that can be restarted, in `auto` mode.
pub fn rules(names: &[&str]) -> Rules {
    let policy = Policy::default();
    let managed = Managed {
        remedies: [Action::Restart].into(),
        has_health: true,
        ..Managed::new(Mode::Auto, policy.grace, 3.0)
    };
    Rules::new(
        policy,
        names
            .iter()
            .map(|&name| (name.into(), managed.clone()))
            .collect(),
    )
}

pub fn with(mut rules: Rules, change: impl Fn(&mut Managed)) -> Rules {
    rules.services.values_mut().for_each(change);
    rules
}

/// `a` and `b`, either of which can be drained.
pub fn replicas() -> Rules {
    let mut rules = with(rules(&["a", "b"]), |it| {
        it.remedies.extend([Action::TrafficShift])
    });
    for (name, other) in [("a", "b"), ("b", "a")] {
        rules
            .services
            .get_mut(name)
            .unwrap()
            .replicas
            .push(other.into());
    }
    rules
}

pub fn time(second: u64) -> Now {
    let time = Timestamp::from_second(1_800_000_000).unwrap() + Duration::from_secs(second);
    Now {
        wall: time,
        steady: time,
    }
}

/// Groups of requests, each with its count, whether they failed, and their milliseconds.
pub fn figures(groups: &[(u64, bool, u64)]) -> Figures {
    let mut latency = Latency::default();
    for &(count, _, ms) in groups {
        (0..count).for_each(|_| latency.record(Duration::from_millis(ms)));
    }
    let errors = groups
        .iter()
        .filter(|group| group.1)
        .map(|group| group.0)
        .sum();
    Figures::measured(latency.count(), errors, &latency)
}

/// With a health check that passes.
pub fn serving(groups: &[(u64, bool, u64)]) -> Sample {
    let mut sample = Sample {
        figures: figures(groups),
        poll: Some(Poll::Healthy),
        up: true,
        waiting: Some(0),
        ..Sample::default()
    };
    sample
        .routes
        .insert("GET /order".into(), sample.figures.clone());
    sample.failures.count(500, false, sample.figures.errors());
    sample
}

impl World {
    pub fn new(rules: Rules) -> Self {
        Self::calling(rules, &[])
    }

    pub fn calling(rules: Rules, calls: &[(&'static str, &'static str)]) -> Self {
        let mut world = Self::cold(rules, calls);
        world.pass(70);
        world
    }

    /// Before its first tick.
    pub fn cold(rules: Rules, calls: &[(&'static str, &'static str)]) -> Self {
        let mut world = Self {
            control: Control::restore(
                rules.clone(),
                Saved::default(),
                Vec::new(),
                Vec::new(),
                time(0),
            ),
            rules,
            calls: calls.into(),
            faults: BTreeMap::new(),
            given: BTreeMap::new(),
            host: Host::default(),
            rate: 20,
            failures: Vec::new(),
            stuck: false,
            orders: Vec::new(),
            told: Vec::new(),
            pages: Vec::new(),
            consulted: 0,
            incidents: BTreeMap::new(),
            second: 0,
            saved: Saved::default(),
            monitor: Monitor::default(),
        };
        calls
            .iter()
            .for_each(|call| world.monitor.declare_call(call.0, call.1));
        world
    }

    pub fn input(&mut self, input: Input) -> Result<(), Refused> {
        for effect in self.control.step(input, time(self.second))? {
            match effect {
                Effect::Save(incident) => drop(self.incidents.insert(incident.id, *incident)),
                Effect::SaveState(saved) => self.saved = *saved,
                Effect::Run { order, .. } => self.run(order),
                Effect::Tell(_, occasion, severity) => {
                    self.told.push(occasion);
                    self.pages.extend(
                        (severity == sre_model::Severity::Page).then_some((self.second, occasion)),
                    );
                }
                Effect::Consult(_) => self.consulted += 1,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn command(&mut self, command: Command) {
        self.input(Input::Command(command)).unwrap();
    }

    pub fn refusal(&mut self, command: Command) -> Refused {
        self.input(Input::Command(command)).unwrap_err()
    }

    fn run(&mut self, order: Order) {
        self.orders.push((self.second, order.clone()));
        if self.stuck {
            return;
        }
        let result = self.failures.pop().map_or(Ok(()), Err);
        if result.is_ok() && order.action == Action::Restart {
            let outlives = |fault: &Fault| matches!(fault, Fault::Persistent | Fault::CrashLoop);
            self.faults
                .retain(|name, fault| *name != order.target || outlives(fault));
        }
        self.input(Input::Ended(order, result)).unwrap();
    }

    fn sample(&self, name: &str) -> Sample {
        let callees = self
            .calls
            .iter()
            .filter(|call| call.0 == name)
            .map(|call| call.1);
        let own = self.faults.get(name);
        let drained = self.control.is_drained(name);
        let rate = if drained { 0 } else { self.rate };
        let sample = match own.or_else(|| callees.filter_map(|it| self.faults.get(it)).next()) {
            None => serving(&[(rate, false, 10)]),
            Some(Fault::Slow) => serving(&[(rate, false, 600)]),
            Some(Fault::Crash | Fault::CrashLoop) if own.is_some() => Sample {
                poll: Some(Poll::Unreachable),
                up: false,
                ..serving(&[])
            },
            Some(_) => serving(&[(rate / 2, false, 10), (rate - rate / 2, true, 10)]),
        };
        Sample {
            drained,
            ..self.given.get(name).cloned().unwrap_or(sample)
        }
    }

    pub fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.second += 1;
            let names = self.rules.services.keys();
            let tick = Tick {
                at: Duration::from_secs(self.second),
                services: names
                    .map(|name| (name.clone(), self.sample(name)))
                    .collect(),
                host: self.host,
            };
            let events = self.monitor.observe(&tick).events;
            self.input(Input::Tick(self.monitor.findings(&tick, &events)))
                .unwrap();
        }
    }

    pub fn suffer(&mut self, service: &'static str, fault: Fault, seconds: u64) {
        self.faults.insert(service, fault);
        self.pass(seconds);
    }

    /// A fault that ends by itself, and a calm minute.
    pub fn blip(&mut self, service: &'static str, fault: Fault, seconds: u64) {
        self.suffer(service, fault, seconds);
        self.faults.clear();
        self.pass(60);
    }

    pub fn show(&mut self, service: &'static str, sample: Sample, seconds: u64) {
        self.given.insert(service, sample);
        self.pass(seconds);
        self.given.remove(service);
    }

    /// A new daemon, with only what the old one stored.
    pub fn restart_daemon(&mut self) {
        let stored =
            serde_json::to_string(&(&self.saved, Vec::from_iter(self.incidents.values()))).unwrap();
        let (saved, incidents): (Saved, Vec<Incident>) = serde_json::from_str(&stored).unwrap();
        let closed = incidents.iter().filter(|it| it.closed_at.is_some());
        let cases = closed.map(Case::of).collect();
        self.control = Control::restore(
            self.rules.clone(),
            saved,
            cases,
            incidents,
            time(self.second),
        );
        self.monitor = Monitor::default();
        self.calls
            .iter()
            .for_each(|call| self.monitor.declare_call(call.0, call.1));
        for name in self.rules.services.keys() {
            for (signal, value) in [
                (Signal::Latency, 10.0),
                (Signal::Errors, 0.0),
                (Signal::Surge, 20.0),
            ] {
                self.monitor.seed(name, signal, &[value; 60]);
            }
        }
        for (root_cause, triggers) in self.control.unfinished() {
            self.monitor.resume(triggers, root_cause);
        }
    }

    pub fn incident(&self) -> &Incident {
        let open = self.control.open_incidents().next();
        open.or(self.incidents.values().next_back())
            .expect("an incident")
    }

    /// Each as `action service outcome`.
    pub fn actions(&self) -> Vec<String> {
        let attempts = self.incident().actions.iter();
        (attempts.map(|it| format!("{} {} {}", it.action.name(), it.service, it.outcome))).collect()
    }

    pub fn done(&self) -> Vec<String> {
        self.orders
            .iter()
            .map(|(_, order)| order.to_string())
            .collect()
    }

    /// From the start of a fault to the first order that it leads to, with a minute to heal.
    pub fn seconds_to_act(&mut self, service: &'static str, fault: Fault) -> u64 {
        let (began, earlier) = (self.second, self.orders.len());
        self.suffer(service, fault, 90);
        self.orders[earlier].0 - began
    }
}
