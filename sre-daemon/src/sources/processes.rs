//! The processes behind each probed service: what they use, and what they are doing.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use procfs::process::{Process, Stat};
use sre_capture::ServiceLoad;
use sre_model::{Processes, Role, Sample, Signal};

use crate::inventory::programs::Kind;

/// A service that is well is read this often.
const READ_EVERY: Duration = Duration::from_millis(4500);
/// For each service. Further processes and threads are left out.
const MAX_TASKS: usize = 2000;

#[derive(Default)]
pub struct ProcessReader(HashMap<String, Family>);

#[derive(Default)]
struct Family {
    /// As the probe last named them.
    pids: Vec<u32>,
    /// Those that last held the listener, with their start times, since an id may be used again.
    holders: Vec<(i32, u64)>,
    role: Option<Role>,
    program: String,
    cgroup: Option<PathBuf>,
    /// When one of the holders was last seen alive, in clock ticks since the boot.
    seen_alive: u64,
    /// Its oldest worker has outlived two readings. Some servers fork for each request.
    has_settled: bool,
    /// When it was last read, and its CPU time then in clock ticks.
    last_read: Option<(Instant, u64)>,
}

impl ProcessReader {
    /// `closely` also looks at each thread. True if all its workers have just been replaced.
    pub fn read(&mut self, load: &ServiceLoad, closely: bool, sample: &mut Sample) -> bool {
        let family = self.0.entry(load.service.clone()).or_default();
        if !load.pids.is_empty() && load.pids != family.pids {
            family.follow(&load.pids);
        }
        sample.role = family.role.unwrap_or(sample.role);
        let is_due = family
            .last_read
            .is_none_or(|(at, _)| at.elapsed() >= READ_EVERY);
        if family.holders.is_empty() || !closely && !is_due {
            return false;
        }
        let mut members: Vec<(Process, Stat)> = (family.holders.iter())
            .filter_map(|&(pid, started)| living(pid).filter(|(_, stat)| stat.starttime == started))
            .collect();
        let stopped = members.iter().any(|(_, stat)| stat.state == 'T');
        add_children(&mut members);
        let renewed = family.count_workers(&members);
        if is_due {
            family.measure(&members, sample);
        }
        sample.processes = closely.then(|| {
            let tasks = members
                .iter()
                .flat_map(|(process, _)| process.tasks())
                .flatten();
            let states: Vec<char> = (tasks.take(MAX_TASKS))
                .filter_map(|task| Some(task.ok()?.stat().ok()?.state))
                .collect();
            let count = |state| states.iter().filter(|&&it| it == state).count() as u32;
            Processes {
                alive: !members.is_empty() || family.has_successor(),
                stopped: stopped || family.cgroup_file("cgroup.events").contains("frozen 1"),
                runnable: count('R'),
                blocked: count('D'),
            }
        });
        renewed
    }

    pub fn forget(&mut self, service: &str) {
        self.0.remove(service);
    }
}

impl Family {
    fn follow(&mut self, pids: &[u32]) {
        let stats: Vec<Stat> = pids
            .iter()
            .filter_map(|&pid| Some(living(pid as i32)?.1))
            .collect();
        let Some(oldest) = stats.first() else {
            return;
        };
        if self.holders.first() != Some(&(oldest.pid, oldest.starttime)) {
            (self.last_read, self.has_settled) = (None, false);
        }
        self.role = Kind::role(&oldest.comm);
        self.holders = stats
            .iter()
            .map(|stat| (stat.pid, stat.starttime))
            .collect();
        self.pids = pids.into();
        self.program.clone_from(&oldest.comm);
        self.cgroup = Process::new(oldest.pid).ok().and_then(|it| cgroup_of(&it));
        self.seen_alive = ticks_since_boot();
    }

