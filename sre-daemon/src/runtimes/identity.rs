//! The record of a process that the daemon has started.

use std::fs;

use serde::{Deserialize, Serialize};

use crate::config::Config;

/// A process id alone may belong to a stranger by now.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    started: u64,
    boot: String,
    session: i32,
}

impl Identity {
    /// None once it has ended.
    pub fn of(pid: i32) -> Option<Self> {
        let stat = procfs::process::Process::new(pid)
            .and_then(|process| process.stat())
            .ok()?;
        // A zombie whose other threads are still ending holds its sockets.
        let ended = stat.state == 'Z' && stat.num_threads <= 1;
        (!ended).then_some(Self {
            pid,
            started: stat.starttime,
            session: stat.session,
            boot: procfs::sys::kernel::random::boot_id().ok()?,
        })
    }

    pub fn recorded(config: &Config, service: &str) -> Option<Self> {
        serde_json::from_slice(&fs::read(config.run_file(service, "json")).ok()?).ok()
    }

    pub fn is_running(&self) -> bool {
        Self::of(self.pid).as_ref() == Some(self)
    }

    /// Workers may outlive their leader, and keep its port. The session tells them from a later group of the same id.
    pub fn group_lives(&self) -> bool {
        let Ok(processes) = procfs::process::all_processes() else {
            return false;
        };
        let mut members = processes
            .filter_map(|process| process.ok()?.stat().ok())
            .filter(|stat| stat.pgrp == self.pid);
        let no_stranger = Self::of(self.pid).is_none_or(|holder| holder == *self);
        no_stranger
            && members.any(|stat| {
                Self::of(stat.pid).is_some_and(|member| {
                    member.session == self.session && member.boot == self.boot
                })
            })
    }
}
