//! The real detector and the real policy, with default settings, wired as the daemon wires them.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use sre_control::{Control, Effect, Input, Managed, Policy, Rules, Saved};
use sre_detect::Monitor;
use sre_model::{Action, Case, Incident, Mode, Now, Occasion, Order, Role, Signal, Tick};

use crate::scenario::{Scenario, Trouble};
use crate::traffic::ROUTES;
use crate::world::World;

pub struct Daemon {
    monitor: Monitor,
    pub control: Control,
    /// As the store would have them.
    saved: Saved,
    pub incidents: BTreeMap<u64, Incident>,
    baselines: BTreeMap<(String, Signal), Vec<f64>>,
    /// Each ends in the next second.
    running: Vec<Order>,
    /// When a person was told that the daemon can't go on alone.
    pub alerts: Vec<u32>,
}

fn time(second: u32) -> Now {
    let time = Timestamp::UNIX_EPOCH + Duration::from_secs(second.into());
    Now {
        wall: time,
        steady: time,
    }
}

fn rules(scenario: &Scenario) -> Rules {
    let policy = Policy::default();
    let services = scenario.services.iter().enumerate().map(|(at, service)| {
        let replicas = Vec::from_iter(
            scenario
                .replicas_of(at)
                .map(|it| scenario.services[it].name.clone()),
        );
        let granted = [
            (Action::Restart, service.can_restart),
            (Action::Rollback, service.can_roll_back),
            (Action::TrafficShift, !replicas.is_empty()),
            (Action::RateLimit, true),
        ];
        let managed = Managed {
            remedies: granted
                .into_iter()
                .filter_map(|(it, is)| is.then_some(it))
                .collect(),
            replicas,
            is_gateway: service.role == Role::Proxy,
            has_health: service.has_health,
            takes_repeats: true,
            ..Managed::new(Mode::Auto, policy.grace, sre_detect::Settings::default().k)
        };
        (service.name.clone(), managed)
    });
    Rules::new(policy.clone(), services.collect())
}

impl Daemon {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            monitor: Monitor::default(),
            control: Control::restore(
                rules(scenario),
                Saved::default(),
                Vec::new(),
                Vec::new(),
                time(0),
            ),
            saved: Saved::default(),
            incidents: BTreeMap::new(),
            baselines: BTreeMap::new(),
            running: Vec::new(),
            alerts: Vec::new(),
        }
    }

    /// The orders of this second.
    pub fn decide(&mut self, world: &mut World, tick: &Tick) -> Vec<Order> {
        let mut events = world.scenario.events.iter();
        if events.any(|it| it.at == world.now && it.trouble == Trouble::DaemonCrash) {
            self.crash(world);
        }
        let observation = self.monitor.observe(tick);
        let findings = self.monitor.findings(tick, &observation.events);
        for it in observation.evaluations.into_iter().filter(|it| it.learned) {
            self.baselines
                .entry((it.service, it.signal))
                .or_default()
                .push(it.value);
        }
        let ended = std::mem::take(&mut self.running)
            .into_iter()
            .map(|it| Input::Ended(it, Ok(())));
        for input in ended
            .chain(world.news.drain(..))
            .chain([Input::Tick(findings)])
        {
            for effect in self
                .control
                .step(input, time(world.now))
                .unwrap_or_default()
            {
                self.carry_out(effect, world.now);
            }
        }
        self.running.clone()
    }

    fn carry_out(&mut self, effect: Effect, now: u32) {
        match effect {
            Effect::Save(incident) => drop(self.incidents.insert(incident.id, *incident)),
            Effect::SaveState(saved) => self.saved = *saved,
            Effect::Run { order, .. } => self.running.push(order),
            Effect::Tell(incident, occasion, _) => {
                let has_alert = incident.actions.iter().any(|it| it.action == Action::Alert);
                let asks = matches!(occasion, Occasion::Alert | Occasion::GaveUp)
                    || occasion == Occasion::Opened && has_alert;
                self.alerts.extend(asks.then_some(now));
            }
            _ => {}
        }
    }

    /// A new daemon, with only what the old one stored.
    fn crash(&mut self, world: &World) {
        let closed = self.incidents.values().filter(|it| it.closed_at.is_some());
        let (cases, incidents) = (
            closed.map(Case::of).collect(),
            self.incidents.values().cloned().collect(),
        );
        self.control = Control::restore(
            rules(world.scenario),
            self.saved.clone(),
            cases,
            incidents,
            time(world.now),
        );
        (self.monitor, self.running) = Default::default();
        let usual = &ROUTES[..ROUTES.len() - 1];
        let shares = Vec::from_iter(
            usual
                .iter()
                .map(|&it| (it.into(), 1.0 / usual.len() as f64)),
        );
        for ((name, signal), values) in &self.baselines {
            self.monitor.seed(name, *signal, values);
            self.monitor.seed_polls(name);
            self.monitor.seed_routes(name, &shares);
        }
        for (root_cause, triggers) in self.control.unfinished() {
            self.monitor.resume(triggers, root_cause);
        }
    }

    pub fn is_calm(&self) -> bool {
        self.control.unfinished().next().is_none() && self.running.is_empty()
    }
}
