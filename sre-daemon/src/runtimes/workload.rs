//! What a runtime says of one unit, container or program.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use sre_model::Ending;

use super::Api;
use crate::config::Handle;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Running,
    /// The runtime is bringing it up, by itself or because it was told to.
    Starting,
    /// Someone has paused it or told it to stop, and its processes may still be there.
    Stopping,
    /// Someone has stopped or removed it.
    Stopped,
    /// It ended unasked, and the runtime leaves it so.
    Ended,
}

impl State {
    pub fn is_deliberate(self) -> bool {
        matches!(self, Self::Stopping | Self::Stopped)
    }
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub api: Api,
    /// It leads here for good, also once this has been replaced.
    pub handle: Handle,
    /// For its service. It lasts as the handle does.
    pub name: String,
    /// What the runtime calls it now.
    pub own_name: String,
    /// Further names that people may know it by.
    pub aliases: Vec<String>,
    /// A container's.
    pub id: Option<String>,
    /// Workloads with the same one are replicas.
    pub group: Option<String>,
    /// The unit that runs this container, and would take a restart by another for a crash.
    pub parent: Option<Handle>,
    /// It is meant to end, as a task of `compose run` is.
    pub is_job: bool,
    /// It bears the label that allows remedies.
    pub is_labelled: bool,
    pub can_reload: bool,
    /// What the runtime restarts together with it.
    pub dependents: Vec<String>,
    /// Its addresses on the host, each with the port inside.
    pub published: BTreeSet<(SocketAddr, u16)>,

    pub state: State,
    pub main_pid: Option<i32>,
    /// Differs from one start to the next.
    pub run: u64,
    /// Whether the runtime's own health check passed. None if there is none, or no result yet.
    pub check: Option<bool>,
    pub ending: Option<Ending>,
    pub killed_for_memory: bool,

    /// The id, and the name that it was asked for by.
    pub image: Option<(String, String)>,
    /// The parts of its definition, each with a digest, since they may hold secrets.
    pub definition: Vec<(&'static str, u64)>,
    pub log_files: Vec<PathBuf>,
    /// A match for `journalctl`.
    pub journal: Option<String>,

    /// The link fills in these two. This counts the deliberate stops, of which a quick one falls between two ticks.
    pub stops: u32,
    /// Its present stop is a step of the daemon's own remedy.
    pub is_own_stop: bool,
}

impl Workload {
    pub(super) fn new(api: Api, handle: Handle, name: &str, own_name: &str, state: State) -> Self {
        Self {
            api,
            handle,
            name: name.into(),
            own_name: own_name.into(),
            aliases: Vec::new(),
            id: None,
            group: None,
            parent: None,
            is_job: false,
            is_labelled: false,
            can_reload: false,
            dependents: Vec::new(),
            published: BTreeSet::new(),
            state,
            main_pid: None,
            run: 0,
            check: None,
            ending: None,
            killed_for_memory: false,
            image: None,
            definition: Vec::new(),
            log_files: Vec::new(),
            journal: None,
            stops: 0,
            is_own_stop: false,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.name, &self.own_name]
            .into_iter()
            .chain(&self.aliases)
    }
}

pub(super) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub(super) fn by_signal(number: i32) -> Option<Ending> {
    Some(Ending::Signal(Signal::try_from(number).ok()?.as_str()))
}
