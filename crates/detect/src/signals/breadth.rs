//! How far harm reaches. The share of failures can't tell, since one client can raise it at will.
//! So this asks whether fewer requests are served well than usually are.

use std::collections::BTreeMap;

use sre_model::{Breadth, Failures, Figures, Sample};

use super::Context;
use super::baseline::MIN_VALUES;
use crate::statistics::{SURPRISE, count_surprise};

/// A smaller share of the requests is not the service as a whole.
const NOTABLE: f64 = 0.2;
/// The seconds over which routes, clients and the kinds of failure are summed.
const LATELY: f64 = 5.0;

#[derive(Clone, Copy, Debug, Default)]
struct Count {
    /// Neither failed nor slow.
    served: f64,
    hurt: f64,
}

impl Count {
    /// Slow requests and failed ones may be the same, so this errs toward the served.
    fn of(figures: &Figures, slow_ms: f64) -> Self {
        let hurt = figures.errors().max(figures.slower_than(slow_ms));
        Self {
            served: (figures.weight() - hurt).max(0.0),
            hurt,
        }
    }

    fn add(&mut self, other: Self) {
        self.served += other.served;
        self.hurt += other.hurt;
    }

    fn is_hurt(self) -> bool {
        self.hurt > NOTABLE * (self.served + self.hurt)
    }
}

/// Requests by route, or by client, with the older ones fading.
#[derive(Debug)]
struct Parts<Name>(BTreeMap<Name, Count>);

impl<Name> Default for Parts<Name> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Name: Ord + Clone> Parts<Name> {
    fn add(&mut self, kept: f64, parts: &BTreeMap<Name, Figures>, slow_ms: impl Fn(&Name) -> f64) {
        self.0.retain(|_, count| {
            (count.served, count.hurt) = (count.served * kept, count.hurt * kept);
            count.served + count.hurt > f64::from(f32::EPSILON)
        });
        for (name, figures) in parts {
            let count = Count::of(figures, slow_ms(name));
            self.0.entry(name.clone()).or_default().add(count);
        }
    }

    /// The hurt parts, worst first, if the others are served this many requests well.
    fn confined(&self, enough: f64) -> Vec<&Name> {
        let (mut hurt, well): (Vec<_>, Vec<_>) = self.0.iter().partition(|part| part.1.is_hurt());
        hurt.sort_by(|a, b| b.1.hurt.total_cmp(&a.1.hurt));
        let served: f64 = well.iter().map(|part| part.1.served).sum();
        hurt.retain(|_| served > enough);
        hurt.into_iter().map(|part| part.0).collect()
    }
}

/// The sums since the served requests began to fall short.
#[derive(Clone, Copy, Debug, Default)]
struct Shortfall {
    seconds: f64,
    count: Count,
    expected: f64,
    arrived: f64,
    completed: f64,
    /// The cumulative sum of what is missing, beyond what chance or one more client explains.
    excess: f64,
}

/// What only the present trouble has seen.
#[derive(Debug, Default)]
struct Lately {
    seconds: f64,
    routes: Parts<String>,
    clients: Parts<Option<String>>,
    failures: Failures,
    /// The last shortfall was made up by requests that were served.
    made_up: bool,
}

/// What one tick brings.
pub struct Load<'a> {
    pub sample: &'a Sample,
    pub arrived: f64,
    /// The median, in requests a second.
    pub usual_arrivals: Option<f64>,
    /// Requests that wait too long.
    pub overdue: f64,
    /// Above this, a request is not served well.
    pub slow_ms: f64,
    pub slow_ms_of_route: &'a dyn Fn(&str) -> f64,
}

#[derive(Debug, Default)]
pub struct Goodput {
    /// The requests served well in times when none were missing, and those seconds. Both fade.
    usual: (f64, f64),
    shortfall: Shortfall,
    lately: Lately,
}

impl Goodput {
    pub fn seed(&mut self, requests_per_second: f64) {
        let seconds = MIN_VALUES as f64;
        self.usual = (requests_per_second * seconds, seconds);
    }

    /// Requests a second.
    pub fn usual(&self) -> Option<f64> {
        (self.usual.1 > 0.0).then(|| self.usual.0 / self.usual.1)
    }

