//! Builds the daemon from its configuration and its record, and takes up a new configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::effects::STANDING_KEY;
use super::{Daemon, Engine, Metrics, View, Wiring};
use crate::api::model::ModelStatus;
use crate::clock::Clock;
use crate::config::{Config, Service};
use crate::executors::Executor;
use crate::executors::owned::Owned;
use crate::incident::{Responder, Standing};
use crate::inventory::Follower;
use crate::learn::{Memory, tuning};
use crate::llm::Model;
use crate::locked;
use crate::notices::Notifier;
use crate::sources::{HostReader, Inbox, Listeners, Merger, Probe, REMEMBERED_IDS, poller, rules};
use sre_detect::{Monitor, Settings};
use sre_model::Tick;
use sre_store::{Store, Writer, random_token};

/// Ticks fall on the wall clock's whole seconds, and polls halfway between.
pub fn next_at(millisecond: i16) -> Instant {
    let wait =
        (i32::from(millisecond) - jiff::Timestamp::now().subsec_millisecond()).rem_euclid(1000);
    Instant::now() + Duration::from_millis(wait as u64)
}

impl Wiring {
    fn start(
        config: &Config,
        poll_mark: &str,
        store: &Arc<Store>,
        writer: &Writer,
        inbox: &Arc<Inbox>,
    ) -> anyhow::Result<Self> {
        let model = config
            .llm
            .as_ref()
            .map(Model::new)
            .transpose()?
            .map(|model| {
                let status = ModelStatus {
                    name: model.name().into(),
                    calls: 0,
                    error: None,
                };
                (Arc::new(model), status)
            });
        let mut watchers = poller::start(config, poll_mark, inbox, next_at(500))?;
        for rule in &config.rules {
            watchers.spawn(rules::watch(rule.clone(), store.clone(), inbox.clone()));
        }
        Ok(Self {
            model,
            notifier: Notifier::start(config, store, writer)?,
            _watchers: watchers,
        })
    }
}

impl Daemon {
    pub(super) fn start(config: Config, store: Arc<Store>) -> anyhow::Result<Arc<Self>> {
        let follower = Follower::new(config);
        let config = Arc::new(follower.config());
        let (clock, poll_mark) = (Clock::start(), random_token()?);
        let probe = Probe::start(&config, &poll_mark)?;
        let (writer, inbox) = (Writer::start(&store)?, Arc::<Inbox>::default());
        store
            .ingested_ids(REMEMBERED_IDS)?
            .iter()
            .for_each(|(service, id)| inbox.remember(service, id));

        let mut monitor = Monitor::default();
        configure(&mut monitor, &config, &Memory::default());
        for ((service, signal), values) in store.baselines()? {
            if config.service(&service).is_some() {
                monitor.seed(&service, signal, &values);
            }
        }
        let standing: Standing = store.state(STANDING_KEY)?.unwrap_or_default();
        let mut incidents = store.open_incidents()?;
        let referred_to = (standing
            .lingering
            .iter()
            .map(|lingering| lingering.incident))
        .chain(
            standing
                .ledger
                .mitigations
                .iter()
                .map(|mitigation| mitigation.incident),
        );
        for id in referred_to.collect::<BTreeSet<_>>() {
            incidents.extend(
                store
                    .incident(id)?
                    .filter(|incident| incident.closed_at.is_some()),
            );
        }
        // Only an outside callee has a colon in its name.
        let triggers = incidents
            .iter()
            .flat_map(|incident| &incident.triggers)
            .chain(
                standing
                    .lingering
                    .iter()
                    .flat_map(|lingering| &lingering.triggers),
            );
        let removed: BTreeSet<_> = triggers
            .map(|trigger| trigger.service.clone())
            .filter(|name| config.service(name).is_none() && !name.contains(':'))
            .collect();
        let responder = Responder::restore(
            standing,
            store.cases()?,
            incidents,
            &mut monitor,
            clock.now(),
        );

        let mut engine = Engine {
            wiring: Wiring::start(&config, &poll_mark, &store, &writer, &inbox)?,
            ks: configure(&mut monitor, &config, &responder.memory),
            host: HostReader::new(&config.data_dir),
            config: config.clone(),
            probe,
            listeners: Listeners::default(),
            merger: Merger::default(),
            monitor,
            responder,
            tick: Tick::default(),
            up: BTreeSet::new(),
            last_up: BTreeMap::new(),
            warnings: BTreeMap::new(),
            // Differs from run to run, so that a dashboard that reconnects reloads.
            incidents_version: clock.now().wall.as_millisecond().unsigned_abs(),
        };
        removed.iter().for_each(|name| engine.unwatch(name, &clock));
        let (responder, scene) = engine.parts(&clock);
        responder.reassert_routing(scene);
        engine.launch_owned(&clock);
        engine.wiring.notifier.wake();
        engine.tick.at = clock.uptime();
        let overview = Arc::new(engine.overview(clock.now(), None));
        let view = watch::Sender::new(View {
            config,
            overview,
            ticked: clock.uptime(),
            stopping: false,
        });
        let (metrics, executor, engine) = (Metrics::new(), Executor::default(), Mutex::new(engine));
        Ok(Arc::new(Self {
            store,
            inbox,
            metrics,
            writer,
            clock,
            executor,
            poll_mark,
            follower: Mutex::new(follower),
            engine,
            view,
        }))
    }

