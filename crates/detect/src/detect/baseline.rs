//! A signal's usual level. `scores.sql` says the same in SQL.

use std::collections::VecDeque;
use std::time::Duration;

use sre_model::{BASELINE_VALUES, Signal};

use crate::Settings;
use crate::statistics::{Sorted, push_bounded};

/// The fewest values that have a median and a quartile worth the name.
pub const MIN_VALUES: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Level {
    pub median: f64,
    pub spread: f64,

    pub values: usize,
}

impl Level {
    pub fn score(&self, value: f64) -> f64 {
        (value - self.median) / self.spread
    }
}

#[derive(Debug, Default)]
pub struct Baseline {
    values: VecDeque<f64>,
    covered: Duration,
}

impl Baseline {
    pub fn learn(&mut self, value: f64, span: Duration) {
        push_bounded(&mut self.values, value, BASELINE_VALUES);
        self.covered += span;
    }

    /// The highest value in the window, apart from the newest few, which may be a change setting in.
    pub fn peak(&self, settings: &Settings) -> Option<f64> {
        let window = self.values.iter().rev().take(window(settings));
        window.skip(MIN_VALUES).copied().reduce(f64::max)
    }

    /// None while warming up.
    pub fn level(&self, signal: Signal, settings: &Settings) -> Option<Level> {
        if self.values.len() < MIN_VALUES || self.covered < settings.warm_up {
            return None;
        }
        let window = window(settings);
        let sorted = Sorted::new(self.values.iter().rev().take(window).copied())?;
        let median = sorted.median();
        let unit = signal.row().unit.resolution();
        Some(Level {
            median,
            spread: sorted.deviation().max(0.1 * median).max(unit),

            values: window.min(self.values.len()),
        })
    }
}

fn window(settings: &Settings) -> usize {
    (settings.window.as_secs() as usize).max(MIN_VALUES)
}
