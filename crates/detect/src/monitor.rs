//! Takes ticks, and says when an outage begins and ends and whose fault it is.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use sre_model::constants::{FORGET_TICKS, MAX_NODES};
use sre_model::{
    Call, Condition, Evaluation, Figures, Findings, Health, Outage, OutageId, Role, Sample, Signal,
    Tick, Trigger,
};

use crate::clock::TickClock;
use crate::graph::Graph;
use crate::host::Machine;
use crate::outages::{Outages, Transition};
use crate::settings::Settings;
use crate::signals::{Period, Surroundings, Watch};
use crate::system::System;

/// What one tick led to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    pub events: Vec<Transition>,
    pub evaluations: Vec<Evaluation>,
}

#[derive(Debug, Default)]
pub struct Monitor {
    services: BTreeMap<String, Watch>,
    graph: Graph,
    machine: Machine,
    outages: Outages,
    clock: TickClock,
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

    /// From now on they expire like any other, unless they are declared again.
    pub fn forget_declared_calls(&mut self) {
        self.graph.forget_declared();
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

    /// Restores each route's share of the requests that were served well, after the baselines.
    pub fn seed_routes(&mut self, service: &str, shares: &[(String, f64)]) {
        self.watch(service).goodput.seed_routes(shares);
    }

    /// Restores the slow baseline from stored hours, oldest first.
    pub fn seed_hours(&mut self, service: &str, hours: &[Period]) {
        self.watch(service).decay.seed(hours);
    }

    /// Its polls have passed, before this monitor began.
    pub fn seed_polls(&mut self, service: &str) {
        self.watch(service).polls.track.was_well = true;
    }

    /// Restores an outage. It ends only when the signals of its triggers prove well.
    pub fn resume(&mut self, triggers: &[Trigger], root_cause: &str) -> OutageId {
        let now = self.clock.now;
        let id = self.outages.resume(triggers, root_cause, now);
        for trigger in triggers {
            let service = self.services.entry(trigger.service.clone()).or_default();
            service.resume(trigger, id, now);
        }
        id
    }

    pub fn observe(&mut self, tick: &Tick) -> Observation {
        let step = self.clock.advance(tick.at);
        let now = step.now;
        self.machine.observe(tick.host, now);
        let inbound = self.admit(tick);
        let accept_after = |name: &str| Some(self.services.get(name)?.settings.accept_after);
        let frozen = (self.outages).frozen(|name| accept_after(name).unwrap_or_default(), now);
        let below_outage = self
            .graph
            .reach(frozen.iter().map(String::as_str), |_| true);
        let cut_off = self.cut_off(tick);
        let (mut evaluations, nothing) = (Vec::new(), Sample::default());
        for (name, watch) in &mut self.services {
            let own = tick.services.get(name).unwrap_or(&nothing);
            let sample = match inbound.get(name.as_str()) {
                // Callers whose calls are not read could show its fault, and never its recovery.
                Some(calls)
                    if !(own.is_active() || own.unread && calls.iter().all(|it| it.unread)) =>
                {
                    Cow::Owned(as_callers_saw(own, calls))
                }
                _ => Cow::Borrowed(own),
            };
            let around = Surroundings {
                step,
                in_outage: frozen.contains(name),
                below_outage: below_outage.contains(name.as_str()),
                cut_off: cut_off.contains(name),
                last_oom_kill: self.machine.last_oom_kill,
            };
            let flags = self.flags.remove(name).unwrap_or_default();
            let scored = watch.observe(name, &sample, flags, around);
            if watch.watched {
                evaluations.extend(scored);
            }
        }
        for (name, sample) in &tick.services {
            let is_hurt = self.services.get(name).is_some_and(|it| it.is_hurt(now));
            let is_known = |callee: &str| self.services.contains_key(callee);
            self.graph.observe((name, sample), is_hurt, is_known, now);
        }

        let mut events = Vec::new();
        if (self.services.values()).any(|watch| watch.last_failure == Some(now)) {
            let around = (&self.graph, &self.machine);
            let system = System::new(&self.services, around, self.outages.members(), now);
            events = self.outages.assign(&system);
        }
        events.extend(self.outages.close(&mut self.services, now));
        self.forget_idle_callees();
        Observation {
            events,
            evaluations,
        }
    }

    /// Notes the tick's services and callees, and returns the calls by callee.
    fn admit<'a>(&mut self, tick: &'a Tick) -> BTreeMap<&'a str, Vec<&'a Call>> {
        let mut inbound: BTreeMap<&str, Vec<&Call>> = BTreeMap::new();
        for (caller, sample) in &tick.services {
            self.watch(caller);
            for (callee, call) in &sample.calls {
                if self.services.contains_key(callee) || self.services.len() < MAX_NODES {
                    self.services.entry(callee.clone()).or_default();
                    inbound.entry(callee).or_default().push(call);
                }
            }
        }
        inbound
    }

