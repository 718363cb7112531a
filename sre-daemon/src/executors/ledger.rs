use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::{Now, Silence};

use super::mitigation::Mitigation;
use super::{Order, Scene};
use crate::config::{Config, Service};

pub(super) const BUDGET_PERIOD: Duration = Duration::from_hours(1);

/// What policy remembers across incidents. Times are steady ones, but for silences.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub paused: bool,
    pub silences: Vec<Silence>,
    pub last_silence_id: u64,
    pub mitigations: Vec<Mitigation>,
    pub services: BTreeMap<String, History>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub restarts: Vec<Timestamp>,
    pub failed_restart: Option<Timestamp>,
    pub deploy: Option<Timestamp>,
    /// When the daemon started it as part of its own start-up.
    pub launch: Option<Timestamp>,
    /// It has not been seen healthy since its deploy or launch.
    pub starting: bool,
}

impl Ledger {
    pub fn history(&mut self, service: &str) -> &mut History {
        self.services.entry(service.into()).or_default()
    }

    pub fn spend_restart(&mut self, service: &str, now: Now) {
        let restarts = &mut self.history(service).restarts;
        restarts.retain(|&at| now.since(at) < BUDGET_PERIOD);
        restarts.push(now.steady);
    }

    pub fn is_silenced(&self, service: &str, config: &Config, now: Now) -> bool {
        let local = || now.wall.to_zoned(jiff::tz::TimeZone::system());
        self.silences
            .iter()
            .any(|silence| silence.covers(service, now.wall))
            || config
                .silences
                .iter()
                .any(|window| window.covers(service, &local()))
    }

    pub fn recent_deploy(&self, service: &str, scene: Scene) -> Option<Timestamp> {
        self.services
            .get(service)?
            .deploy
            .filter(|&at| scene.now.since(at) < scene.config.policy.deploy_window)
    }

    pub fn is_drained(&self, service: &str) -> bool {
        self.mitigations.iter().any(|mitigation| {
            mitigation.in_force()
                && matches!(&mitigation.order, Order::Shift(drained) if drained == service)
        })
    }

    /// Drained, or back only on trial.
    pub(super) fn is_shifted(&self, service: &str) -> bool {
        self.mitigations.iter().any(|mitigation| {
            !mitigation.doubtful
                && matches!(&mitigation.order, Order::Shift(shifted) if shifted == service)
        })
    }

    pub fn limit_on(&self, gateway: &str) -> Option<u32> {
        self.mitigations
            .iter()
            .find_map(|mitigation| match &mitigation.order {
                Order::Limit(limited, rate) if limited == gateway && mitigation.in_force() => {
                    Some(*rate)
                }
                _ => None,
            })
    }

    /// Whether another replica can take this one's traffic.
    pub fn has_healthy_replica(&self, service: &Service, scene: Scene) -> bool {
        let mut taking_traffic = scene
            .config
            .replicas_of(service)
            .filter(|other| !self.is_drained(&other.name))
            .peekable();
        taking_traffic.peek().is_some() && taking_traffic.all(|other| scene.is_healthy(&other.name))
    }
}
