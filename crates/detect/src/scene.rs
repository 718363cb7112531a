//! Questions about several services at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::clock::Moment;
use crate::detect::Service;
use crate::graph::Graph;
use crate::host::Machine;
use crate::rank::{Case, Ranking};

/// How long callers may go on suffering after their callee is well: queues drain, timeouts run out.
pub const SETTLE: Duration = Duration::from_secs(10);
/// The same in ticks, and how far a caller's trouble may lag behind its callee's.
pub const SETTLE_TICKS: u64 = 3;

/// What the monitor knows at one moment.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub services: &'a BTreeMap<String, Service>,
    pub graph: &'a Graph,
    pub machine: &'a Machine,
    pub now: Moment,
}

impl<'a> Scene<'a> {
    /// Ranks `names` and all that they depend on. Only the whole picture can convict the host.
    pub fn rank<'b>(&self, names: impl Iterator<Item = &'b str>) -> Ranking<'a> {
        let mut wanted: BTreeSet<&str> = names.collect();
        wanted.extend(self.graph.reach(wanted.clone(), |_| true));
        let everything = self.machine.is_strained();
        let cases = (self.services.iter())
            .filter(|(name, _)| everything || wanted.contains(name.as_str()))
            .map(|(name, service)| (name.clone(), service.case(self.now)));
        Ranking::new(cases.collect(), self.graph)
    }

    pub fn is(&self, name: &str, test: impl Fn(&Service) -> bool) -> bool {
        self.services.get(name).is_some_and(test)
    }

    /// The dependencies whose failure has only just begun or ended, and overlaps this service's
    /// trouble. Until they settle, that trouble may be their wake.
    pub fn unsettled_below(&self, name: &str, ranking: &Ranking) -> Vec<&'a str> {
        let case = ranking.cases().get(name);
        let own = case.is_some_and(|case| case.down);
        let onset = self.services.get(name).and_then(|service| service.onset);
        let Some(onset) = onset.filter(|_| !own) else {
            return Vec::new();
        };
        let below = self.graph.below(name).into_iter();
        // In a cycle, a callee may be this service's own victim.
        let is_victim = |callee: &str| {
            ranking.origin_of(callee) == name
                || !self.is(callee, |callee| callee.onset < Some(onset))
                    && self.graph.below(callee).contains(name)
        };
        // A wake shows as a backlog, or as calls that are no longer made. With neither, it is short.
        let calls_all = |case: &Case| {
            self.graph
                .callees(name)
                .all(|it| case.calls.contains_key(it))
        };
        let flowing = case.is_some_and(|case| !case.is_slow() && calls_all(case));
        let span = if flowing { Duration::ZERO } else { SETTLE };
        let unsettled = below.filter(|&callee| {
            self.is(callee, |callee| self.is_unsettled(callee, onset, span)) && !is_victim(callee)
        });
        unsettled.collect()
    }

    fn is_unsettled(&self, callee: &Service, callers_onset: Moment, span: Duration) -> bool {
        let (Some(began), Some(last)) = (callee.onset, callee.last_failure) else {
            return false;
        };
        let changed = if callee.is_unwell() { began } else { last };
        callers_onset.ticks_since(last) <= SETTLE_TICKS
            && !self.now.is_past(changed, span, SETTLE_TICKS)
    }

    /// It is slow, and gets a surge or its share of one. Its own baseline can hide the surge, as
    /// when it has lately carried a drained twin's traffic.
    pub fn is_overloaded(&self, name: &str, ranking: &Ranking) -> bool {
        let surging = (self.services.iter())
            .filter(|(_, it)| it.surges())
            .map(|(name, _)| name.as_str());
        let shares = || {
            self.is(name, Service::is_busier) && self.graph.reach(surging, |_| true).contains(name)
        };
        (ranking.cases().get(name)).is_some_and(|case| {
            let surged = case.surge.is_some() || self.is(name, Service::is_swamped);
            case.is_slow() && !case.down && (surged || shares())
        })
    }

    /// A starved caller may stop calling. Its idle callees then can't show whether the host is to blame.
    pub fn hides_its_witnesses(&self, name: &str) -> bool {
        let below = self.graph.below(name);
        let is_idle = |callee: &&str| self.is(callee, |callee| callee.was_idle_at(self.now));
        self.machine.is_strained()
            && self.is(name, Service::is_unwell)
            && !below.is_empty()
            && below.iter().all(is_idle)
    }

    pub fn host_cause(&self, name: &str, ranking: &Ranking) -> Option<String> {
        let cases = ranking.cases();
        (self.machine).cause(cases.get(name)?, cases, |name| ranking.is_origin(name))
    }
}
