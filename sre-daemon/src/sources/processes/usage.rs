//! What a service uses, and how near that is to its limits.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use procfs::Current;
use procfs::process::LimitValue;
use sre_model::{Limit, Resource, Signal};

use super::cgroup::Cgroup;
use super::disks::Disks;
use super::members::Member;

/// A quota that is used up in this share of its periods holds the service back.
const THROTTLED: f64 = 0.5;
/// A kill for memory explains a death for this long.
const KILL_COUNTS_FOR: Duration = Duration::from_secs(30);

/// What only rises while the same processes run.
#[derive(Default)]
struct Totals {
    cpu_seconds: f64,
    waited_seconds: Option<f64>,
    disk_mb: Option<f64>,
    periods: Option<f64>,
    throttled_periods: Option<f64>,
    kills: Option<f64>,
}

#[derive(Default)]
pub struct Usage {
    pub is_throttled: bool,
    last: Option<(Instant, Totals)>,
    identities: HashSet<(i32, u64)>,
    killed_at: Option<Instant>,
    disks: Disks,
}

impl Usage {
    pub fn killed_for_memory(&self) -> Option<bool> {
        let was_killed = self
            .killed_at
            .is_some_and(|at| at.elapsed() < KILL_COUNTS_FOR);
        (was_killed || self.last.as_ref()?.1.kills.is_some()).then_some(was_killed)
    }

    pub fn measure(
        &mut self,
        members: &[Member],
        cgroup: Option<&Cgroup>,
        readings: &mut BTreeMap<Signal, f64>,
    ) -> Vec<Limit> {
        let rates = self.rates(members, cgroup);
        let Some(master) = members.first() else {
            return Vec::new();
        };
        let limit = |resource, (used, limit)| Limit {
            resource,
            place: None,
            used,
            limit,
            generation: master.stat.starttime,
        };
        let memory_mb: f64 = members.iter().map(Member::private_mb).sum();
        let open = Vec::from_iter(
            members
                .iter()
                .filter_map(|it| Some((it.process.fd_count().ok()?, it))),
        );
        let threads = cgroup.and_then(|it| {
            it.number("pids.max")
                .and_then(|most| Some((it.number("pids.current")?, most)))
        });
        let mut limits = self.disks.limits(members);
        limits.extend(memory(memory_mb, cgroup).map(|it| limit(Resource::Memory, it)));
        limits.extend(descriptors(&open).map(|it| limit(Resource::Descriptors, it)));
        limits.extend(threads.map(|it| limit(Resource::Threads, it)));

        let share = |resource| {
            limits
                .iter()
                .filter(|it| it.resource == resource)
                .map(Limit::share)
                .reduce(f64::max)
        };
        let levels = [
            (Signal::Memory, Some(memory_mb)),
            (
                Signal::Threads,
                Some(members.iter().map(|it| it.stat.num_threads as f64).sum()),
            ),
            (
                Signal::Descriptors,
                open.iter().map(|it| it.0 as f64).reduce(|a, b| a + b),
            ),
            (Signal::MemoryUsed, share(Resource::Memory)),
            (Signal::DescriptorsUsed, share(Resource::Descriptors)),
            (Signal::DiskUsed, share(Resource::Disk)),
            (Signal::InodesUsed, share(Resource::Inodes)),
        ];
        readings.extend(
            rates
                .into_iter()
                .chain(levels)
                .filter_map(|(signal, value)| Some((signal, value?))),
        );
        limits
    }

    fn rates(&mut self, members: &[Member], cgroup: Option<&Cgroup>) -> Vec<(Signal, Option<f64>)> {
        let known = std::mem::replace(
            &mut self.identities,
            members.iter().map(Member::identity).collect(),
        );
        let before = self
            .last
            .replace((Instant::now(), Totals::of(members, cgroup)));
        let (Some((then, before)), Some((_, now))) = (before, &self.last) else {
            return Vec::new();
        };
        // A total that has fallen has lost a process, and says nothing.
        let rise = |total: fn(&Totals) -> Option<f64>| {
            Some(total(now)? - total(&before)?).filter(|&it| it >= 0.0)
        };
        let rate = |total| Some(rise(total)? / then.elapsed().as_secs_f64());
        let throttled =
            rise(|it| it.throttled_periods).zip(rise(|it| it.periods).filter(|&it| it > 0.0));
        let (throttled, kills) = (throttled.map(|(some, all)| some / all), rise(|it| it.kills));
        self.is_throttled = throttled >= Some(THROTTLED);
        if kills > Some(0.0) {
            self.killed_at = Some(Instant::now());
        }
        vec![
            (Signal::Cpu, rate(|it| Some(it.cpu_seconds))),
            (Signal::CpuWait, rate(|it| it.waited_seconds)),
            (Signal::CpuThrottled, throttled),
            (Signal::DiskIo, rate(|it| it.disk_mb)),
            (Signal::OomKills, kills),
            (
                Signal::Exits,
                Some(known.difference(&self.identities).count() as f64),
            ),
            (
                Signal::Starts,
                Some(self.identities.difference(&known).count() as f64),
            ),
        ]
    }
}

impl Totals {
    fn of(members: &[Member], cgroup: Option<&Cgroup>) -> Self {
        let sum = |part: fn(&Member) -> Option<u64>| {
            members
                .iter()
                .filter_map(part)
                .reduce(|a, b| a + b)
                .map(|it| it as f64)
        };
        let field = |file, key| cgroup?.field(file, key);
        let pressure = || {
            cgroup?
                .read("cpu.pressure")?
                .lines()
                .next()?
                .rsplit_once('=')?
                .1
                .parse::<f64>()
                .ok()
        };
        // A child that has ended counts on in its parent's figures.
        let ticks = sum(|Member { stat, .. }| {
            Some(stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs())
        });
        let of_main_threads = || sum(|it| Some(it.process.schedstat().ok()?.run_delay / 1000));
        Self {
            cpu_seconds: ticks.unwrap_or(0.0) / procfs::ticks_per_second() as f64,
            waited_seconds: pressure()
                .or_else(of_main_threads)
                .map(|micros| micros / 1e6),
            disk_mb: sum(|it| {
                it.process
                    .io()
                    .ok()
                    .map(|io| io.read_bytes + io.write_bytes)
            })
            .map(|bytes| bytes / 1e6),
            periods: field("cpu.stat", "nr_periods"),
            throttled_periods: field("cpu.stat", "nr_throttled"),
            kills: field("memory.events", "oom_kill"),
        }
    }
}

/// With no limit of its own, it can have what the host has left. The page cache gives way.
fn memory(private_mb: f64, cgroup: Option<&Cgroup>) -> Option<(f64, f64)> {
    let own = cgroup.and_then(|it| {
        it.number("memory.max")
            .and_then(|most| Some((it.field("memory.stat", "anon")? / 1e6, most / 1e6)))
    });
    own.or_else(|| {
        Some((
            private_mb,
            private_mb + procfs::Meminfo::current().ok()?.mem_available? as f64 / 1e6,
        ))
    })
}

/// The limit is each process's own, so the fullest stands for all.
fn descriptors(open: &[(usize, &Member)]) -> Option<(f64, f64)> {
    let (count, member) = open.iter().max_by_key(|it| it.0)?;
    match member.process.limits().ok()?.max_open_files.soft_limit {
        LimitValue::Value(most) => Some((*count as f64, most as f64)),
        LimitValue::Unlimited => None,
    }
}
