//! Everything that is known about one service.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use sre_model::constants::{CALM_SAMPLES, MIN_VALUES, RECENT_TICKS};
use sre_model::{Evaluation, Fact, Health, OutageId, Poll, Purpose, Sample, Signal, Trigger};

use super::Context;
use super::arrivals::Arrivals;
use super::baseline::Baseline;
use super::decay::Decay;
use super::downtime::Closure;
use super::gauge::Gauge;
use super::goodput::{Goodput, Load};
use super::lull::Lull;
use super::polls::Polls;
use super::readings::Readings;
use super::rejections::Rejections;
use super::served::Served;
use super::supply::Supply;
use super::track::Track;
use super::trend::Trend;
use super::vitals::Vitals;
use crate::clock::{Advance, TickTime};
use crate::settings::Settings;
use crate::statistics::push_bounded;

/// What the other services mean for this one in a tick.
#[derive(Clone, Copy)]
pub struct Surroundings {
    pub step: Advance,
    pub in_outage: bool,
    /// A service that calls it is in an outage, which may thin its traffic.
    pub below_outage: bool,
    /// A caller is idle or in trouble, and may send it nothing.
    pub cut_off: bool,
    pub last_oom_kill: Option<TickTime>,
}

#[derive(Debug, Default)]
pub struct Watch {
    pub settings: Settings,
    /// False for a callee that is known only from its callers' side.
    pub watched: bool,
    /// When the latest harm began.
    pub onset: Option<TickTime>,
    /// The restored outage that the harm belongs to, whose true onset is not known.
    pub resumed_in: Option<OutageId>,
    /// The latest bad evaluation while failing.
    pub last_failure: Option<TickTime>,
    pub last_heard: Option<TickTime>,
    /// When it last gave up waiting for requests to test a failing signal.
    pub went_idle: Option<TickTime>,
    /// When someone last had it stopped, or was starting it.
    pub last_planned: Option<TickTime>,
    pub served: Served,
    pub rejections: Rejections,
    pub arrivals: Arrivals,
    pub polls: Polls,
    pub goodput: Goodput,
    pub closure: Closure,
    pub vitals: Vitals,
    pub decay: Decay,
    pub supply: Supply,
    /// The latest active samples, and the latest calm ones.
    pub recent: VecDeque<(TickTime, Sample)>,
    pub calm: VecDeque<Sample>,
    latency_trend: Trend,
    error_trend: Trend,
    last_active: TickTime,
    lull: Lull,
    readings: Readings,
    calm_ticks: usize,
}

impl Watch {
    pub fn observe(
        &mut self,
        name: &str,
        sample: &Sample,
        flags: Vec<Trigger>,
        around: Surroundings,
    ) -> Vec<Evaluation> {
        let now = around.step.now;
        let settings = self.settings.clone();
        let was_hurt = self.is_hurt(now);
        self.last_planned = (sample.intent.is_planned().then_some(now)).or(self.last_planned);
        let mut context = Context {
            service: name,
            route: None,
            settings: &settings,
            step: around.step,
            frozen: around.in_outage || self.is_failing(),
        };
        let mut evaluations = self.served.observe(sample, context);
        evaluations.extend(self.readings.observe(sample, context));
        self.readings.observe_rules(flags, context);
        let was_failing = self.polls.track.failing;
        self.polls
            .observe(sample, self.onset.filter(|_| was_hurt), context);
        self.polls.note_oom_kill(around.last_oom_kill, now);
        // Requests that failed because it was away need not prove that it is back.
        if was_failing
            && !self.polls.track.failing
            && self.polls.began_down
            && sample.figures.errors() == 0.0
            && !self.was_harmed_at(now)
        {
            self.served.clear();
        }
        if self.watched {
            self.rejections.observe(sample, &self.goodput, context);
        }
        self.let_go_of_idle(sample, context);
        let harmed = self.was_harmed_at(now);
        if harmed && !was_hurt {
            (self.onset, self.resumed_in) = (Some(now), None);
        }
        context.frozen |= harmed;

        let arrived = self.arrivals.count(sample);
        evaluations.extend(arrived.and_then(|arrived| self.arrivals.observe(arrived, context)));
        self.arrivals.follow_surge(self.is_hurt(now), &settings);
        self.follow_harm(sample, arrived.unwrap_or(0.0), around, context);
        if self.watched {
            self.warn(sample, around, context);
        }
        if (self.tracks()).any(|track| track.failing && track.bad_at() == Some(now))
            || harmed && self.is_failing()
        {
            self.last_failure = Some(now);
        }
        self.remember(sample, context);
        evaluations
    }

