//! The processes behind each service: what they use, what they are doing, and what they run.

mod cgroup;
mod clients;
mod disks;
mod inspector;
mod members;
mod snapshot;
mod stacks;
mod successor;
mod unheard;
mod usage;
mod version;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sre_model::{Limit, Processes, Sample};

use self::inspector::{Inspection, Inspector, Outline, Question};
pub use self::snapshot::snapshot;
pub use self::stacks::{READ_STACKS, STACKS_TIME, read_stacks, take_stacks};
pub use self::unheard::{Unheard, unheard_around};
use crate::config::Service;
use crate::inventory::readers::{FRESH_FOR, Readers, Source};

/// A service is read this often while it is well, and at every tick while it is in doubt.
const READ_EVERY: Duration = Duration::from_millis(4500);

/// What is known of all services together.
#[derive(Default)]
pub struct Around {
    /// Those that hold several services.
    pub shared_cgroups: Vec<PathBuf>,
    pub unheard: Unheard,
    /// `probe.cgroup`, outside which no process is looked at.
    pub watched_cgroup: Option<PathBuf>,
}

/// What the loop knows of a service's processes. Another thread reads them.
#[derive(Default)]
pub struct ServiceProcesses {
    /// As last read.
    pub limits: Vec<Limit>,
    /// Each thread and connection is looked at too.
    pub is_read_closely: bool,
    /// It has just turned a connection away, for lack of more.
    pub is_full: bool,
    /// As its runtime has it.
    pub main_pid: Option<i32>,
    inspector: Source<Inspector, Inspection>,
    /// As they were last named.
    pids: Vec<u32>,
    outline: Outline,
    is_stopped: bool,
    /// With the time of the question.
    processes: Option<(Processes, Instant)>,
    last_asked: Option<Instant>,
}

impl ServiceProcesses {
    pub fn master(&self) -> Option<i32> {
        Some(self.outline.holders.first()?.0)
    }

    pub fn holders(&self) -> Vec<(i32, u64)> {
        self.outline.holders.clone()
    }

    pub fn age(&self) -> Duration {
        self.outline.age
    }

    pub fn cgroup(&self) -> Option<&Path> {
        self.outline.cgroup.as_deref()
    }

    /// All of it is stopped or frozen.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped && !self.is_late()
    }

    pub fn is_late(&self) -> bool {
        self.inspector.is_late()
    }

    /// `pids` are the processes that now stand for it.
    pub fn ask(
        &mut self,
        service: &Service,
        pids: &[u32],
        around: &Arc<Around>,
        readers: &Readers,
    ) {
        let is_due = self.master().is_some()
            && (self.is_read_closely
                || self.last_asked.is_none_or(|at| at.elapsed() >= READ_EVERY));
        if !is_due && pids == self.pids {
            return;
        }
        let question = Question {
            pids: pids.into(),
            addresses: service.addresses().cloned().collect(),
            main_pid: self.main_pid,
            is_due,
            closely: self.is_read_closely,
            is_full: self.is_full,
            around: around.clone(),
        };
        if self.inspector.ask(readers, move |it| it.inspect(&question)) {
            self.pids = pids.into();
        }
    }

    /// Fills in what has been read. Returns how its new processes differ from those before, and
    /// whether all its workers have just been replaced.
    pub fn take(&mut self, pids: &[u32], sample: &mut Sample) -> (Option<String>, bool) {
        let mut news = (None, false);
        if let Some((inspection, asked)) = self.inspector.take() {
            self.outline = inspection.outline;
            news.0 = inspection.change;
            if let Some(measured) = inspection.measured {
                (self.last_asked, self.limits) = (Some(asked), measured.limits);
                self.is_stopped = measured.is_stopped;
                self.processes = measured.processes.map(|it| (it, asked));
                sample.connections = measured.connections;
                sample.readings.extend(measured.readings);
                sample.limits.clone_from(&self.limits);
                news.1 = measured.has_new_workers;
            }
        }
        // What is said of processes that have been replaced meanwhile is not true of their successors.
        let is_current = self.is_read_closely && self.pids.first() == pids.first();
        self.processes
            .take_if(|it| !is_current || it.1.elapsed() >= FRESH_FOR);
        sample.processes = self.processes.map(|it| it.0);
        sample.role = self.outline.role.unwrap_or(sample.role);
        news
    }
}
