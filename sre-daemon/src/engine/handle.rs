//! What the API and the process's life hold of the daemon. None of it can make the loop wait.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context;
use sre_control::{Command, Input, Refused};
use sre_model::{Failure, Incident, Order, Stack};
use sre_store::{Store, Writer};
use tokio::sync::{oneshot, watch};

use crate::config::Config;
use crate::fleet::Fleet;
use crate::inventory::Inventory;
use crate::llm::Model;
use crate::llm::tools::Toolbox;
use crate::reports::metrics::Metrics;
use crate::reports::status::ModelTask;
use crate::reports::status::Overview;
use crate::sources::logs::Logs;
use crate::sources::{Inbox, take_stacks};
use crate::support::clock::Clock;

/// With no tick for this long, the loop has stalled.
const STALLED_AFTER: Duration = Duration::from_secs(5);

pub(super) enum Message {
    Input(Input),
    /// The reply comes once its changes are on their way to the disk.
    Ended(Order, Result<(), Failure>, oneshot::Sender<()>),
    /// The reply is the view just after it.
    Command(Command, oneshot::Sender<Result<View, Refused>>),
    ModelCalled(ModelTask, Option<String>),
    /// The reply has the service's processes, with their start times.
    Holders(String, oneshot::Sender<Vec<(i32, u64)>>),
    Reload,
    Stop(oneshot::Sender<()>),
}

/// What the loop shares with the tasks that it starts.
#[derive(Clone)]
pub struct Shared {
    pub store: Arc<Store>,
    pub inbox: Arc<Inbox>,
    pub logs: Arc<Logs>,
    pub fleet: Option<Arc<Fleet>>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) writer: Writer,
    pub(super) clock: Clock,
    pub(super) messages: mpsc::Sender<Message>,
}

pub struct Daemon {
    pub(super) shared: Shared,
    pub(super) view: watch::Sender<View>,
}

/// The daemon's state at one moment.
#[derive(Clone)]
pub struct View {
    pub config: Arc<Config>,
    pub inventory: Arc<Inventory>,
    pub overview: Arc<Overview>,
    /// The latest closed incidents. They are newer than their rows.
    pub closed: Arc<BTreeMap<u64, Incident>>,
    pub model: Option<Arc<Model>>,
    /// The uptime at the last tick.
    pub(super) ticked: Duration,
    pub stopping: bool,
}

impl View {
    /// The open ones, and the latest closed.
    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        (self.overview.open_incidents.iter()).chain(self.closed.values())
    }
}

impl Shared {
    pub fn toolbox(&self, overview: Arc<Overview>, with_logs: bool) -> Toolbox {
        Toolbox {
            store: self.store.clone(),
            overview: Some(overview),
            logs: self.logs.clone(),
            shows_logs: with_logs,
        }
    }

    pub fn model_called(&self, task: ModelTask, error: Option<&str>) {
        error.inspect(|error| tracing::warn!("the model failed: {error}"));
        self.send(Message::ModelCalled(task, error.map(String::from)));
    }

    pub(super) fn send(&self, message: Message) {
        self.messages.send(message).ok();
    }
}

impl std::ops::Deref for Daemon {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Daemon {
    /// Returns once its change is on disk.
    pub async fn command(&self, command: Command) -> anyhow::Result<Result<View, Refused>> {
        let (reply, answer) = oneshot::channel();
        self.send(Message::Command(command, reply));
        let answer = answer.await.context("the loop did not answer")?;
        self.sync().await;
        Ok(answer)
    }

    pub async fn stacks(&self, service: String) -> anyhow::Result<Vec<Stack>> {
        let (reply, holders) = oneshot::channel();
        self.send(Message::Holders(service, reply));
        let holders = holders.await.context("the loop did not answer")?;
        Ok(take_stacks(&holders, &self.view().config).await)
    }

    pub fn view(&self) -> View {
        self.view.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<View> {
        self.view.subscribe()
    }

    fn tick_age(&self) -> Duration {
        self.clock
            .uptime()
            .saturating_sub(self.view.borrow().ticked)
    }

    pub fn is_stalled(&self) -> bool {
        self.tick_age() > STALLED_AFTER
    }

    pub fn render_metrics(&self) -> anyhow::Result<String> {
        let dropped_seconds = self.writer.dropped_seconds();
        (self.metrics).render(&self.view().overview, self.tick_age(), dropped_seconds)
    }

    pub fn reload(&self) {
        self.send(Message::Reload);
    }

    /// Ends the loop, which stores what has come since its last tick.
    pub async fn stop(&self) {
        let (reply, stopped) = oneshot::channel();
        self.send(Message::Stop(reply));
        stopped.await.ok();
    }

    /// Tells the API's clients.
    pub fn announce_stop(&self) {
        self.view.send_modify(|view| view.stopping = true);
    }

    /// Whether all changes so far are on disk.
    pub async fn sync(&self) -> bool {
        self.writer.sync().await
    }
}
