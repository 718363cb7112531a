//! Summaries that a few wild values don't move.

use std::collections::VecDeque;

use crate::Figures;

/// How many requests an interval stands for when its source doesn't count them.
const UNCOUNTED_REQUESTS: f64 = 100.0;

/// The third quartile of the standard normal distribution.
const NORMAL_QUARTILE: f64 = 0.6745;

/// At least one value, in rising order.
pub struct Sorted(Vec<f64>);

impl Sorted {
    pub fn new(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_unstable_by(f64::total_cmp);
        (!values.is_empty()).then_some(Self(values))
    }

    /// Interpolates, as SQL's `quantile_cont` does.
    pub fn quantile(&self, quantile: f64) -> f64 {
        let position = quantile * (self.0.len() - 1) as f64;
        let below = self.0[position.floor() as usize];
        below + (self.0[position.ceil() as usize] - below) * position.fract()
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// A standard deviation read from the upper half alone, because only rises matter.
    pub fn deviation(&self) -> f64 {
        (self.quantile(0.75) - self.median()) / NORMAL_QUARTILE
    }

    /// A standard deviation that holds while up to half of the values are earlier faults.
    pub fn median_deviation(&self) -> f64 {
        let median = self.median();
        let distances = Self::new(self.0.iter().map(|value| (value - median).abs()));
        distances.map_or(0.0, |distances| distances.median() / NORMAL_QUARTILE)
    }
}

pub fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, capacity: usize) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(capacity));
}

/// The mean of `(value, weight)` pairs.
pub fn weighted_mean(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let (sum, weights) = pairs.fold((0.0, 0.0), |(sum, weights), (value, weight)| {
        (sum + value * weight, weights + weight)
    });
    (weights > 0.0).then(|| sum / weights)
}

impl Figures {
    /// How many requests stand behind these figures.
    pub(crate) fn weight(&self) -> f64 {
        let says_something = self.error_rate.or(self.tail_ms()).is_some();
        self.requests
            .unwrap_or(f64::from(says_something) * UNCOUNTED_REQUESTS)
    }

    /// The p95, then what may stand in for it. A series keeps to one of them.
    pub(crate) fn tails_ms(&self) -> [Option<f64>; 4] {
        [self.p95_ms, self.p99_ms, self.mean_ms, self.p50_ms]
    }

    /// The place of the first of [`Self::tails_ms`] that is known.
    pub(crate) fn best_tail(&self) -> Option<usize> {
        self.tails_ms().iter().position(Option::is_some)
    }

    pub(crate) fn tail_ms(&self) -> Option<f64> {
        self.tails_ms()[self.best_tail()?]
    }

    /// The median, or the nearest thing that the source has.
    pub(crate) fn typical_ms(&self) -> Option<f64> {
        self.p50_ms.or(self.mean_ms).or(self.tail_ms())
    }

    /// Several intervals as one. Percentiles can't be merged, so they are averaged by requests.
    pub fn pooled<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let mean = |field: fn(&Self) -> Option<f64>| {
            let known = parts.clone();
            weighted_mean(known.filter_map(|part| Some((field(part)?, part.weight()))))
        };
        Self {
            requests: (parts.clone().filter_map(|part| part.requests)).reduce(|a, b| a + b),
            error_rate: mean(|part| part.error_rate),
            mean_ms: mean(|part| part.mean_ms),
            p50_ms: mean(|part| part.p50_ms),
            p95_ms: mean(|part| part.p95_ms),
            p99_ms: mean(|part| part.p99_ms),
        }
    }
}
