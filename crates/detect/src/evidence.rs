//! Gathers what is known of a culprit, as [`Evidence`]. Whether that is proof is for policy to say.

use std::time::Duration;

use sre_model::{
    Alibi, Breadth, Busy, Evidence, Harm, Health, ProcessState, Purpose, Resource, Role, Signal,
    Symptom, Trigger,
};

use crate::clock::TickTime;
use crate::rank::Comparison;
use crate::signals::{RECENT_TICKS, Track, Watch};
use crate::system::System;

/// How long a breaker may stay open after its callee is well.
const BREAKER: Duration = Duration::from_mins(1);
/// Threads that were seen in a state for this share of the time are mostly in it.
const MOSTLY: f64 = 0.75;

/// `cleared` is the last time that its trouble was put down to another.
pub fn gather(system: &System, name: &str, cleared: Option<TickTime>) -> Evidence {
    let (Some(watch), Some(compared)) =
        (system.services.get(name), system.ranking.comparison(name))
    else {
        return Evidence::default();
    };
    let culprit = Culprit {
        system,
        name,
        watch,
        compared,
    };
    let (now, condition, busy) = (system.now, culprit.liveness(), culprit.busy());
    let whole = || {
        watch
            .whole_tracks()
            .filter(|it| it.serves(Purpose::Harm) && it.is_unwell())
    };
    let shown = whole()
        .filter(|it| it.is_fresh(watch.vitals.drained, now))
        .filter_map(|track| Some(track.bad_at()?.since(track.since.max(cleared)?)));
    let lasted = shown.max();
    let failures = watch.goodput.failures();
    let overload = (busy == Some(Busy::Surge)).then_some(Symptom::Overload);
    Evidence {
        harm: culprit.harm(),
        symptoms: (culprit.alarms().filter_map(Symptom::of).chain(overload)).collect(),
        was_well: match condition.is_gone() {
            true => watch.polls.track.was_well || watch.served.whole.errors.track.was_well,
            false => whole().next().is_none() || whole().any(|track| track.was_well),
        },
        breadth: culprit.breadth(),
        alibi: culprit.alibi(condition, busy),
        intended: failures.intended > failures.all / 2.0 && culprit.has(Signal::Errors),
        lasted: lasted.unwrap_or_default(),
        fresh: lasted.is_some(),
        fading: culprit.is_fading(),
        depth: system.graph.below(name).len(),
        role: watch.vitals.role,
        asleep: culprit.is_asleep(),
        ending: watch.vitals.processes.and_then(|it| it.ending),
        lock: watch.vitals.lock.clone(),
        shortage: watch.supply.shortage.clone(),
        change: None,
        remote: None,
        condition,
        busy,
    }
}

struct Culprit<'a> {
    system: &'a System<'a>,
    name: &'a str,
    watch: &'a Watch,
    compared: &'a Comparison,
}