    /// True if the workers that had settled are all gone, and new ones have taken their place.
    fn count_workers(&mut self, members: &[(Process, Stat)]) -> bool {
        let Some(workers) = members.get(1..) else {
            return false;
        };
        self.seen_alive = ticks_since_boot();
        let Some(oldest) = workers.iter().map(|(_, stat)| stat.starttime).min() else {
            return false;
        };
        let is_settled = self.seen_alive.saturating_sub(oldest)
            > 2 * READ_EVERY.as_secs() * procfs::ticks_per_second();
        std::mem::replace(&mut self.has_settled, is_settled) && !is_settled
    }

    fn cgroup_file(&self, name: &str) -> String {
        let text = self
            .cgroup
            .as_ref()
            .map(|it| std::fs::read_to_string(it.join(name)));
        text.and_then(Result::ok).unwrap_or_default()
    }

    /// Someone has started the same program in the same cgroup since, and it has yet to listen.
    fn has_successor(&self) -> bool {
        let pids = self.cgroup_file("cgroup.procs");
        let others = pids
            .lines()
            .take(MAX_TASKS)
            .filter_map(|pid| living(pid.parse().ok()?));
        others
            .into_iter()
            .any(|(_, stat)| stat.comm == self.program && stat.starttime >= self.seen_alive)
    }

    fn measure(&mut self, members: &[(Process, Stat)], sample: &mut Sample) {
        if members.is_empty() {
            return self.last_read = None;
        }
        let sum = |part: fn(&Process, &Stat) -> u64| {
            members.iter().map(|it| part(&it.0, &it.1)).sum::<u64>()
        };
        // A child that has ended counts on in its parent's figures.
        let cpu =
            sum(|_, stat| stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs());
        // Pages of files and shared memory would count once for each worker.
        let pages = sum(|process, _| {
            process
                .statm()
                .map_or(0, |it| it.resident.saturating_sub(it.shared))
        });
        let cores = self
            .last_read
            .replace((Instant::now(), cpu))
            .and_then(|(at, before)| {
                Some(
                    cpu.checked_sub(before)? as f64
                        / procfs::ticks_per_second() as f64
                        / at.elapsed().as_secs_f64(),
                )
            });
        sample
            .readings
            .extend(cores.map(|cores| (Signal::Cpu, cores)));
        sample.readings.extend([
            (Signal::Memory, (pages * procfs::page_size()) as f64 / 1e6),
            (
                Signal::Threads,
                sum(|_, stat| stat.num_threads.unsigned_abs()) as f64,
            ),
        ]);
    }
}

/// A zombie whose other threads still run is alive.
fn living(pid: i32) -> Option<(Process, Stat)> {
    let process = Process::new(pid).ok()?;
    let stat = process.stat().ok()?;
    (stat.state != 'Z' || stat.num_threads > 1).then_some((process, stat))
}

fn add_children(members: &mut Vec<(Process, Stat)>) {
    let mut known: std::collections::HashSet<i32> = members.iter().map(|it| it.1.pid).collect();
    let mut next = 0;
    while let Some((parent, _)) = members.get(next).filter(|_| members.len() < MAX_TASKS) {
        let children = parent.task_main_thread().and_then(|task| task.children());
        let new = children
            .into_iter()
            .flatten()
            .filter(|&pid| known.insert(pid as i32));
        members.extend(new.filter_map(|pid| living(pid as i32)));
        next += 1;
    }
}

fn cgroup_of(process: &Process) -> Option<PathBuf> {
    let unified = process
        .cgroups()
        .ok()?
        .into_iter()
        .find(|it| it.hierarchy == 0)?;
    Some(
        sre_capture::cgroup_root()
            .ok()?
            .join(unified.pathname.trim_start_matches('/')),
    )
}

/// The time since the boot, in the clock ticks of a process's start time.
fn ticks_since_boot() -> u64 {
    let uptime = ClockId::CLOCK_BOOTTIME
        .now()
        .map_or(Duration::ZERO, Duration::from);
    (uptime.as_secs_f64() * procfs::ticks_per_second() as f64) as u64
}
