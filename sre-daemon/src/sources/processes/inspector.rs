//! Reads one service's processes. Any of this can hang, so it never runs on the loop's thread.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sre_capture::{Address, ExitWatch};
use sre_model::{Limit, Processes, Role, Signal};

use super::cgroup::Cgroup;
use super::members::{self, MAX_TASKS, Member};
use super::successor::Predecessor;
use super::usage::Usage;
use super::version::Version;
use super::{Around, READ_EVERY, clients};
use crate::inventory::programs::Program;
use crate::support::clock::ticks_since_boot;

pub struct Question {
    pub pids: Vec<u32>,
    pub addresses: Vec<Address>,
    pub main_pid: Option<i32>,
    /// Otherwise only a new main process is measured.
    pub is_due: bool,
    pub closely: bool,
    pub is_full: bool,
    pub around: Arc<Around>,
}

pub struct Inspection {
    pub outline: Outline,
    pub change: Option<String>,
    pub measured: Option<Measured>,
}

#[derive(Clone, Default)]
pub struct Outline {
    /// Those that last held the listener, with their start times, since an id may be used again.
    pub holders: Vec<(i32, u64)>,
    pub role: Option<Role>,
    pub cgroup: Option<PathBuf>,
    pub age: Duration,
}

pub struct Measured {
    pub readings: BTreeMap<Signal, f64>,
    pub limits: Vec<Limit>,
    pub processes: Option<Processes>,
    pub is_stopped: bool,
    pub has_new_workers: bool,
    pub connections: Option<String>,
}

#[derive(Default)]
pub struct Inspector {
    /// As they were last named.
    pids: Vec<u32>,
    outline: Outline,
    cgroup: Option<Cgroup>,
    /// When one of the holders was last seen alive, in clock ticks since the boot.
    seen_alive: u64,
    /// Its oldest worker has outlived two readings. Some servers fork for each request.
    has_settled: bool,
    usage: Usage,
    /// That takes a look into every process, so it is not done at each tick.
    clients_sought: Option<Instant>,
    /// These three are of the first holder.
    exit_watch: Option<ExitWatch>,
    version: Option<Version>,
    predecessor: Option<Predecessor>,
}

impl Inspector {
    pub fn inspect(&mut self, question: &Question) -> Inspection {
        let before = self.outline.holders.first().copied();
        let change = self.follow(&question.pids);
        let master = self.outline.holders.first().copied();
        let measured = (question.is_due || master != before).then(|| self.measure(question));
        let ticks = master.map_or(0, |it| self.seen_alive.saturating_sub(it.1));
        self.outline.age = Duration::from_secs(ticks / procfs::ticks_per_second());
        Inspection {
            outline: self.outline.clone(),
            change,
            measured,
        }
    }

    /// Takes the processes that now stand for it. Says how they differ from those before, or, once
    /// those are gone, how the next will.
    fn follow(&mut self, pids: &[u32]) -> Option<String> {
        if pids == self.pids {
            return None;
        }
        self.pids = pids.into();
        let found = Vec::from_iter(pids.iter().filter_map(|&pid| Member::of(pid as i32)));
        let Some(oldest) = found.first() else {
            return self.version.as_mut()?.replaced_files();
        };
        let before = self.outline.holders.first().copied();
        self.outline.holders = found.iter().map(Member::identity).collect();
        self.seen_alive = ticks_since_boot();
        if before == Some(oldest.identity()) {
            return None;
        }
        (self.has_settled, self.usage) = (false, Usage::default());
        self.exit_watch = ExitWatch::of(oldest.stat.pid);
        self.predecessor = Predecessor::of(oldest);
        self.cgroup = Cgroup::of(&oldest.process);
        self.outline.role = Program::of(&oldest.process, &oldest.stat.comm).role();
        self.outline.cgroup = self.cgroup.as_ref().map(|it| it.path.clone());
        let version = Version::of(&oldest.process)?;
        self.version.replace(version.clone())?.difference(&version)
    }

    fn measure(&mut self, question: &Question) -> Measured {
        let mut members = members::living(&self.outline.holders);
        let stopped = members.iter().any(Member::is_stopped);
        members::add_children(&mut members);
        let has_new_workers = self.count_workers(&members);
        let is_frozen = self.cgroup.as_ref().is_some_and(Cgroup::is_frozen);
        let own_cgroup = (self.cgroup.as_ref())
            .filter(|it| it.is_apart && !question.around.shared_cgroups.contains(&it.path));
        let mut readings = BTreeMap::new();
        let limits = self.usage.measure(&members, own_cgroup, &mut readings);
        let processes = question.closely.then(|| {
            let tasks = members.iter().flat_map(|it| it.process.tasks()).flatten();
            let states: Vec<char> = tasks
                .take(MAX_TASKS)
                .filter_map(|task| Some(task.ok()?.stat().ok()?.state))
                .collect();
            let count = |state| states.iter().filter(|&&it| it == state).count() as u32;
            let last = (self.predecessor.as_ref().zip(self.cgroup.as_ref()))
                .filter(|_| members.is_empty());
            // A new container has another cgroup.
            let of_runtime = (question.main_pid.and_then(Member::of))
                .filter(|it| members.is_empty() && it.stat.starttime >= self.seen_alive);
            let mut successors = Vec::from_iter(of_runtime.or_else(|| {
                let (it, cgroup) = last?;
                it.successor(cgroup, self.seen_alive, &question.addresses)
            }));
            members::add_children(&mut successors);
            Processes {
                alive: !members.is_empty() || !successors.is_empty(),
                stopped,
                paused: is_frozen || members.iter().any(Member::is_debugged),
                successor_work: successors
                    .iter()
                    .map(Member::work)
                    .reduce(u64::wrapping_add),
                runnable: count('R'),
                blocked: count('D'),
                throttled: self.usage.is_throttled,
                unheard_by: question.around.unheard.peer_of(&members),
                ending: self.exit_watch.as_ref().and_then(ExitWatch::ending),
                killed_for_memory: self.usage.killed_for_memory(),
            }
        });
        let is_due = question.closely
            && question.is_full
            && self
                .clients_sought
                .is_none_or(|at| at.elapsed() >= READ_EVERY);
        let connections = members.first().filter(|_| is_due).and_then(|server| {
            self.clients_sought = Some(Instant::now());
            let cgroup = question.around.watched_cgroup.as_deref();
            clients::describe(&server.process, &question.addresses, cgroup)
        });
        Measured {
            connections,
            is_stopped: !members.is_empty()
                && (is_frozen || members.iter().all(Member::is_stopped)),
            readings,
            limits,
            processes,
            has_new_workers,
        }
    }

    /// True if the workers that had settled are all gone, and new ones have taken their place.
    fn count_workers(&mut self, members: &[Member]) -> bool {
        let Some((master, others)) = members.split_first() else {
            return false;
        };
        self.seen_alive = ticks_since_boot();
        // Other programs that it runs, such as `git`, come and go with its requests.
        let program = master.process.exe().ok();
        let workers = (others.iter())
            .filter(|it| it.stat.ppid == master.stat.pid && it.process.exe().ok() == program);
        let Some(oldest) = workers.map(|it| it.stat.starttime).min() else {
            self.has_settled = false;
            return false;
        };
        let is_settled = self.seen_alive.saturating_sub(oldest)
            > 2 * READ_EVERY.as_secs() * procfs::ticks_per_second();
        std::mem::replace(&mut self.has_settled, is_settled) && !is_settled
    }
}
