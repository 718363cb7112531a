//! The loop: a tick each second, and messages in between.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use sre_control::{Effect, Input, Refused};
use sre_model::{Findings, Incident};
use sre_store::{Second, Store, Writer, random_token};
use tokio::sync::watch;

use super::decider::Decider;
use super::dispatch::Dispatch;
use super::handle::{Daemon, Message, Shared, View};
use super::steering::DesiredSteering;
use super::tasks::Tasks;
use super::{ending, view};
use crate::config::Config;
use crate::fleet::{Fleet, FleetMember};
use crate::inventory::{Inventory, Surveyed, Surveyor};
use crate::remedies::{Executor, means};
use crate::reports::metrics::Metrics;
use crate::reports::status::Overview;
use crate::runtimes::owned::Owned;
use crate::sources::logs::{LogInterest, Logs};
use crate::sources::{Handling, Inbox, REMEMBERED_IDS, Sampler};
use crate::support::clock::{Clock, until_millisecond};

struct Engine {
    shared: Shared,
    poll_mark: String,
    surveyor: Surveyor,
    inventory: Arc<Inventory>,
    sampler: Sampler,
    member: Option<FleetMember>,
    decider: Decider,
    tasks: Tasks,
    executor: Arc<Executor>,
    steering: DesiredSteering,
    closed: Arc<BTreeMap<u64, Incident>>,
    incidents_version: u64,
}

/// Builds the daemon from its configuration and its record, and starts its loop.
pub fn start(config: Config, store: Arc<Store>) -> anyhow::Result<Arc<Daemon>> {
    let (messages, received) = mpsc::channel();
    let shared = Shared {
        writer: Writer::start(&store)?,
        store,
        inbox: Arc::<Inbox>::default(),
        logs: Logs::start(&config.data_dir)?,
        fleet: config
            .fleet
            .as_ref()
            .map(|settings| Fleet::join(settings, &config)),
        metrics: Arc::new(Metrics::new()),
        clock: Clock::start(),
        messages,
    };
    let mut engine = Engine::new(config, shared.clone())?;
    let view = watch::Sender::new(engine.view());
    let (views, runtime) = (view.clone(), tokio::runtime::Handle::current());
    std::thread::Builder::new()
        .name("engine".into())
        .spawn(move || {
            let _tasks = runtime.enter();
            engine.run(&received, &views);
        })?;
    Ok(Arc::new(Daemon { shared, view }))
}

impl Engine {
    fn new(config: Config, shared: Shared) -> anyhow::Result<Self> {
        let (surveyor, inventory) = Surveyor::start(config);
        let (inventory, poll_mark, now) =
            (Arc::new(inventory), random_token()?, shared.clock.now());
        let sampler = Sampler::start(&inventory, &poll_mark)?;
        for (service, id) in shared.store.ingested_ids(REMEMBERED_IDS)? {
            shared.inbox.remember(&service, &id);
        }
        let decider = Decider::restore(&inventory, &shared.store, now)?;
        let mut engine = Self {
            tasks: Tasks::start(&inventory, &poll_mark, &shared)?,
            closed: Arc::new(decider.control.closed_incidents().clone()),
            executor: Arc::default(),
            steering: DesiredSteering::start(&shared),
            member: shared.fleet.clone().map(FleetMember::new),
            // Differs from run to run, so that a dashboard that reconnects reloads.
            incidents_version: now.wall.as_millisecond().unsigned_abs(),
            shared,
            poll_mark,
            surveyor,
            inventory,
            sampler,
            decider,
        };
        for order in ending::adopt(&engine.shared, &engine.inventory.config.data_dir) {
            engine.step(Input::StillRunning(order)).ok();
        }
        if engine.shared.store.lost_actions() {
            engine.step(Input::Distrust).ok();
        }
        for name in engine.decider.removed(&engine.inventory) {
            engine.unwatch(name);
        }
        engine.launch_owned();
        engine.tasks.notifier.outbox.wake();
        engine.sampler.tick.at = engine.shared.clock.uptime();
        Ok(engine)
    }

    /// Ticks fall on the wall clock's whole seconds, and no number of messages puts one off.
    fn run(&mut self, messages: &mpsc::Receiver<Message>, views: &watch::Sender<View>) {
        let next_tick = || Instant::now() + until_millisecond(5);
        let mut due = next_tick();
        loop {
            let wait = due.checked_duration_since(Instant::now());
            let message = wait.and_then(|wait| messages.recv_timeout(wait).ok());
            if let Some(Message::Stop(stopped)) = message {
                self.store_remainder();
                stopped.send(()).ok();
                return;
            }
            let is_tick = message.is_none();
            let turn = catch_unwind(AssertUnwindSafe(|| self.turn(message, views)));
            if is_tick {
                due = next_tick();
            }
            match turn {
                Ok(()) if is_tick => drop(sd_notify::notify(
                    false,
                    &[sd_notify::NotifyState::Watchdog],
                )),
                Ok(()) => {}
                Err(_) => tracing::error!("a turn of the loop failed"),
            }
        }
    }

