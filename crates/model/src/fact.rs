//! Every fact that can be known of a service in trouble, as one row. The detector reports facts,
//! the table of causes reads them, and a row's implication says what the fact means for a remedy.

use crate::Hold;

#[derive(Debug)]
pub struct FactRow {
    pub fact: Fact,
    pub implication: Implication,
    /// The kind of reason that an incident shows while this fact holds a remedy back.
    pub hold: Hold,
    /// With `{name}` for the service, and `{detail}` for what was reported with the fact.
    pub words: &'static str,
}

/// Each remedy's row says which of the first six rule it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Implication {
    /// No request suffers.
    Harmless,
    /// The requests that it used to serve well are still served.
    UsualServed,
    /// It will end by itself, or when whoever began it is done.
    Passing,
    /// A new process would meet the same trouble.
    OutlivesRestart,
    /// It is getting better.
    Fading,
    /// Too little has been seen.
    Unproven,
    /// Something unseen may be at fault, so a first restart waits for `policy.doubt`.
    Doubt,
    /// It only helps to name the cause.
    Neutral,
}

impl Implication {
    /// Evidence against a restart, after which the wait begins anew.
    pub const AGAINST: &[Self] = &[
        Self::Harmless,
        Self::UsualServed,
        Self::Passing,
        Self::OutlivesRestart,
    ];
}

macro_rules! facts {
    ($($implication:ident { $($fact:ident: $hold:ident, $words:literal;)* })*) => {
        /// Of several that hold a remedy back, people are told the first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fact { $($($fact,)*)* }

        impl Fact {
            pub const TABLE: &[FactRow] = &[$($(FactRow {
                fact: Self::$fact,
                implication: Implication::$implication,
                hold: Hold::$hold,
                words: $words,
            },)*)*];
        }
    };
}

