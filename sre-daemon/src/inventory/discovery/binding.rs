//! Finds what runs a process: its container, or else its supervisord, or else its unit.

use std::sync::Arc;

use crate::config::Handle;
use crate::inventory::{HostProcess, Owner};
use crate::runtimes::{Runtimes, Workload, supervisord};

/// Scripts and wrappers between a supervisor and its program.
const MAX_ANCESTORS: usize = 8;

pub fn workload_of(process: &HostProcess, runtimes: &Runtimes) -> Option<Arc<Workload>> {
    let ask = |handle| runtimes.look_up(&handle).workload;
    match process.owner.as_ref().filter(|it| !it.is_ours()) {
        Some(Owner::Container(id)) => ask(Handle::Container(id.clone())),
        Some(Owner::ContainerInUnit { unit, .. }) => ask(Handle::Systemd(unit.clone())),
        owner => match under_supervisord(process) {
            Some(handle) => ask(handle?),
            None => {
                ask(Handle::Systemd(owner?.unit()?.into())).filter(|it| is_its_unit(it, process))
            }
        },
    }
}

/// The inner None is a supervisord with no socket.
fn under_supervisord(process: &HostProcess) -> Option<Option<Handle>> {
    let cgroup = |pid: i32| std::fs::read(format!("/proc/{pid}/cgroup")).ok();
    let (own, mut child) = (cgroup(process.pid)?, process.clone());
    for _ in 0..MAX_ANCESTORS {
        let parent =
            HostProcess::of(child.parent).filter(|it| cgroup(it.pid).as_ref() == Some(&own))?;
        if parent.program_label().ends_with("supervisord") {
            return Some(supervisord::handle_of(parent.pid, child.pid));
        }
        child = parent;
    }
    None
}

/// What cron or sshd has started is in their unit, and a restart of that would be no restart of it.
/// A unit that an init script stands behind has no main process.
fn is_its_unit(unit: &Workload, process: &HostProcess) -> bool {
    match unit.main_pid {
        Some(pid) => HostProcess::of(pid)
            .is_some_and(|it| it.owner == process.owner && !it.program.is_infrastructure()),
        None => process.parent == 1 && !unit.state.is_deliberate(),
    }
}
