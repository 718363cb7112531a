//! What each process and thread is doing, just before they are replaced.

use std::collections::BTreeMap;

use sre_model::{ProcessSnapshot, ThreadGroup};

use super::members::{self, MAX_TASKS, Member};

const MAX_PROCESSES: usize = 32;
const MAX_GROUPS: usize = 8;

/// Of the processes with these ids and start times, and of their children.
pub fn snapshot(holders: &[(i32, u64)]) -> Vec<ProcessSnapshot> {
    let mut members = members::living(holders);
    members::add_children(&mut members);
    let snapshots = members
        .iter()
        .take(MAX_PROCESSES)
        .map(|member| ProcessSnapshot {
            pid: member.stat.pid,
            program: member.stat.comm.clone(),
            memory_mb: member.private_mb(),
            descriptors: member.process.fd_count().ok(),
            threads: threads(member),
        });
    snapshots.collect()
}

fn threads(member: &Member) -> Vec<ThreadGroup> {
    let mut counts: BTreeMap<_, u32> = BTreeMap::new();
    for task in member
        .process
        .tasks()
        .into_iter()
        .flatten()
        .flatten()
        .take(MAX_TASKS)
    {
        let state = match task.stat().map(|it| it.state) {
            Ok('R') => "running",
            Ok('D') => "waiting for a disk",
            Ok('T' | 't') => "stopped",
            Ok('Z' | 'X') | Err(_) => "ended",
            Ok(_) => "sleeping",
        };
        let waits_in =
            std::fs::read_to_string(format!("/proc/{}/task/{}/wchan", task.pid, task.tid));
        *counts
            .entry((state, waits_in.ok().filter(|it| it != "0")))
            .or_default() += 1;
    }
    let groups = counts
        .into_iter()
        .map(|((state, waits_in), count)| ThreadGroup {
            count,
            state: state.into(),
            waits_in,
        });
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|it| std::cmp::Reverse(it.count));
    groups.truncate(MAX_GROUPS);
    groups
}