impl Culprit<'_> {
    fn unwell(&self) -> impl Iterator<Item = &Track> {
        self.watch.harms().filter(|track| track.is_unwell())
    }

    fn alarms(&self) -> impl Iterator<Item = &Trigger> {
        self.unwell()
            .filter_map(|track| Some(&track.trigger.as_ref()?.1))
    }

    fn has(&self, signal: Signal) -> bool {
        self.alarms().any(|alarm| alarm.signal == signal)
    }

    /// Its requests, or its polls, take too long.
    fn is_slow(&self) -> bool {
        self.compared.is_slow() || self.has(Signal::Unreachable) && !self.compared.down
    }

    fn harm(&self) -> Harm {
        let is_rule = |alarm: &Trigger| alarm.signal == Signal::Rule;
        // No figure of the real requests shows bad content, so they can't refute that.
        let is_refuted = |alarm: &Trigger| {
            self.watch.polls.refuted && alarm.is_from_poll() && alarm.signal != Signal::Degraded
        };
        if self
            .alarms()
            .any(|alarm| !is_rule(alarm) && !is_refuted(alarm))
        {
            Harm::Users
        } else if self.alarms().any(is_rule) {
            let rules = self.alarms().filter(|alarm| is_rule(alarm));
            Harm::Rules(rules.filter_map(|rule| rule.route.clone()).collect())
        } else if self.alarms().next().is_some() {
            Harm::PollOnly
        } else if self.watch.is_failing() && !self.watch.is_hurt(self.system.now) {
            Harm::Warning
        } else {
            Harm::Unseen
        }
    }

    fn liveness(&self) -> ProcessState {
        let (processes, polls) = (self.watch.vitals.processes, &self.watch.polls);
        let refuses = self.compared.down && polls.track.is_unwell();
        if refuses && !processes.map_or(polls.refuted, |it| it.alive) {
            let own = processes.and_then(|it| it.killed_for_memory);
            match own.unwrap_or_else(|| self.system.machine.has_killed_for_memory()) {
                true => ProcessState::OutOfMemory,
                false => ProcessState::Gone,
            }
        } else if processes.is_some_and(|it| it.stopped) {
            ProcessState::Frozen
        } else if refuses && !polls.refuted {
            ProcessState::Refusing
        } else if self.is_slow() && !self.watch.vitals.completes_requests() {
            ProcessState::Stalled
        } else {
            ProcessState::Answering
        }
    }

    /// A poll is one more client. Bad content, and a rule, have no count of requests to go by.
    fn breadth(&self) -> Breadth {
        let uncounted = self.alarms().any(|alarm| {
            !matches!(
                alarm.signal,
                Signal::Latency | Signal::Errors | Signal::Waiting | Signal::Unreachable
            )
        });
        match self.watch.goodput.breadth() {
            _ if uncounted => Breadth::Broad,
            Breadth::Unproven if self.watch.polls.track.is_unwell() => Breadth::Broad,
            counted => counted,
        }
    }

    fn is_fading(&self) -> bool {
        let whole = &self.watch.served.whole;
        let trends = [
            (&whole.latency, &self.watch.latency_trend),
            (&whole.errors, &self.watch.error_trend),
        ];
        let mut failing = trends
            .iter()
            .filter(|(gauge, _)| gauge.track.failing)
            .peekable();
        failing.peek().is_some() && failing.all(|(_, trend)| trend.is_falling())
    }

    /// With a crowd of requests in hand, a process that only lacks a CPU always wants one.
    fn is_asleep(&self) -> Option<bool> {
        let awake_from = if self.has(Signal::Waiting) {
            MOSTLY
        } else {
            1.0 - MOSTLY
        };
        Some(self.watch.vitals.share(|it| it.runnable)? < awake_from)
    }

    fn busy(&self) -> Option<Busy> {
        let vitals = &self.watch.vitals;
        if !self.is_slow() || vitals.processes.is_some_and(|it| it.stopped) {
            return None;
        }
        let runnable = vitals.share(|it| it.runnable);
        let is_asleep = self.is_asleep() == Some(true);
        if self.system.is_overloaded(self.name) {
            Some(Busy::Surge)
        } else if vitals.processes.is_some_and(|it| it.throttled) && vitals.completes_requests() {
            Some(Busy::Throttled)
        } else if vitals.share(|it| it.blocked) >= Some(MOSTLY) {
            Some(Busy::Disk)
        } else if let Some(contention) = self.system.machine.contention().filter(|_| !is_asleep) {
            Some(Busy::Starved(contention))
        } else if runnable >= Some(MOSTLY) && vitals.completes_requests() {
            Some(Busy::Computing)
        } else {
            self.watch.goodput.is_in_demand().then_some(Busy::Demand)
        }
    }

    fn alibi(&self, condition: ProcessState, busy: Option<Busy>) -> Option<Alibi> {
        let (system, name) = (self.system, self.name);
        if !self.watch.watched {
            return Some(Alibi::Outside);
        }
        // No callee stops a process or closes its port.
        if !matches!(condition, ProcessState::Answering | ProcessState::Stalled) {
            return None;
        }
        if !system.ranking.is_origin(name) {
            return Some(Alibi::Callee(system.ranking.origin_of(name).into()));
        }
        if let Some(callee) = system.unsettled_below(name) {
            return Some(Alibi::CalleeSettling(callee.into()));
        }
        if !self.watch.is_unwell() || busy == Some(Busy::Surge) {
            return None;
        }
        // One that can open no connection looks just as if its callees took none.
        let shortage = self
            .watch
            .supply
            .shortage
            .as_ref()
            .filter(|it| it.seconds_left.is_none());
        if shortage.is_some_and(|it| it.limit.resource == Resource::Descriptors)
            && !self.watch.vitals.role.holds_data()
        {
            return None;
        }
        let unheard = self.watch.vitals.unheard_by().map(Alibi::Unheard);
        (unheard
            .or_else(|| self.among_callees())
            .or_else(|| self.on_the_host()))
        .or_else(|| self.by_its_role())
        .or_else(|| {
            system
                .crowd
                .contains(name)
                .then_some(Alibi::Shared(system.crowd.len()))
        })
    }

    fn among_callees(&self) -> Option<Alibi> {
        let system = self.system;
        let of_edges = system.graph.edges(self.name).find_map(|(callee, edge)| {
            let had_time = system.is(callee, |callee| {
                let since = callee
                    .last_failure
                    .max(Some(edge.last_used))
                    .unwrap_or_default();
                callee.watched
                    && callee.health(system.now) == Health::Healthy
                    && system.now.is_past(since, BREAKER, RECENT_TICKS)
            });
            let often_failed = edge.error_rate > 1.0 - MOSTLY;
            // A few failed calls may open a breaker, which fails at once. They explain no wait.
            let explains = often_failed || !self.is_slow();
            if edge.is_broken() && edge.unused_ticks > 0 && !had_time && explains {
                Some(Alibi::CalleeAvoided(callee.into()))
            } else if edge.is_broken()
                && edge.unused_ticks == 0
                && (edge.accounts_for_failures || often_failed)
            {
                Some(Alibi::Callee(callee.into()))
            } else {
                edge.unread.then(|| Alibi::CalleeUnread(callee.into()))
            }
        });
        of_edges.or(self.compared.only_waits().then_some(Alibi::CalleeUnknown))
    }

    fn on_the_host(&self) -> Option<Alibi> {
        let machine = self.system.machine;
        let full = machine.full_disk().filter(|_| self.has(Signal::Errors));
        (full.or(machine.stall().filter(|_| self.is_slow()))).map(Alibi::Host)
    }

    fn by_its_role(&self) -> Option<Alibi> {
        let (role, failures) = (self.watch.vitals.role, self.watch.goodput.failures());
        let is_proxy = role == Role::Proxy;
        let passed_on = failures.of_upstream + failures.unavailable * f64::from(is_proxy);
        if self.has(Signal::Errors) && passed_on > failures.all / 2.0
            || is_proxy && self.is_slow() && self.compared.calls.is_empty()
        {
            return Some(Alibi::Upstream);
        }
        (role.holds_data() && self.harm() == Harm::Users).then_some(Alibi::StoreAnswers)
    }
}
