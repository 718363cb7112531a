//! Why a service is in trouble. Each way to tell is one row, and the first row that fits names the cause.

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::Action::{self, RateLimit, Reload, Restart, Rollback, TrafficShift};
use crate::Evidence;
use crate::Fact::{self, *};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cause {
    pub kind: CauseKind,
    pub summary: String,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CauseKind {
    Crash,
    OutOfMemory,
    Frozen,
    Hung,
    MemoryLeak,
    Descriptors,
    CpuSaturated,
    CpuThrottled,
    DiskFull,
    DiskSlow,
    PoolExhausted,
    LockWait,
    SlowQuery,
    BadChange,
    Overload,
    OneRoute,
    OneClient,
    Dependency,
    Dns,
    Network,
    Certificate,
    Maintenance,
    /// Better than a guess.
    #[default]
    Unknown,
}

#[derive(Debug)]
pub struct CauseRow {
    pub kind: CauseKind,
    /// All of these must hold. The first gives the cause's summary.
    pub needs: &'static [Fact],
    /// Any of these rules the row out.
    pub unless: &'static [Fact],
    /// What can cure or contain it. A runbook names its causes itself.
    pub remedies: &'static [Action],
}

macro_rules! causes {
    ($($kind:ident: $needs:expr, $unless:expr, $remedies:expr;)*) => {
        pub const CAUSES: &[CauseRow] = &[$(CauseRow {
            kind: CauseKind::$kind,
            needs: &$needs,
            unless: &$unless,
            remedies: &$remedies,
        }),*];
    };
}

causes! {
    // Not on this host.
    Network: [LostOnTheWay], [], [];
    Dns: [NameServer, Outside], [], [];
    Dependency: [Outside], [], [];
    // Someone means it.
    Maintenance: [StoppedOnPurpose], [], [];
    Maintenance: [StartedOnPurpose], [], [];
    // What its process is doing is beyond doubt, unless a change explains it.
    Frozen: [Paused], [], [TrafficShift];
    Frozen: [Stopped], [], [TrafficShift, Restart];
    Maintenance: [Intended], [], [TrafficShift];
    BadChange: [Changed, CalleeFails, NotWellSinceDeploy], [BlamedOn, CalleeSettling, NewRoute, OneClient], [Rollback, TrafficShift];
    BadChange: [Changed], [CalleeDown, BlamedOn, CalleeSettling, CalleeFails, Unheard, StoreAnswers, OutOfConnections, NewRoute, OneClient, OnlyRule, OnlyPoll, OnlyWarning, Foreseen, Surge, Starved, OutOfDisk, HostDiskFull], [Rollback, TrafficShift, Restart];
    OutOfMemory: [KilledForMemory], [], [TrafficShift, Restart];
    Crash: [CrashLoop], [], [TrafficShift, Restart];
    Crash: [Gone], [], [TrafficShift, Restart];
    // It has run out of something, or will.
    DiskFull: [OutOfDisk], [], [];
    Descriptors: [OutOfDescriptors], [], [TrafficShift, Reload, Restart];
    PoolExhausted: [OutOfThreads], [], [TrafficShift, Reload, Restart];
    PoolExhausted: [OutOfConnections], [], [];
    MemoryLeak: [OutOfMemory], [], [TrafficShift, Reload, Restart];
    Certificate: [CertificateEnds], [], [Reload, Restart];
    // Something else is seen to fail.
    Dependency: [BlamedOn], [], [];
    Dependency: [CalleeSettling], [], [];
    Dependency: [CallsAstray], [], [];
    Network: [Unheard], [], [];
    Dependency: [CalleeFails], [], [];
    LockWait: [Lock], [], [];
    LockWait: [QueriesWait, Stalled], [], [];
    // Clients that retry make a surge of any hang, but a server that is overloaded doesn't sleep.
    Hung: [Stalled, Surge], [Awake], [TrafficShift, Reload, Restart];
    Overload: [Surge], [NewRoute, OneClient], [RateLimit, Restart];
    DiskFull: [HostDiskFull], [], [Restart];
    DiskSlow: [HostWaitsForIo], [], [Restart];
    LockWait: [QueriesWait], [NewRoute, OneClient, UsualServed, FewHurt, WaitsForDisk, Starved, Throttled], [];
    SlowQuery: [SlowStatement], [WaitsForDisk, Starved, Throttled], [];
    SlowQuery: [QueriesWork], [WaitsForDisk, Starved, Throttled], [];
    // It may be its own doing, so a restart is worth a trial.
    OneRoute: [NewRoute], [], [];
    OneClient: [OneClient], [], [];
    Dependency: [Breaker], [], [TrafficShift, Reload, Restart];
    Dependency: [AnswersAsProxy], [], [TrafficShift, Reload, Restart];
    OneRoute: [OneRoute], [], [TrafficShift, Reload, Restart];
    CpuThrottled: [Throttled], [], [Restart];
    DiskSlow: [WaitsForDisk], [], [Restart];
    // Neighbours slow a service down, and leave it some turns.
    CpuThrottled: [Starved], [Stalled], [Restart];
    CpuSaturated: [Computing], [], [Restart];
    Hung: [Stalled], [], [TrafficShift, Reload, Restart];
    // A drain would only add to the load of the other replicas.
    PoolExhausted: [QueueFull], [], [Reload, Restart];
    PoolExhausted: [WorkersTaken, Demand], [], [Reload, Restart];
    PoolExhausted: [WorkersTaken], [], [TrafficShift, Reload, Restart];
    Unknown: [Demand], [], [Reload, Restart];
    Unknown: [NotListening], [], [TrafficShift, Restart];
    Unknown: [Refusing], [], [TrafficShift, Reload, Restart];
    Unknown: [], [], [TrafficShift, Reload, Restart];
}

impl CauseRow {
    /// The place in [`CAUSES`] of the first row that fits. The last one always does.
    pub fn place_of(evidence: &Evidence) -> usize {
        let fits = |row: &Self| {
            row.needs.iter().all(|&fact| evidence.has(fact)) && !evidence.has_any(row.unless)
        };
        CAUSES.iter().position(fits).unwrap_or(CAUSES.len() - 1)
    }

    pub fn of(evidence: &Evidence) -> &'static Self {
        &CAUSES[Self::place_of(evidence)]
    }
}

