//! Everything that is known about one service.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use sre_model::{Evaluation, Health, POLL_ROUTE, Poll, Sample, Signal, Trigger};

use super::Context;
use super::arrivals::Arrivals;
use super::baseline::{Baseline, MIN_VALUES};
use super::gauge::{Gauge, Reading};
use super::requests::Requests;
use super::track::{RECENT_TICKS, Track, Verdict};
use crate::Settings;
use crate::clock::{Moment, Step};
use crate::rank::Case;
use crate::statistics::push_bounded;

/// Past this many, a new route replaces the one that has been idle longest.
const MAX_ROUTES: usize = 200;
/// How many calm samples the ranker compares with.
const CALM_SAMPLES: usize = 60;

#[derive(Debug)]
pub struct Service {
    pub settings: Settings,
    /// False for a callee that is known only from its callers' side.
    pub watched: bool,
    /// When the latest trouble began.
    pub onset: Option<Moment>,
    /// The latest bad evaluation while failing.
    pub last_failure: Option<Moment>,
    pub last_heard: Option<Moment>,
    whole: Requests,
    routes: BTreeMap<String, Requests>,
    waiting: Gauge,
    arrivals: Arrivals,
    poll: Track,
    rules: BTreeMap<Option<String>, Track>,
    last_poll: Option<Poll>,
    recent: VecDeque<(Moment, Sample)>,
    calm: VecDeque<Sample>,
    calm_ticks: usize,
}

impl Default for Service {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            watched: false,
            onset: None,
            last_failure: None,
            last_heard: None,
            whole: Requests::default(),
            routes: BTreeMap::new(),
            waiting: Gauge::new(Signal::Waiting),
            arrivals: Arrivals::default(),
            poll: Track::default(),
            rules: BTreeMap::new(),
            last_poll: None,
            recent: VecDeque::new(),
            calm: VecDeque::new(),
            calm_ticks: 0,
        }
    }
}

impl Service {
    pub fn observe(
        &mut self,
        name: &str,
        sample: &Sample,
        flags: Vec<Trigger>,
        in_outage: bool,
        step: Step,
    ) -> Vec<Evaluation> {
        let now = step.now;
        let settings = self.settings.clone();
        let was_troubled = self.is_troubled(now);
        let mut context = Context {
            service: name,
            route: None,
            settings: &settings,
            step,
            frozen: in_outage || self.is_failing(),
        };

        let whole_was_failing = self.whole.is_failing() || self.waiting.track.failing;
        let mut evaluations = self.whole.observe(&sample.figures, context);
        evaluations.extend(self.observe_waiting(sample, context));
        self.observe_routes(sample, context);
        if whole_was_failing && !self.whole.is_failing() && !self.waiting.track.failing {
            self.clear_routes_with_the_whole();
        }
        self.observe_poll(sample.poll, context);
        self.observe_rules(flags, step);

        let bad = self.was_bad_at(now);
        if bad && !was_troubled {
            self.onset = Some(now);
        }
        if bad && self.is_failing() {
            self.last_failure = Some(now);
        }
        context.frozen |= bad;
        evaluations.extend(self.arrivals.observe(sample, context));
        self.arrivals.follow_surge(self.is_troubled(now), &settings);
        self.remember(sample, context);
        evaluations
    }

    fn observe_waiting(&mut self, sample: &Sample, context: Context) -> Option<Evaluation> {
        // A source that stops counting the queue still proves recovery by answering.
        let answered = sample.figures.weight();
        let waiting = (sample.waiting).or(self.waiting.track.failing.then_some(0))?;
        let reading = Reading {
            value: f64::from(waiting),
            requests: answered,
            span: context.step.interval,
            fading: false,
        };
        let oldest_ms = sample.oldest_wait_ms.unwrap_or(0.0);
        let usual_ms = self.whole.latency.level(context).map(|level| level.median);
        (waiting > 0 || answered > 0.0 || self.waiting.track.suspected)
            .then(|| self.waiting.waiting(reading, oldest_ms, usual_ms, context))
    }

    fn observe_routes(&mut self, sample: &Sample, context: Context) {
        for (route, figures) in &sample.routes {
            if !self.routes.contains_key(route) && self.routes.len() >= MAX_ROUTES {
                let idlest = (self.routes.iter())
                    .filter(|(_, requests)| !requests.is_failing())
                    .min_by_key(|(_, requests)| requests.last_request)
                    .filter(|(_, requests)| requests.last_request < Some(context.step.now))
                    .map(|(route, _)| route.clone());
                let Some(idlest) = idlest else { continue };
                self.routes.remove(&idlest);
            }
            let context = Context {
                route: Some(route),
                ..context
            };
            let requests = self.routes.entry(route.clone()).or_default();
            requests.observe(figures, context);
        }
    }