    /// Only requests can show a recovery, so trouble that none has tested for long is let go.
    fn let_go_of_idle(&mut self, sample: &Sample, context: Context) {
        let (now, span) = (context.step.now, 2 * context.settings.window);
        if sample.is_active() || sample.drained || self.rejections.has_expired() {
            self.last_active = now;
        }
        if self.last_failure.is_none() || sample.drained {
            return;
        }
        let mut was_failing = self.served.clear_idle_routes(span, now);
        if now.is_past(self.last_active, span, RECENT_TICKS)
            && (self.served.whole_tracks().chain([&self.rejections.track])).any(|it| it.failing)
        {
            was_failing = true;
            self.forget_requests();
        }
        self.went_idle = was_failing.then_some(now).or(self.went_idle);
    }

    /// Forgets the trouble of its requests. If that goes on, it is soon found again.
    pub fn forget_requests(&mut self) {
        self.served.clear();
        self.rejections.track.clear();
    }

    /// From the first unusual reading on, so that the proof doesn't wait for the alarm.
    fn follow_harm(
        &mut self,
        sample: &Sample,
        arrived: f64,
        around: Surroundings,
        context: Context,
    ) {
        let is_on = |gauge: &Gauge| gauge.track.since.is_some();
        let rejects = self.rejections.track.since.is_some();
        let troubled = self.is_hurt(context.step.now)
            || rejects
            || self.served.whole_tracks().any(|it| it.since.is_some());
        let queue = f64::from(sample.waiting.unwrap_or(0));
        let slow_ms = self.served.slow_ms(None, context.settings);
        let load = Load {
            sample,
            arrived,
            usual_arrivals: (self.arrivals.gauge.level(context.settings)).map(|it| it.median),
            overdue: queue * f64::from(is_on(&self.served.waiting)),
            rejects,
            disturbed: around.in_outage || around.below_outage,
            slow_ms,
            slow_ms_of_route: &|route| self.served.slow_ms(Some(route), context.settings),
        };
        self.goodput.observe(&load, troubled, context);
        let usual = self.goodput.usual().unwrap_or(0.0) * context.step.interval.as_secs_f64();
        self.closure.observe(sample, usual);
        self.vitals.observe(sample, troubled, context.step.interval);
        let (whole, figures) = (&self.served.whole, &sample.figures);
        (self.latency_trend).observe(figures.mean_ms, is_on(&whole.latency));
        (self.error_trend).observe(figures.error_rate, is_on(&whole.errors));
    }

    fn warn(&mut self, sample: &Sample, around: Surroundings, context: Context) {
        let (hurt, usual) = (self.is_hurt(context.step.now), self.goodput.usual());
        let expected = !hurt && !around.cut_off;
        (self.lull).observe(sample, usual.unwrap_or(0.0), expected, context);
        self.supply.observe(&sample.limits, context);
        if !hurt {
            let rate = sample.figures.weight() / context.step.interval.as_secs_f64();
            // A load that has just risen counts at once, and one that has fallen by and by.
            (self.decay).observe(
                &sample.figures,
                usual.unwrap_or(0.0).max(rate / 2.0),
                context,
            );
        }
    }

