//! Turns successive pages of a Prometheus histogram into figures, while they are one process's.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use sre_model::Figures;

use super::exposition::Line;
use crate::config::Scrape;

/// A restart breaks the run of the counters once. Workers that answer in turn do so again and again.
const BREAKS_APART: Duration = Duration::from_mins(5);
/// The step from one worker to a busier one looks like a rise, so a run proves itself first.
const STEPS_ON_TRIAL: u32 = 3;

/// One set of labels, or the sum of several.
#[derive(Clone, Default)]
struct Histogram {
    count: f64,
    errors: f64,
    seconds: f64,
    /// Upper bound and cumulative count, rising.
    buckets: Vec<(f64, f64)>,
}

pub struct Page {
    by_labels: BTreeMap<String, Histogram>,
    process_start: Option<f64>,
}

#[derive(Debug, PartialEq)]
pub enum Rise {
    Known(Figures),
    Unknown,
    SeveralProcesses,
}

#[derive(Default)]
pub struct Counters {
    previous: Option<Page>,
    unbroken_steps: u32,
    last_break: Option<Instant>,
    /// When it last showed that several processes answer.
    last_proof: Option<Instant>,
}

impl Counters {
    /// `page` is None for a scrape that failed.
    pub fn advance(&mut self, page: Option<Page>, now: Instant) -> Rise {
        let before = std::mem::replace(&mut self.previous, page);
        let (Some(before), Some(page)) = (before, &self.previous) else {
            return Rise::Unknown;
        };
        let rise = page.since(&before);
        self.unbroken_steps = self.unbroken_steps.saturating_add(1);
        let is_recent = |time: Option<Instant>| time.is_some_and(|time| now - time < BREAKS_APART);
        if rise.is_none() {
            // A process that has just started has not served most of what the last one had.
            if is_recent(self.last_break) || page.requests() > before.requests() / 2.0 {
                self.last_proof = Some(now);
            }
            (self.unbroken_steps, self.last_break) = (0, Some(now));
        }
        match rise {
            _ if is_recent(self.last_proof) => Rise::SeveralProcesses,
            Some(rise) if self.unbroken_steps >= STEPS_ON_TRIAL => Rise::Known(rise.figures()),
            _ => Rise::Unknown,
        }
    }
}

impl Page {
    pub fn parse(text: &str, settings: &Scrape) -> anyhow::Result<Self> {
        let name = settings.histogram.as_str();
        let mut by_labels: BTreeMap<String, Histogram> = BTreeMap::new();
        for (number, line) in (1..).zip(text.lines()) {
            if !line.starts_with(name) {
                continue;
            }
            // Without one of its series, the sums would be wrong.
            let mut line =
                Line::parse(line).with_context(|| format!("its line {number} is malformed"))?;
            let part = line.name.strip_prefix(name).unwrap_or_default();
            if !line.value.is_finite() || !matches!(part, "_sum" | "_count" | "_bucket") {
                continue;
            }
            let bound = line
                .labels
                .remove("le")
                .and_then(|bound| bound.parse().ok());
            let status = line.labels.get(settings.status_label.as_str());
            let is_error = status.is_some_and(|status| status.starts_with('5'));
            let histogram = by_labels.entry(format!("{:?}", line.labels)).or_default();
            match (part, bound) {
                ("_sum", _) => histogram.seconds += line.value,
                ("_count", _) => {
                    histogram.count += line.value;
                    histogram.errors += if is_error { line.value } else { 0.0 };
                }
                (_, Some(bound)) => histogram.add_to_bucket(bound, line.value),
                _ => {}
            }
        }
        ensure!(
            by_labels
                .values()
                .any(|histogram| !histogram.buckets.is_empty()),
            "it has no histogram called {name}; set scrape.histogram"
        );
        let start = text
            .lines()
            .find(|line| line.starts_with("process_start_time_seconds"));
        Ok(Self {
            by_labels,
            process_start: start.and_then(Line::parse).map(|line| line.value),
        })
    }

    fn requests(&self) -> f64 {
        self.by_labels
            .values()
            .map(|histogram| histogram.count)
            .sum()
    }

    /// None unless the counters carry on from `before`. A new series starts from zero.
    fn since(&self, before: &Self) -> Option<Histogram> {
        // Some exporters work the start out anew for each page, from the boot time's whole seconds.
        let is_other_process = (self.process_start.zip(before.process_start))
            .is_some_and(|(one, other)| (one - other).abs() > 1.0);
        let shares_a_series =
            (self.by_labels.keys()).any(|labels| before.by_labels.contains_key(labels));
        if is_other_process || !shares_a_series {
            return None;
        }
        let mut total = Histogram::default();
        for (labels, now) in &self.by_labels {
            let mut rise = now.clone();
            if let Some(then) = before.by_labels.get(labels) {
                rise.add(then, -1.0);
            }
            if rise.count < 0.0 || rise.buckets.iter().any(|bucket| bucket.1 < 0.0) {
                return None;
            }
            total.add(&rise, 1.0);
        }
        Some(total)
    }
}

