//! The one thread that writes. Nothing that sends to it ever waits for the disk.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use duckdb::{Connection, params};
use jiff::Timestamp;
use sre_model::{Case, Change, Incident, KChange, name_of};
use tokio::sync::oneshot;

use super::{Second, Store, series};
use crate::locked;

/// Seconds that may wait for a slow disk before new ones are dropped.
const MAX_QUEUED_SECONDS: usize = 120;
/// A commit costs far more than its rows. So seconds gather until a record or a reader comes, and a
/// crash may lose this many.
const GATHERED_SECONDS: usize = 5;
/// A reader does without the latest seconds if the disk is slower than this.
const READERS_PATIENCE: Duration = Duration::from_millis(200);

/// What must never be lost. It is kept and tried again until it is written.
pub enum Record {
    Incident(Box<Incident>),
    State(&'static str, serde_json::Value),
    KChange(KChange),
    Deploy(Timestamp, String),
    Change(Change),
    Letter {
        receiver: String,
        body: serde_json::Value,
    },
    Delivered(String),
}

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
    pub fn start(store: &Arc<Store>) -> anyhow::Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let (messages, status) = (Arc::new(messages), Arc::<Status>::default());
        *locked(&store.writer) = Arc::downgrade(&messages);
        let (store, shared) = (store.clone(), status.clone());
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || run(&store, &inbox, &shared))?;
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

    /// Whether every record sent so far is on disk.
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

/// Records not yet on disk. Only the latest version of each is kept, which bounds them in an outage.
#[derive(Default)]
struct Unwritten {
    incidents: BTreeMap<u64, Record>,
    states: BTreeMap<&'static str, Record>,
    others: Vec<Record>,
}

impl Unwritten {
    fn add(&mut self, record: Record) {
        match &record {
            Record::Incident(incident) => drop(self.incidents.insert(incident.id, record)),
            Record::State(key, _) => drop(self.states.insert(key, record)),
            _ => self.others.push(record),
        }
    }

    fn iter(&self) -> impl Iterator<Item = &Record> {
        self.incidents
            .values()
            .chain(self.states.values())
            .chain(&self.others)
    }
}

fn run(store: &Store, inbox: &mpsc::Receiver<WriteRequest>, status: &Status) {
    let (mut unwritten, mut gathered) = (Unwritten::default(), Vec::new());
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
        if gathered.len() < enough && waiters.is_empty() && unwritten.iter().next().is_none() {
            continue;
        }
        let seconds = std::mem::take(&mut gathered);
        // A chart's query or a roll-up may hold all of DuckDB's memory for a moment.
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
        let result = result.inspect_err(|error| store.close_if_invalidated(error));
        let error = result.err().map(|error| format!("{error:#}"));
        match (&error, &*locked(&status.error)) {
            (Some(error), None) => tracing::error!(
                "DuckDB refuses writes. Detection goes on, and actions wait: {error}"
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
            }
            None => unwritten = Unwritten::default(),
        }
        let written = error.is_none();
        *locked(&status.error) = error;
        for waiter in waiters {
            waiter.send(written).ok();
        }
        drop(readers);
        if written {
            store.checkpoint_if_due();
        }
    }
}

fn commit(store: &Store, seconds: &[Second], unwritten: &Unwritten) -> anyhow::Result<()> {
    let mut log = locked(&store.log);
    if let Some(frontier) = &mut log.frontier {
        frontier.incidents.extend(unwritten.incidents.keys());
    }
    let connection = store.connection_to_write()?;
    let transaction = connection.unchecked_transaction()?;
    series::append(&transaction, seconds)?;
    unwritten
        .iter()
        .try_for_each(|record| write(&transaction, record))?;
    transaction.commit()?;
    if store.lost_actions && !unwritten.states.is_empty() {
        store.folder.set_lost_actions(false).ok();
    }
    Ok(())
}

fn write(connection: &Connection, record: &Record) -> anyhow::Result<()> {
    match record {
        Record::Incident(incident) => {
            let case = Case::of(incident);
            connection.execute(
                "INSERT OR REPLACE INTO incident_records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    incident.id,
                    incident.service,
                    incident.root_cause,
                    name_of(&incident.state),
                    incident.opened_at.to_string(),
                    incident.closed_at.map(|time| time.to_string()),
                    name_of(&incident.diagnosed_by),
                    name_of(&case.symptoms.main()),
                    incident.detect_seconds,
                    incident.verdict.as_ref().map(name_of),
                    serde_json::to_string(&incident.affected)?,
                    serde_json::to_string(&case)?,
                    serde_json::to_string(incident)?,
                ],
            )
        }
        Record::State(key, value) => connection.execute(
            "INSERT OR REPLACE INTO daemon_state VALUES (?, ?)",
            params![key, value.to_string()],
        ),
        Record::KChange(change) => connection.execute(
            "INSERT INTO k_history VALUES (?, ?, ?, ?, ?, ?)",
            params![
                change.time.to_string(),
                change.service,
                change.old_k,
                change.k,
                change.incident,
                change.reason
            ],
        ),
        Record::Deploy(time, service) => connection.execute(
            "INSERT INTO deploys VALUES (?, ?)",
            params![time.to_string(), service],
        ),
        Record::Change(change) => connection.execute(
            "INSERT INTO change_records VALUES (?, ?, ?)",
            params![change.time.to_string(), change.service, change.what],
        ),
        Record::Letter { receiver, body } => connection.execute(
            "INSERT INTO outbox (queued_at, receiver, body) VALUES (now(), ?, ?)",
            params![receiver, body.to_string()],
        ),
        Record::Delivered(id) => connection.execute("DELETE FROM outbox WHERE id = ?", [id]),
    }?;
    Ok(())
}
