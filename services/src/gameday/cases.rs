//! The faults of a game day. None of this reaches the daemon.

use crate::stack::REDIS;
use crate::{Fault, Mode};

#[derive(Debug, Clone)]
pub(super) enum Case {
    /// Injected at the same moment.
    Faults(Vec<(&'static str, Fault)>),
    /// A surge of orders, in a stack where this kind of service is the bottleneck.
    Overload(&'static str),
}

/// Cases that run one after another in one stack.
pub(super) struct Round {
    pub(super) name: &'static str,
    pub(super) bottleneck: &'static str,
    pub(super) cases: Vec<Case>,
}

impl Case {
    pub(super) fn one(service: &'static str, fault: impl Into<Fault>) -> Self {
        Self::Faults(vec![(service, fault.into())])
    }

    fn two(first: (&'static str, Mode), second: (&'static str, Mode)) -> Self {
        Self::Faults(
            [first, second]
                .map(|(service, mode)| (service, mode.into()))
                .into(),
        )
    }

    pub(super) fn faults(&self) -> &[(&'static str, Fault)] {
        match self {
            Self::Faults(faults) => faults,
            Self::Overload(_) => &[],
        }
    }

    pub(super) fn name(&self) -> String {
        let describe = |(service, fault): &(&str, Fault)| {
            format!(
                "{service} {}{}",
                fault.mode,
                if fault.persistent { ", persistent" } else { "" }
            )
        };
        match self {
            Self::Faults(faults) => faults.iter().map(describe).collect::<Vec<_>>().join(" + "),
            Self::Overload(role) => format!("{role} overload"),
        }
    }
}

/// Every fault in every service, an overload of each kind of service, and the hard cases.
pub(super) fn rounds() -> Vec<Round> {
    let round = |name, bottleneck, more: Vec<Case>| {
        let cases = Mode::ALL
            .map(|mode| Case::one(name, mode))
            .into_iter()
            .chain(more)
            .collect();
        Round {
            name,
            bottleneck,
            cases,
        }
    };
    let inventory = vec![
        Case::Overload("inventory"),
        Case::one("inventory", Fault::persistent(Mode::Errors)),
    ];
    let notification = vec![
        Case::Overload("notification"),
        Case::two(("inventory", Mode::Errors), ("notification", Mode::Latency)),
    ];
    let first_replica = vec![
        Case::one("orders-1", Fault::persistent(Mode::Latency)),
        Case::two(("orders-1", Mode::Crash), ("notification", Mode::Errors)),
    ];
    let second_replica = vec![
        Case::Overload("orders"),
        Case::two(("orders-2", Mode::Errors), ("inventory", Mode::Latency)),
    ];
    vec![
        round("inventory", "inventory", inventory),
        round("notification", "notification", notification),
        round("orders-1", "inventory", first_replica),
        round("orders-2", "orders", second_replica),
        Round {
            name: REDIS,
            bottleneck: "inventory",
            cases: vec![Case::one(REDIS, Mode::Hang)],
        },
    ]
}