impl Histogram {
    fn add(&mut self, other: &Self, sign: f64) {
        self.count += sign * other.count;
        self.errors += sign * other.errors;
        self.seconds += sign * other.seconds;
        for &(bound, count) in &other.buckets {
            self.add_to_bucket(bound, sign * count);
        }
    }

    fn add_to_bucket(&mut self, bound: f64, count: f64) {
        match (self.buckets).binary_search_by(|bucket| bucket.0.total_cmp(&bound)) {
            Ok(at) => self.buckets[at].1 += count,
            Err(at) => self.buckets.insert(at, (bound, count)),
        }
    }

    fn figures(&self) -> Figures {
        let per_request = |total: f64| (self.count > 0.0).then(|| total / self.count);
        Figures {
            requests: Some(self.count),
            error_rate: per_request(self.errors),
            mean_ms: per_request(self.seconds * 1e3).filter(|&ms| ms >= 0.0),
            p50_ms: self.quantile_ms(0.5),
            p95_ms: self.quantile_ms(0.95),
            p99_ms: self.quantile_ms(0.99),
            histogram: None,
        }
    }

    /// Linear within a bucket, as Prometheus's histogram_quantile is.
    fn quantile_ms(&self, quantile: f64) -> Option<f64> {
        let (rank, mut lower, mut below) = (quantile * self.count, 0.0, 0.0);
        for &(bound, within) in &self.buckets {
            if within >= rank && rank > 0.0 {
                let width = if bound.is_finite() {
                    bound - lower
                } else {
                    0.0
                };
                return Some((lower + width * (rank - below) / (within - below)) * 1e3);
            }
            (lower, below) = (bound, within);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(ok: u32, failed: u32, more: &str) -> Page {
        let series = |code: u32, fast: u32, all: u32| {
            let labels = format!("route=\"/items/{{id}}\",code=\"{code}\"");
            format!(
                "took_bucket{{{labels},le=\"0.1\"}} {fast}\ntook_bucket{{{labels},le=\"1\"}} {all}\n\
                 took_bucket{{{labels},le=\"+Inf\"}} {all}\ntook_count{{{labels}}} {all}\ntook_sum{{{labels}}} {}\n",
                all - fast
            )
        };
        let settings = Scrape {
            histogram: "took".into(),
            status_label: "code".into(),
            ..Scrape::default()
        };
        let text = format!(
            "# TYPE took histogram\n{}{}{more}",
            series(200, ok, ok),
            series(503, 0, failed)
        );
        Page::parse(&text, &settings).unwrap()
    }

    /// One page a second.
    fn rises(pages: impl Iterator<Item = Page>) -> Vec<Rise> {
        let (mut counters, start) = (Counters::default(), Instant::now());
        let advance =
            |(second, page)| counters.advance(Some(page), start + Duration::from_secs(second));
        (0..).zip(pages).map(advance).collect()
    }

    #[test]
    fn figures_come_from_the_rise_and_a_restart_is_only_a_short_gap() {
        let rises = rises(
            (0..10)
                .chain(0..10)
                .map(|step| page(80 * step, 20 * step, "")),
        );
        assert!(rises[10..13].iter().all(|rise| *rise == Rise::Unknown));
        for rise in rises[3..10].iter().chain(&rises[13..]) {
            let Rise::Known(figures) = rise else {
                panic!("{rise:?}")
            };
            assert_eq!(
                (figures.requests, figures.error_rate, figures.mean_ms),
                (Some(100.0), Some(0.2), Some(200.0))
            );
            assert!((figures.p50_ms.unwrap() - 62.5).abs() < 1e-9);
            assert!((figures.p95_ms.unwrap() - 775.0).abs() < 1e-9);
        }
    }

    #[test]
    fn nothing_is_known_once_a_less_busy_worker_has_answered() {
        for seed in 0..50 {
            let mut dice = fastrand::Rng::with_seed(seed);
            let count = dice.u32(2..9);
            let workers: Vec<u32> = (0..100).map(|_| dice.u32(..count)).collect();
            let of = |(second, worker): (u32, &u32)| {
                page(5000 + 20 * worker + 5 * second, 40 * worker, "")
            };
            let rises = rises((0..).zip(&workers).map(of));
            let fall = 1 + workers
                .windows(2)
                .position(|pair| pair[1] < pair[0])
                .unwrap();
            assert!(
                rises[..3]
                    .iter()
                    .all(|rise| !matches!(rise, Rise::Known(_))),
                "{seed}"
            );
            assert!(
                rises[fall..]
                    .iter()
                    .all(|rise| *rise == Rise::SeveralProcesses),
                "{seed}"
            );
        }
    }

    #[test]
    fn another_start_time_is_another_process_even_if_every_counter_rose() {
        let start = |step: u32| format!("process_start_time_seconds {}", 1000 + 60 * (step % 2));
        let rises = rises((0..6).map(|step| page(step, step, &start(step))));
        assert_eq!(rises[2..], [const { Rise::SeveralProcesses }; 4]);
    }
}
