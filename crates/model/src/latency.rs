//! A latency histogram that merges without loss.
//!
//! It is sparse because one is made for every route, status and second, and
//! most hold a handful of buckets.

use std::time::Duration;

/// OpenTelemetry's bounds for `http.server.request.duration`.
pub const STANDARD_BOUNDS_MS: [f64; 14] = [
    5.0, 10.0, 25.0, 50.0, 75.0, 100.0, 250.0, 500.0, 750.0, 1000.0, 2500.0, 5000.0, 7500.0,
    10000.0,
];

/// Buckets per factor of e. A value is within 2% of its bucket's middle.
const RESOLUTION: f64 = 26.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Latency {
    /// Bucket index and count, by rising index.
    buckets: Vec<(u16, u64)>,
    standard: [u64; STANDARD_BOUNDS_MS.len() + 1],
    total_ms: f64,
}

impl Latency {
    pub fn record(&mut self, duration: Duration) {
        let ms = duration.as_secs_f64() * 1e3;
        let index = ((ms * 1e3).max(1.0).ln() * RESOLUTION).round() as u16;
        self.add(index, 1);
        self.standard[STANDARD_BOUNDS_MS.partition_point(|&bound| bound < ms)] += 1;
        self.total_ms += ms;
    }

    pub fn merge(&mut self, other: &Self) {
        for &(index, count) in &other.buckets {
            self.add(index, count);
        }
        for (mine, theirs) in self.standard.iter_mut().zip(other.standard) {
            *mine += theirs;
        }
        self.total_ms += other.total_ms;
    }

    fn add(&mut self, index: u16, count: u64) {
        match self.buckets.binary_search_by_key(&index, |bucket| bucket.0) {
            Ok(at) => self.buckets[at].1 += count,
            Err(at) => self.buckets.insert(at, (index, count)),
        }
    }

    pub fn count(&self) -> u64 {
        self.standard.iter().sum()
    }

    pub fn total_ms(&self) -> f64 {
        self.total_ms
    }

    pub fn mean_ms(&self) -> Option<f64> {
        let count = self.count();
        (count > 0).then(|| self.total_ms / count as f64)
    }

    /// The nearest-rank quantile, for `quantile` from 0 to 1.
    pub fn quantile_ms(&self, quantile: f64) -> Option<f64> {
        let rank = (quantile * self.count() as f64).ceil().max(1.0) as u64;
        let mut seen = 0;
        self.buckets().find_map(|(ms, count)| {
            seen += count;
            (seen >= rank).then_some(ms)
        })
    }

    /// Each filled bucket's middle in milliseconds, and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> + '_ {
        self.buckets
            .iter()
            .map(|&(index, count)| ((f64::from(index) / RESOLUTION).exp() / 1e3, count))
    }

    /// Exact counts up to each of [`STANDARD_BOUNDS_MS`], then above the last. Not cumulative.
    pub fn standard_counts(&self) -> &[u64] {
        &self.standard
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_halves_give_the_quantiles_of_the_whole() {
        let (mut fast, mut slow) = (Latency::default(), Latency::default());
        (1..=900).for_each(|ms| fast.record(Duration::from_millis(ms)));
        (901..=1000).for_each(|ms| slow.record(Duration::from_millis(ms)));
        fast.merge(&slow);

        assert_eq!(fast.count(), 1000);
        assert!((fast.mean_ms().unwrap() - 500.5).abs() < 1e-6);
        for (quantile, exact) in [(0.5, 500.0), (0.95, 950.0), (0.99, 990.0)] {
            let found = fast.quantile_ms(quantile).unwrap();
            assert!((found / exact - 1.0).abs() < 0.02, "{quantile}: {found}");
        }
        assert_eq!(fast.standard_counts()[..3], [5, 5, 15]);
    }

    #[test]
    fn no_requests_have_no_quantile() {
        assert_eq!(Latency::default().quantile_ms(0.5), None);
    }
}
