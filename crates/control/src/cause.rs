//! The kind of cause that the evidence shows.

use sre_model::{Alibi, Breadth, Busy, CauseKind, Evidence, HostTrouble, ProcessState};

pub fn kind(evidence: &Evidence) -> CauseKind {
    let by_its_state = match evidence.condition {
        _ if evidence.alibi == Some(Alibi::Outside) => Some(CauseKind::Dependency),
        ProcessState::Gone => Some(CauseKind::Crash),
        ProcessState::OutOfMemory => Some(CauseKind::OutOfMemory),
        ProcessState::Frozen => Some(CauseKind::Frozen),
        _ => evidence.intended.then_some(CauseKind::Maintenance),
    };
    let by_its_alibi = evidence.alibi.as_ref().map(|alibi| match alibi {
        Alibi::Host(HostTrouble::DiskFull(_)) => CauseKind::DiskFull,
        Alibi::Host(HostTrouble::Io(_)) => CauseKind::DiskSlow,
        Alibi::Callee(_) | Alibi::CalleeSettling(_) | Alibi::CalleeAvoided(_) | Alibi::Upstream => {
            CauseKind::Dependency
        }
        // These only show that its own fault is not proven.
        _ => CauseKind::Unknown,
    });
    let by_its_work = evidence.busy.and_then(|busy| match busy {
        Busy::Surge => Some(CauseKind::Overload),
        Busy::Computing => Some(CauseKind::CpuSaturated),
        Busy::Starved(_) => Some(CauseKind::CpuThrottled),
        Busy::Disk => Some(CauseKind::DiskSlow),
        Busy::Demand => None,
    });
    let by_its_reach = match evidence.breadth {
        Breadth::Route(_) => Some(CauseKind::OneRoute),
        Breadth::Client(_) => Some(CauseKind::OneClient),
        _ => None,
    };
    let hung = (evidence.condition == ProcessState::Stalled).then_some(CauseKind::Hung);
    let kinds = [by_its_state, by_its_alibi, by_its_reach, by_its_work, hung];
    kinds.into_iter().flatten().next().unwrap_or_default()
}
