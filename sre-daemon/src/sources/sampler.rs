//! Drains every source into one tick.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sre_capture::Traffic;
use sre_model::{Now, Poll, Sample, Signal, Tick};

use super::host::HostReader;
use super::inbox::Received;
use super::listeners::Listeners;
use super::merge::Merger;
use super::probe::Probe;
use super::processes::ProcessReader;
use crate::inventory::Inventory;

/// What the deciding half knows of a service that bears on how it is sampled.
#[derive(Clone, Copy)]
pub struct Stance {
    pub drained: bool,
    /// The daemon has only just started its process, so it is not down.
    pub launching: bool,
    pub in_doubt: bool,
}

pub struct Sampler {
    pub probe: Probe,
    pub merger: Merger,
    /// The latest.
    pub tick: Tick,
    /// By service, the latest value of each signal that is one number.
    pub readings: BTreeMap<String, BTreeMap<Signal, f64>>,
    pub warnings: BTreeMap<String, String>,
    /// When each service last answered well.
    pub last_up: BTreeMap<String, Instant>,
    host: HostReader,
    listeners: Listeners,
    processes: ProcessReader,
}

impl Sampler {
    pub fn start(inventory: &Inventory, poll_mark: &str) -> anyhow::Result<Self> {
        Ok(Self {
            probe: Probe::start(inventory, poll_mark)?,
            merger: Merger::default(),
            tick: Tick::default(),
            readings: BTreeMap::new(),
            warnings: BTreeMap::new(),
            last_up: BTreeMap::new(),
            host: HostReader::new(&inventory.config.data_dir),
            listeners: Listeners::default(),
            processes: ProcessReader::default(),
        })
    }

    /// Makes the next tick. Returns the services whose listener, or whose every worker, is a new process.
    pub fn sample(
        &mut self,
        inventory: &Inventory,
        (now, at): (Now, Duration),
        (traffic, received): (&Traffic, &Received),
        stance: impl Fn(&str) -> Stance,
    ) -> Vec<String> {
        let interval = at.saturating_sub(self.tick.at);
        let started = traffic
            .services
            .iter()
            .filter(|load| self.listeners.update(load));
        let mut started: Vec<String> = started.map(|load| load.service.clone()).collect();
        let is_drained = |name: &str| stance(name).drained;
        let mut services = (self.merger).samples(
            inventory,
            (now.wall, interval),
            traffic,
            received,
            is_drained,
        );
        for service in inventory.services() {
            if let Some(sample) = services.get_mut(&service.name) {
                let is_polled = service.polled_paths().next().is_some();
                self.add_listener(&service.name, is_polled, stance(&service.name), sample);
            }
        }
        for load in &traffic.services {
            if let Some(sample) = services.get_mut(&load.service) {
                let closely = stance(&load.service).in_doubt || sample.poll > Some(Poll::Healthy);
                if self.processes.read(load, closely, sample) && !started.contains(&load.service) {
                    started.push(load.service.clone());
                }
            }
        }
        for (name, sample) in &services {
            if !sample.readings.is_empty() || sample.processes.is_some_and(|it| !it.alive) {
                self.readings.insert(name.clone(), sample.readings.clone());
            }
            if sample.up {
                self.last_up.insert(name.clone(), Instant::now());
            }
        }
        self.warn(inventory, received, stance);
        self.tick = Tick {
            at,
            services,
            host: self.host.read(interval),
        };
        started
    }

    /// A listener that has vanished is a failed poll, whatever a poll of another port says.
    fn add_listener(&self, name: &str, is_polled: bool, stance: Stance, sample: &mut Sample) {
        let listener = self.listeners.as_poll(name);
        sample.poll =
            (sample.poll).max(listener.filter(|&poll| !is_polled || poll > Poll::Healthy));
        sample.up &= listener <= Some(Poll::Healthy);
        if stance.launching {
            sample.poll = sample.poll.filter(|&poll| poll <= Poll::Healthy);
        }
    }

    fn warn(
        &mut self,
        inventory: &Inventory,
        received: &Received,
        stance: impl Fn(&str) -> Stance,
    ) {
        let of_polls =
            (received.warnings.iter()).map(|((name, _), warning)| (name.clone(), warning.clone()));
        let of_places = inventory.services().iter().filter_map(|service| {
            let is_deaf =
                self.listeners.is_absent(&service.name) && !stance(&service.name).launching;
            let deaf = is_deaf.then(|| "nothing listens on its address".to_owned());
            Some((service.name.clone(), service.trouble.clone().or(deaf)?))
        });
        let warnings: BTreeMap<_, _> = of_polls.chain(of_places).collect();
        for (service, warning) in &warnings {
            if self.warnings.get(service) != Some(warning) {
                tracing::warn!(service, "{warning}");
            }
        }
        self.warnings = warnings;
    }

    pub fn forget(&mut self, service: &str) {
        self.listeners.forget(service);
        self.processes.forget(service);
        self.readings.remove(service);
        self.last_up.remove(service);
    }
}
