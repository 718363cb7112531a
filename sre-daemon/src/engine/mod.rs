//! The running daemon: it feeds the deciding core each second, and does what that decides.

mod effects;
mod metrics;
mod run;
mod setup;
mod tick;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

pub use metrics::Metrics;
pub use run::run;

use crate::api::model::{ModelStatus, Overview};
use crate::clock::Clock;
use crate::config::Config;
use crate::executors::{Executor, Scene};
use crate::incident::Responder;
use crate::inventory::Follower;
use crate::llm::Model;
use crate::locked;
use crate::notices::Notifier;
use crate::sources::{HostReader, Inbox, Listeners, Merger, Probe};
use sre_detect::Monitor;
use sre_model::Tick;
use sre_store::{Store, Writer};

/// With no tick for this long, the loop has stalled.
const STALLED_AFTER: Duration = Duration::from_secs(5);

pub struct Daemon {
    pub store: Arc<Store>,
    pub inbox: Arc<Inbox>,
    pub metrics: Metrics,
    writer: Writer,
    clock: Clock,
    executor: Executor,
    poll_mark: String,
    follower: Mutex<Follower>,
    engine: Mutex<Engine>,
    /// Readers take this and not the engine's lock, so they answer even while the loop is stuck.
    view: watch::Sender<View>,
}

#[derive(Clone)]
pub struct View {
    pub config: Arc<Config>,
    pub overview: Arc<Overview>,
    /// The uptime at the last tick.
    ticked: Duration,
    pub stopping: bool,
}

struct Engine {
    config: Arc<Config>,
    wiring: Wiring,
    probe: Probe,
    host: HostReader,
    listeners: Listeners,
    merger: Merger,
    monitor: Monitor,
    responder: Responder,
    tick: Tick,
    up: BTreeSet<String>,
    last_up: BTreeMap<String, std::time::Instant>,
    warnings: BTreeMap<String, String>,
    ks: BTreeMap<String, f64>,
    incidents_version: u64,
}

/// All that a reload replaces. Dropping it ends its tasks.
struct Wiring {
    model: Option<(Arc<Model>, ModelStatus)>,
    notifier: Notifier,
    _watchers: JoinSet<()>,
}

impl Engine {
    fn parts(&mut self, clock: &Clock) -> (&mut Responder, Scene<'_>) {
        let scene = Scene {
            now: clock.now(),
            config: &self.config,
            monitor: &self.monitor,
            tick: &self.tick,
            up: &self.up,
        };
        (&mut self.responder, scene)
    }
}

impl Daemon {
    /// Changes the incidents' state, then does whatever follows from that.
    pub fn respond<T>(self: &Arc<Self>, change: impl FnOnce(&mut Responder, Scene) -> T) -> T {
        let mut engine = locked(&self.engine);
        let (responder, scene) = engine.parts(&self.clock);
        let result = change(responder, scene);
        self.carry_out(&mut engine);
        result
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&Responder) -> T) -> T {
        look(&locked(&self.engine).responder)
    }

    pub fn view(&self) -> View {
        self.view.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<View> {
        self.view.subscribe()
    }

    pub fn is_stalled(&self) -> bool {
        self.clock.uptime() > self.view.borrow().ticked + STALLED_AFTER
    }

    pub fn model(&self) -> Option<Arc<Model>> {
        Some(locked(&self.engine).wiring.model.as_ref()?.0.clone())
    }

    /// Whether all changes so far are on disk.
    pub async fn sync(&self) -> bool {
        self.writer.sync().await
    }
}