    fn turn(&mut self, message: Option<Message>, views: &watch::Sender<View>) {
        let mut asker = None;
        match message {
            None => self.tick(),
            Some(Message::Input(input)) => drop(self.step(input)),
            Some(Message::Ended(order, result, taken)) => {
                self.step(Input::Ended(order, result)).ok();
                taken.send(()).ok();
            }
            Some(Message::Command(command, reply)) => {
                asker = Some((self.step(Input::Command(command)), reply))
            }
            Some(Message::ModelCalled(task, error)) => {
                self.shared.metrics.model_called(task, error.is_none());
                if let Some((_, status)) = &mut self.tasks.model {
                    (status.calls, status.error) = (status.calls + 1, error);
                }
            }
            Some(Message::Holders(service, reply)) => {
                drop(reply.send(self.sampler.holders(&service)))
            }
            Some(Message::Reload) => {
                self.surveyor.wants_reload = true;
                self.survey();
            }
            Some(Message::Stop(_)) => {}
        }
        let next = self.view();
        self.tasks.review_burns(&self.shared, &next);
        views.send_modify(|view| {
            *view = View {
                stopping: view.stopping,
                ..next.clone()
            }
        });
        if let Some((result, reply)) = asker {
            reply.send(result.map(|()| next)).ok();
        }
    }

    fn step(&mut self, input: Input) -> Result<(), Refused> {
        let now = self.shared.clock.now();
        let effects = self.decider.control.step(input, now)?;
        let any = |test: fn(&Effect) -> bool| effects.iter().any(test);
        self.incidents_version += u64::from(any(|it| matches!(it, Effect::Save(_))));
        if any(|it| matches!(it, Effect::Save(incident) if incident.closed_at.is_some())) {
            self.closed = Arc::new(self.decider.control.closed_incidents().clone());
        }
        if any(|it| matches!(it, Effect::Retuned(_))) {
            self.decider.configure(&self.inventory);
        }
        let dispatch = Dispatch {
            shared: &self.shared,
            tasks: &self.tasks,
            executor: &self.executor,
            inventory: &self.inventory,
            sampler: &self.sampler,
            control: &self.decider.control,
        };
        dispatch.carry_out(effects, || self.overview());
        Ok(())
    }

    fn tick(&mut self) {
        self.survey();
        let Shared {
            clock,
            inbox,
            logs,
            metrics,
            writer,
            ..
        } = &self.shared;
        let Decider { monitor, control } = &mut self.decider;
        let (now, at) = (clock.now(), clock.uptime());
        let interval = at.saturating_sub(self.sampler.tick.at);
        let (mut traffic, received) = (self.sampler.probe.take(), inbox.take());
        let fleet = self
            .member
            .as_mut()
            .map(|it| it.listen(&mut traffic, &self.inventory))
            .unwrap_or_default();
        for former_name in self.member.iter().flat_map(|it| &it.newly_named) {
            monitor.remove(former_name);
        }
        traffic.merge_edges();
        metrics.count(&traffic, &self.inventory);
        let changes = self.sampler.sample(
            &self.inventory,
            (now, at),
            (&traffic, &received),
            (inbox, logs),
            |name| Handling {
                drained: control.is_drained(name),
                launching: control.is_launching(name, now),
                in_doubt: monitor.is_in_doubt(name),
            },
        );
        let tick = &self.sampler.tick;
        let flags = received.rules.into_values().flatten();
        (flags.filter(|it| tick.services.contains_key(&it.service)))
            .for_each(|it| monitor.flag(it));
        let observation = monitor.observe(tick);
        let findings = Findings {
            fleet,
            ..monitor.findings(tick, &observation.events)
        };
        let polls = received.polls.into_iter().map(|polled| polled.event);
        self.tasks.exporter.count(&traffic, tick, &self.inventory);
        let downtimes = findings
            .services
            .iter()
            .filter(|it| it.1.downtime != Default::default());
        writer.second(Second {
            downtimes: downtimes
                .map(|(name, it)| (name.clone(), it.downtime))
                .collect(),
            time: now.wall,
            seconds: interval.as_secs_f64(),
            traffic,
            tick: tick.clone(),
            events: polls.chain(received.ingested).collect(),
            evaluations: observation.evaluations,
            ks: (tick.services.keys().filter_map(|name| control.k(name))).collect(),
        });
        for input in changes
            .into_iter()
            .map(Input::Changed)
            .chain([Input::Tick(findings)])
        {
            self.step(input).ok();
        }
        let control = &self.decider.control;
        self.steering.set(control, &self.inventory);
        self.shared
            .logs
            .keep_for(control.open_incidents().map(LogInterest::from).collect());
        if let Some(member) = &self.member {
            member.announce(
                control.announcements(now),
                control.open_incidents(),
                &self.sampler.tick,
                &self.inventory,
            );
        }
    }

