//! Keeps each service's polls running, while other services come and go.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::Client;
use reqwest::header::HeaderMap;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};

use super::inbox::PollKind;
use super::ping::Ping;
use super::poller::{PollMeans, Poller};
use super::{Inbox, locks, scrape};
use crate::config::{Config, Content, Protocol, Service};
use crate::inventory::Inventory;
use crate::support::clock::until_millisecond;
use crate::support::outbound;

/// Where a service's polls go.
type Destination = (Option<String>, Option<PathBuf>, Option<Ping>, Protocol);

/// For one configuration. Dropping it ends the polls.
pub struct Pollers {
    mark: HeaderMap,
    inbox: Arc<Inbox>,
    local: Client,
    remote: Client,
    running: HashMap<String, (Destination, JoinSet<()>)>,
}

/// No certificate names a service's local address, and a poll carries no secret.
fn client(
    config: &Config,
    mark: &HeaderMap,
    is_local: bool,
    socket: Option<&Path>,
) -> reqwest::Result<Client> {
    outbound::at_socket(outbound::direct(), socket)
        // A new connection each time tests that the service still accepts them.
        .pool_max_idle_per_host(0)
        .tls_info(true)
        .timeout(config.poll.timeout)
        .default_headers(mark.clone())
        .danger_accept_invalid_certs(is_local)
        .tls_built_in_root_certs(!is_local)
        .build()
}

impl Pollers {
    pub fn start(
        inventory: &Inventory,
        poll_mark: &str,
        inbox: &Arc<Inbox>,
    ) -> anyhow::Result<Self> {
        let mark = HeaderMap::from_iter([("x-sre-poll".parse()?, poll_mark.parse()?)]);
        let mut pollers = Self {
            local: client(&inventory.config, &mark, true, None)?,
            remote: client(&inventory.config, &mark, false, None)?,
            inbox: inbox.clone(),
            running: HashMap::new(),
            mark,
        };
        pollers.follow(inventory)?;
        Ok(pollers)
    }

    pub fn follow(&mut self, inventory: &Inventory) -> anyhow::Result<()> {
        let mut before = std::mem::take(&mut self.running);
        for service in inventory
            .services()
            .iter()
            .filter(|it| !it.found.only_discovered)
        {
            let destination = (
                service.url_of("/"),
                service.place.socket_file().map(Into::into),
                Ping::of(service),
                service.protocol(),
            );
            let tasks = match before
                .remove(&service.name)
                .filter(|it| it.0 == destination)
            {
                Some((_, tasks)) => tasks,
                None => self.spawn(service, &inventory.config)?,
            };
            self.running
                .insert(service.name.clone(), (destination, tasks));
        }
        Ok(())
    }

    fn spawn(&self, service: &Service, config: &Arc<Config>) -> anyhow::Result<JoinSet<()>> {
        let client = match (&service.place.url, service.place.socket_file()) {
            (Some(_), _) => self.remote.clone(),
            (None, None) => self.local.clone(),
            (None, socket) => client(config, &self.mark, true, socket)?,
        };
        let every = || {
            // Halfway between two ticks.
            let mut interval = tokio::time::interval_at(
                Instant::now() + until_millisecond(500),
                config.poll.interval,
            );
            interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
            interval
        };
        let polls = &service.polls;
        let health = (polls.health.iter()).map(|it| (it, polls.degraded.clone(), PollKind::Health));
        let checks = polls.checks.iter().map(|check| {
            let content = Content {
                required: check.required.clone(),
                bad_values: check.bad_values.clone(),
            };
            (&check.path, content, PollKind::Check)
        });
        let paths = health.chain(checks).filter_map(|(path, content, kind)| {
            Some((
                path.split('?').next()?,
                kind,
                PollMeans::Get(client.clone(), service.url_of(path)?, content),
            ))
        });
        let command = (polls.health_command.clone())
            .map(|it| ("command", PollKind::Sign, PollMeans::Command(it)));
        let ping = Ping::of(service).map(|it| ("ping", PollKind::Sign, PollMeans::Ping(it)));
        let mut tasks = JoinSet::new();
        for (endpoint, kind, means) in paths.chain(command).chain(ping) {
            let poller = Poller {
                service: service.name.clone(),
                endpoint: endpoint.into(),
                kind,
                means,
                config: config.clone(),
            };
            tasks.spawn(poller.watch(every(), self.inbox.clone()));
        }
        if let Some(question) = locks::question(service) {
            let (name, inbox) = (service.name.clone(), self.inbox.clone());
            tasks.spawn(locks::watch(name, question, config.clone(), every(), inbox));
        }
        if let Some(settings) = &polls.scrape
            && let Some(url) = service.url_of(&settings.path)
        {
            tasks.spawn(scrape::watch(
                service.name.clone(),
                url,
                settings.clone(),
                client,
                every(),
                self.inbox.clone(),
            ));
        }
        Ok(tasks)
    }
}
