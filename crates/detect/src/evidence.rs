//! Gathers the facts about a culprit. What they mean for a remedy is in their table.

use sre_model::constants::MOSTLY;
use sre_model::{Evidence, Fact, Intent, Resource, Role, Signal, Symptom, Trigger};

use crate::clock::TickTime;
use crate::rank::Comparison;
use crate::signals::{Track, Watch};
use crate::system::System;

/// `cleared` is the last time that its trouble was put down to another.
pub fn gather(system: &System, name: &str, cleared: Option<TickTime>) -> Evidence {
    let (Some(watch), Some(compared)) =
        (system.services.get(name), system.ranking.comparison(name))
    else {
        return Evidence::default();
    };
    let it = Culprit {
        system,
        name,
        watch,
        compared,
    };
    let cleared = cleared.max(watch.last_planned);
    let shown = (it
        .unwell()
        .filter(|it| it.is_fresh(watch.vitals.drained, system.now)))
    .filter_map(|track| Some(track.bad_at()?.since(track.since.max(cleared)?)));
    let lasted = shown.max();
    let rules = it.alarms().filter(|alarm| alarm.signal == Signal::Rule);
    let mut evidence = Evidence {
        symptoms: it.alarms().filter_map(Symptom::of).collect(),
        rules: rules.filter_map(|rule| rule.route.clone()).collect(),
        lasted: lasted.unwrap_or_default(),
        fresh: lasted.is_some(),
        unseen_for: system.now.since(
            it.unwell()
                .filter_map(Track::bad_at)
                .max()
                .unwrap_or(system.now),
        ),
        age: (watch
            .onset
            .max(cleared)
            .filter(|_| watch.is_hurt(system.now)))
        .map(|it| system.now.since(it)),
        depth: system.graph.below(name).len(),
        ..Evidence::default()
    };
    evidence.add(Fact::Outside, !watch.watched);
    evidence.add(Fact::NameServer, watch.vitals.role == Role::NameServer);
    it.of_its_process(&mut evidence);
    if evidence.has_any(&[Fact::Gone, Fact::CrashLoop]) {
        return evidence;
    }
    it.of_its_requests(&mut evidence);
    it.of_its_limits(&mut evidence);
    // No callee and no load stops a process or closes its port.
    if !evidence.has_any(&[Fact::Outside, Fact::Stopped, Fact::Paused, Fact::Refusing]) {
        it.of_its_work(&mut evidence);
        it.of_its_callees(&mut evidence);
        it.of_its_surroundings(&mut evidence);
    }
    evidence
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

    /// With a crowd of requests in hand, a process that only lacks a CPU always wants one.
    fn is_asleep(&self) -> Option<bool> {
        let awake_from = if self.has(Signal::Waiting) {
            MOSTLY
        } else {
            1.0 - MOSTLY
        };
        Some(self.watch.vitals.share(|it| it.runnable)? < awake_from)
    }

    fn of_its_process(&self, facts: &mut Evidence) {
        let (
            system,
            Watch {
                vitals,
                polls,
                served,
                ..
            },
        ) = (self.system, self.watch);
        let (processes, refuses) = (vitals.processes, self.compared.down && polls.refuses());
        let is_looping = polls.is_looping(system.now) || vitals.intent == Intent::Looping;
        facts.add(Fact::CrashLoop, is_looping);
        match vitals.intent {
            Intent::Stopped => facts.add(Fact::StoppedOnPurpose, true),
            Intent::Restarting => facts.add(Fact::RuntimeStarts, !is_looping),
            _ => facts.add(Fact::StartedOnPurpose, self.watch.is_planned(system.now)),
        }
        if refuses && !processes.map_or(polls.refuted, |it| it.alive) {
            let (ending, killed) =
                processes.map_or((None, None), |it| (it.ending, it.killed_for_memory));
            facts.add_detail(
                Fact::Gone,
                Some(ending.map_or(String::new(), |it| format!(": {it}"))),
            );
            facts.add(
                Fact::KilledForMemory,
                killed.unwrap_or(polls.died_with_oom_kill(self.watch.onset.unwrap_or(system.now))),
            );
            facts.add(Fact::CleanExit, ending.is_some_and(|it| it.is_clean()));
            facts.add(
                Fact::NeverWell,
                !polls.track.was_well && !served.whole.errors.track.was_well,
            );
            let mut callees = system.graph.all_callees(self.name);
            facts.add_detail(
                Fact::CalleeDown,
                callees.find(|it| system.is(it, |it| it.watched && it.is_down())),
            );
            return;
        }
        let processes = processes.unwrap_or_default();
        facts.add(Fact::Paused, processes.paused);
        facts.add(Fact::Stopped, processes.stopped);
        facts.add(Fact::Refusing, refuses && !polls.refuted);
        facts.add(
            Fact::NotListening,
            refuses && processes.successor_work.is_some(),
        );
        facts.add(
            Fact::Starting,
            refuses && vitals.successor_advances() && !facts.has(Fact::CrashLoop),
        );
    }

    fn of_its_requests(&self, facts: &mut Evidence) {
        let watch = self.watch;
        // No figure of the real requests shows bad content, so they can't refute that.
        let is_refuted = |alarm: &Trigger| {
            watch.polls.refuted && alarm.is_from_poll() && alarm.signal != Signal::Degraded
        };
        if self
            .alarms()
            .all(|alarm| alarm.signal == Signal::Rule || is_refuted(alarm))
        {
            facts.add(Fact::OnlyRule, self.has(Signal::Rule));
            facts.add(
                Fact::OnlyPoll,
                !self.has(Signal::Rule) && self.alarms().next().is_some(),
            );
            let is_warned = watch.is_failing() && !watch.is_hurt(self.system.now);
            facts.add(Fact::Foreseen, is_warned && watch.supply.shortage.is_some());
            facts.add(
                Fact::OnlyWarning,
                is_warned && watch.supply.shortage.is_none(),
            );
            return;
        }
        // A poll is one more client. A drained replica has no requests to count.
        let by_poll = watch.polls.track.is_unwell() || watch.rejections.track.is_unwell();
        let reach = watch
            .goodput
            .reach()
            .filter(|it| it.0 != Fact::FewHurt || !by_poll);
        if let Some((fact, detail)) = reach.filter(|it| {
            !watch.has_uncounted_harm() && (!watch.vitals.drained || it.0 == Fact::NewRoute)
        }) {
            facts.add_detail(fact, Some(detail));
        }
        let whole = || self.unwell().filter(|it| !it.is_of_route());
        facts.add(
            Fact::NeverWell,
            whole().next().is_some() && whole().all(|it| !it.was_well),
        );
        let failures = watch.goodput.failures();
        facts.add(
            Fact::Intended,
            failures.intended > failures.all / 2.0 && self.has(Signal::Errors),
        );
        facts.add(
            Fact::Rejects,
            self.has(Signal::Rejected) && !watch.rejections.has_expired(),
        );
        facts.add(
            Fact::Fading,
            watch.is_fading() && watch.vitals.completes_requests(),
        );
    }

    /// What has not run out yet explains no harm.
    fn of_its_limits(&self, facts: &mut Evidence) {
        let failures = self.watch.goodput.failures();
        if failures.of_connections > failures.all / 2.0 {
            let holders = self.watch.vitals.connections.as_ref();
            let detail = holders.map_or(String::new(), |it| format!(": {it}"));
            facts.add_detail(Fact::OutOfConnections, Some(detail));
        }
        let shortage = self.watch.supply.shortage.as_ref();
        if let Some(it) =
            shortage.filter(|it| it.seconds_left.is_none() || facts.has(Fact::Foreseen))
        {
            let fact = match it.limit.resource {
                Resource::Disk | Resource::Inodes => Fact::OutOfDisk,
                Resource::Descriptors => Fact::OutOfDescriptors,
                Resource::Threads => Fact::OutOfThreads,
                Resource::Memory => Fact::OutOfMemory,
                Resource::Certificate => Fact::CertificateEnds,
            };
            facts.add_detail(fact, Some(it));
        }
    }

    fn of_its_work(&self, facts: &mut Evidence) {
        let Watch {
            vitals, goodput, ..
        } = self.watch;
        let (completes, is_asleep) = (vitals.completes_requests(), self.is_asleep() == Some(true));
        if self.is_slow() {
            let is_overloaded = self.system.is_overloaded(self.name);
            facts
                .symptoms
                .extend(is_overloaded.then_some(Symptom::Overload));
            facts.add(Fact::Stalled, !completes);
            facts.add(Fact::Awake, self.is_asleep() == Some(false));
            let is_mild =
                |it: &Trigger| it.score.is_some() && Symptom::of(it) == Some(Symptom::Slow);
            facts.add(Fact::OnlySlower, completes && self.alarms().all(is_mild));
            facts.add(Fact::Surge, is_overloaded);
            facts.add_detail(Fact::WorkersTaken, vitals.backlog());
            facts.add_detail(
                Fact::QueueFull,
                vitals.backlog().filter(|_| vitals.has_overflowed()),
            );
            facts.add(Fact::Demand, goodput.is_in_demand());
            facts.add(
                Fact::Throttled,
                completes && vitals.processes.is_some_and(|it| it.throttled),
            );
            facts.add(
                Fact::WaitsForDisk,
                vitals.share(|it| it.blocked) >= Some(MOSTLY),
            );
            facts.add(
                Fact::Computing,
                completes && vitals.share(|it| it.runnable) >= Some(MOSTLY),
            );
            facts.add_detail(
                Fact::Starved,
                self.system.machine.contention().filter(|_| !is_asleep),
            );
            let keeps_up = Some(vitals.completed_rate()) > goodput.usual().map(|it| it / 2.0);
            let lacks = facts.has_any(&[Fact::Throttled, Fact::WaitsForDisk, Fact::Starved]);
            facts.add(
                Fact::Working,
                completes && (lacks || is_overloaded && keeps_up),
            );
            facts.add_detail(
                Fact::LongWork,
                goodput.long_work().filter(|_| self.watch.is_known_well()),
            );
        }
        if vitals.role.holds_data() && self.watch.is_unwell() {
            // A lock keeps queries waiting, and no ping.
            let is_deaf = vitals.role != Role::Database || self.watch.polls.track.is_unwell();
            let hangs = facts.has(Fact::Stalled) && is_deaf && vitals.lock.is_none();
            facts.add(Fact::StoreHangs, hangs);
            facts.add(Fact::StoreAnswers, !hangs && !facts.has(Fact::OnlyRule));
            facts.add_detail(Fact::Lock, vitals.lock.as_ref());
            let has_slow_queries =
                vitals.role == Role::Database && self.compared.is_slow() && !hangs;
            let statement = [Fact::NewRoute, Fact::OneRoute]
                .iter()
                .find_map(|it| facts.facts.get(it).cloned());
            facts.add_detail(Fact::SlowStatement, statement.filter(|_| has_slow_queries));
            facts.add(Fact::QueriesWait, has_slow_queries && is_asleep);
            facts.add(
                Fact::QueriesWork,
                has_slow_queries && facts.has(Fact::Awake),
            );
        }
    }

    fn of_its_callees(&self, facts: &mut Evidence) {
        let (system, name) = (self.system, self.name);
        let origin = system.ranking.origin_of(name);
        facts.add_detail(Fact::BlamedOn, (origin != name).then_some(origin));
        facts.add_detail(Fact::CalleeSettling, system.unsettled_below(name));
        // One that can open no connection looks just as if its callees took none.
        if !self.watch.is_unwell() || facts.has_any(&[Fact::OutOfDescriptors, Fact::Working]) {
            return;
        }
        facts.add_detail(Fact::Unheard, self.watch.vitals.unheard_by());
        facts.add_detail(Fact::CalleeFails, system.failing_callee(name));
        for (callee, edge) in system.graph.edges(name) {
            // A few failed calls may open a breaker, which fails at once. They explain no wait.
            let is_avoided = edge.is_broken()
                && edge.unused_ticks > 0
                && (edge.often_fails() || !self.is_slow())
                && !facts.has(Fact::Rejects);
            facts.add_detail(Fact::Breaker, is_avoided.then_some(callee));
            facts.add_detail(Fact::UnreadCalls, edge.unread.then_some(callee));
        }
        facts.add(Fact::WaitsUnseen, self.compared.only_waits());
        let (is_proxy, failures) = (
            self.watch.vitals.role == Role::Proxy,
            self.watch.goodput.failures(),
        );
        let passed_on = failures.of_upstream + failures.unavailable * f64::from(is_proxy);
        facts.add(
            Fact::AnswersAsProxy,
            self.has(Signal::Errors) && passed_on > failures.all / 2.0
                || is_proxy && self.is_slow() && system.graph.all_callees(name).next().is_none(),
        );
    }

    fn of_its_surroundings(&self, facts: &mut Evidence) {
        let System { machine, crowd, .. } = self.system;
        facts.add_detail(
            Fact::HostDiskFull,
            machine.full_disk().filter(|_| self.has(Signal::Errors)),
        );
        facts.add_detail(
            Fact::HostWaitsForIo,
            machine.io_stall().filter(|_| self.is_slow()),
        );
        facts.add_detail(
            Fact::HostWaitsForMemory,
            machine.memory_stall().filter(|_| self.is_slow()),
        );
        facts.add_detail(Fact::OthersFail, crowd.get(self.name));
    }
}