    pub fn observe(&mut self, load: &Load, troubled: bool, context: Context) {
        let (sample, seconds) = (load.sample, context.step.interval.as_secs_f64());
        let mut count = Count::of(&sample.figures, load.slow_ms);
        if !troubled {
            (self.shortfall, self.lately) = Default::default();
            if !sample.drained && !self.is_cut_off(load, seconds) {
                self.learn(count.served, seconds, context);
            }
            return;
        }
        count.hurt += load.overdue + sample.abandoned as f64;
        self.lately.add(load, seconds);
        let expected = match self.usual().filter(|_| !sample.drained) {
            Some(rate) => rate * seconds,
            None => count.served + count.hurt,
        };
        // Hurt requests either took the place of served ones or came on top. This is halfway between.
        let allowance = (count.hurt.min(expected) / 2.0).max(NOTABLE * expected);
        let sums = &mut self.shortfall;
        sums.seconds += seconds;
        sums.count.add(count);
        sums.expected += expected;
        sums.arrived += load.arrived + sample.abandoned as f64;
        sums.completed += sample.figures.weight() - sample.figures.errors();
        sums.excess += expected - count.served - allowance;
        self.lately.made_up = sums.excess < 0.0;
        if self.lately.made_up {
            let Shortfall { count, seconds, .. } = std::mem::take(sums);
            if !sample.drained {
                self.learn(count.served, seconds, context);
            }
        }
    }

    /// Its callers have yet to start, or are held up. That says nothing of what it usually serves.
    fn is_cut_off(&self, load: &Load, seconds: f64) -> bool {
        let seen = load.sample.figures.weight();
        let Some(usual) = self.usual() else {
            return seen == 0.0;
        };
        // The median follows a lasting fall, and then so does this.
        let due = load.usual_arrivals.map_or(0.0, |rate| rate.min(usual)) * seconds;
        seen < due && count_surprise(seen, due) >= SURPRISE / 2.0
    }

    fn learn(&mut self, served: f64, seconds: f64, context: Context) {
        let kept = (-seconds / context.settings.window.as_secs_f64()).exp();
        self.usual = (self.usual.0 * kept + served, self.usual.1 * kept + seconds);
    }

    pub fn breadth(&self) -> Breadth {
        let usual = self.usual().unwrap_or(0.0) * self.lately.seconds;
        let Shortfall {
            count, expected, ..
        } = self.shortfall;
        if let [worst, ..] = self.lately.routes.confined(usual / 2.0)[..] {
            Breadth::Route(worst.clone())
        } else if let [Some(only)] = self.lately.clients.confined(NOTABLE * usual)[..] {
            Breadth::Client(only.clone())
        } else if self.lately.made_up {
            Breadth::UsualServed
        } else if count.is_hurt() && count_surprise(count.served, expected) >= SURPRISE / 2.0 {
            Breadth::Broad
        } else {
            Breadth::Unproven
        }
    }

    /// More has arrived than usual, and about as much as ever has been completed.
    pub fn is_in_demand(&self) -> bool {
        let sums = &self.shortfall;
        sums.arrived > (1.0 + NOTABLE) * sums.expected
            && count_surprise(sums.arrived, sums.expected) >= SURPRISE / 2.0
            && sums.completed >= (1.0 - NOTABLE) * sums.expected
    }

    pub fn failures(&self) -> Failures {
        self.lately.failures
    }
}

impl Lately {
    fn add(&mut self, load: &Load, seconds: f64) {
        let (sample, kept) = (load.sample, (-seconds / LATELY).exp());
        self.seconds = self.seconds * kept + seconds;
        (self.routes).add(kept, &sample.routes, |route| (load.slow_ms_of_route)(route));
        self.clients.add(kept, &sample.clients, |_| load.slow_ms);
        let (old, new) = (self.failures, sample.failures);
        self.failures = Failures {
            all: old.all * kept + new.all,
            intended: old.intended * kept + new.intended,
            of_upstream: old.of_upstream * kept + new.of_upstream,
            unavailable: old.unavailable * kept + new.unavailable,
        };
    }
}
