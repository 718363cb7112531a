//! The kind of cause that the evidence shows.

use std::time::Duration;

use sre_model::{
    Alibi, Breadth, Busy, CauseKind, Evidence, Harm, Health, HostTrouble, ProcessState, Resource,
    Role, Symptom, Word,
};

/// By then another host has noticed trouble of its own, and has said so.
pub const WORD_ARRIVES: Duration = Duration::from_secs(5);

pub fn kind(evidence: &Evidence) -> CauseKind {
    let hung = (evidence.condition == ProcessState::Stalled).then_some(CauseKind::Hung);
    let by_its_reach = match evidence.breadth {
        Breadth::Route(_) => Some(CauseKind::OneRoute),
        Breadth::Client(_) => Some(CauseKind::OneClient),
        _ => None,
    };
    let kinds = [
        by_its_host(evidence),
        by_its_change(evidence).filter(|_| by_its_reach.is_none() || evidence.condition.is_gone()),
        by_its_state(evidence),
        by_its_shortage(evidence),
        by_its_alibi(evidence),
        by_its_reach,
        by_its_work(evidence),
        hung,
    ];
    kinds.into_iter().flatten().next().unwrap_or_default()
}

/// Calls that fail to a service that is well at its own end are lost on the way.
fn by_its_host(evidence: &Evidence) -> Option<CauseKind> {
    let remote = evidence.remote.as_ref()?;
    remote
        .incident()
        .map(|it| it.cause.kind)
        .or(match &remote.word {
            Word::Heard(heard) => (heard.health == Health::Healthy
                && evidence.lasted >= WORD_ARRIVES)
                .then_some(CauseKind::Network),
            Word::Silent => Some(CauseKind::Network),
            Word::Unknown => None,
        })
}

/// Processes die and hang at any time, so that is put down only to a change that never worked.
fn by_its_change(evidence: &Evidence) -> Option<CauseKind> {
    let change = evidence.change.as_ref()?;
    let follows = match evidence.condition {
        ProcessState::Frozen => false,
        ProcessState::Answering => evidence.harm == Harm::Users,
        _ => !change.proven,
    };
    let is_its_own = matches!(
        evidence.alibi,
        None | Some(Alibi::CalleeUnread(_) | Alibi::Upstream)
    ) && !matches!(evidence.busy, Some(Busy::Surge | Busy::Starved(_)))
        && by_its_shortage(evidence) != Some(CauseKind::DiskFull);
    (follows && is_its_own && !evidence.intended).then_some(CauseKind::BadChange)
}

fn by_its_state(evidence: &Evidence) -> Option<CauseKind> {
    let is_outside = evidence.alibi == Some(Alibi::Outside);
    match evidence.condition {
        _ if is_outside && evidence.role == Role::NameServer => Some(CauseKind::Dns),
        _ if is_outside => Some(CauseKind::Dependency),
        ProcessState::Gone => Some(CauseKind::Crash),
        ProcessState::OutOfMemory => Some(CauseKind::OutOfMemory),
        ProcessState::Frozen => Some(CauseKind::Frozen),
        _ => evidence.intended.then_some(CauseKind::Maintenance),
    }
}

/// What has not run out yet explains no harm.
fn by_its_shortage(evidence: &Evidence) -> Option<CauseKind> {
    let shortage = evidence.shortage.as_ref()?;
    let explains = shortage.seconds_left.is_none() || evidence.harm == Harm::Warning;
    explains.then_some(match shortage.limit.resource {
        Resource::Disk | Resource::Inodes => CauseKind::DiskFull,
        Resource::Descriptors => CauseKind::Descriptors,
        Resource::Threads => CauseKind::PoolExhausted,
        Resource::Memory => CauseKind::MemoryLeak,
        Resource::Certificate => CauseKind::Certificate,
    })
}

fn by_its_alibi(evidence: &Evidence) -> Option<CauseKind> {
    let has_slow_queries =
        evidence.role == Role::Database && evidence.symptoms.contains(&Symptom::Slow);
    Some(match (evidence.alibi.as_ref()?, evidence.asleep) {
        (Alibi::Unheard(_), _) => CauseKind::Network,
        (Alibi::Host(HostTrouble::DiskFull(_)), _) => CauseKind::DiskFull,
        (Alibi::Host(HostTrouble::Io(_)), _) => CauseKind::DiskSlow,
        (
            Alibi::Callee(_) | Alibi::CalleeSettling(_) | Alibi::CalleeAvoided(_) | Alibi::Upstream,
            _,
        ) => CauseKind::Dependency,
        (Alibi::StoreAnswers, _) if evidence.lock.is_some() => CauseKind::LockWait,
        (Alibi::StoreAnswers, _)
            if matches!(
                evidence.busy,
                Some(Busy::Disk | Busy::Starved(_) | Busy::Throttled)
            ) =>
        {
            return None;
        }
        (Alibi::StoreAnswers, Some(true)) if has_slow_queries => CauseKind::LockWait,
        (Alibi::StoreAnswers, Some(false)) if has_slow_queries => CauseKind::SlowQuery,
        // These only show that its own fault is not proven.
        _ => CauseKind::Unknown,
    })
}

fn by_its_work(evidence: &Evidence) -> Option<CauseKind> {
    match evidence.busy? {
        Busy::Surge => Some(CauseKind::Overload),
        Busy::Computing => Some(CauseKind::CpuSaturated),
        Busy::Starved(_) | Busy::Throttled => Some(CauseKind::CpuThrottled),
        Busy::Disk => Some(CauseKind::DiskSlow),
        Busy::Demand => None,
    }
}
