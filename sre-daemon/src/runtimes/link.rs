//! What is known of one runtime. Its thread writes here, and the rest of the daemon only reads, so a
//! runtime that hangs holds up nothing else.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::{ANSWER_TIME, Api, State, Workload};
use crate::support::locked;

const RECONNECT_AFTER: Duration = Duration::from_secs(3);
/// A name that nobody has asked for in this long is no longer followed.
const ASKED_FOR: Duration = Duration::from_mins(10);
/// A runtime tells of a remedy's steps up to this long after its end.
const NEWS_LAGS: Duration = Duration::from_secs(2);
/// People name a container by this many digits of its id, or more.
const SHORT_ID: usize = 12;

#[derive(Default)]
pub struct Link {
    known: Mutex<Known>,
    answered: Condvar,
    wake: Notify,
}

#[derive(Default)]
struct Known {
    /// By each of their names.
    workloads: HashMap<String, Arc<Workload>>,
    /// When each name was last asked for.
    asked: HashMap<String, Instant>,
    unanswered: HashSet<String>,
    doubted: BTreeSet<String>,
    /// The workloads that a remedy acts on, and when that ended.
    acted_on: HashMap<String, Option<Instant>>,
    trouble: Option<String>,
}

/// What the daemon wants to know of a runtime now.
pub struct Questions {
    pub names: BTreeSet<String>,
    /// Some of the names have never been looked up.
    pub has_new: bool,
    /// The lasting names of the workloads whose services are in trouble.
    pub doubted: BTreeSet<String>,
}

/// The daemon's side.
impl Link {
    pub(super) fn open(api: Api) -> Arc<Self> {
        let link = Arc::<Self>::default();
        let shared = link.clone();
        let follow = move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            builder.enable_all().build()?.block_on(shared.keep_up(&api))
        };
        let thread = std::thread::Builder::new().name("runtime".into());
        if let Err(error) = thread.spawn(follow) {
            link.fail(error.to_string());
        }
        link
    }

    async fn keep_up(&self, api: &Api) -> std::io::Result<()> {
        loop {
            let error = api.runtime().follow(self).await.err();
            self.rest(
                api,
                error.unwrap_or_else(|| anyhow::anyhow!("it closed the connection")),
            )
            .await;
        }
    }

    /// What was last heard, and why that may be out of date. With `waits`, a name that has never been
    /// looked up is waited for.
    pub(super) fn find(&self, name: &str, waits: bool) -> (Option<Arc<Workload>>, Option<String>) {
        let mut known = locked(&self.known);
        if known.asked.insert(name.into(), Instant::now()).is_none() && known.get(name).is_none() {
            known.unanswered.insert(name.into());
            self.wake.notify_one();
        }
        let is_open =
            |it: &mut Known| waits && it.trouble.is_none() && it.unanswered.contains(name);
        let waited = self
            .answered
            .wait_timeout_while(known, ANSWER_TIME, is_open);
        let known = waited.unwrap_or_else(|it| it.into_inner()).0;
        (known.get(name).cloned(), known.trouble.clone())
    }

    pub(super) fn doubt(&self, workload: &Workload) {
        locked(&self.known).doubted.insert(workload.name.clone());
        self.wake.notify_one();
    }

    pub(super) fn note_remedy(&self, workload: &Workload, has_ended: bool) {
        (locked(&self.known).acted_on).insert(workload.name.clone(), has_ended.then(Instant::now));
        self.doubt(workload);
    }

    fn fail(&self, trouble: String) {
        locked(&self.known).trouble = Some(trouble);
        self.answered.notify_all();
    }
}

/// The runtime's side.
impl Link {
    /// Returns when there is a new question, or after this long.
    pub(super) async fn wait(&self, at_most: Duration) {
        tokio::time::timeout(at_most, self.wake.notified())
            .await
            .ok();
    }

    /// Says that the runtime does not answer, and returns when it is worth asking again.
    pub(super) async fn rest(&self, api: &Api, why: anyhow::Error) {
        self.fail(format!("{} does not answer: {why:#}", api.name()));
        tokio::time::sleep(RECONNECT_AFTER).await;
    }

    pub(super) fn wake(&self) {
        self.wake.notify_one();
    }

