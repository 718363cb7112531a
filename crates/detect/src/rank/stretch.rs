//! How one service's series moved in a stretch of recorded history.

use std::fmt;

use sre_model::{Figures, Sample, Signal, Tick, Unit, weighted_mean};

use super::comparison::{Change, Comparison};

/// What a service uses, and the least spread of each. Small services run on a few millicores.
const RESOURCES: [(Signal, f64); 3] = [
    (Signal::Cpu, 0.001),
    (Signal::CpuThrottled, 0.01),
    (Signal::Memory, 1.0),
];

type Series = fn(&Sample) -> Option<f64>;

/// What a rise is measured from.
#[derive(Clone, Copy, PartialEq)]
pub enum Since {
    /// The median of the history.
    Ever,
    /// The level at which the series entered the stretch, if that is higher.
    JustBefore,
}

pub struct Stretch<'a> {
    before: Vec<&'a Sample>,
    during: Vec<&'a Sample>,
}

/// The most telling rise in what a service uses.
pub struct UsageRise {
    signal: Signal,
    change: Change,
    /// Zero at the edge of noise.
    pub odds: f64,
}

impl fmt::Display for UsageRise {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = self.signal.row();
        let show = |value: f64| match row.unit {
            Unit::Cores => format!("{value:.3} cores"),
            unit => unit.show(value),
        };
        let (usual, value) = (self.change.usual.unwrap_or(0.0), self.change.value);
        write!(
            out,
            "{} rose from {} to {}",
            row.label,
            show(usual),
            show(value)
        )
    }
}

impl<'a> Stretch<'a> {
    pub fn of(name: &str, before: &'a [Tick], during: &'a [Tick]) -> Self {
        let samples = |ticks: &'a [Tick]| {
            ticks
                .iter()
                .filter_map(|tick| tick.services.get(name))
                .collect()
        };
        Self {
            before: samples(before),
            during: samples(during),
        }
    }

    pub fn requests(&self) -> f64 {
        self.during
            .iter()
            .map(|sample| sample.figures.weight())
            .sum()
    }

    /// In a tick.
    pub fn usual_requests(&self) -> f64 {
        weighted_mean(self.before.iter().map(|it| (it.figures.weight(), 1.0))).unwrap_or(0.0)
    }

    /// Its median rose by much of what its tail did, so most of its requests are slower.
    pub fn has_slowed_throughout(&self) -> bool {
        let change = |value: Series| {
            let now = self
                .during
                .iter()
                .filter_map(|it| Some((value(it)?, it.figures.weight())));
            Change::in_level(
                self.before.iter().filter_map(|it| value(it)),
                weighted_mean(now),
                1.0,
            )
        };
        let (median, tail) = (
            change(|it| figures(it)?.p50_ms),
            change(|it| figures(it)?.tail_ms()),
        );
        (median.zip(tail))
            .is_some_and(|(median, tail)| shows(tail, tail.usual.unwrap_or(0.0) + median.rise()))
    }

    pub fn compare(&self, since: Since) -> Comparison {
        let active = |samples: &[&'a Sample]| -> Vec<&Sample> {
            samples
                .iter()
                .copied()
                .filter(|sample| sample.is_active())
                .collect()
        };
        let mut case = Comparison::compare(&active(&self.before), &active(&self.during));
        case.transit = self.reading(Signal::Transit, 1.0);
        case.timeliness = 0.0;
        let series: [(&mut Option<Change>, Series); 4] = [
            (&mut case.shift.mean, |sample| figures(sample)?.mean_ms),
            (&mut case.shift.tail, |sample| figures(sample)?.tail_ms()),
            (&mut case.shift.errors, |sample| figures(sample)?.error_rate),
            (&mut case.transit, |sample| {
                sample.readings.get(&Signal::Transit).copied()
            }),
        ];
        for (change, value) in series {
            *change = change.and_then(|change| self.measured_from(since, change, value));
            let Some(change) = *change else { continue };
            case.timeliness = case.timeliness.max(self.timeliness(change, value));
            let onset = self
                .during
                .iter()
                .position(|sample| value(sample).is_some_and(|value| shows(change, value)));
            case.onset = case
                .onset
                .into_iter()
                .chain(onset.map(|at| at as u64))
                .min();
        }
        case
    }

    pub fn usage_rise(&self, since: Since) -> Option<UsageRise> {
        let load = |samples: &[&Sample]| {
            weighted_mean(
                samples
                    .iter()
                    .filter_map(|it| Some((it.figures.requests?, 1.0))),
            )
        };
        let growth = (load(&self.during).zip(load(&self.before)))
            .map_or(1.0, |(now, then)| (now / then.max(1.0)).max(1.0));
        let strains = RESOURCES.into_iter().filter_map(|(signal, resolution)| {
            let value = |sample: &Sample| sample.readings.get(&signal).copied();
            let change = self.measured_from(since, self.reading(signal, resolution)?, value)?;
            // More requests take more, and that is their sender's doing.
            let unexplained = Change {
                value: change.value / growth,
                ..change
            };
            let odds = unexplained.excess() * self.timeliness(change, value);
            (odds > 0.0).then_some(UsageRise {
                signal,
                change,
                odds,
            })
        });
        strains.max_by(|a, b| a.odds.total_cmp(&b.odds))
    }

    /// None unless the history has the signal too.
    fn reading(&self, signal: Signal, resolution: f64) -> Option<Change> {
        let value = |sample: &&Sample| sample.readings.get(&signal).copied();
        let now = weighted_mean(
            self.during
                .iter()
                .filter_map(value)
                .map(|value| (value, 1.0)),
        );
        Change::in_level(self.before.iter().filter_map(value), now, resolution)
            .filter(|change| change.usual.is_some())
    }

    /// None if what is left of the rise is noise.
    fn measured_from(
        &self,
        since: Since,
        mut change: Change,
        value: impl Fn(&Sample) -> Option<f64>,
    ) -> Option<Change> {
        // The last value before the stretch may already overlap it, so ask the one before too.
        let last_two = self
            .before
            .iter()
            .rev()
            .filter_map(|sample| value(sample))
            .take(2);
        if let (Since::JustBefore, Some(level)) = (since, last_two.reduce(f64::min)) {
            change.usual = change.usual.map(|usual| usual.max(level));
        }
        change.is_significant().then_some(change)
    }

    /// A cause lasts through the stretch, and is rare outside it. Noise comes and goes.
    fn timeliness(&self, change: Change, value: impl Fn(&Sample) -> Option<f64>) -> f64 {
        let share = |samples: &[&Sample]| {
            let showing = samples
                .iter()
                .filter_map(|sample| Some(f64::from(shows(change, value(sample)?))));
            weighted_mean(showing.map(|shows| (shows, 1.0))).unwrap_or(0.0)
        };
        share(&self.during) * (1.0 - share(&self.before))
    }
}

fn figures(sample: &Sample) -> Option<&Figures> {
    sample.is_active().then_some(&sample.figures)
}

/// Whether a single value shows a fair part of the change.
fn shows(change: Change, value: f64) -> bool {
    let single = Change { value, ..change };
    single.is_significant() && single.rise() >= 0.25 * change.rise()
}