    /// A route that failed only along with the whole service recovers with it. Otherwise a rare
    /// route, or one that a drained replica no longer gets, would hold the outage open.
    fn clear_routes_with_the_whole(&mut self) {
        let whole = self.whole.gauges().into_iter().chain([&self.waiting]);
        let last_bad = whole.filter_map(|gauge| gauge.track.bad_at()).max();
        for route in self.routes.values_mut() {
            if (route.gauges().iter()).all(|gauge| gauge.track.bad_at() <= last_bad) {
                route.clear();
            }
        }
    }

    fn observe_poll(&mut self, poll: Option<Poll>, context: Context) {
        let Some(poll) = poll else {
            if context.step.after_pause {
                self.poll.record(Verdict::Doubtful, context.step);
            }
            return;
        };
        let settings = context.settings;
        let bad = |signal: Signal, route: Option<&str>| {
            Verdict::Bad(Context { route, ..context }.trigger(signal, 1.0, 0.0))
        };
        let verdict = match poll {
            Poll::Degraded if settings.on_degraded => bad(Signal::Degraded, None),
            Poll::Failed if settings.on_unreachable => bad(Signal::Errors, Some(POLL_ROUTE)),
            Poll::TimedOut | Poll::Unreachable if settings.on_unreachable => {
                bad(Signal::Unreachable, None)
            }
            _ => Verdict::Good,
        };
        if matches!(verdict, Verdict::Bad(_)) {
            self.last_poll = Some(poll);
        }
        self.poll.record(verdict, context.step);
    }

    fn observe_rules(&mut self, flags: Vec<Trigger>, step: Step) {
        let mut fired: BTreeMap<Option<String>, Trigger> = (flags.into_iter())
            .map(|trigger| (trigger.route.clone(), trigger))
            .collect();
        for rule in fired.keys() {
            self.rules.entry(rule.clone()).or_default();
        }
        self.rules.retain(|rule, track| {
            track.record(fired.remove(rule).map_or(Verdict::Good, Verdict::Bad), step);
            track.failing || track.suspected
        });
    }

    fn remember(&mut self, sample: &Sample, context: Context) {
        let active = sample.is_active() || !sample.calls.is_empty();
        if active || sample.poll.is_some() {
            self.last_heard = Some(context.step.now);
            self.calm_ticks += usize::from(!context.frozen);
        }
        if !active {
            return;
        }
        let kept = Sample {
            routes: BTreeMap::new(),
            calls: sample.calls.clone(),
            readings: BTreeMap::new(),
            ..*sample
        };
        if !context.frozen {
            push_bounded(&mut self.calm, kept.clone(), CALM_SAMPLES);
        }
        let entry = (context.step.now, kept);
        push_bounded(&mut self.recent, entry, RECENT_TICKS as usize);
    }

    fn tracks(&self) -> impl Iterator<Item = &Track> {
        let scopes = [&self.whole].into_iter().chain(self.routes.values());
        let gauges = scopes.flat_map(Requests::gauges).chain([&self.waiting]);
        (gauges.map(|gauge| &gauge.track))
            .chain([&self.poll])
            .chain(self.rules.values())
    }

    pub fn is_failing(&self) -> bool {
        self.tracks().any(|track| track.failing)
    }

    /// Failing, with no sign of getting better.
    pub fn is_unwell(&self) -> bool {
        self.tracks().any(Track::is_unwell)
    }

    pub fn was_bad_at(&self, moment: Moment) -> bool {
        self.tracks().any(|track| track.bad_at() == Some(moment))
    }

    pub fn was_idle_at(&self, moment: Moment) -> bool {
        self.recent.iter().all(|(at, _)| *at != moment)
    }

    /// Failing, or bad in one of the last two ticks.
    pub fn is_troubled(&self, now: Moment) -> bool {
        self.tracks()
            .any(|track| track.failing || track.bad_at().is_some_and(|at| now.ticks_since(at) < 2))
    }

    /// Whether it has ever been seen healthy.
    pub fn is_known_well(&self) -> bool {
        self.calm_ticks >= MIN_VALUES
    }

    pub fn surges(&self) -> bool {
        self.arrivals.surge(&self.settings).is_some()
    }

    pub fn is_swamped(&self) -> bool {
        self.arrivals.swamped
    }

    pub fn is_busier(&self) -> bool {
        self.arrivals.is_busier(&self.settings)
    }

    pub fn measures_calls(&self) -> bool {
        self.recent
            .iter()
            .any(|(_, sample)| !sample.calls.is_empty())
    }

