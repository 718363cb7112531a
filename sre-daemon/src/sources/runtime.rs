//! What a service's runtime says, as its intent, its health check and its changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sre_model::constants::{LOOP_DEATHS, PROVING};
use sre_model::{Change, Intent, Poll, Sample, short_id};

use crate::config::Service;
use crate::runtimes::{Answer, Runtimes, State, Workload};

#[derive(Default)]
pub struct RuntimeWatch {
    /// As last heard.
    pub workload: Option<Arc<Workload>>,
    /// Why its runtime can't be asked at present.
    pub trouble: Option<String>,
    /// The latest that had a process.
    version: Option<Arc<Workload>>,
    /// A start that has yet to settle: whether someone asked for it, and when it began.
    start: Option<(Intent, Instant)>,
    /// Since the service last settled.
    unasked_starts: usize,
    present_since: Option<Instant>,
    last_present: Option<Instant>,
    /// The service runs although its runtime has it stopped, so that says nothing of it.
    is_foreign: bool,
    /// The latest result of its health check, once that has ever passed.
    check: Option<bool>,
    /// Its next process will differ as the runtime has said already.
    pub has_told_of_change: bool,
}

impl RuntimeWatch {
    pub fn hear(&mut self, name: &str, answer: Answer) -> Vec<Change> {
        self.trouble = answer.trouble;
        let Some(new) = answer.workload else {
            *self = Self {
                trouble: self.trouble.take(),
                ..Self::default()
            };
            return Vec::new();
        };
        let (mut changes, now) = (Vec::new(), Instant::now());
        let old = self.workload.replace(new.clone());
        let was_stopped = old.as_ref().is_some_and(|it| it.stops != new.stops);
        changes.extend(was_stopped.then(|| Change::stop(name)));
        let is_asked = was_stopped || old.iter().chain([&new]).any(|it| it.state.is_deliberate());
        let is_new_run = old.as_ref().is_some_and(|it| it.run != new.run);
        let has_begun =
            |old: &Workload| old.state != State::Starting && new.state == State::Starting;
        if is_asked {
            (self.start, self.unasked_starts) = (Some((Intent::Starting, now)), 0);
        }
        if was_stopped
            || is_new_run
            || old.is_none_or(|it| has_begun(&it) || is_asked && it.state != new.state)
        {
            self.start.get_or_insert((Intent::Restarting, now));
            self.unasked_starts += usize::from(is_new_run && !is_asked);
            self.present_since = None;
        }
        // A unit's new file comes into force only as it starts.
        if self.version.as_ref().is_none_or(|it| it.run != new.run) {
            let change =
                (self.version.replace(new.clone())).and_then(|old| difference(name, &old, &new));
            self.has_told_of_change |= change.is_some();
            changes.extend(change);
        }
        changes
    }

    /// Not every step of a runtime has an event, so it is asked while the service may be in trouble.
    pub fn ask_again(&self, in_doubt: bool, runtimes: &Runtimes) {
        let is_unsure = |it: &&Arc<Workload>| match it.state {
            State::Starting => true,
            State::Stopping | State::Stopped => self.present_since.is_some() && !self.is_foreign,
            State::Running | State::Ended => {
                in_doubt || self.present_since.is_none() && self.last_present.is_some()
            }
        };
        (self.workload.iter().filter(is_unsure)).for_each(|it| runtimes.doubt(it));
    }

    /// Whether the process that has just taken over is the runtime's own doing.
    pub fn has_restarted(&self) -> bool {
        self.start.is_some_and(|it| it.0 == Intent::Restarting)
    }

