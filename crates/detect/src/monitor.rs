//! Takes ticks, and says when an outage begins and ends and whose fault it is.

use std::borrow::Cow;
use std::collections::BTreeMap;

use sre_model::{Call, Figures, Health, Outage, OutageId, Sample, Signal, Tick, Trigger};

use crate::clock::Clock;
use crate::detect::Service;
use crate::graph::Graph;
use crate::host::Machine;
use crate::outages::Outages;
use crate::scene::Scene;
use crate::{Observation, Settings};

/// Past this many services and outside callees together, further outside callees are ignored.
const MAX_NODES: usize = 2000;
/// An outside callee that nobody has called for this many ticks is forgotten.
const FORGET_TICKS: u64 = 3600;

#[derive(Debug, Default)]
pub struct Monitor {
    services: BTreeMap<String, Service>,
    graph: Graph,
    machine: Machine,
    outages: Outages,
    clock: Clock,
    flags: BTreeMap<String, Vec<Trigger>>,
}

impl Monitor {
    /// Keeps whatever has been learned. A service that is never configured gets the defaults.
    pub fn configure(&mut self, service: &str, settings: Settings) {
        self.watch(service).settings = settings;
    }

    /// An outage that only this service kept open ends in the next tick.
    pub fn remove(&mut self, service: &str) {
        self.services.remove(service);
        self.flags.remove(service);
        self.graph.remove(service);
    }

    pub fn declare_call(&mut self, caller: &str, callee: &str) {
        self.graph.add(caller, callee);
    }

    /// A user's rule fired. It is a bad evaluation in the next tick, and a tick without it is a good one.
    pub fn flag(&mut self, trigger: Trigger) {
        self.watch(&trigger.service);
        let flags = self.flags.entry(trigger.service.clone()).or_default();
        flags.push(trigger);
    }

    /// Restores a baseline from stored values, oldest first.
    pub fn seed(&mut self, service: &str, signal: Signal, learned_values: &[f64]) {
        self.watch(service).seed(signal, learned_values);
    }

    /// Restores an outage. It ends only when the signals of its triggers prove well.
    pub fn resume(&mut self, triggers: &[Trigger], root_cause: &str) -> OutageId {
        let now = self.clock.now;
        for trigger in triggers {
            let service = self.services.entry(trigger.service.clone()).or_default();
            service.resume(trigger, now);
        }
        self.outages.resume(triggers, root_cause, now)
    }

    pub fn observe(&mut self, tick: &Tick) -> Observation {
        let step = self.clock.advance(tick.at);
        let now = step.now;
        let inbound = self.learn_calls(tick);
        let mut evaluations = Vec::new();
        let nothing = Sample::default();
        for (name, service) in &mut self.services {
            let own = tick.services.get(name).unwrap_or(&nothing);
            let sample = match inbound.get(name.as_str()) {
                Some(calls) if !own.is_active() => Cow::Owned(as_callers_saw(own, calls)),
                _ => Cow::Borrowed(own),
            };
            let flags = self.flags.remove(name).unwrap_or_default();
            let frozen = (self.outages).freezes(name, service.settings.accept_after, now);
            let scored = service.observe(name, &sample, flags, frozen, step);
            if service.watched {
                evaluations.extend(scored);
            }
        }
        self.machine.observe(tick.host, self.outages.is_empty());

        let mut events = self.outages.assign(Scene {
            services: &self.services,
            graph: &self.graph,
            machine: &self.machine,
            now,
        });
        events.extend(self.outages.close(&mut self.services, now));
        self.forget_idle_callees();
        Observation {
            events,
            evaluations,
        }
    }

    /// Notes the tick's services and edges, and returns the calls by callee.
    fn learn_calls<'a>(&mut self, tick: &'a Tick) -> BTreeMap<&'a str, Vec<&'a Call>> {
        let mut inbound: BTreeMap<&str, Vec<&Call>> = BTreeMap::new();
        for (caller, sample) in &tick.services {
            self.watch(caller);
            for (callee, call) in &sample.calls {
                if self.services.contains_key(callee) || self.services.len() < MAX_NODES {
                    self.services.entry(callee.clone()).or_default();
                    self.graph.add(caller, callee);
                    inbound.entry(callee).or_default().push(call);
                }
            }
        }
        inbound
    }

    fn forget_idle_callees(&mut self) {
        let now = self.clock.now;
        self.services.retain(|name, service| {
            let idle = (service.last_heard).is_some_and(|at| now.ticks_since(at) > FORGET_TICKS);
            let forget = idle && !service.watched;
            if forget {
                self.graph.remove(name);
            }
            !forget
        });
    }

    fn watch(&mut self, name: &str) -> &mut Service {
        let service = self.services.entry(name.to_owned()).or_default();
        service.watched = true;
        service
    }

    pub fn health(&self, service: &str) -> Health {
        (self.services.get(service)).map_or(Health::Unknown, |it| it.health(self.clock.now))
    }

    /// The declared and the discovered callees, by name.
    pub fn calls(&self, service: &str) -> Vec<String> {
        self.graph.callees(service).map(str::to_owned).collect()
    }

    /// An open outage, ranked afresh from the latest ticks.
    pub fn outage(&self, id: OutageId) -> Option<Outage> {
        let scene = Scene {
            services: &self.services,
            graph: &self.graph,
            machine: &self.machine,
            now: self.clock.now,
        };
        self.outages.describe(id, scene)
    }

    /// The first suspect of an open outage, without the cost of ranking the rest.
    pub fn culprit(&self, id: OutageId) -> Option<&str> {
        self.outages.culprit(id)
    }

    /// None while warming up, and for signals that have no baseline.
    pub fn baseline(&self, service: &str, signal: Signal) -> Option<f64> {
        self.services.get(service)?.baseline(signal)
    }
}

/// A dead service and an outside one see no requests, so their callers speak for them.
fn as_callers_saw(own: &Sample, calls: &[&Call]) -> Sample {
    let waits = calls.iter().filter_map(|call| call.oldest_wait_ms);
    Sample {
        figures: Figures::pooled(calls.iter().map(|call| &call.figures)),
        waiting: Some(calls.iter().map(|call| call.waiting).sum()),
        oldest_wait_ms: waits.reduce(f64::max),
        ..own.clone()
    }
}
