//! The one thread that writes. Nothing that sends to it ever waits for the disk.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;

use super::{Second, Store, series};
use crate::backlog::{Backlog, Record};
use crate::locked;
use crate::reserve::{Reserve, TAKEN_KEY};

/// Seconds that may wait for a slow disk before new ones are dropped.
const MAX_QUEUED_SECONDS: usize = 120;
/// A commit costs far more than its rows. So seconds gather until a record or a reader comes, and a
/// crash may lose this many.
const GATHERED_SECONDS: usize = 5;
/// A reader does without the latest seconds if the disk is slower than this.
const READERS_PATIENCE: Duration = Duration::from_millis(200);

pub enum WriteRequest {
    Second(Box<Second>),
    Records(Vec<Record>),
    Sync(oneshot::Sender<bool>),
    /// The sender is dropped once the gathered seconds can be read.
    CatchUp(mpsc::Sender<()>),
}

#[derive(Default)]
struct Status {
    queued_seconds: AtomicUsize,
    dropped_seconds: AtomicU64,
    error: Mutex<Option<String>>,
}

#[derive(Clone)]
pub struct Writer {
    messages: Arc<mpsc::Sender<WriteRequest>>,
    status: Arc<Status>,
}

impl Writer {
    /// From here on, reads also see what an earlier daemon left in the reserve.
    pub fn start(store: &Arc<Store>) -> anyhow::Result<Self> {
        let unwritten = Unwritten::restore(store)?;
        let (messages, inbox) = mpsc::channel();
        let (messages, status) = (Arc::new(messages), Arc::<Status>::default());
        *locked(&store.writer) = Arc::downgrade(&messages);
        let (store, shared) = (store.clone(), status.clone());
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || run(&store, unwritten, &inbox, &shared))?;
        Ok(Self { messages, status })
    }

    pub fn second(&self, second: Second) {
        if self.status.queued_seconds.load(Ordering::Relaxed) >= MAX_QUEUED_SECONDS {
            self.status.dropped_seconds.fetch_add(1, Ordering::Relaxed);
            return;
        }
        self.status.queued_seconds.fetch_add(1, Ordering::Relaxed);
        self.messages
            .send(WriteRequest::Second(Box::new(second)))
            .ok();
    }

    /// They are written together or not at all.
    pub fn records(&self, records: Vec<Record>) {
        self.messages.send(WriteRequest::Records(records)).ok();
    }

    /// Whether every record sent so far is on disk, in DuckDB or in the reserve.
    pub async fn sync(&self) -> bool {
        let (reply, written) = oneshot::channel();
        self.messages.send(WriteRequest::Sync(reply)).ok();
        written.await.unwrap_or(false)
    }

    pub fn error(&self) -> Option<String> {
        locked(&self.status.error).clone()
    }

    pub fn dropped_seconds(&self) -> u64 {
        self.status.dropped_seconds.load(Ordering::Relaxed)
    }
}

impl Store {
    pub(super) fn catch_up(&self) {
        let (done, written) = mpsc::channel();
        let writer = locked(&self.writer).upgrade();
        if writer.is_some_and(|it| it.send(WriteRequest::CatchUp(done)).is_ok()) {
            written.recv_timeout(READERS_PATIENCE).ok();
        }
    }
}

/// The records that are not in DuckDB yet, and what the reserve has of them.
struct Unwritten {
    backlog: Backlog,
    reserve: Reserve,
    /// The reserve has an earlier or the present state of the backlog.
    is_in_reserve: bool,
    /// The backlog has changes that are only in memory.
    is_unsaved: bool,
    is_allocated: bool,
}

impl Unwritten {
    fn restore(store: &Store) -> anyhow::Result<Self> {
        let taken = store.state(TAKEN_KEY)?.unwrap_or(0);
        let (reserve, left) = Reserve::open(&store.folder.reserve(), taken);
        let unwritten = Self {
            is_in_reserve: left.is_some(),
            is_unsaved: false,
            is_allocated: reserve.allocate().is_ok(),
            backlog: left.unwrap_or_default(),
            reserve,
        };
        *locked(&store.refused) = Arc::new(unwritten.backlog.clone());
        Ok(unwritten)
    }

    fn add(&mut self, record: Record) {
        self.backlog.add(record);
        self.is_unsaved = true;
    }

