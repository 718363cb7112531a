//! The services at one moment. Nothing else looks a service up.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use sre_control::{Managed, Rules};
use sre_detect::Settings;
use sre_model::{Action, Mode};

use crate::config::{Config, Service};

pub struct Inventory {
    pub config: Arc<Config>,
    services: Vec<Service>,
    places: HashMap<String, usize>,
    /// By upstream, the place of its built-in gateway.
    gateways: HashMap<String, usize>,
}

impl Inventory {
    pub(super) fn new(config: Arc<Config>, services: Vec<Service>) -> Self {
        let placed = || services.iter().enumerate();
        let upstreams = placed().rev().flat_map(|(place, gateway)| {
            (gateway.upstreams().iter()).map(move |upstream| (upstream.clone(), place))
        });
        Self {
            config,
            gateways: upstreams.collect(),
            places: placed()
                .map(|(place, it)| (it.name.clone(), place))
                .collect(),
            services,
        }
    }

    pub fn services(&self) -> &[Service] {
        &self.services
    }

    pub fn service(&self, name: &str) -> Option<&Service> {
        self.places.get(name).map(|&place| &self.services[place])
    }

    /// The built-in gateway that has `name` as an upstream.
    pub fn gateway_of(&self, name: &str) -> Option<&Service> {
        self.gateways.get(name).map(|&place| &self.services[place])
    }

    pub fn mode_of(&self, service: &Service) -> Mode {
        service.mode.unwrap_or(self.config.mode)
    }

    pub fn grace_of(&self, service: &Service) -> Duration {
        service.grace.unwrap_or(self.config.policy.grace)
    }

    pub fn settings_of(&self, service: &Service) -> Settings {
        (service.detect).over(self.config.detect.over(Settings::default()))
    }

    /// All that policy needs to know. `can_run` says whether an action has the means to run on a service.
    pub fn rules(&self, can_run: impl Fn(Action, &Service, &Self) -> bool) -> Rules {
        let mut groups: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
        for service in &self.services {
            if let Some(group) = &service.replica_group {
                groups.entry(group).or_default().push(&service.name);
            }
        }
        let managed = |service: &Service| {
            let group = (service.replica_group.iter()).flat_map(|group| &groups[group]);
            let upstreams = self
                .gateway_of(&service.name)
                .into_iter()
                .flat_map(Service::upstreams);
            let mut replicas: Vec<String> = group.copied().chain(upstreams).cloned().collect();
            replicas.sort();
            replicas.dedup();
            replicas.retain(|other| *other != service.name);
            let allowed = Action::all().filter(|&action| service.allows(action));
            Managed {
                mode: self.mode_of(service),
                grace: self.grace_of(service),
                k: self.settings_of(service).k,
                remedies: allowed
                    .filter(|&action| can_run(action, service, self))
                    .collect(),
                replicas,
                is_gateway: service.gateway.is_some(),
                shed_to: service.gateway.as_ref().and_then(|gateway| gateway.shed_to),
                has_health: service.health.is_some(),
                has_checks: !service.checks.is_empty(),
                takes_repeats: service.shift.is_none(),
            }
        };
        let config = &self.config;
        let healing = config.rules.iter().filter(|rule| rule.heal);
        Rules {
            policy: config.policy.clone(),
            services: (self
                .services
                .iter()
                .map(|it| (it.name.clone(), managed(it))))
            .collect(),
            silences: config.silences.clone(),
            zone: jiff::tz::TimeZone::system(),
            healing_rules: healing.map(|rule| rule.name.clone()).collect(),
            learning: config.learning.enabled,
            has_model: config.llm.is_some(),
        }
    }
}