    pub fn health(&self, now: Moment) -> Health {
        let fresh = |at: Option<Moment>| {
            at.is_some_and(|at| !now.is_past(at, self.settings.window, RECENT_TICKS))
        };
        if self.is_failing() {
            Health::Failing
        } else if (self.tracks()).any(|track| track.suspected && fresh(track.bad_at())) {
            Health::Suspected
        } else if fresh(self.last_heard) {
            Health::Healthy
        } else {
            Health::Unknown
        }
    }

    /// The latest trigger of each failing signal.
    pub fn triggers(&self) -> impl Iterator<Item = &Trigger> {
        let failing = self.tracks().filter(|track| track.failing);
        failing.filter_map(|track| track.trigger.as_ref().map(|(_, trigger)| trigger))
    }

    fn gauge_mut(&mut self, signal: Signal, route: Option<&str>) -> Option<&mut Gauge> {
        let requests = match route {
            Some(route) => self.routes.entry(route.to_owned()).or_default(),
            None => &mut self.whole,
        };
        match signal {
            Signal::Latency => Some(&mut requests.latency),
            Signal::Errors => Some(&mut requests.errors),
            Signal::Waiting => Some(&mut self.waiting),
            Signal::Surge => Some(&mut self.arrivals.gauge),
            _ => None,
        }
    }

    pub fn baseline(&self, signal: Signal) -> Option<f64> {
        let gauge = match signal {
            Signal::Latency => &self.whole.latency,
            Signal::Errors => &self.whole.errors,
            Signal::Waiting => &self.waiting,
            Signal::Surge => &self.arrivals.gauge,
            _ => return None,
        };
        Some(gauge.baseline.level(signal, &self.settings)?.median)
    }

    pub fn seed(&mut self, signal: Signal, values: &[f64]) {
        if let Some(gauge) = self.gauge_mut(signal, None) {
            gauge.baseline = Baseline::default();
            for &value in values {
                gauge.baseline.learn(value, Duration::from_secs(1));
            }
        }
    }

    pub fn resume(&mut self, trigger: &Trigger, now: Moment) {
        let track = if trigger.is_from_poll() {
            Some(&mut self.poll)
        } else if trigger.signal == Signal::Rule {
            Some(self.rules.entry(trigger.route.clone()).or_default())
        } else {
            (self.gauge_mut(trigger.signal, trigger.route.as_deref())).map(|gauge| &mut gauge.track)
        };
        if let Some(track) = track {
            track.fail(trigger.clone(), now);
        }
        self.onset = Some(now);
        self.last_failure = Some(now);
    }

    /// A fixed threshold is the user's word on what is never normal. A route that nobody asks for
    /// any more can't prove anything, and is let go.
    pub fn could_be_normal(&self, now: Moment) -> bool {
        let span = self.settings.accept_after;
        self.tracks().filter(|track| track.failing).all(|track| {
            let route = track
                .trigger
                .as_ref()
                .and_then(|(_, trigger)| self.routes.get(trigger.route.as_ref()?));
            let idle = route.is_some_and(|route| {
                now.is_past(route.last_request.unwrap_or_default(), span, RECENT_TICKS)
            });
            idle || track.is_new_level(span, now)
        })
    }

    /// Learns the failing signals afresh.
    pub fn accept_level(&mut self) {
        let scopes = [&mut self.whole].into_iter();
        let scopes = scopes.chain(self.routes.values_mut());
        let gauges = scopes.flat_map(Requests::gauges_mut);
        for gauge in gauges.chain([&mut self.waiting]) {
            if gauge.track.failing {
                gauge.baseline = Baseline::default();
            }
            gauge.clear();
        }
        self.calm.clear();
    }

    /// What the ranker is told.
    pub fn case(&self, now: Moment) -> Case {
        let alarms: Vec<Trigger> = (self.tracks().filter_map(|track| track.alarm(now)))
            .cloned()
            .collect();
        // With thin traffic, the samples that raised an alarm may be many ticks old.
        let recent: Vec<&Sample> = (self.recent.iter())
            .filter(|(at, _)| !alarms.is_empty() || now.ticks_since(*at) < RECENT_TICKS)
            .map(|(_, sample)| sample)
            .collect();
        let enough = self.calm.len() >= MIN_VALUES;
        let calm: Vec<&Sample> = self.calm.iter().filter(|_| enough).collect();
        Case {
            down: self.poll.alarm(now).is_some() && self.last_poll == Some(Poll::Unreachable),
            onset: (self.onset.filter(|_| !alarms.is_empty())).map(|onset| onset.tick),
            alarms,
            surge: self.arrivals.surge(&self.settings),
            known_well: self.is_known_well(),
            ..Case::compare(&calm, &recent)
        }
    }
}
