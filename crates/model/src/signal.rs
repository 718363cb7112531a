//! Every signal, as one row. A source puts a value into [`crate::Sample::readings`]; the detector,
//! the store, the API, the metrics and the dashboard take all else from here.

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct SignalRow {
    pub signal: Signal,
    /// In a sentence, and above a chart.
    pub label: &'static str,
    pub unit: Unit,
    pub bad: Bad,
    /// A smaller change is never unusual, whatever its score.
    pub least_effect: f64,
    pub pooling: Pooling,
    pub purpose: Purpose,
}

macro_rules! signals {
    ($($signal:ident: $label:literal, $unit:ident, $bad:ident, $least:expr, $pooling:ident, $purpose:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, Display, strum::IntoStaticStr)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum Signal { $($signal),* }

        impl Signal {
            pub const TABLE: &[SignalRow] = &[$(SignalRow {
                signal: Self::$signal,
                label: $label,
                unit: Unit::$unit,
                bad: Bad::$bad,
                least_effect: $least,
                pooling: Pooling::$pooling,
                purpose: Purpose::$purpose,
            }),*];
        }
    };
}

signals! {
    //           label                unit          bad   least  pooling  purpose
    Latency:     "latency",           Milliseconds, High, 50.0,  Worst,   Harm;
    Errors:      "errors",            Share,        High, 0.05,  Mean,    Harm;
    Waiting:     "waiting requests",  Count,        High, 3.0,   Worst,   Harm;
    Surge:       "requests a second", Count,        High, 1.0,   Mean,    Evidence;
    Unreachable: "unreachable",       Count,        High, 1.0,   Worst,   Harm;
    Degraded:    "degraded",          Count,        High, 1.0,   Worst,   Harm;
    Rejected:    "usual requests turned away", Share, High, 0.5, Mean,    Harm;
    Rule:        "rule",              Count,        High, 1.0,   Worst,   Harm;
    Decay:       "creeping latency",  Milliseconds, High, 50.0,  Worst,   Warning;
    Lull:        "requests a second", Count,        Low,  1.0,   Mean,    Warning;
    RunsOut:     "share of a limit",  Share,        High, 0.1,   Worst,   Warning;
    Cpu:         "CPU",               Cores,        High, 0.2,   Mean,    Evidence;
    CpuThrottled: "CPU throttling", Share,        High, 0.1,   Mean,    Evidence;
    Memory:      "private memory",    Megabytes,    High, 50.0,  Worst,   Evidence;
    Threads:     "threads",           Count,        High, 10.0,  Worst,   Evidence;
    CpuWait:     "waiting for a CPU", Cores,        High, 0.2,   Mean,    Evidence;
    MemoryUsed:  "memory, of its limit", Share,     High, 0.1,   Worst,   Evidence;
    OomKills:    "kills for memory",  Count,        High, 1.0,   Worst,   Evidence;
    Descriptors: "descriptors",       Count,        High, 100.0, Worst,   Evidence;
    DescriptorsUsed: "descriptors, of their limit", Share, High, 0.1, Worst, Evidence;
    Starts:      "new processes",     Count,        High, 10.0,  Mean,    Evidence;
    Exits:       "ended processes",   Count,        High, 10.0,  Mean,    Evidence;
    DiskIo:      "disk I/O a second", Megabytes,    High, 10.0,  Mean,    Evidence;
    DiskUsed:    "fullest disk",      Share,        High, 0.05,  Worst,   Evidence;
    InodesUsed:  "inodes used",       Share,        High, 0.05,  Worst,   Evidence;
    AcceptQueue: "accept queue",     Count,        High, 5.0,   Worst,   Evidence;
    Retransmits: "retransmits a second", Count,     High, 5.0,   Mean,    Evidence;
    RoundTrip:   "round trip of new connections", Milliseconds, High, 50.0, Mean, Evidence;
    ReadShare:   "connections read in full", Share, Low,  0.5,   Mean,    Evidence;
    CertificateDays: "days left of its certificate", Count, Low, 30.0, Worst, Evidence;
    LogErrors:   "logged errors a second",     Count,        High, 3.0,   Mean,    Evidence;
    LogWarnings: "logged warnings a second",  Count,        High, 10.0,  Mean,    Evidence;
    LogLines:    "logged lines a second",      Count,        High, 100.0, Mean,    Evidence;
    LogSkipped:  "lines a second that are only counted", Count, High, 100.0, Mean,   Evidence;
    Transit:     "time on the way in", Milliseconds, High, 50.0, Mean,    Evidence;
}

impl Signal {
    pub fn row(self) -> &'static SignalRow {
        &Self::TABLE[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Unit {
    Milliseconds,
    /// From 0 to 1.
    Share,
    Count,
    Cores,
    Megabytes,
}

impl Unit {
    /// The least spread of a baseline. A flat series would give any change an endless score.
    pub fn resolution(self) -> f64 {
        match self {
            Self::Share | Self::Cores => 0.01,
            Self::Milliseconds | Self::Count | Self::Megabytes => 1.0,
        }
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Self::Milliseconds => format!("{value:.*} ms", usize::from(value.abs() < 10.0)),
            Self::Share => format!("{:.1}%", value * 100.0),
            Self::Count => format!("{value:.0}"),
            Self::Cores => format!("{value:.2} cores"),
            Self::Megabytes => format!("{value:.0} MB"),
        }
    }
}

/// Which way a change is for the worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Bad {
    High,
    Low,
}

/// How several intervals become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Pooling {
    Mean,
    Worst,
}

/// What a lasting change leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    /// An incident, and with proof a remedy.
    Harm,
    /// An incident that only tells.
    Warning,
    /// A line of evidence in an incident that something else opened.
    Evidence,
}
