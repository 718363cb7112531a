//! Decides, for each service alone, whether it is in trouble.

mod arrivals;
mod baseline;
mod gauge;
mod requests;
mod service;
mod track;

pub use service::Service;

use crate::Settings;
use crate::clock::Step;

/// What every evaluation of one service in one tick shares.
#[derive(Clone, Copy)]
struct Context<'a> {
    service: &'a str,
    route: Option<&'a str>,
    settings: &'a Settings,
    step: Step,
    /// Baselines learn nothing.
    frozen: bool,
}