impl CauseKind {
    /// Whether the remedy fits this kind of cause, in any of its rows.
    pub fn is_helped_by(self, action: Action) -> bool {
        (CAUSES.iter()).any(|row| row.kind == self && row.remedies.contains(&action))
    }

    /// Whether the places of its threads can tell more: the service is slow, for one of these causes.
    pub fn shows_in_stacks(self, evidence: &Evidence) -> bool {
        use CauseKind::*;
        let is_slow = evidence.has(Stalled) || evidence.symptoms.contains(&crate::Symptom::Slow);
        is_slow
            && matches!(
                self,
                Hung | CpuSaturated | PoolExhausted | BadChange | Overload | OneRoute | Unknown
            )
    }

    /// The process or its limits show it, whatever `k` is. It is then no false alarm, however
    /// soon someone mends it, and teaches nothing about `k`.
    pub fn is_certain(self) -> bool {
        use CauseKind::*;
        matches!(
            self,
            Crash
                | OutOfMemory
                | Frozen
                | Descriptors
                | DiskFull
                | PoolExhausted
                | LockWait
                | BadChange
                | Network
                | Certificate
                | Maintenance
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_is_hidden_by_an_earlier_one() {
        for (place, row) in CAUSES.iter().enumerate() {
            let mut evidence = Evidence::default();
            row.needs.iter().for_each(|&fact| evidence.add(fact, true));
            assert_eq!(CauseRow::place_of(&evidence), place, "{row:?}");
        }
    }
}
