//! One unit's properties, and what they mean.

use std::collections::{BTreeSet, HashMap};

use sre_model::Ending;
use zbus_systemd::zbus::{OwnedObjectPath, OwnedVariant};

use crate::config::Handle;
use crate::runtimes::workload::{by_signal, digest};
use crate::runtimes::{Api, State, Workload};

pub type Properties = HashMap<String, OwnedVariant>;

#[derive(Default)]
pub struct Unit {
    /// These outrank what was read, since a reply may be taken up after a later signal.
    pub signalled: Properties,
    pub is_stale: bool,
    read: Properties,
    asked_as: BTreeSet<String>,
    /// Of its files.
    digest: u64,
    /// Whether a job stopped it. None while no signal has shown how it came to its state.
    was_stopped: Option<bool>,
}

impl Unit {
    pub fn unread() -> Self {
        Self {
            is_stale: true,
            ..Self::default()
        }
    }

    /// True if it has to be read.
    pub fn ask_as(&mut self, name: &str) -> bool {
        self.asked_as.insert(name.into());
        std::mem::take(&mut self.is_stale)
    }

    pub fn take_up(&mut self, properties: Properties) {
        self.read = properties;
        let files = self
            .list("DropInPaths")
            .into_iter()
            .chain([self.text("FragmentPath")]);
        self.digest = digest(Vec::from_iter(files.map(|it| std::fs::read(it).ok())));
        self.note_change();
    }

    pub fn note_change(&mut self) {
        if !self.is_down() {
            self.was_stopped = Some(false);
        }
    }

    /// systemd signals a unit's state before the end of its job, so only a stop is done with the unit down.
    pub fn job_ended(&mut self, result: &str) {
        if self.is_down() && result == "done" {
            self.was_stopped = Some(true);
        }
    }

    pub fn id(&self) -> String {
        self.text("Id")
    }

    fn get<T: TryFrom<OwnedVariant>>(&self, name: &str) -> Option<T> {
        let value = self.signalled.get(name).or(self.read.get(name))?;
        value.try_clone().ok()?.try_into().ok()
    }

    fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default()
    }

    fn list(&self, name: &str) -> Vec<String> {
        self.get(name).unwrap_or_default()
    }

    /// Since the boot, and zero for never.
    fn time(&self, event: &str) -> u64 {
        self.get(&format!("{event}TimestampMonotonic")).unwrap_or(0)
    }

    fn is_down(&self) -> bool {
        matches!(&*self.text("ActiveState"), "inactive" | "failed")
    }

    fn state(&self) -> State {
        let has_job = (self.get::<(u32, OwnedObjectPath)>("Job")).is_some_and(|it| it.0 != 0);
        // A socket or a timer starts it again when it is needed.
        let rests = self.text("Type") == "oneshot" || !self.list("TriggeredBy").is_empty();
        match &*self.text("ActiveState") {
            _ if self.text("FreezerState").starts_with("fr") => State::Stopping,
            "deactivating" if has_job => State::Stopping,
            "activating" | "deactivating" => State::Starting,
            "inactive" | "failed" if has_job => State::Starting,
            "inactive" if rests || self.was_stopped != Some(false) => State::Stopped,
            "failed" if self.was_stopped.unwrap_or_else(|| self.left_before_exit()) => {
                State::Stopped
            }
            "inactive" | "failed" => State::Ended,
            _ => State::Running,
        }
    }

    /// For a failure from before the daemon listened. A stop ends in `failed` too if the program exits
    /// badly, but it takes the unit out of `active` while the process still runs.
    fn left_before_exit(&self) -> bool {
        self.time("ActiveExit") > self.time("ExecMainStart")
            && self.time("ActiveExit") < self.time("ExecMainExit")
            && !matches!(
                &*self.text("Result"),
                "watchdog" | "oom-kill" | "start-limit-hit"
            )
    }

    /// None until it has been read, and for one that does not exist.
    pub fn workload(&self) -> Option<Workload> {
        let id = self.id();
        if id.is_empty() || self.text("LoadState") == "not-found" {
            return None;
        }
        let (name, status) = (id.trim_end_matches(".service"), self.get("ExecMainStatus"));
        let dependents = ["RequiredBy", "BoundBy", "ConsistsOf"]
            .into_iter()
            .flat_map(|it| self.list(it));
        Some(Workload {
            aliases: self.asked_as.iter().cloned().collect(),
            is_job: self.text("Type") == "oneshot",
            can_reload: self.get("CanReload").unwrap_or(false),
            dependents: dependents.filter(|it| it.ends_with(".service")).collect(),
            main_pid: (self.get::<u32>("MainPID").filter(|&it| it != 0)).map(|it| it as i32),
            run: self.time("ExecMainStart"),
            ending: match self.get("ExecMainCode") {
                Some(nix::libc::CLD_EXITED) => status.map(Ending::Status),
                Some(nix::libc::CLD_KILLED | nix::libc::CLD_DUMPED) => status.and_then(by_signal),
                _ => None,
            },
            killed_for_memory: self.text("Result") == "oom-kill",
            definition: vec![("its unit", self.digest)],
            ..Workload::new(
                Api::Systemd,
                Handle::Systemd(id.clone()),
                name,
                &id,
                self.state(),
            )
        })
    }
}
