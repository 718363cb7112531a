//! Where polls, scrapes, rules and ingested events wait for the next tick.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use sre_model::{Event, Figures, LockHolder, Poll, Trigger};

use super::certificate::Validity;
use crate::support::locked;

pub const REMEMBERED_IDS: usize = 200_000;
const MAX_EVENTS_PER_TICK: usize = 50_000;

#[derive(Default)]
pub struct Received {
    pub polls: Vec<Polled>,
    pub ingested: Vec<Event>,
    pub certificates: BTreeMap<String, Validity>,
    pub scraped: BTreeMap<String, Figures>,
    /// By rule, the rows of its latest run.
    pub rules: BTreeMap<String, Vec<Trigger>>,
    /// By service, its latest answer.
    pub locks: BTreeMap<String, LockHolder>,
    /// By service and path, what is wrong with the polling itself.
    pub warnings: BTreeMap<(String, String), String>,
}

pub struct Polled {
    pub event: Event,
    pub result: Poll,
    pub kind: PollKind,
    /// The reply carried `Retry-After`.
    pub intended: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PollKind {
    Health,
    /// Of a path under `checks`, which stands in for real traffic.
    Check,
    /// A ping or a command, which is nothing like a request.
    Sign,
}

#[derive(Default)]
pub struct Inbox {
    /// Wakes the pings, since something is in doubt.
    pub(super) doubt: tokio::sync::watch::Sender<()>,
    pub(super) doubted: Mutex<HashSet<String>>,
    received: Mutex<Received>,
    seen: Mutex<SeenIds>,
}

#[derive(Default)]
struct SeenIds {
    hasher: RandomState,
    set: HashSet<u64>,
    order: VecDeque<u64>,
}

impl SeenIds {
    fn is_new(&mut self, service: &str, id: &str) -> bool {
        let hash = self.hasher.hash_one((service, id));
        if !self.set.insert(hash) {
            return false;
        }
        self.order.push_back(hash);
        if self.order.len() > REMEMBERED_IDS
            && let Some(oldest) = self.order.pop_front()
        {
            self.set.remove(&oldest);
        }
        true
    }
}

impl Inbox {
    pub fn put(&self, change: impl FnOnce(&mut Received)) {
        change(&mut locked(&self.received));
    }

    /// Rules' rows, locks and warnings stand until their source replaces them.
    pub fn take(&self) -> Received {
        let mut received = locked(&self.received);
        let standing = Received {
            rules: received.rules.clone(),
            locks: received.locks.clone(),
            warnings: received.warnings.clone(),
            ..Received::default()
        };
        std::mem::replace(&mut received, standing)
    }

    pub fn remember(&self, service: &str, id: &str) {
        locked(&self.seen).is_new(service, id);
    }

    /// How many were new. None if there is no room before the next tick.
    pub fn ingest(&self, mut events: Vec<Event>) -> Option<usize> {
        let mut received = locked(&self.received);
        if received.ingested.len() + events.len() > MAX_EVENTS_PER_TICK {
            return None;
        }
        let mut seen = locked(&self.seen);
        events.retain(|event| seen.is_new(&event.service, &event.event_id));
        let accepted = events.len();
        received.ingested.append(&mut events);
        Some(accepted)
    }
}
