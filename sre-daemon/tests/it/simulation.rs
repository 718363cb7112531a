//! The real detector and the real incident logic, on made-up seconds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use sre_daemon::config::Config;
use sre_daemon::executors::{Failure, Order, Scene};
use sre_daemon::incident::{Effect, Responder};
use sre_daemon::notices::Occasion;
use sre_detect::Monitor;
use sre_model::{Figures, Incident, Now, Poll, Sample, Tick};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Half of its requests fail until it is restarted.
    Errors,
    /// The same, and a restart doesn't help.
    Persistent,
    /// Slower than usual, but under every fixed threshold.
    Slow,
}

pub struct World {
    pub config: Config,
    pub monitor: Monitor,
    pub responder: Responder,
    pub faults: BTreeMap<&'static str, Fault>,
    /// Requests a second at each service.
    pub rate: f64,
    /// What the next orders end with, before they begin to work.
    pub failures: Vec<Failure>,
    /// Leaves orders running for ever.
    pub stuck: bool,
    pub orders: Vec<(u64, Order)>,
    pub told: Vec<Occasion>,
    pub consulted: usize,
    tick: Tick,
    up: BTreeSet<String>,
}

/// Services that call nothing.
pub fn services(names: &[&str], extra: &str) -> String {
    names
        .iter()
        .map(|name| {
            format!("[[service]]\nname = '{name}'\nrestart = {{ command = ['true'] }}\n{extra}\n")
        })
        .collect()
}

impl World {
    pub fn new(config: &str) -> Self {
        let config = Config::parse(config, "/sre.toml".as_ref()).unwrap();
        let mut world = Self {
            monitor: monitor(&config),
            config,
            responder: Responder::default(),
            faults: BTreeMap::new(),
            rate: 100.0,
            failures: Vec::new(),
            stuck: false,
            orders: Vec::new(),
            told: Vec::new(),
            consulted: 0,
            tick: Tick::default(),
            up: BTreeSet::new(),
        };
        world.pass(70);
        world
    }

    fn now(&self) -> Now {
        let time = Timestamp::from_second(1_800_000_000).unwrap() + self.tick.at;
        Now {
            wall: time,
            steady: time,
        }
    }

    pub fn respond<T>(&mut self, change: impl FnOnce(&mut Responder, Scene) -> T) -> T {
        let scene = Scene {
            now: self.now(),
            config: &self.config,
            monitor: &self.monitor,
            tick: &self.tick,
            up: &self.up,
        };
        let result = change(&mut self.responder, scene);
        for effect in self.responder.take_effects() {
            match effect {
                Effect::Run { incident, order } => self.run(incident, order),
                Effect::Tell(_, occasion) => self.told.push(occasion),
                Effect::Consult(_) => self.consulted += 1,
                _ => {}
            }
        }
        result
    }

    fn run(&mut self, incident: Option<u64>, order: Order) {
        self.orders.push((self.tick.at.as_secs(), order.clone()));
        if self.stuck {
            return;
        }
        let result = self.failures.pop().map_or(Ok(()), Err);
        if let (Ok(()), Order::Restart(name)) = (&result, &order) {
            self.faults
                .retain(|faulty, fault| faulty != name || *fault == Fault::Persistent);
        }
        self.respond(|responder, scene| match incident {
            Some(id) => responder.attempt_ended(id, &order, result, scene),
            None => responder.upkeep_ended(&order, result, scene),
        });
    }

    fn sample(&self, name: &str) -> Sample {
        let callees = &self.config.service(name).unwrap().depends_on;
        let fault = [name]
            .into_iter()
            .chain(callees.iter().map(String::as_str))
            .find_map(|name| self.faults.get(name));
        let (error_rate, ms) = match fault {
            None => (0.0, 10.0),
            Some(Fault::Slow) => (0.0, 600.0),
            Some(_) => (0.5, 10.0),
        };
        let ms = Some(ms);
        let figures = match self.rate == 0.0 || self.responder.standing.ledger.is_drained(name) {
            true => Figures {
                requests: Some(0.0),
                ..Figures::default()
            },
            false => Figures {
                requests: Some(self.rate),
                error_rate: Some(error_rate),
                mean_ms: ms,
                p50_ms: ms,
                p95_ms: ms,
                p99_ms: ms,
            },
        };
        Sample {
            figures,
            poll: Some(Poll::Healthy),
            ..Sample::default()
        }
    }

    pub fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.up = self
                .config
                .services
                .iter()
                .map(|service| service.name.clone())
                .collect();
            self.tick.services = self
                .up
                .iter()
                .map(|name| (name.clone(), self.sample(name)))
                .collect();
            self.tick.at += Duration::from_secs(1);
            let events = self.monitor.observe(&self.tick).events;
            self.respond(|responder, scene| responder.step(events, scene));
        }
    }

    pub fn suffer(&mut self, service: &'static str, fault: Fault, seconds: u64) {
        self.faults.insert(service, fault);
        self.pass(seconds);
    }

    /// A new daemon, with only what the old one stored.
    pub fn restart_daemon(&mut self) {
        let stored = serde_json::to_string(&(
            &self.responder.standing,
            Vec::from_iter(self.responder.incidents.values()),
        ))
        .unwrap();
        let (standing, incidents) = serde_json::from_str(&stored).unwrap();
        let (cases, now) = (self.responder.memory.cases().cloned().collect(), self.now());
        self.monitor = monitor(&self.config);
        self.responder = Responder::restore(standing, cases, incidents, &mut self.monitor, now);
    }

    pub fn incident(&self) -> &Incident {
        self.responder
            .incidents
            .values()
            .next_back()
            .expect("an incident")
    }

    pub fn actions(&self) -> Vec<String> {
        crate::fixture::actions(&serde_json::to_value(self.incident()).unwrap())
    }

    pub fn done(&self) -> Vec<String> {
        self.orders
            .iter()
            .map(|(_, order)| order.to_string())
            .collect()
    }
}

fn monitor(config: &Config) -> Monitor {
    let mut monitor = Monitor::default();
    for service in &config.services {
        monitor.configure(&service.name, config.settings_of(service));
        service
            .depends_on
            .iter()
            .for_each(|callee| monitor.declare_call(&service.name, callee));
    }
    monitor
}