    fn remember(&mut self, sample: &Sample, context: Context) {
        let active = sample.is_active() || !sample.calls.is_empty();
        if active || sample.poll > Some(Poll::Redirected) {
            self.last_heard = Some(context.step.now);
            self.calm_ticks += usize::from(!context.frozen);
        }
        if !active {
            return;
        }
        let kept = Sample {
            figures: sample.figures.clone(),
            routes: BTreeMap::new(),
            connections: None,
            clients: BTreeMap::new(),
            rejected: BTreeMap::new(),
            calls: sample.calls.clone(),
            readings: sample.readings.clone(),
            limits: Vec::new(),
            lock: None,
            ..*sample
        };
        if !context.frozen {
            push_bounded(&mut self.calm, kept.clone(), CALM_SAMPLES);
        }
        let entry = (context.step.now, kept);
        push_bounded(&mut self.recent, entry, RECENT_TICKS as usize);
    }

    /// The tracks of the service as a whole, and not of one route.
    pub fn whole_tracks(&self) -> impl Iterator<Item = &Track> {
        (self.served.whole_tracks())
            .chain([
                &self.polls.track,
                &self.rejections.track,
                &self.decay.track,
                &self.lull.track,
                &self.supply.track,
            ])
            .chain(self.readings.tracks())
    }

    /// Those that can open an outage.
    fn tracks(&self) -> impl Iterator<Item = &Track> {
        let all = self.whole_tracks().chain(self.served.route_tracks());
        all.filter(|track| !track.serves(Purpose::Evidence))
    }

    pub fn harms(&self) -> impl Iterator<Item = &Track> {
        self.tracks().filter(|track| track.serves(Purpose::Harm))
    }

    /// What else is unusual just now.
    pub fn evidence(&self) -> impl Iterator<Item = &Trigger> {
        let unusual = |track: &&Track| track.serves(Purpose::Evidence) && track.suspected;
        (self.readings.tracks().filter(unusual))
            .filter_map(|track| Some(&track.trigger.as_ref()?.1))
    }

    pub fn is_failing(&self) -> bool {
        self.tracks().any(|track| track.failing)
    }

    /// Harmed, with no sign of getting better.
    pub fn is_unwell(&self) -> bool {
        self.harms().any(Track::is_unwell)
    }

    /// What a stop left behind belongs to the stop, until new trouble shows.
    pub fn is_planned(&self, now: TickTime) -> bool {
        let latest = self.harms().filter_map(Track::bad_at).max();
        self.vitals.intent.is_planned()
            || self.is_hurt(now) && latest.is_some() && latest <= self.last_planned
    }

    pub fn was_harmed_at(&self, time: TickTime) -> bool {
        self.harms().any(|track| track.bad_at() == Some(time))
    }

    pub fn is_hurt(&self, now: TickTime) -> bool {
        self.harms().any(|track| track.is_troubled(now))
    }

    /// In more than one route or client.
    pub fn is_hurt_as_a_whole(&self, now: TickTime) -> bool {
        (self.whole_tracks()).any(|track| track.serves(Purpose::Harm) && track.is_troubled(now))
            && !matches!(
                self.goodput.reach(),
                Some((Fact::NewRoute | Fact::OneRoute | Fact::OneClient, _))
            )
    }

    /// Bad content, or a rule, has no count of requests to go by.
    pub fn has_uncounted_harm(&self) -> bool {
        let mut unwell = self.whole_tracks().filter(|it| it.is_unwell());
        unwell.any(|it| matches!(&it.trigger, Some((_, it)) if matches!(it.signal, Signal::Degraded | Signal::Rule)))
    }

    /// Its polls fail, or it takes no connections.
    pub fn is_down(&self) -> bool {
        self.polls.track.is_unwell() && !self.polls.refuted
    }

