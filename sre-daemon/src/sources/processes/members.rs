//! The living processes of a service.

use std::collections::HashSet;

use procfs::process::{Process, Stat, StatFlags};

/// For each service. Further processes and threads are left out.
pub const MAX_TASKS: usize = 2000;

pub struct Member {
    pub process: Process,
    pub stat: Stat,
}

impl Member {
    /// None once all its threads have begun to exit. The rest can take long: freeing its memory,
    /// or waiting for its parent.
    pub fn of(pid: i32) -> Option<Self> {
        let process = Process::new(pid).ok()?;
        let stat = process.stat().ok()?;
        let runs = |stat: &Stat| stat.flags & StatFlags::PF_EXITING.bits() == 0;
        let has_other_thread = || {
            let tasks = process.tasks().into_iter().flatten().flatten();
            tasks.filter_map(|it| it.stat().ok()).any(|it| runs(&it))
        };
        (runs(&stat) || has_other_thread()).then_some(Self { process, stat })
    }

    pub fn identity(&self) -> (i32, u64) {
        (self.stat.pid, self.stat.starttime)
    }

    pub fn is_stopped(&self) -> bool {
        self.stat.state == 'T'
    }

    /// Not by the daemon's own child, which holds a thread for a moment to take its stack.
    pub fn is_debugged(&self) -> bool {
        let parent_of_tracer = || {
            let tracer = self.process.status().ok()?.tracerpid;
            Some(Process::new(tracer).ok()?.stat().ok()?.ppid)
        };
        self.stat.state == 't'
            && parent_of_tracer().is_some_and(|it| it as u32 != std::process::id())
    }

    /// A count that rises as it computes, reads or writes.
    pub fn work(&self) -> u64 {
        let Stat {
            utime,
            stime,
            cutime,
            cstime,
            ..
        } = self.stat;
        let bytes = self.process.io().map_or(0, |it| it.rchar + it.wchar);
        utime + stime + (cutime + cstime).unsigned_abs() + bytes
    }

    /// Pages of files and shared memory would count once for each worker.
    pub fn private_mb(&self) -> f64 {
        let pages = self
            .process
            .statm()
            .map_or(0, |it| it.resident.saturating_sub(it.shared));
        (pages * procfs::page_size()) as f64 / 1e6
    }
}

pub fn living(identities: &[(i32, u64)]) -> Vec<Member> {
    let found = identities
        .iter()
        .filter_map(|&it| Member::of(it.0).filter(|member| member.identity() == it));
    found.collect()
}

pub fn add_children(members: &mut Vec<Member>) {
    let mut known: HashSet<i32> = members.iter().map(|it| it.stat.pid).collect();
    let mut next = 0;
    while let Some(parent) = members.get(next).filter(|_| members.len() < MAX_TASKS) {
        let children = sre_capture::children_of(parent.stat.pid as u32).into_iter();
        let new = children.filter(|&pid| known.insert(pid as i32));
        members.extend(new.filter_map(|pid| Member::of(pid as i32)));
        next += 1;
    }
}
