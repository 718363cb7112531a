//! Judges the signals that are one number an interval, and the user's rules.

use std::collections::BTreeMap;

use sre_model::{Evaluation, Purpose, Sample, Signal, Trigger};

use super::Context;
use super::gauge::{Gauge, Reading};
use super::track::{Judgement, Track};
use crate::clock::TickTime;

#[derive(Debug, Default)]
pub struct Readings {
    /// Each with the time of its last value, since a source may skip ticks.
    gauges: BTreeMap<Signal, (Gauge, Option<TickTime>)>,
    rules: BTreeMap<Option<String>, Track>,
}

impl Readings {
    /// Returns the evaluations that can open an outage.
    pub fn observe(&mut self, sample: &Sample, context: Context) -> Vec<Evaluation> {
        let now = context.step.now;
        let evaluations = sample.readings.iter().map(|(&signal, &value)| {
            let (gauge, last) = self.entry(signal);
            let span = last.replace(now).map(|last| now.since(last));
            let reading = Reading {
                value,
                requests: 1.0,
                span: span.unwrap_or(context.step.interval),
                ..Reading::default()
            };
            let is_evidence = signal.row().purpose == Purpose::Evidence;
            let weight = if is_evidence {
                f64::INFINITY
            } else {
                reading.by_time()
            };
            (
                !is_evidence,
                gauge.judge(reading, context, |_| Some(weight)),
            )
        });
        evaluations
            .filter_map(|(kept, it)| kept.then_some(it))
            .collect()
    }

    pub fn observe_rules(&mut self, flags: Vec<Trigger>, context: Context) {
        let mut fired: BTreeMap<Option<String>, Trigger> = (flags.into_iter())
            .map(|trigger| (trigger.route.clone(), trigger))
            .collect();
        for rule in fired.keys() {
            self.rule(rule);
        }
        self.rules.retain(|rule, track| {
            let judgement = fired.remove(rule).map_or(Judgement::Good, Judgement::Bad);
            track.record(judgement, context);
            track.failing || track.suspected
        });
    }

    /// A rule is the user's word on what is well.
    pub fn rule(&mut self, name: &Option<String>) -> &mut Track {
        let track = self.rules.entry(name.clone()).or_default();
        track.was_well = true;
        track
    }

    pub fn gauge_mut(&mut self, signal: Signal) -> &mut Gauge {
        &mut self.entry(signal).0
    }

    fn entry(&mut self, signal: Signal) -> &mut (Gauge, Option<TickTime>) {
        (self.gauges.entry(signal)).or_insert_with(|| (Gauge::new(signal), None))
    }

    pub fn tracks(&self) -> impl Iterator<Item = &Track> {
        (self.gauges.values().map(|(gauge, _)| &gauge.track)).chain(self.rules.values())
    }

    pub fn accept_level(&mut self) {
        self.gauges.retain(|_, (gauge, _)| !gauge.track.failing);
    }
}