    /// The services that a caller's silence or trouble may leave without traffic.
    fn cut_off(&self, tick: &Tick) -> BTreeSet<String> {
        let callers = self.services.iter().filter(|(name, watch)| {
            watch.is_hurt(self.clock.now)
                || !tick.services.get(*name).is_some_and(Sample::is_active)
        });
        let callees = callers.flat_map(|(name, _)| self.graph.all_callees(name));
        callees.map(str::to_owned).collect()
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

    fn watch(&mut self, name: &str) -> &mut Watch {
        let service = self.services.entry(name.to_owned()).or_default();
        service.watched = true;
        service
    }

    fn system(&self) -> System<'_> {
        let around = (&self.graph, &self.machine);
        System::new(
            &self.services,
            around,
            self.outages.members(),
            self.clock.now,
        )
    }

    pub fn health(&self, service: &str) -> Health {
        (self.services.get(service)).map_or(Health::Unknown, |it| it.health(self.clock.now))
    }

    /// Whether any of its signals is unusual, however briefly.
    pub fn is_in_doubt(&self, service: &str) -> bool {
        (self.services.get(service)).is_some_and(|watch| {
            watch.is_hurt(self.clock.now)
                || watch.supply.track.since.is_some()
                || watch.served.whole_tracks().any(|it| it.since.is_some())
        })
    }

    /// An open outage, ranked afresh from the latest ticks.
    pub fn outage(&self, id: OutageId) -> Option<Outage> {
        self.outages.culprit(id)?;
        self.outages.describe(id, &self.system())
    }

    /// The first suspect of an open outage, without the cost of ranking the rest.
    pub fn culprit(&self, id: OutageId) -> Option<&str> {
        self.outages.culprit(id)
    }

    /// The usual p95. None while warming up.
    pub fn usual_latency(&self, service: &str) -> Option<f64> {
        let watch = self.services.get(service)?;
        Some(watch.served.whole.latency.level(&watch.settings)?.median)
    }

    /// All that policy needs to know of the tick that was last observed, given what it led to.
    pub fn findings(&self, tick: &Tick, events: &[Transition]) -> Findings {
        let (now, nothing) = (self.clock.now, Sample::default());
        let conditions = self.services.iter().map(|(name, watch)| {
            let sample = tick.services.get(name).unwrap_or(&nothing);
            let first_sign = watch.onset.filter(|_| watch.is_hurt(now));
            let condition = Condition {
                health: watch.health(now),
                up: sample.up,
                intent: sample.intent,
                is_planned: watch.is_planned(now),
                harmed: watch.was_harmed_at(now),
                hurt_for: first_sign.map(|onset| now.since(onset)),
                lost: watch.goodput.lost(),
                served: watch.goodput.served() * f64::from(!watch.has_uncounted_harm()),
                holds_data: watch.vitals.role.holds_data(),
                requests: sample.figures.requests.unwrap_or(0.0),
                errors: sample.figures.errors(),
                abandoned: sample.abandoned,
                shed: sample.shed,
                downtime: watch.closure.latest,
                slow: first_sign.map_or(0.0, |_| watch.served.count_slow(sample, &watch.settings)),
                usual_rate: (watch.arrivals.gauge.level(&watch.settings)).map(|level| level.median),
                calls: self.graph.all_callees(name).map(str::to_owned).collect(),
                shortage: watch.supply.shortage.clone(),
            };
            (name.clone(), condition)
        });
        let accepted = events.iter().filter_map(|event| match event {
            Transition::LevelAccepted { outage, triggers } => Some((*outage, triggers.clone())),
            _ => None,
        });
        let idle = events.iter().filter_map(|event| match event {
            Transition::Idle(outage) => Some(*outage),
            _ => None,
        });
        Findings {
            idle: idle.collect(),
            outages: match self.outages.members().next() {
                Some(_) => self.outages.describe_all(&self.system()),
                None => Vec::new(),
            },
            accepted: accepted.collect(),
            services: conditions.collect(),
            fleet: Default::default(),
        }
    }
}

/// A dead service and an outside one see no requests, so their callers speak for them.
fn as_callers_saw(own: &Sample, calls: &[&Call]) -> Sample {
    let waits = calls.iter().filter_map(|call| call.oldest_wait_ms);
    Sample {
        figures: Figures::pooled(calls.iter().map(|call| &call.figures)),
        waiting: Some(calls.iter().map(|call| call.waiting).sum()),
        oldest_wait_ms: waits.reduce(f64::max),
        role: if calls.iter().all(|call| call.is_lookup) {
            Role::NameServer
        } else {
            own.role
        },
        ..own.clone()
    }
}