    pub fn is_fading(&self) -> bool {
        let whole = &self.served.whole;
        let trends = [
            (&whole.latency, &self.latency_trend),
            (&whole.errors, &self.error_trend),
        ];
        let mut failing = trends.iter().filter(|it| it.0.track.failing).peekable();
        failing.peek().is_some() && failing.all(|(_, trend)| trend.is_falling())
    }

    /// Only its requests are failing, and none has suffered or waited lately.
    pub fn is_only_untested(&self, now: TickTime) -> bool {
        let of_requests = self.served.whole_tracks().chain(self.served.route_tracks());
        let hurt = self.last_failure.max(self.served.whole.last_hurt);
        of_requests.filter(|it| it.failing).count() == self.tracks().filter(|it| it.failing).count()
            && hurt.is_some_and(|at| now.ticks_since(at) >= RECENT_TICKS)
    }

    /// Hurt, or under a warning.
    pub fn is_troubled(&self, now: TickTime) -> bool {
        self.tracks().any(|track| track.is_troubled(now))
    }

    /// Whether it has been seen healthy since the monitor began.
    pub fn is_known_well(&self) -> bool {
        self.calm_ticks >= MIN_VALUES
    }

    pub fn is_blindly_failing(&self) -> bool {
        self.is_failing()
            && !self.is_known_well()
            && self.recent.iter().all(|it| it.1.calls.is_empty())
    }

    pub fn health(&self, now: TickTime) -> Health {
        let fresh = |at: Option<TickTime>| {
            at.is_some_and(|at| !now.is_past(at, self.settings.window, RECENT_TICKS))
        };
        if self.harms().any(|track| track.failing) {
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

    fn gauge_mut(&mut self, signal: Signal, route: Option<&str>) -> &mut Gauge {
        match self.served.gauge_mut(signal, route) {
            Some(gauge) => gauge,
            None if signal == Signal::Surge => &mut self.arrivals.gauge,
            None => self.readings.gauge_mut(signal),
        }
    }

    pub fn seed(&mut self, signal: Signal, values: &[f64]) {
        if values.is_empty() {
            return;
        }
        let gauge = self.gauge_mut(signal, None);
        (gauge.baseline, gauge.track.was_well) = (Baseline::default(), true);
        for &value in values {
            gauge.baseline.learn(value, Duration::from_secs(1));
        }
        if let Some(arrivals) = self.arrivals.gauge.level(&self.settings) {
            self.goodput.seed(arrivals.median);
        }
    }

    pub fn resume(&mut self, trigger: &Trigger, outage: OutageId, now: TickTime) {
        let track = match trigger.signal {
            _ if trigger.is_from_poll() => &mut self.polls.track,
            Signal::Rule => self.readings.rule(&trigger.route),
            Signal::Rejected => &mut self.rejections.track,
            Signal::Decay => &mut self.decay.track,
            Signal::Lull => &mut self.lull.track,
            Signal::RunsOut => &mut self.supply.track,
            signal => &mut self.gauge_mut(signal, trigger.route.as_deref()).track,
        };
        track.fail(trigger.clone(), now);
        (track.restored, track.since) = (true, None);
        (self.onset, self.resumed_in) = (Some(now), Some(outage));
        self.last_failure = Some(now);
    }

    /// A fixed threshold is the user's word on what is never normal. A warning is let go.
    pub fn could_be_normal(&self, now: TickTime) -> bool {
        let span = self.settings.accept_after;
        self.tracks().filter(|track| track.failing).all(|track| {
            track.is_new_level(span, now)
                || track.serves(Purpose::Warning)
                    && now.is_past(track.since.unwrap_or_default(), span, RECENT_TICKS)
        })
    }

    /// Learns the failing signals afresh.
    pub fn accept_level(&mut self) {
        if self.decay.track.failing || self.served.whole.latency.track.failing {
            self.decay = Decay::default();
        }
        self.served.accept_level();
        self.readings.accept_level();
        self.lull.accept();
        self.supply.accept();
        self.calm.clear();
    }
}
