//! Whether trouble is passing by itself, as when a cache fills.

use std::collections::VecDeque;

use super::baseline::MIN_VALUES;
use crate::statistics::push_bounded;

const REMEMBERED: usize = 30;
/// A fall of fewer standard errors is noise. It is low, since a doubt only delays an action.
const SIGNIFICANT: f64 = 1.5;
/// A value that would take more readings than this to reach zero is steady.
const HORIZON: f64 = 200.0;

/// A signal's values in the present trouble.
#[derive(Debug, Default)]
pub struct Trend(VecDeque<f64>);

impl Trend {
    pub fn observe(&mut self, value: Option<f64>, troubled: bool) {
        match value {
            _ if !troubled => self.0.clear(),
            Some(value) => push_bounded(&mut self.0, value, REMEMBERED),
            None => {}
        }
    }

    /// By least squares. The first value is left out, since the trouble began within its interval.
    pub fn is_falling(&self) -> bool {
        let values = || self.0.iter().skip(1);
        if values().len() < MIN_VALUES {
            return false;
        }
        let count = values().len() as f64;
        let mean = values().sum::<f64>() / count;
        let points =
            || (values().zip(0..)).map(|(y, x)| (f64::from(x) - (count - 1.0) / 2.0, y - mean));
        let width: f64 = points().map(|(x, _)| x * x).sum();
        let slope = points().map(|(x, y)| x * y).sum::<f64>() / width;
        let residue: f64 = points().map(|(x, y)| (y - slope * x).powi(2)).sum();
        let error = (residue / (count - 2.0) / width).sqrt();
        -slope > (SIGNIFICANT * error).max(mean / HORIZON)
    }
}
