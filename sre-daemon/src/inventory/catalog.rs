//! The services at one moment. Nothing else looks a service up.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use sre_control::{Managed, Means, Rules, RunbookRule};
use sre_detect::Settings;
use sre_model::{Action, Mode};

use crate::config::command;
use crate::config::{Config, Pool, Service};
use crate::runtimes::Runtimes;

pub struct Inventory {
    pub config: Arc<Config>,
    pub runtimes: Arc<Runtimes>,
    services: Vec<Service>,
    places: HashMap<String, usize>,
    /// By upstream, the place of its gateway or balancer.
    gateways: HashMap<String, usize>,
}

impl Inventory {
    pub(super) fn new(
        config: Arc<Config>,
        services: Vec<Service>,
        runtimes: Arc<Runtimes>,
    ) -> Self {
        let placed = || services.iter().enumerate();
        let upstreams = placed().rev().flat_map(|(place, gateway)| {
            (gateway.upstreams().iter()).map(move |upstream| (upstream.clone(), place))
        });
        Self {
            config,
            runtimes,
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

    /// The gateway or balancer that has `name` as an upstream.
    pub fn gateway_of(&self, name: &str) -> Option<&Service> {
        self.gateways.get(name).map(|&place| &self.services[place])
    }

    pub fn mode_of(&self, service: &Service) -> Mode {
        service.remedies.mode.unwrap_or(self.config.mode)
    }

    pub fn mode_for(&self, name: &str, action: Action) -> Option<Mode> {
        let service = self.service(name)?;
        Some(
            service
                .remedies
                .modes
                .get(&action)
                .copied()
                .unwrap_or(self.mode_of(service)),
        )
    }

    pub fn grace_of(&self, service: &Service) -> Duration {
        service.remedies.grace.unwrap_or(self.config.policy.grace)
    }

    pub fn settings_of(&self, service: &Service) -> Settings {
        (service.detect).over(self.config.detect.over(Settings::default()))
    }

    /// The pools of its balancer that it is in.
    pub fn pools_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Pool> {
        let pools = self
            .gateway_of(name)
            .into_iter()
            .flat_map(|it| &it.found.pools);
        pools.filter(move |pool| pool.members.iter().any(|it| it.0 == name))
    }

    fn replicas_of(&self, service: &Service) -> Vec<String> {
        let (name, group) = (&service.name, &service.balancing.replica_group);
        let grouped = group.iter().flat_map(|_| &self.services);
        let grouped = grouped.filter(|it| it.balancing.replica_group == *group);
        let gateway = self
            .gateway_of(name)
            .into_iter()
            .flat_map(|it| &it.balancing.gateway);
        let found = &service.found;
        let scaled = (found.group.iter().flat_map(|_| &self.services))
            .filter(|it| it.found.group == found.group && it.found.runtime != found.runtime);
        let all = (grouped.chain(scaled).map(|it| &it.name))
            .chain(gateway.flat_map(|it| &it.upstreams))
            .chain(
                self.pools_of(name)
                    .flat_map(|it| &it.members)
                    .map(|it| &it.0),
            );
        Vec::from_iter(BTreeSet::from_iter(all.filter(|&it| it != name).cloned()))
    }

    /// All that policy needs to know. `means` says what an action would run for a service, if it can run.
    pub fn rules(&self, means: impl Fn(Action, &Service, &Self) -> Option<Means>) -> Rules {
        let managed = |service: &Service| {
            let (polls, remedies, gateway) = (
                &service.polls,
                &service.remedies,
                &service.balancing.gateway,
            );
            let means: BTreeMap<_, _> = Action::all()
                .filter_map(|action| Some((action, means(action, service, self)?)))
                .collect();
            let runbooks = remedies.runbooks.iter().map(|it| RunbookRule {
                name: it.name.clone(),
                when: it.when.clone(),
                command: command::shown(&it.command),
                has_undo: it.undo.is_some(),
            });
            Managed {
                mode: self.mode_of(service),
                grace: self.grace_of(service),
                k: self.settings_of(service).k,
                modes: remedies.modes.clone(),
                remedies: means
                    .keys()
                    .copied()
                    .filter(|&action| service.allows(action))
                    .collect(),
                means,
                runbooks: runbooks.collect(),
                plans_restarts: remedies.planned_restart,
                replicas: self.replicas_of(service),
                is_gateway: gateway.is_some()
                    || service.found.can_limit && service.allows(Action::RateLimit),
                shed_to: gateway.as_ref().and_then(|it| it.shed_to),
                has_runtime: service.found.runtime.is_some(),
                has_health: polls.health.is_some() || polls.health_command.is_some(),
                has_checks: !polls.checks.is_empty(),
                takes_repeats: service.balancing.shift.is_none(),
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
            host: config.host(),
        }
    }
}