    pub(super) fn questions(&self) -> Questions {
        let mut known = locked(&self.known);
        known.asked.retain(|_, at| at.elapsed() < ASKED_FOR);
        Questions {
            names: known.asked.keys().cloned().collect(),
            has_new: !known.unanswered.is_empty(),
            doubted: std::mem::take(&mut known.doubted),
        }
    }

    pub(super) fn answer(&self, questions: &Questions) {
        let mut known = locked(&self.known);
        known.unanswered.retain(|it| !questions.names.contains(it));
        known.trouble = None;
        self.answered.notify_all();
    }

    /// Takes all that the runtime has. One that is no longer among them was removed, which is a stop.
    pub(super) fn publish(&self, present: impl Iterator<Item = Workload>) {
        let mut known = locked(&self.known);
        let mut all: HashMap<String, Workload> = present.map(|it| (it.name.clone(), it)).collect();
        let wanted = known.asked.keys().filter_map(|name| known.get(name));
        let removed =
            Vec::from_iter(
                wanted
                    .filter(|it| !all.contains_key(&it.name))
                    .map(|it| Workload {
                        state: State::Stopped,
                        main_pid: None,
                        check: None,
                        ..Workload::clone(it)
                    }),
            );
        known
            .acted_on
            .retain(|_, end| end.is_none_or(|at| at.elapsed() < NEWS_LAGS));
        // What is there goes last, and so has a name that a removed one had too.
        let all = removed.into_iter().chain(all.drain().map(|it| it.1));
        let all = Vec::from_iter(all.map(|it| Arc::new(known.with_history(it))));
        let named = all.iter().flat_map(|it| {
            let id = it.id.iter().filter_map(|id| id.get(..SHORT_ID));
            (it.names().map(String::as_str).chain(id)).map(|name| (name.into(), it.clone()))
        });
        known.workloads = named.collect();
    }
}

impl Known {
    fn get(&self, name: &str) -> Option<&Arc<Workload>> {
        self.workloads.get(name).or_else(|| {
            let found = self.workloads.get(name.get(..SHORT_ID)?)?;
            found.id.as_ref()?.starts_with(name).then_some(found)
        })
    }

    /// A stop within the daemon's own restart is nobody's wish, least of all if the start then fails.
    fn with_history(&self, mut new: Workload) -> Workload {
        let Some(old) = self
            .workloads
            .get(&new.name)
            .filter(|it| it.name == new.name)
        else {
            return new;
        };
        let begins_stop = new.state.is_deliberate() && !old.state.is_deliberate();
        new.is_own_stop = begins_stop && (old.is_own_stop || self.acted_on.contains_key(&new.name));
        if new.is_own_stop {
            new.state = State::Ended;
        }
        new.stops = old.stops + u32::from(begins_stop && !new.is_own_stop);
        new
    }
}

#[cfg(test)]
mod tests {
    use super::State::{Ended, Running, Stopped, Stopping};
    use super::*;
    use crate::config::Handle;

    fn web(state: State) -> Workload {
        Workload::new(
            Api::Systemd,
            Handle::Systemd("web".into()),
            "web",
            "web",
            state,
        )
    }

    fn after(link: &Link, states: &[Option<State>]) -> (State, u32) {
        states
            .iter()
            .for_each(|it| link.publish(it.map(web).into_iter()));
        link.find("web", false)
            .0
            .map(|it| (it.state, it.stops))
            .unwrap()
    }

    #[test]
    fn a_stop_counts_once_and_a_removal_is_one_but_a_remedys_own_is_none() {
        let link = Link::default();
        assert_eq!(
            after(&link, &[Running, Stopping, Stopped, Running].map(Some)),
            (Running, 1)
        );
        assert_eq!(after(&link, &[None]), (Stopped, 2));
        assert_eq!(after(&link, &[Some(Running)]), (Running, 2));
        link.note_remedy(&web(Running), false);
        assert_eq!(after(&link, &[Some(Stopping), None]), (Ended, 2));
        locked(&link.known).acted_on.clear();
        assert_eq!(after(&link, &[Some(Stopped)]), (Ended, 2));
        assert_eq!(after(&link, &[Running, Stopped].map(Some)), (Stopped, 3));
    }
}
