//! What is known of an outage's likeliest culprit, in the terms in which a remedy must be proven.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::{Ending, LockHolder, Role, Shortage, Symptom};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    pub harm: Harm,
    /// What is wrong with it at present.
    pub symptoms: BTreeSet<Symptom>,
    pub condition: ProcessState,
    /// One of the failing signals has been seen well.
    pub was_well: bool,
    pub breadth: Breadth,
    /// What else may be at fault.
    pub alibi: Option<Alibi>,
    /// Most of its failures say that they are on purpose.
    pub intended: bool,
    pub busy: Option<Busy>,
    pub role: Role,
    /// It has requests in hand, and its threads mostly sleep. None if that is not known.
    pub asleep: Option<bool>,
    pub ending: Option<Ending>,
    pub lock: Option<LockHolder>,
    pub shortage: Option<Shortage>,
    /// The change with which the trouble began. Policy fills it in.
    pub change: Option<RecentChange>,
    /// Set if it runs on another host. Policy fills it in.
    pub remote: Option<crate::Remote>,
    /// From the first sign of trouble that is its own to the latest.
    pub lasted: Duration,
    /// It showed in the latest ticks.
    pub fresh: bool,
    pub fading: bool,
    /// How many services and outside callees lie behind it.
    pub depth: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RecentChange {
    pub what: String,
    /// How long before the trouble it came.
    pub lead: Duration,
    /// The service has stayed well for a while since.
    pub proven: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Harm {
    /// Only its callers' trouble points to it, or it is getting better.
    #[default]
    Unseen,
    /// Something has changed, and no request has suffered.
    Warning,
    /// A poll fails while real requests are served.
    PollOnly,
    /// Only these rules of the user's fire.
    Rules(Vec<String>),
    Users,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProcessState {
    /// It answers, however badly.
    #[default]
    Answering,
    /// It takes requests, and none ends.
    Stalled,
    /// It runs, and refuses connections.
    Refusing,
    Frozen,
    Gone,
    /// Gone, just as the kernel killed a process for lack of memory.
    OutOfMemory,
}

impl ProcessState {
    pub fn is_gone(self) -> bool {
        matches!(self, Self::Gone | Self::OutOfMemory)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Breadth {
    /// Too few requests have suffered to tell.
    #[default]
    Unproven,
    /// As many requests as usual are served well, beside those that are not.
    UsualServed,
    Route(String),
    Client(String),
    Broad,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Alibi {
    /// It is not among the watched services.
    Outside,
    /// Its calls to this callee fail or wait.
    Callee(String),
    /// This callee has only just begun or ceased to fail.
    CalleeSettling(String),
    /// Its last calls to this callee failed, and it has made none since, as with an open breaker.
    CalleeAvoided(String),
    /// It uses this callee, and those calls can't be read.
    CalleeUnread(String),
    /// Its time is not its own, and no known call accounts for it.
    CalleeUnknown,
    /// What it sends to this address is not acknowledged.
    Unheard(core::net::SocketAddr),
    /// It answers as a proxy does when what lies behind it fails.
    Upstream,
    /// A store that still runs. Its clients may wait on a lock, or meet a state of its data.
    StoreAnswers,
    /// This many services began to fail together, each on its own.
    Shared(usize),
    Host(HostTrouble),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostTrouble {
    /// With the used share.
    DiskFull(f64),
    /// With the share of time stalled, as are the next two.
    Io(f64),
    Memory(f64),
    Cpu(f64),
}

/// Why slowness is work, and no fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Busy {
    /// Far more arrives than it has coped with, at it or at a caller.
    Surge,
    /// More arrives than usual, and it completes about as much as ever.
    Demand,
    /// Its threads run all the time, and requests complete.
    Computing,
    /// Its threads wait for a disk.
    Disk,
    /// It waits for a CPU that others take.
    Starved(HostTrouble),
    /// Its CPU quota holds it back.
    Throttled,
}

impl std::fmt::Display for HostTrouble {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let percent = |share: f64| crate::Unit::Share.show(share);
        match *self {
            Self::DiskFull(used) => write!(out, "a disk of the host is {} full", percent(used)),
            Self::Io(share) => write!(out, "the host's I/O pressure is {}", percent(share)),
            Self::Memory(share) => write!(out, "the host's memory pressure is {}", percent(share)),
            Self::Cpu(share) => write!(out, "the host's CPU pressure is {}", percent(share)),
        }
    }
}
