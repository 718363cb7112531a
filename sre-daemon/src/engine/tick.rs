//! One turn of the loop.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use sre_capture::Traffic;

use sre_wire::Outcome;

use super::{Daemon, Engine};
use crate::locked;
use crate::sources::Received;
use sre_model::{Now, Poll, Sample, Tick};
use sre_store::Second;

impl Daemon {
    pub(super) fn tick(self: &Arc<Self>) {
        if let Err(error) = self.follow() {
            tracing::error!("cannot follow a service that moved: {error:#}");
        }
        let engine = &mut *locked(&self.engine);
        let (now, at) = (self.clock.now(), self.clock.uptime());
        let interval = at.saturating_sub(engine.tick.at);
        let (traffic, received) = (engine.probe.take(), self.inbox.take());
        self.metrics.count(&traffic, &engine.config);

        let started: Vec<_> = traffic
            .services
            .iter()
            .filter(|load| engine.listeners.update(load))
            .collect();
        let ledger = &engine.responder.standing.ledger;
        let mut services = engine.merger.samples(
            &engine.config,
            (now.wall, interval),
            &traffic,
            &received,
            |name| ledger.is_drained(name),
        );
        engine.adjust_polls(&mut services, now);
        engine.up = engine.answering(&services, &received);
        engine
            .last_up
            .extend(engine.up.iter().map(|name| (name.clone(), Instant::now())));
        engine.warn(&traffic, &received, now);
        engine.tick = Tick {
            at,
            services,
            host: engine.host.read(interval),
        };

        for trigger in received.rules.into_values().flatten() {
            if engine.tick.services.contains_key(&trigger.service) {
                engine.monitor.flag(trigger);
            }
        }
        let observation = engine.monitor.observe(&engine.tick);
        let (responder, scene) = engine.parts(&self.clock);
        started
            .iter()
            .for_each(|load| responder.started(&load.service, scene));
        responder.step(observation.events, scene);
        for route in &traffic.routes {
            let count_if = |applies: bool| if applies { route.duration.count() } else { 0 };
            responder.count_losses(
                &route.service,
                count_if(route.outcome == Outcome::Unanswered),
                count_if(route.status == 429),
            );
        }

        self.writer.second(Second {
            time: now.wall,
            seconds: interval.as_secs_f64(),
            traffic,
            tick: engine.tick.clone(),
            events: received
                .polls
                .into_iter()
                .map(|polled| polled.event)
                .chain(received.ingested)
                .collect(),
            evaluations: observation.evaluations,
            ks: engine.ks.values().copied().collect(),
        });
        self.carry_out(engine);
    }

    /// Stores what has come since the last tick, and decides nothing.
    pub(super) fn store_remainder(&self) {
        self.writer.second(Second {
            time: self.clock.now().wall,
            traffic: locked(&self.engine).probe.take(),
            events: self.inbox.take().ingested,
            ..Second::default()
        });
    }
}

impl Engine {
    /// A process that the daemon has only just launched is not down.
    fn is_launching(&self, service: &str, now: Now) -> bool {
        let history = self.responder.standing.ledger.services.get(service);
        let launch = history
            .filter(|history| history.starting)
            .and_then(|history| history.launch);
        launch.is_some_and(|at| now.since(at) < self.config.grace_of(service))
    }

    fn adjust_polls(&self, samples: &mut BTreeMap<String, Sample>, now: Now) {
        for service in &self.config.services {
            let Some(sample) = samples.get_mut(&service.name) else {
                continue;
            };
            if service.health.is_none() && service.checks.is_empty() {
                sample.poll = sample.poll.max(self.listeners.as_poll(&service.name));
            }
            if self.is_launching(&service.name, now) {
                sample.poll = sample.poll.filter(|&poll| poll == Poll::Healthy);
            }
        }
    }

    /// The services whose health URL passed in this tick or, lacking one, that answered a request well.
    fn answering(
        &self,
        samples: &BTreeMap<String, Sample>,
        received: &Received,
    ) -> BTreeSet<String> {
        let passed = received
            .polls
            .iter()
            .filter(|polled| !polled.is_check && polled.result == Poll::Healthy);
        let unpolled = self
            .config
            .services
            .iter()
            .filter(|service| service.health.is_none());
        let answered = unpolled.filter(|service| {
            samples
                .get(&service.name)
                .is_some_and(|sample| sample.figures.error_rate.is_some_and(|rate| rate < 1.0))
        });
        passed
            .map(|polled| &polled.event.service)
            .chain(answered.map(|service| &service.name))
            .cloned()
            .collect()
    }

    fn warn(&mut self, traffic: &Traffic, received: &Received, now: Now) {
        let deaf = traffic
            .services
            .iter()
            .map(|load| &load.service)
            .filter(|name| self.listeners.is_absent(name) && !self.is_launching(name, now));
        let deaf = deaf.map(|name| (name.clone(), "nothing listens on its address".to_owned()));
        let of_polls = received
            .warnings
            .iter()
            .map(|((name, _), warning)| (name.clone(), warning.clone()));
        let astray = (self.config.services.iter())
            .filter_map(|service| Some((service.name.clone(), service.trouble.clone()?)));
        let warnings: BTreeMap<_, _> = of_polls.chain(deaf).chain(astray).collect();
        for (service, warning) in &warnings {
            if self.warnings.get(service) != Some(warning) {
                tracing::warn!(service, "{warning}");
            }
        }
        self.warnings = warnings;
    }
}
