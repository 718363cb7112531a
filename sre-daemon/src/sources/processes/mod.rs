//! The processes behind each service: what they use, what they are doing, and what they run.

mod cgroup;
mod disks;
mod members;
mod snapshot;
mod unheard;
mod usage;
mod version;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sre_capture::Witness;
use sre_model::{Limit, Processes, Role, Sample};

use self::cgroup::Cgroup;
use self::members::{MAX_TASKS, Member};
pub use self::snapshot::snapshot;
use self::unheard::Unheard;
use self::usage::Usage;
use self::version::Version;
use crate::clock::ticks_since_boot;
use crate::inventory::programs::Program;

/// A service is read this often while it is well, and at every tick while it is in doubt.
const READ_EVERY: Duration = Duration::from_millis(4500);

/// What is known of all services together.
#[derive(Default)]
pub struct Around {
    /// Those that hold several services.
    pub shared_cgroups: Vec<PathBuf>,
    pub unheard: Unheard,
}

#[derive(Default)]
pub struct Family {
    /// As last read.
    pub limits: Vec<Limit>,
    /// All of it is stopped or frozen.
    pub is_stopped: bool,
    /// As they were last named.
    pids: Vec<u32>,
    /// Those that last held the listener, with their start times, since an id may be used again.
    holders: Vec<(i32, u64)>,
    role: Option<Role>,
    program: String,
    cgroup: Option<Cgroup>,
    /// When one of the holders was last seen alive, in clock ticks since the boot.
    seen_alive: u64,
    /// Its oldest worker has outlived two readings. Some servers fork for each request.
    has_settled: bool,
    last_read: Option<Instant>,
    usage: Usage,
    /// Of the first holder.
    witness: Option<Witness>,
    version: Option<Version>,
}

impl Family {
    pub fn master(&self) -> Option<i32> {
        Some(self.holders.first()?.0)
    }

    pub fn holders(&self) -> Vec<(i32, u64)> {
        self.holders.clone()
    }

    pub fn age(&self) -> Duration {
        let ticks = self
            .holders
            .first()
            .map_or(0, |it| self.seen_alive.saturating_sub(it.1));
        Duration::from_secs(ticks / procfs::ticks_per_second())
    }

    pub fn cgroup(&self) -> Option<&Path> {
        Some(&self.cgroup.as_ref()?.path)
    }

    /// Takes the processes that now stand for it. Says how they differ from those before, or, once
    /// those are gone, how the next will.
    pub fn follow(&mut self, pids: &[u32]) -> Option<String> {
        if pids == self.pids {
            return None;
        }
        self.pids = pids.into();
        let found = Vec::from_iter(pids.iter().filter_map(|&pid| Member::of(pid as i32)));
        let Some(oldest) = found.first() else {
            return self.version.as_mut()?.replaced_files();
        };
        let before = self.holders.first().copied();
        self.holders = found.iter().map(Member::identity).collect();
        self.seen_alive = ticks_since_boot();
        if before == Some(oldest.identity()) {
            return None;
        }
        (self.last_read, self.has_settled, self.usage) = (None, false, Usage::default());
        self.witness = Witness::of(oldest.stat.pid);
        self.role = Program(&oldest.stat.comm).role();
        self.program.clone_from(&oldest.stat.comm);
        self.cgroup = Cgroup::of(&oldest.process);
        let version = Version::of(&oldest.process)?;
        self.version.replace(version.clone())?.difference(&version)
    }

    /// `closely` also looks at each thread and connection.
    /// True if all its workers have just been replaced.
    pub fn read(&mut self, closely: bool, around: &mut Around, sample: &mut Sample) -> bool {
        sample.role = self.role.unwrap_or(sample.role);
        if self.holders.is_empty()
            || !closely && self.last_read.is_some_and(|at| at.elapsed() < READ_EVERY)
        {
            return false;
        }
        let mut members = members::living(&self.holders);
        let stopped = members.iter().any(Member::is_stopped);
        members::add_children(&mut members);
        let renewed = self.count_workers(&members);
        let is_frozen = self.cgroup.as_ref().is_some_and(Cgroup::is_frozen);
        self.is_stopped =
            !members.is_empty() && (is_frozen || members.iter().all(Member::is_stopped));
        let own_cgroup = self
            .cgroup
            .as_ref()
            .filter(|it| it.is_apart && !around.shared_cgroups.contains(&it.path));
        self.last_read = Some(Instant::now());
        self.limits = self
            .usage
            .measure(&members, own_cgroup, &mut sample.readings);
        sample.limits.clone_from(&self.limits);
        sample.processes = closely.then(|| {
            let tasks = members.iter().flat_map(|it| it.process.tasks()).flatten();
            let states: Vec<char> = tasks
                .take(MAX_TASKS)
                .filter_map(|task| Some(task.ok()?.stat().ok()?.state))
                .collect();
            let count = |state| states.iter().filter(|&&it| it == state).count() as u32;
            Processes {
                alive: !members.is_empty() || self.has_successor(),
                stopped: stopped || is_frozen,
                runnable: count('R'),
                blocked: count('D'),
                throttled: self.usage.is_throttled,
                unheard_by: around.unheard.peer_of(&members),
                ending: self.witness.as_ref().and_then(Witness::ending),
                killed_for_memory: self.usage.killed_for_memory(),
            }
        });
        renewed
    }

    /// True if the workers that had settled are all gone, and new ones have taken their place.
    fn count_workers(&mut self, members: &[Member]) -> bool {
        let Some(workers) = members.get(1..) else {
            return false;
        };
        self.seen_alive = ticks_since_boot();
        let Some(oldest) = workers.iter().map(|it| it.stat.starttime).min() else {
            return false;
        };
        let is_settled = self.seen_alive.saturating_sub(oldest)
            > 2 * READ_EVERY.as_secs() * procfs::ticks_per_second();
        std::mem::replace(&mut self.has_settled, is_settled) && !is_settled
    }

    /// Someone has started the same program in the same cgroup since, and it has yet to listen.
    fn has_successor(&self) -> bool {
        let pids = self
            .cgroup
            .as_ref()
            .and_then(|it| it.read("cgroup.procs"))
            .unwrap_or_default();
        let mut others = pids
            .lines()
            .take(MAX_TASKS)
            .filter_map(|pid| Member::of(pid.parse().ok()?));
        others.any(|it| it.stat.comm == self.program && it.stat.starttime >= self.seen_alive)
    }
}
