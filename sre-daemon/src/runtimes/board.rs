//! Finds a handle's workload. A runtime is contacted only once a service leads to it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::{Api, Link, Workload, containers, systemd};
use crate::config::Handle;
use crate::support::locked;

/// Each takes a thread, and any user can start a supervisord.
const MAX_LINKS: usize = 64;

#[derive(Default)]
pub struct Runtimes(Mutex<HashMap<Api, Arc<Link>>>);

#[derive(Default)]
pub struct Answer {
    /// As last heard.
    pub workload: Option<Arc<Workload>>,
    /// Why its runtime can't be asked at present.
    pub trouble: Option<String>,
}

impl Answer {
    /// For a handle that has no workload.
    pub fn missing(handle: &Handle) -> String {
        let what = match handle {
            Handle::Systemd(unit) => format!("unit {unit}"),
            Handle::Container(name) => format!("container {name}"),
            Handle::Supervisord { program, .. } => format!("program {program}"),
            Handle::Command(_) | Handle::Render(_) => "such service".into(),
        };
        format!("there is no {what}; correct the name")
    }
}

impl Runtimes {
    /// It never waits, so a handle that is new has no workload yet.
    pub fn latest(&self, handle: &Handle) -> Answer {
        self.ask(handle, false)
    }

    /// It waits for the first answer about a handle, so it is not for the loop.
    pub fn look_up(&self, handle: &Handle) -> Answer {
        self.ask(handle, true)
    }

    fn ask(&self, handle: &Handle, waits: bool) -> Answer {
        let (apis, name) = match handle {
            Handle::Systemd(unit) => (vec![Api::Systemd], systemd::full_name(unit)),
            Handle::Container(name) => (containers::engines(), name.clone()),
            Handle::Supervisord { socket, program } => {
                (vec![Api::Supervisord(socket.clone())], program.clone())
            }
            Handle::Command(_) | Handle::Render(_) => return Answer::default(),
        };
        let mut troubles = Vec::new();
        for link in apis.iter().filter_map(|it| self.link(it)) {
            match link.find(&name, waits) {
                (None, trouble) => troubles.extend(trouble),
                (workload, trouble) => return Answer { workload, trouble },
            }
        }
        Answer {
            workload: None,
            trouble: (!troubles.is_empty()).then(|| troubles.join(". ")),
        }
    }

    /// Has it read afresh, since not every step has an event.
    pub fn doubt(&self, workload: &Workload) {
        self.link(&workload.api).inspect(|it| it.doubt(workload));
    }

    /// Runs a remedy on it, and so tells the remedy's stop from a person's.
    pub async fn act_on<T>(&self, workload: &Workload, remedy: impl Future<Output = T>) -> T {
        let link = self.link(&workload.api);
        link.iter().for_each(|it| it.note_remedy(workload, false));
        let result = remedy.await;
        link.iter().for_each(|it| it.note_remedy(workload, true));
        result
    }

    fn link(&self, api: &Api) -> Option<Arc<Link>> {
        let mut links = locked(&self.0);
        let has_room = links.len() < MAX_LINKS || !matches!(api, Api::Supervisord(_));
        if has_room && !links.contains_key(api) {
            links.insert(api.clone(), Link::open(api.clone()));
        }
        links.get(api).cloned()
    }
}
