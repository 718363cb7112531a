//! Takes one receiver's notices from the outbox to it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use super::transport::{TIMEOUT, Transport, Undelivered};
use super::{FailingReceiver, format};
use crate::config::ReceiverKind;
use crate::support::blocking;
use crate::support::locked;
use sre_store::{Record, Store, Writer};

const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// Alertmanager keeps alerts only in memory, and expects to hear of them again.
const REPEAT_EVERY: Duration = Duration::from_secs(30);
/// A line in a chat reads as news, however old it is.
const STALE_IN_CHAT: SignedDuration = SignedDuration::from_hours(1);

pub struct Delivery {
    /// In the outbox.
    pub name: String,
    /// For people.
    pub label: String,
    pub kind: ReceiverKind,
    pub transport: Transport,
    pub store: Arc<Store>,
    pub writer: Writer,
    pub failing: Arc<Mutex<BTreeMap<String, FailingReceiver>>>,
}

impl Delivery {
    /// It waits for a first call, so that one that a reload discards sends nothing.
    pub async fn run(self, mut posted: watch::Receiver<()>) {
        let mut pause = Duration::MAX;
        while !matches!(
            tokio::time::timeout(pause, posted.changed()).await,
            Ok(Err(_))
        ) {
            pause = self.deliver_all().await.unwrap_or_else(|error| {
                tracing::warn!(receiver = self.label, "notices wait: {error:#}");
                TIMEOUT
            });
        }
    }

    /// Returns how long it may rest if nothing new is posted.
    async fn deliver_all(&self) -> anyhow::Result<Duration> {
        // What no disk takes is read from memory.
        self.writer.sync().await;
        let (store, name) = (self.store.clone(), self.name.clone());
        let notices = blocking(move || store.notices(&name)).await?;
        // An alert that fires stays in the outbox, and so outlives this process too, until a later
        // notice about it takes its place.
        let alerts: Vec<_> = notices
            .iter()
            .map(|notice| format::alert_in(self.kind, &notice.body))
            .collect();
        let latest: BTreeMap<_, usize> = (alerts.iter().enumerate())
            .filter_map(|(at, alert)| Some((&alert.as_ref()?.labels, at)))
            .collect();
        let mut pause = Duration::MAX;
        for (at, (notice, alert)) in notices.into_iter().zip(&alerts).enumerate() {
            if alert
                .as_ref()
                .is_none_or(|alert| latest[&alert.labels] == at)
            {
                let is_taken = self.deliver(&notice.body).await;
                if is_taken && alert.as_ref().is_some_and(|alert| alert.is_firing()) {
                    pause = REPEAT_EVERY;
                    continue;
                }
            }
            self.writer.records(vec![Record::Delivered(notice.id)]);
        }
        Ok(pause)
    }

    /// False if it gave up.
    async fn deliver(&self, body: &str) -> bool {
        let pauses = ExponentialBuilder::new()
            .with_max_delay(LONGEST_PAUSE)
            .without_max_times();
        let result = (|| self.attempt(body))
            .retry(pauses)
            .when(|refusal| !refusal.is_final)
            .notify(|refusal, _| {
                tracing::warn!(
                    receiver = self.label,
                    "a notice will be sent again: {}",
                    refusal.why
                )
            })
            .await;
        result
            .inspect_err(|refusal| {
                tracing::error!(
                    receiver = self.label,
                    "a notice is dropped: {}",
                    refusal.why
                )
            })
            .is_ok()
    }

    async fn attempt(&self, body: &str) -> Result<(), Undelivered> {
        let result = self.transport.send(body).await;
        let mut failing = locked(&self.failing);
        let Err(Undelivered { why, is_final }) = result else {
            failing.remove(&self.name);
            return Ok(());
        };
        let now = Timestamp::now();
        let since = failing.get(&self.name).map_or(now, |failure| failure.since);
        let failure = FailingReceiver {
            receiver: self.label.clone(),
            since,
            error: why.clone(),
        };
        failing.insert(self.name.clone(), failure);
        let is_stale = self.kind.is_chat() && now.duration_since(since) > STALE_IN_CHAT;
        Err(Undelivered {
            why,
            is_final: is_final || is_stale,
        })
    }
}
