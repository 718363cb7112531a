//! Decides, for each service alone, whether it is in trouble.

mod arrivals;
mod baseline;
mod decay;
mod downtime;
mod gauge;
mod goodput;
mod lull;
mod parts;
mod polls;
mod readings;
mod rejections;
mod requests;
mod served;
mod supply;
mod track;
mod trend;
mod vitals;
mod watch;

pub use decay::Period;
pub use track::Track;
pub use watch::{Surroundings, Watch};

use sre_model::{Signal, Trigger};

use crate::clock::Advance;
use crate::settings::Settings;

/// What every evaluation of one service in one tick shares.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    service: &'a str,
    route: Option<&'a str>,
    settings: &'a Settings,
    step: Advance,
    /// Baselines learn nothing.
    frozen: bool,
}

impl Context<'_> {
    /// A trigger of a fixed threshold.
    fn trigger(&self, signal: Signal, value: f64, threshold: f64) -> Trigger {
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