    /// On an error, the old configuration stays in force.
    pub(super) fn reload(self: &Arc<Self>) -> anyhow::Result<()> {
        let old = self.view().config;
        let config = Config::load(&old.path)?;
        anyhow::ensure!(
            (
                &config.data_dir,
                config.listen,
                &config.probe,
                &config.store
            ) == (&old.data_dir, old.listen, &old.probe, &old.store),
            "data_dir, listen, [probe] and [store] change only with a restart"
        );
        let follower = &mut *locked(&self.follower);
        let next = follower.rewritten(config);
        self.take_up(next.config(), |name| follower.is_named_like(name, &next))?;
        *follower = next;
        Ok(())
    }

    /// Takes up the new places of services that are named by unit or container.
    pub(super) fn follow(self: &Arc<Self>) -> anyhow::Result<()> {
        let follower = &mut *locked(&self.follower);
        if !follower.look() {
            return Ok(());
        }
        let (old, config) = (self.view().config, follower.config());
        let mut pairs = old.services.iter().zip(&config.services);
        if pairs.any(|(old, new)| old.url_of("/") != new.url_of("/")) {
            return self.take_up(config, |_| true);
        }
        // The polls go on, so that a container in a crash loop can't interrupt the others'.
        let engine = &mut *locked(&self.engine);
        engine.probe.retarget(&config)?;
        engine.config = Arc::new(config);
        Ok(())
    }

    /// A service that `is_same` keeps its baseline and its outage.
    fn take_up(
        self: &Arc<Self>,
        config: Config,
        is_same: impl Fn(&str) -> bool,
    ) -> anyhow::Result<()> {
        let old = self.view().config;
        let mut wiring = Wiring::start(
            &config,
            &self.poll_mark,
            &self.store,
            &self.writer,
            &self.inbox,
        )?;
        let engine = &mut *locked(&self.engine);
        engine.probe.retarget(&config)?;
        for service in &old.services {
            // A poll that is gone could never prove well again.
            let keeps_polls = |new: &Service| {
                service
                    .polled_paths()
                    .all(|path| new.polled_paths().any(|kept| kept == path))
            };
            if !is_same(&service.name) || !config.service(&service.name).is_some_and(keeps_polls) {
                engine.unwatch(&service.name, &self.clock);
            }
        }
        engine.ks = configure(&mut engine.monitor, &config, &engine.responder.memory);
        // A courier that is cut off in the middle of a delivery would repeat it.
        if config.notify == old.notify {
            std::mem::swap(&mut wiring.notifier, &mut engine.wiring.notifier);
        }
        (engine.config, engine.wiring) = (Arc::new(config), wiring);
        self.inbox
            .put(|received| (received.rules, received.warnings) = Default::default());
        engine.merger.forget_polls();
        engine.wiring.notifier.wake();
        engine.launch_owned(&self.clock);
        self.carry_out(engine);
        Ok(())
    }
}

impl Engine {
    fn unwatch(&mut self, service: &str, clock: &Clock) {
        self.monitor.remove(service);
        self.listeners.forget(service);
        let (responder, scene) = self.parts(clock);
        responder.unwatch(service, scene);
    }

    /// One that has an incident is left to it.
    fn launch_owned(&mut self, clock: &Clock) {
        let config = self.config.clone();
        for service in config.services.iter().filter(|service| service.is_owned()) {
            let process = Owned {
                config: &config,
                service,
            };
            if process.is_running()
                || self
                    .responder
                    .open_incidents()
                    .any(|incident| incident.root_cause == service.name)
            {
                continue;
            }
            match process.start() {
                Ok(()) => self.responder.launched(&service.name, clock.now()),
                Err(error) => tracing::error!(service = service.name, "{error:#}"),
            }
        }
    }
}

pub(super) fn tuned_settings(config: &Config, service: &Service, memory: &Memory) -> Settings {
    let mut settings = config.settings_of(service);
    if config.learning.enabled {
        settings.k = tuning::k(settings.k, &service.name, memory);
    }
    settings
}

/// Returns each service's `k`.
fn configure(monitor: &mut Monitor, config: &Config, memory: &Memory) -> BTreeMap<String, f64> {
    let mut ks = BTreeMap::new();
    for service in &config.services {
        let settings = tuned_settings(config, service, memory);
        ks.insert(service.name.clone(), settings.k);
        monitor.configure(&service.name, settings);
        for callee in service.depends_on.iter().chain(service.upstreams()) {
            monitor.declare_call(&service.name, callee);
        }
    }
    ks
}