    /// Stores what has come since the last tick, and decides nothing.
    fn store_remainder(&mut self) {
        self.shared.writer.second(Second {
            time: self.shared.clock.now().wall,
            traffic: self.sampler.probe.take(),
            events: self.shared.inbox.take().ingested,
            ..Second::default()
        });
    }

    fn survey(&mut self) {
        match self.surveyor.look(&self.inventory, self.sampler.used()) {
            Surveyed::Same => {}
            Surveyed::Moved(inventory) => {
                if let Err(error) = self.follow(inventory) {
                    tracing::error!("cannot follow the services that came or moved: {error:#}");
                }
            }
            Surveyed::Reloaded(inventory) => match inventory.and_then(|it| self.take_up(it)) {
                Ok(()) => tracing::info!("the configuration is reloaded"),
                Err(error) => tracing::error!("the old configuration stays in force: {error:#}"),
            },
        }
        self.sampler.is_inventory_late = self.surveyor.is_late();
    }

    /// A service that is the same as before keeps its baseline and its outage.
    fn follow(&mut self, inventory: Inventory) -> anyhow::Result<()> {
        self.tasks.pollers.follow(&inventory)?;
        self.sampler.probe.retarget(&inventory);
        for service in self.inventory.clone().services() {
            if !inventory
                .service(&service.name)
                .is_some_and(|new| new.carries_on(service))
            {
                self.unwatch(service.name.clone());
            }
        }
        self.inventory = Arc::new(inventory);
        self.step(Input::Reconfigured(Box::new(self.inventory.rules(means))))
            .ok();
        self.decider.configure(&self.inventory);
        Ok(())
    }

    fn take_up(&mut self, inventory: Inventory) -> anyhow::Result<()> {
        let mut tasks = Tasks::start(&inventory, &self.poll_mark, &self.shared)?;
        let has_same_receivers = inventory.config.notify == self.inventory.config.notify;
        let has_same_export = inventory.config.otlp == self.inventory.config.otlp;
        self.follow(inventory)?;
        if has_same_export {
            std::mem::swap(&mut tasks.exporter, &mut self.tasks.exporter);
        }
        // A delivery that is cut off in the middle of a delivery would repeat it.
        if has_same_receivers {
            std::mem::swap(&mut tasks.notifier, &mut self.tasks.notifier);
        }
        self.tasks = tasks;
        (self.shared.inbox)
            .put(|received| (received.rules, received.warnings) = Default::default());
        self.sampler.merger.forget_polls();
        self.tasks.notifier.outbox.wake();
        self.launch_owned();
        Ok(())
    }

    fn unwatch(&mut self, service: String) {
        self.decider.monitor.remove(&service);
        self.sampler.forget(&service);
        self.step(Input::Unwatched(service)).ok();
    }

    /// One that has an incident is left to it.
    fn launch_owned(&mut self) {
        let inventory = &self.inventory.clone();
        for service in inventory.services().iter().filter(|it| it.is_owned()) {
            let process = Owned {
                config: &inventory.config,
                service,
            };
            if process.is_running()
                || (self.decider.control.open_incidents()).any(|it| it.root_cause == service.name)
            {
                continue;
            }
            match process.start() {
                Ok(()) => drop(self.step(Input::Launched(service.name.clone()))),
                Err(error) => tracing::error!(service = service.name, "{error:#}"),
            }
        }
    }

    fn overview(&self) -> Overview {
        let (now, control, sampler) = (
            self.shared.clock.now(),
            &self.decider.control,
            &self.sampler,
        );
        Overview {
            time: now.wall,
            mode: self.inventory.config.mode,
            paused: control.is_paused(),
            only_proposes: control.only_proposes(),
            probe: sampler.probe.status().clone(),
            model: self.tasks.model.as_ref().map(|(_, status)| status.clone()),
            store_error: self.shared.writer.error(),
            store_damage: self.shared.store.damage(),
            failing_receivers: self.tasks.notifier.failing(),
            fleet: self.shared.fleet.as_ref().map(|it| it.status()),
            host: sampler.tick.host,
            services: view::services(&self.inventory, sampler, control, &self.shared, now),
            open_incidents: control.open_incidents().cloned().collect(),
            still_broken: control.given_up().collect(),
            offers: control.offers(now),
            incidents_version: self.incidents_version,
            silences: control.silences().to_vec(),
        }
    }

    fn view(&self) -> View {
        View {
            config: self.inventory.config.clone(),
            inventory: self.inventory.clone(),
            overview: Arc::new(self.overview()),
            closed: self.closed.clone(),
            model: self.tasks.model.as_ref().map(|(model, _)| model.clone()),
            ticked: self.sampler.tick.at,
            stopping: false,
        }
    }
}
