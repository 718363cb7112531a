//! How much traffic a service gets. A surge is evidence, and never trouble in itself.

use std::collections::VecDeque;
use std::ops::Range;

use sre_model::{Evaluation, Sample, Signal};

use super::Context;
use super::gauge::{Gauge, Reading};
use crate::Settings;
use crate::rank::Surge;
use crate::statistics::push_bounded;

/// Traffic at this multiple of its median, and well above the bursts that it has coped with, is a surge.
/// A replica that takes over its twin's share stays below it.
const SURGE_RATIO: f64 = 2.5;
const SURGE_OVER_BURSTS: f64 = 1.5;
/// Traffic at this multiple of its median takes part in a surge that a caller shows.
const BUSIER: f64 = 1.5;
/// Traffic below this multiple of its median may be held back by the service itself.
const HELD_BACK: f64 = 0.5;

#[derive(Debug)]
pub struct Arrivals {
    pub gauge: Gauge,
    last_waiting: u32,
    /// The last two rates, in requests a second.
    latest: VecDeque<f64>,
    /// A surge came during the present trouble, and the usual traffic has not been seen since.
    pub swamped: bool,
}

impl Default for Arrivals {
    fn default() -> Self {
        Self {
            gauge: Gauge::new(Signal::Surge),
            last_waiting: 0,
            latest: VecDeque::new(),
            swamped: false,
        }
    }
}

impl Arrivals {
    /// An overloaded service finishes no more than usual, so the growth of its queue counts too.
    pub fn observe(&mut self, sample: &Sample, context: Context) -> Option<Evaluation> {
        let waiting = sample.waiting.unwrap_or(0);
        let growth = f64::from(waiting) - f64::from(self.last_waiting);
        self.last_waiting = waiting;
        let requests = (sample.figures.requests? + growth).max(0.0);
        if context.step.after_pause {
            return None;
        }
        let span = context.step.interval;
        let value = requests / span.as_secs_f64();
        push_bounded(&mut self.latest, value, 2);
        let reading = Reading {
            value,
            requests,
            span,
            fading: false,
        };
        (requests > 0.0).then(|| self.gauge.surge(reading, context))
    }

    /// A jammed service holds its clients back, so few arrivals don't show that a surge is over.
    pub fn follow_surge(&mut self, troubled: bool, settings: &Settings) {
        self.swamped = troubled
            && (self.surge(settings).is_some()
                || self.swamped && !self.is_within(HELD_BACK..BUSIER, settings));
    }

    pub fn is_busier(&self, settings: &Settings) -> bool {
        self.is_within(BUSIER..f64::INFINITY, settings)
    }

    /// Whether the latest rates are these multiples of the median.
    fn is_within(&self, multiples: Range<f64>, settings: &Settings) -> bool {
        let level = self.gauge.baseline.level(Signal::Surge, settings);
        level.is_some_and(|level| {
            let rates = multiples.start * level.median..multiples.end * level.median;
            self.latest.iter().all(|rate| rates.contains(rate))
        })
    }

    pub fn surge(&self, settings: &Settings) -> Option<Surge> {
        let level = self.gauge.baseline.level(Signal::Surge, settings)?;
        // The lower of the last two, so that one burst is no surge.
        let rate = self.latest.iter().copied().reduce(f64::min)?;
        let peak = self.gauge.baseline.peak(settings).unwrap_or(0.0);
        let high = (SURGE_RATIO * level.median).max(SURGE_OVER_BURSTS * peak);
        (rate >= high && level.score(rate) >= settings.k).then_some(Surge {
            rate,
            usual: level.median,
        })
    }
}
