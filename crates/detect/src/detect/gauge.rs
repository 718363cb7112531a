//! The rules for each scored signal.

use std::time::Duration;

use sre_model::{Evaluation, Signal, Trigger};

use super::Context;
use super::baseline::{Baseline, Level};
use super::track::{Track, Verdict};

/// Latency and waiting requests must reach this multiple of their baseline.
const MIN_RATIO: f64 = 2.0;
/// How long the typical request must stay slow, when it is slow by less than a stall.
const LASTING: Duration = Duration::from_secs(5);
/// How long the tail alone must stay slow. A few slow requests move it at any time.
const LASTING_TAIL: Duration = Duration::from_secs(10);
/// With fewer requests than this, the p95 is just the slowest one.
const TAIL_REQUESTS: f64 = 20.0;
/// Chance must have less than e^-9, about 1 in 8,000, of giving as many errors.
const SURPRISE: f64 = 9.0;
const MIN_WAITING: f64 = 3.0;
/// Fewer waiting requests than this share of those answered are stragglers.
const STRAGGLERS: f64 = 0.1;

/// A value and what stands behind it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub value: f64,
    pub requests: f64,
    pub span: Duration,
    /// The latest requests behind it were far better than the rest.
    pub fading: bool,
}

/// The unusual readings in a row so far.
#[derive(Debug, Default)]
struct Run {
    readings: u32,
    requests: f64,
    weighted_sum: f64,
    span: Duration,
}

#[derive(Debug)]
pub struct Gauge {
    signal: Signal,
    pub baseline: Baseline,
    pub track: Track,
    run: Run,
}

impl Gauge {
    pub fn new(signal: Signal) -> Self {
        Self {
            signal,
            baseline: Baseline::default(),
            track: Track::default(),
            run: Run::default(),
        }
    }

    /// Forgets the trouble and keeps the baseline.
    pub fn clear(&mut self) {
        self.track = Track::default();
        self.run = Run::default();
    }

    pub fn level(&self, context: Context) -> Option<Level> {
        self.baseline.level(self.signal, context.settings)
    }

    /// `reading` is the p95.
    pub fn latency(&mut self, reading: Reading, typical_ms: f64, context: Context) -> Evaluation {
        let settings = context.settings;
        let stall = settings.stall_ms.max(settings.min_latency_rise_ms);
        let breach = (reading.value > settings.max_p95_ms).then_some(settings.max_p95_ms);
        self.evaluate(reading, breach, context, |level, run| {
            let typical_rise = typical_ms - level.median;
            if reading.value < MIN_RATIO * level.median {
                None
            } else if typical_rise >= settings.min_latency_rise_ms {
                Some(typical_rise >= stall || run.span >= LASTING)
            } else {
                let lasting = run.readings > 1 && run.span >= LASTING_TAIL;
                (reading.value - level.median >= stall)
                    .then_some(lasting && run.requests >= TAIL_REQUESTS)
            }
        })
    }

    pub fn errors(&mut self, reading: Reading, context: Context) -> Evaluation {
        let settings = context.settings;
        let breach = (reading.value > settings.max_error_rate).then_some(settings.max_error_rate);
        self.evaluate(reading, breach, context, |level, run| {
            let rate = run.weighted_sum / run.requests;
            (reading.value - level.median >= settings.min_error_rise)
                .then(|| run.requests * divergence(rate, level.median + level.spread) >= SURPRISE)
        })
    }

    /// `reading` counts the waiting requests, and its `requests` those that ended.
    pub fn waiting(
        &mut self,
        reading: Reading,
        oldest_ms: f64,
        usual_ms: Option<f64>,
        context: Context,
    ) -> Evaluation {
        let settings = context.settings;
        let usual = self.level(context).map_or(0.0, |level| level.median);
        let many = (usual + MIN_WAITING.max(STRAGGLERS * reading.requests)).max(MIN_RATIO * usual);
        let piled_up = reading.value >= many;
        let overdue = usual_ms.is_some_and(|ms| oldest_ms >= MIN_RATIO * (ms + settings.stall_ms));
        let breach = (piled_up && oldest_ms > settings.max_p95_ms).then_some(many);
        self.evaluate(reading, breach, context, |_, _| {
            (piled_up && overdue).then_some(true)
        })
    }

    /// More traffic is never bad in itself.
    pub fn surge(&mut self, reading: Reading, context: Context) -> Evaluation {
        self.evaluate(reading, None, context, |_, _| None)
    }

    /// `breach` is the fixed threshold that was passed. `effect` is asked about a score of `k` or
    /// more, and answers None when the change is too small, or else whether it is certain.
    fn evaluate(
        &mut self,
        reading: Reading,
        breach: Option<f64>,
        context: Context,
        effect: impl FnOnce(Level, &Run) -> Option<bool>,
    ) -> Evaluation {
        let Reading { value, .. } = reading;
        let level = self.level(context);
        let score = level.map(|level| level.score(value));
        self.run.readings += 1;
        self.run.requests += reading.requests;
        self.run.weighted_sum += value * reading.requests;
        self.run.span += reading.span;

        let k = context.settings.k;
        let certain = level
            .filter(|level| level.score(value) >= k)
            .and_then(|level| effect(level, &self.run));
        let bad = |score: Option<f64>, threshold: f64| {
            let verdict = if reading.fading {
                Verdict::Fading
            } else {
                Verdict::Bad
            };
            verdict(Trigger {
                baseline: level.map(|level| level.median),
                score,
                ..context.trigger(self.signal, value, threshold)
            })
        };
        let verdict = match (breach, certain) {
            (Some(limit), _) => bad(None, limit),
            (None, Some(true)) => bad(score, k),
            (None, Some(false)) => Verdict::Doubtful,
            (None, None) => Verdict::Good,
        };

        // A lone spike is noise that the baseline should know. A run of them may be a fault.
        let usual = match verdict {
            Verdict::Good => true,
            Verdict::Doubtful => self.run.readings == 1,
            Verdict::Bad(_) | Verdict::Fading(_) => false,
        };
        let learned = usual && !context.frozen && !context.step.after_pause;
        if learned {
            self.baseline.learn(value, reading.span);
        }
        let good = matches!(verdict, Verdict::Good);
        if good || context.step.after_pause {
            self.run = Run::default();
        }
        // An empty queue proves nothing when nothing was answered either.
        if !(good && reading.requests == 0.0 && self.track.failing) {
            self.track.record(verdict, context.step);
        }
        Evaluation {
            service: context.service.to_owned(),
            signal: self.signal,
            value,
            baseline: level.map(|level| level.median),
            spread: level.map(|level| level.spread),
            score,
            history: level.map_or(0, |level| level.values as u32),
            learned,
        }
    }
}

impl Context<'_> {
    /// A trigger of a fixed threshold.
    pub fn trigger(&self, signal: Signal, value: f64, threshold: f64) -> Trigger {
        Trigger {
            service: self.service.to_owned(),
            route: self.route.map(str::to_owned),
            signal,
            value,
            baseline: None,
            score: None,
            threshold,
        }
    }
}

/// Chernoff's exponent: `n` requests that each fail with chance `usual` reach `rate` with a
/// chance below e^(-n × this).
fn divergence(rate: f64, usual: f64) -> f64 {
    if rate <= usual {
        return 0.0;
    }
    let term = |seen: f64, due: f64| {
        if seen > 0.0 {
            seen * (seen / due).ln()
        } else {
            0.0
        }
    };
    term(rate, usual) + term(1.0 - rate, 1.0 - usual)
}
