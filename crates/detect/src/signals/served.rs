//! Judges the requests of one service: as a whole, by route, and those that wait.

use std::collections::BTreeMap;
use std::time::Duration;

use sre_model::constants::{MAX_ROUTES, RECENT_TICKS, STRAGGLERS};
use sre_model::{Evaluation, Sample, Signal};

use super::Context;
use super::baseline::Baseline;
use super::gauge::{Gauge, Reading};
use super::requests::Requests;
use super::track::Track;
use crate::clock::TickTime;
use crate::settings::Settings;

#[derive(Debug)]
pub struct Served {
    pub whole: Requests,
    pub waiting: Gauge,
    /// The requests that were given up since its last answer, and when the first was.
    given_up: Option<(u64, TickTime)>,
    routes: BTreeMap<String, Requests>,
}

impl Default for Served {
    fn default() -> Self {
        Self {
            whole: Requests::default(),
            waiting: Gauge::new(Signal::Waiting),
            given_up: None,
            routes: BTreeMap::new(),
        }
    }
}

impl Served {
    /// Returns the evaluations of the service as a whole.
    pub fn observe(&mut self, sample: &Sample, context: Context) -> Vec<Evaluation> {
        let is_failing = |served: &Self| served.whole_tracks().any(|track| track.failing);
        let was_failing = is_failing(self);
        let mut evaluations = self.whole.observe(&sample.figures, context);
        evaluations.extend(self.observe_waiting(sample, context));
        self.observe_routes(sample, context);
        if was_failing && !is_failing(self) {
            self.clear_routes_with_the_whole(context.step.now);
        }
        evaluations
    }

    fn observe_waiting(&mut self, sample: &Sample, context: Context) -> Option<Evaluation> {
        let (settings, answered) = (context.settings, sample.figures.weight());
        // A source that stops counting the queue still proves recovery by answering.
        let waiting = f64::from((sample.waiting).or(self.waiting.track.failing.then_some(0))?);
        let (given_up, silent_ms) = self.count_given_up(sample, context.step.now);
        let waiting = waiting + given_up * f64::from(waiting > 0.0);
        if waiting == 0.0 && answered == 0.0 && !sample.unread && !self.waiting.track.suspected {
            return None;
        }
        let usual = self.waiting.level(settings);
        let many = usual.map_or(settings.least_effect(Signal::Waiting), |usual| {
            usual.line(settings)
        });
        let many = many.max(usual.map_or(0.0, |usual| usual.median) + STRAGGLERS * answered);
        let oldest_ms = sample.oldest_wait_ms.filter(|_| waiting >= many);
        let oldest_ms = oldest_ms.map_or(0.0, |it| it.max(silent_ms));
        let reading = Reading {
            value: waiting,
            requests: answered.max(sample.unread.into()),
            span: context.step.interval,
            breach: (oldest_ms > settings.max_p95_ms).then_some(many),
            fading: false,
        };
        let latency = self.whole.latency.level(settings);
        Some(self.waiting.judge(reading, context, |_| {
            let overdue = oldest_ms / (2.0 * (latency?.median + settings.stall_ms));
            (overdue >= 1.0).then_some(overdue)
        }))
    }

    /// Clients that give up and ask again never pile up, so while it answers nothing they stay in the
    /// pile. Returns how many they are, and for how many milliseconds that has gone on.
    fn count_given_up(&mut self, sample: &Sample, now: TickTime) -> (f64, f64) {
        // One that has never answered may not be meant to.
        let has_fallen_silent = self.whole.last_request.is_some_and(|at| at < now);
        let (count, since) = self.given_up.unwrap_or((0, now));
        let count = count.saturating_add(sample.abandoned);
        self.given_up = (has_fallen_silent && count > 0).then_some((count, since));
        (self.given_up).map_or((0.0, 0.0), |(count, since)| {
            (count as f64, now.since(since).as_secs_f64() * 1e3)
        })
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
    fn clear_routes_with_the_whole(&mut self, now: TickTime) {
        let last_bad = self
            .whole_tracks()
            .filter_map(Track::bad_at)
            .max()
            .unwrap_or_default();
        // Its batch fills later than the whole's, so what counts is when its requests last suffered.
        let suffers_on = |hurt: TickTime| 2 * now.ticks_since(hurt) < now.ticks_since(last_bad);
        for route in self.routes.values_mut() {
            if !route.last_hurt.is_some_and(suffers_on) {
                route.clear();
            }
        }
    }

    pub fn whole_tracks(&self) -> impl Iterator<Item = &Track> {
        let gauges = self.whole.gauges().into_iter().chain([&self.waiting]);
        gauges.map(|gauge| &gauge.track)
    }

    pub fn route_tracks(&self) -> impl Iterator<Item = &Track> {
        let gauges = self.routes.values().flat_map(Requests::gauges);
        gauges.map(|gauge| &gauge.track)
    }

    /// Above this, a request of the route, or of the service, is not served well.
    pub fn slow_ms(&self, route: Option<&str>, settings: &Settings) -> f64 {
        let level = (route.and_then(|route| self.routes.get(route)?.latency.level(settings)))
            .or_else(|| self.whole.latency.level(settings));
        level.map_or(settings.max_p95_ms, |level| {
            level.line(settings).min(settings.max_p95_ms)
        })
    }

    /// Each request is held to its own route's level, where routes are known.
    pub fn count_slow(&self, sample: &Sample, settings: &Settings) -> f64 {
        let routes = sample
            .routes
            .iter()
            .map(|(route, it)| (Some(route.as_str()), it));
        let whole = sample.routes.is_empty().then_some((None, &sample.figures));
        (routes.chain(whole))
            .map(|(route, figures)| figures.slower_than(self.slow_ms(route, settings)))
            .sum()
    }

    /// Forgets the trouble of the routes that nobody has asked for in this time. True if any had some.
    pub fn clear_idle_routes(&mut self, span: Duration, now: TickTime) -> bool {
        let is_idle = |it: &&mut Requests| {
            let heard = it
                .gauges()
                .map(|it| it.track.bad_at())
                .into_iter()
                .fold(it.last_request, Ord::max);
            it.is_failing() && now.is_past(heard.unwrap_or_default(), span, RECENT_TICKS)
        };
        self.routes
            .values_mut()
            .filter(is_idle)
            .map(Requests::clear)
            .count()
            > 0
    }

    /// Forgets the trouble and keeps the baselines.
    pub fn clear(&mut self) {
        self.routes.values_mut().for_each(Requests::clear);
        self.whole.clear();
        self.waiting.clear();
        self.given_up = None;
    }

    pub fn gauge_mut(&mut self, signal: Signal, route: Option<&str>) -> Option<&mut Gauge> {
        let requests = match route {
            Some(route) => self.routes.entry(route.to_owned()).or_default(),
            None => &mut self.whole,
        };
        match signal {
            Signal::Latency => Some(&mut requests.latency),
            Signal::Errors => Some(&mut requests.errors),
            Signal::Waiting => Some(&mut self.waiting),
            _ => None,
        }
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
    }
}