    fn was_refused(&mut self, store: &Store) {
        if self.is_unsaved {
            *locked(&store.refused) = Arc::new(self.backlog.clone());
            self.is_unsaved = self.reserve.keep(&self.backlog).is_err();
            self.is_in_reserve |= !self.is_unsaved;
        }
    }

    fn was_written(&mut self, store: &Store) {
        (self.backlog, *locked(&store.refused), self.is_unsaved) = Default::default();
        if std::mem::take(&mut self.is_in_reserve) {
            self.reserve.clear().ok();
        }
        if !self.is_allocated {
            self.reserve = Reserve::open(&store.folder.reserve(), self.reserve.serial).0;
            self.is_allocated = self.reserve.allocate().is_ok();
        }
    }
}

fn run(
    store: &Store,
    mut unwritten: Unwritten,
    inbox: &mpsc::Receiver<WriteRequest>,
    status: &Status,
) {
    let mut gathered = Vec::new();
    while let Ok(first) = inbox.recv() {
        let (mut waiters, mut readers) = (Vec::new(), Vec::new());
        for message in std::iter::once(first).chain(inbox.try_iter()) {
            match message {
                WriteRequest::Second(second) => gathered.push(*second),
                WriteRequest::Records(records) => {
                    records.into_iter().for_each(|record| unwritten.add(record))
                }
                WriteRequest::Sync(waiter) => waiters.push(waiter),
                WriteRequest::CatchUp(reader) => readers.push(reader),
            }
        }
        let enough = if readers.is_empty() {
            GATHERED_SECONDS
        } else {
            1
        };
        let is_idle = unwritten.backlog.is_empty() && !unwritten.is_unsaved;
        if gathered.len() < enough && waiters.is_empty() && is_idle {
            continue;
        }
        let seconds = std::mem::take(&mut gathered);
        // A chart's query or a roll-up may hold all of DuckDB's memory for a moment. The crate
        // gives every failure the same code, so only the text tells.
        let mut result = commit(store, &seconds, &unwritten);
        for _ in 0..40 {
            if !result
                .as_ref()
                .is_err_and(|error| format!("{error:#}").contains("Out of Memory"))
            {
                break;
            }
            std::thread::sleep(Duration::from_millis(500));
            result = commit(store, &seconds, &unwritten);
        }
        status
            .queued_seconds
            .fetch_sub(seconds.len(), Ordering::Relaxed);
        let result = result.inspect_err(|_| store.close_if_invalidated());
        let error = result.err().map(|error| format!("{error:#}"));
        match (&error, &*locked(&status.error)) {
            (Some(error), None) => tracing::error!(
                "DuckDB refuses writes. Series are dropped, and records go to the reserve: {error}"
            ),
            (None, Some(_)) => {
                tracing::info!("DuckDB takes writes again");
                store.folder.catch_up();
            }
            _ => {}
        }
        match &error {
            Some(_) => {
                status
                    .dropped_seconds
                    .fetch_add(seconds.len() as u64, Ordering::Relaxed);
                unwritten.was_refused(store);
            }
            None => unwritten.was_written(store),
        }
        let written = error.is_none();
        *locked(&status.error) = error;
        for waiter in waiters {
            waiter.send(!unwritten.is_unsaved).ok();
        }
        drop(readers);
        if written {
            store.checkpoint_if_due();
        }
    }
}

fn commit(store: &Store, seconds: &[Second], unwritten: &Unwritten) -> anyhow::Result<()> {
    let (mut log, backlog) = (locked(&store.log), &unwritten.backlog);
    if let Some(mark) = &mut log.mark {
        mark.incidents.extend(backlog.incidents.keys());
    }
    let connection = store.connection_to_write()?;
    let transaction = connection.unchecked_transaction()?;
    series::append(&transaction, seconds)?;
    backlog.write(&transaction)?;
    if unwritten.is_in_reserve {
        let mut receipt = Backlog::default();
        receipt.add(Record::State(TAKEN_KEY, unwritten.reserve.serial.into()));
        receipt.write(&transaction)?;
    }
    transaction.commit()?;
    if store.lost_actions && !backlog.states.is_empty() {
        store.folder.set_lost_actions(false).ok();
    }
    Ok(())
}
