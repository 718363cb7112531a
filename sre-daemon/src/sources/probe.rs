//! The probe as the daemon sees it: active, disabled or failed, and saying which.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use sre_capture::{Capture, RouteNames, Settings, Target, Traffic};
use utoipa::ToSchema;

use crate::inventory::Inventory;
use crate::inventory::readers::{DEADLINE, Readers, Source};

/// How long the daemon's start waits for the first search for listeners and older sockets.
const FIRST_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ProbeStatus {
    pub state: ProbeState,
    /// What is missing, and the remedy.
    pub detail: Option<String>,
    pub lost_events: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProbeState {
    Active,
    Disabled,
    Failed,
}

pub struct Probe {
    route_names: RouteNames,
    started: Instant,
    capture: Option<Arc<Capture>>,
    /// What it should watch, and what it does. A change searches every process for the listeners.
    wanted: Vec<Target>,
    watched: Vec<Target>,
    retargeting: Source<(), Vec<Target>>,
    readers: Readers,
    status: ProbeStatus,
}

pub fn capture_settings(inventory: &Inventory, poll_mark: &str) -> Settings {
    Settings {
        cgroup: inventory.config.probe.cgroup.clone(),
        poll_mark: poll_mark.into(),
        targets: targets(inventory),
    }
}

fn targets(inventory: &Inventory) -> Vec<Target> {
    let targets = inventory.services().iter().filter_map(|service| {
        let is_worker = service.place.address.is_none();
        Some(Target {
            published: service.found.published.clone(),
            name: service.name.clone(),
            addresses: service.addresses().cloned().collect(),
            pids: if is_worker {
                service.found.pids.clone()?
            } else {
                Vec::new()
            },
            netns: service.place.netns.clone(),
            protocol: service.wire_protocol(),
            routes: service.traffic.routes.clone(),
            long_poll_routes: service.traffic.long_poll_routes.clone(),
            route_parameters: service.traffic.route_parameters.clone(),
            max_overhead: service.traffic.max_overhead,
            max_routes: service.traffic.max_routes,
            statements: inventory.config.probe.statements,
        })
    });
    targets.collect()
}

impl Probe {
    pub fn start(inventory: &Inventory, poll_mark: &str) -> anyhow::Result<Self> {
        let mut settings = capture_settings(inventory, poll_mark);
        let wanted = std::mem::take(&mut settings.targets);
        let started = (inventory.config.probe.enabled).then(|| Capture::start(settings));
        let (capture, state, detail) = match started {
            None => (None, ProbeState::Disabled, None),
            Some(Ok(capture)) => (Some(Arc::new(capture)), ProbeState::Active, None),
            Some(Err(error)) if inventory.config.probe.required => {
                return Err(error).context("probe.required is set, and the probe can't start");
            }
            Some(Err(error)) => {
                tracing::warn!("the probe can't start, so services are only polled: {error}");
                (None, ProbeState::Failed, Some(error.to_string()))
            }
        };
        capture
            .iter()
            .for_each(|it| it.limit_cpu(inventory.config.probe.max_cpu));
        let mut probe = Self {
            capture,
            route_names: RouteNames::default(),
            started: Instant::now(),
            wanted,
            watched: Vec::new(),
            retargeting: Source::default(),
            readers: Readers::default(),
            status: ProbeStatus {
                state,
                detail,
                lost_events: 0,
            },
        };
        probe.catch_up(FIRST_DEADLINE);
        Ok(probe)
    }

    pub fn take(&mut self) -> Traffic {
        let is_behind = !self.catch_up(DEADLINE);
        let mut traffic = self
            .capture
            .as_deref()
            .map(Capture::take)
            .unwrap_or_default();
        self.route_names.clean(&mut traffic, self.started.elapsed());
        // That nothing listens where a service was says nothing of where it is.
        for load in traffic.services.iter_mut().filter(|_| is_behind) {
            let is_it = |it: &&Target| it.name == load.service;
            if self.wanted.iter().find(is_it) != self.watched.iter().find(is_it) {
                (load.listening, load.pids) = (None, Vec::new());
            }
        }
        let lost: u64 = traffic.lost.iter().map(|(_, count)| count).sum();
        if lost > 0 {
            tracing::warn!(reasons = ?traffic.lost, "the probe lost {lost} events, which count against no service");
            self.status.lost_events += lost;
        }
        if self.capture.is_some() && self.status.detail != traffic.trouble {
            traffic
                .trouble
                .iter()
                .for_each(|trouble| tracing::error!("the probe is in trouble: {trouble}"));
            self.status.state = if traffic.trouble.is_some() {
                ProbeState::Failed
            } else {
                ProbeState::Active
            };
            self.status.detail = traffic.trouble.clone();
        }
        traffic
    }

    pub fn retarget(&mut self, inventory: &Inventory) {
        self.wanted = targets(inventory);
        self.catch_up(DEADLINE);
    }

    /// True once the capture has the targets that are wanted.
    fn catch_up(&mut self, deadline: Duration) -> bool {
        let Some(capture) = self.capture.clone() else {
            return true;
        };
        if self.wanted != self.watched {
            let wanted = self.wanted.clone();
            self.retargeting.ask(&self.readers, move |()| {
                // Its next survey tries again, and reports what is still wrong.
                if let Err(error) = capture.set_targets(wanted.clone()) {
                    tracing::error!("cannot probe the services that came or moved: {error}");
                }
                wanted
            });
        }
        self.readers.run(deadline);
        if let Some((watched, _)) = self.retargeting.take() {
            self.watched = watched;
        }
        self.wanted == self.watched
    }

    pub fn status(&self) -> &ProbeStatus {
        &self.status
    }
}