    /// `is_present` says whether it listens, or whether a worker's process runs.
    pub fn add_to(
        &mut self,
        sample: &mut Sample,
        service: &Service,
        is_present: bool,
        grace: Duration,
    ) {
        let Some(workload) = self.workload.clone() else {
            return;
        };
        self.present_since = is_present.then(|| self.present_since.unwrap_or_else(Instant::now));
        sample.intent = self.intent(&workload, service, grace);
        self.add_check(&workload, sample);
        // Whether it was stopped or has crashed is unknown until its runtime has caught up.
        self.last_present = is_present.then(Instant::now).or(self.last_present);
        let has_just_gone =
            !is_present && self.last_present.is_some_and(|at| at.elapsed() < PROVING);
        let is_dead = sample.processes.is_some_and(|it| !it.alive);
        if has_just_gone && is_dead && workload.state == State::Running && self.trouble.is_none() {
            sample.poll = None;
        }
        if !is_present && workload.main_pid.is_none() && !self.is_foreign {
            let processes = sample.processes.get_or_insert_default();
            processes.ending = workload.ending.or(processes.ending);
            processes.killed_for_memory =
                (workload.killed_for_memory.then_some(true)).or(processes.killed_for_memory);
        }
    }

    fn intent(&mut self, workload: &Workload, service: &Service, grace: Duration) -> Intent {
        let is_present = self.present_since.is_some();
        let has_settled = self.present_since.is_some_and(|at| at.elapsed() >= PROVING);
        self.is_foreign = workload.state == State::Stopped && (self.is_foreign || has_settled);
        if has_settled && !workload.state.is_deliberate() {
            (self.start, self.unasked_starts, self.has_told_of_change) = (None, 0, false);
        }
        // A worker that nobody has written down may be a job.
        let is_done = service.found.only_discovered
            && service.place.address.is_none()
            && workload.ending.is_some_and(|it| it.is_clean());
        match (
            workload.state,
            self.start.filter(|it| it.1.elapsed() < grace),
        ) {
            _ if self.is_foreign => Intent::Runs,
            (State::Stopping | State::Stopped, _) => Intent::Stopped,
            (State::Ended, _) if is_done => Intent::Stopped,
            (State::Ended, _) if !is_present && !workload.is_own_stop => Intent::Failed,
            _ if self.unasked_starts >= LOOP_DEATHS => Intent::Looping,
            (_, Some((Intent::Starting, _))) => Intent::Starting,
            (_, Some((intent, _))) if !is_present => intent,
            _ => Intent::Runs,
        }
    }

    /// A check that has never passed is more likely wrong than the service. Once it has failed, a new
    /// process that merely listens proves nothing.
    fn add_check(&mut self, workload: &Workload, sample: &mut Sample) {
        let is_current = workload.state == State::Running && self.trouble.is_none();
        match (workload.check.filter(|_| is_current), self.check) {
            (Some(true), before) => {
                sample.up |= before == Some(false) && sample.poll <= Some(Poll::Healthy);
                (self.check, sample.poll) = (Some(true), sample.poll.max(Some(Poll::Healthy)));
            }
            (Some(false), Some(_)) => {
                (self.check, sample.poll) = (Some(false), sample.poll.max(Some(Poll::Failed)))
            }
            (None, Some(false)) if !sample.up => {
                sample.poll = sample.poll.filter(|&it| it > Poll::Healthy)
            }
            _ => {}
        }
    }
}

/// Only digests of a definition are known, since it may hold secrets.
fn difference(name: &str, old: &Workload, new: &Workload) -> Option<Change> {
    match (&old.image, &new.image) {
        (Some((replaced, _)), Some((id, asked_for))) if replaced != id => {
            let what = match asked_for.ends_with(id.trim_start_matches("sha256:")) {
                true => format!("its image changed to {}", short_id(id)),
                false => format!("its image changed to {asked_for} ({})", short_id(id)),
            };
            Some(Change {
                replaced: Some(replaced.clone()),
                ..Change::version(name, &what)
            })
        }
        _ => {
            let (part, _) = new
                .definition
                .iter()
                .find(|it| !old.definition.contains(it))?;
            Some(Change::version(name, &format!("{part} changed")))
        }
    }
}