facts! {
    OutlivesRestart {
        Outside: OwnDoing, "{name} is called from here, but is not one of the watched services";
        BlamedOn: OwnDoing, "the trouble of {name} comes from {detail}";
        CalleeSettling: OwnDoing, "{name} is still recovering from the trouble of {detail}";
        CalleeFails: OwnDoing, "calls from {name} to {detail} fail or are rejected";
        CallsAstray: OwnDoing, "{name} now calls {detail}, which has never answered well";
        Unheard: OwnDoing, "what {name} sends to {detail} is not acknowledged, as behind a firewall or a broken link";
        StoreAnswers: OwnDoing, "{name} holds data and still answers, and a restart would not fix a lock, a long query or bad data";
        Intended: Unintended, "{name} refuses requests on purpose, with Retry-After";
    }
    Harmless {
        OnlyRule: UsersHurt, "{name} breaks a rule";
        OnlyPoll: UsersHurt, "only the health check of {name} fails, while real requests are served, so the check may be wrong";
        OnlyWarning: UsersHurt, "no request of {name} has suffered yet";
    }
    UsualServed {
        Foreseen: UsersHurt, "no request of {name} has suffered yet";
        NewRoute: Broad, "{name} fails or is slow on {detail}, and still serves all that it served before";
        OneClient: Broad, "{name} fails or is slow only for the client {detail}";
        UsualServed: Broad, "{name} still serves as many requests well as it usually does";
    }
    Passing {
        StoppedOnPurpose: Unintended, "someone has stopped or paused {name}";
        StartedOnPurpose: Grace, "someone has just started {name} anew";
        RuntimeStarts: Grace, "whatever runs {name} is starting it";
        Paused: Unintended, "someone has paused {name}, or is debugging it";
        Starting: Grace, "a new process of {name} is still starting, and makes progress";
    }
    OutlivesRestart {
        LongWork: Stuck, "{name} is busy with long jobs on {detail}, and keeps finishing them";
        Working: Stuck, "{name} is short of CPU, disk or capacity, and still finishes its requests";
        NeverWell: EverWell, "{name} has failed in this way since it was first seen, so its address or health path may be wrong";
        NotWellSinceDeploy: EverWell, "{name} has not been well since it was deployed, and a restart would start the same again; consider rolling back";
    }
    Fading {
        Fading: Lasted, "the trouble of {name} is fading by itself";
    }
    Unproven {
        FewHurt: Broad, "only a few requests to {name} have suffered so far";
    }
    Doubt {
        CleanExit: Unintended, "{name} exited cleanly, so someone may have stopped it on purpose";
        NotListening: Grace, "a new process of {name} does not listen yet";
        Breaker: OwnDoing, "{name} stopped calling {detail} when that failed, as an open circuit breaker does";
        UnreadCalls: OwnDoing, "{name} depends on {detail}, and those calls can't be seen";
        WaitsUnseen: OwnDoing, "{name} waits on something that can't be seen";
        AnswersAsProxy: OwnDoing, "{name} answers like a proxy whose upstream is failing";
        StoreHangs: OwnDoing, "{name} holds data, and may be busy with one long job";
        HostDiskFull: OwnDoing, "{detail}";
        HostWaitsForIo: OwnDoing, "{detail}";
        HostWaitsForMemory: OwnDoing, "{detail}";
        OthersFail: OwnDoing, "{detail} services began to fail together, which points to what they share, such as DNS, a disk or the network";
        Rejects: OwnDoing, "{name} turns away the requests that it used to serve";
        Changed: EverWell, "the trouble of {name} began {detail}";
        Surge: Stuck, "far more requests arrive at {name} than it can serve";
        Throttled: Stuck, "{name} is held back by its CPU quota";
        WaitsForDisk: Stuck, "{name} waits for a disk";
        Starved: Stuck, "{name} waits for a CPU: {detail}";
        Computing: Stuck, "{name} is busy on the CPU, and its requests still complete";
        Demand: Stuck, "{name} gets more requests than usual, and still completes them";
        SomeHurt: Broad, "some requests of {name} suffer on each of its routes, and the rest are served well";
        OneRoute: Broad, "{name} fails or is slow on {detail}, which used to work, and serves its other routes well";
    }
    Neutral {
        LostOnTheWay: Curable, "{detail}";
        NameServer: Curable, "lookups at {name} fail";
        KilledForMemory: Curable, "the process of {name} is gone, and the kernel has just killed a process for lack of memory";
        Gone: Curable, "the process of {name} is gone{detail}";
        CrashLoop: Curable, "the process of {name} keeps ending soon after it starts";
        CalleeDown: OwnDoing, "{name} does not stay up while {detail}, which it calls, is failing";
        Stopped: Curable, "a process of {name} is stopped";
        Refusing: Curable, "{name} is running, but accepts no connections";
        Stalled: Curable, "{name} accepts requests, but answers none of them";
        OnlySlower: Curable, "{name} is slower than usual, but within the fixed limits";
        Awake: Curable, "the threads of {name} run";
        OutOfDisk: Curable, "{name} {detail}";
        OutOfDescriptors: Curable, "{name} {detail}";
        OutOfThreads: Curable, "{name} {detail}";
        OutOfConnections: Curable, "{name} has no connections left, and turns new ones away{detail}";
        QueueFull: Curable, "the accept queue of {name} is full, with {detail} connections, and turns new ones away";
        WorkersTaken: Curable, "all the workers of {name} are taken, and {detail} connections wait for one";
        OutOfMemory: Curable, "{name} {detail}";
        CertificateEnds: Curable, "{name} {detail}";
        Lock: Curable, "a lock in {name} has {detail}";
        QueriesWait: Curable, "queries wait in {name} while its threads sleep, as they do for a lock";
        SlowStatement: Curable, "a query is slow in {name}: {detail}";
        QueriesWork: Curable, "queries are slow in {name} while its threads work on them";
    }
}

impl Fact {
    pub fn row(self) -> &'static FactRow {
        &Self::TABLE[self as usize]
    }
}
