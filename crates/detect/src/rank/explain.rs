//! How much of one service's trouble each of its callees accounts for.

use std::collections::BTreeMap;

use sre_model::Signal;
use sre_model::constants::{ALARM, FEW_FAILURES, HARMFUL_ERRORS, HARMFUL_MS, STUCK_MS};

use super::comparison::{Comparison, Rises};
use crate::graph::Graph;

#[derive(Clone, Copy)]
pub enum Harm {
    Seconds(f64),
    Failures(f64),
}

/// One way in which a service suffers.
pub struct Degradation<'a> {
    pub strength: f64,
    pub harm: Harm,
    /// The share that each callee accounts for. Estimates may add up to more than 1.
    pub causes: BTreeMap<&'a str, f64>,
}

/// A callee, as its caller measured it or else as it measured itself.
pub struct Dependency<'a> {
    pub name: &'a str,
    pub shift: Rises,
    pub measured: bool,
    case: Option<&'a Comparison>,
}

impl Dependency<'_> {
    /// How much longer the caller's mean request waits on it. Without per-call figures this is an
    /// upper bound, which takes all of the callee's requests to be this caller's.
    pub fn added_mean_ms(&self, caller: &Comparison) -> Option<f64> {
        let calls_per_request = self.shift.requests / caller.shift.requests.max(1.0);
        Some(self.with_transit(self.shift.mean.map(|mean| mean.rise()))? * calls_per_request)
    }

    pub fn added_tail_ms(&self) -> Option<f64> {
        match self.case {
            Some(case) if !self.measured => self.with_transit(case.tail_rise_ms()),
            _ => self.shift.tail.map(|tail| tail.rise()),
        }
    }

    /// A call that its caller measured has the way in it already.
    fn with_transit(&self, rise_ms: Option<f64>) -> Option<f64> {
        let transit = self
            .case
            .filter(|_| !self.measured)
            .and_then(|case| case.transit);
        (rise_ms
            .into_iter()
            .chain(transit.map(|transit| transit.rise())))
        .reduce(|a, b| a + b)
    }

    pub fn is_stuck(&self) -> bool {
        let usual_ms = self.shift.tail.and_then(|tail| tail.usual).unwrap_or(0.0);
        self.measured && self.shift.oldest_wait_ms >= STUCK_MS + usual_ms
    }

    fn share_of_time(&self, caller: &Comparison) -> f64 {
        let of_mean = (self.added_mean_ms(caller).zip(caller.shift.mean))
            .map(|(added, mean)| added / mean.rise());
        let of_tail = (self.added_tail_ms().zip(caller.tail_rise_ms()))
            .map(|(added, rise)| added / rise.max(1.0));
        of_mean.or(of_tail).unwrap_or(0.0)
    }

    fn share_of_queue(&self, caller: &Comparison) -> f64 {
        f64::from(self.is_stuck()) * self.shift.oldest_wait_ms
            / caller.shift.oldest_wait_ms.max(1.0)
    }

    fn share_of_errors(&self, caller: &Comparison) -> f64 {
        self.shift.extra_failures() / caller.shift.extra_failures().max(1.0)
    }

    /// A callee in trouble can hurt out of all proportion, through a full pool or a timeout. Only
    /// calls that were measured, and were fine, clear it.
    fn is_implicated(&self, caller: &Comparison) -> bool {
        let Some(case) = self.case.filter(|case| !case.alarms.is_empty()) else {
            return false;
        };
        let slow = self
            .shift
            .mean
            .or(self.shift.tail)
            .is_some_and(|time| time.rise() >= HARMFUL_MS);
        // No figure shows bad content.
        let degraded = case.is_degraded() || caller.is_degraded();
        !self.measured || slow || self.fails() || self.is_stuck() || degraded || case.down
    }

    fn fails(&self) -> bool {
        self.shift.extra_failures() >= FEW_FAILURES.max(HARMFUL_ERRORS * self.shift.requests)
    }
}

/// The direct callees, and those behind a callee of which nothing is known. What only a poll or a
/// rule can see may pass through any callee.
pub fn dependencies<'a>(
    name: &str,
    cases: &'a BTreeMap<String, Comparison>,
    graph: &'a Graph,
) -> Vec<Dependency<'a>> {
    let caller = &cases[name];
    let callees = graph.reach([name], |callee| {
        is_unmeasurable(caller) || cases.get(callee).is_none_or(Comparison::is_silent)
    });
    let others = callees.into_iter().filter(|&callee| callee != name);
    others
        .filter_map(|callee| {
            // What has always been broken is no cause of something new.
            let case = (cases.get(callee)).filter(|case| case.known_well || !caller.known_well);
            let measured = caller.calls.get(callee);
            Some(Dependency {
                name: callee,
                shift: *measured.or(case.map(|case| &case.shift))?,
                measured: measured.is_some(),
                case,
            })
        })
        .collect()
}

fn is_unmeasurable(case: &Comparison) -> bool {
    (case.alarms.iter()).any(|alarm| {
        alarm.is_from_poll() || matches!(alarm.signal, Signal::Rule | Signal::Rejected)
    })
}

pub fn degradations<'a>(
    case: &Comparison,
    dependencies: &[Dependency<'a>],
) -> Vec<Degradation<'a>> {
    // Once the detector has named the signals, changes in the others are by the way.
    let strength = |measured: f64, alarmed: bool| match (alarmed, case.alarms.is_empty()) {
        (true, _) => measured.max(ALARM),
        (false, true) => measured,
        (false, false) => 0.0,
    };
    let degradation = |strength: f64, harm: Harm, share: &dyn Fn(&Dependency) -> f64| Degradation {
        strength,
        harm,
        causes: (dependencies.iter().filter(|_| !case.down))
            .map(|callee| {
                let implicated = f64::from(callee.is_implicated(case));
                (callee.name, share(callee).min(1.0) + implicated)
            })
            .filter(|&(_, share)| share > 0.0)
            .collect(),
    };
    let slow = case.has_alarm(Signal::Latency);
    let errors = case.shift.errors.map_or(0.0, |errors| errors.strength());
    let (seconds, failures) = (
        Harm::Seconds(case.shift.extra_seconds()),
        Harm::Failures(case.shift.extra_failures()),
    );
    let mut degradations = vec![
        degradation(strength(case.shift.slowness(), slow), seconds, &|callee| {
            callee.share_of_time(case)
        }),
        degradation(
            strength(0.0, case.has_alarm(Signal::Waiting)),
            seconds,
            &|callee| callee.share_of_queue(case),
        ),
        degradation(
            strength(errors, case.has_alarm(Signal::Errors)),
            failures,
            &|callee| callee.share_of_errors(case),
        ),
        degradation(strength(0.0, is_unmeasurable(case)), failures, &|callee| {
            f64::from(callee.measured && callee.fails() || callee.is_stuck())
        }),
        Degradation {
            strength: case.transit.map_or(0.0, |transit| transit.strength()),
            harm: Harm::Seconds(case.seconds_in_transit()),
            causes: BTreeMap::new(),
        },
    ];
    degradations.retain(|degradation| degradation.strength > 0.0);
    degradations
}
