//! Tells people. Notices wait in DuckDB until their receiver has taken them.

mod format;

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::{Client, StatusCode, header};
use serde::Serialize;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::config::{self, Config, Receiver, ReceiverKind};
use crate::{blocking, outbound};
use sre_model::Incident;
use sre_store::{Record, Store, Writer};

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Opened,
    Approval,
    Alert,
    Closed,
    /// Closed as unresolved, with the fault still there.
    #[serde(rename = "closed")]
    GaveUp,
    /// The fault of an unresolved incident is gone.
    Cleared,
}

/// Its couriers run for as long as it lives.
pub struct Notifier {
    /// Each receiver's name in the outbox, and its kind.
    receivers: Vec<(String, ReceiverKind)>,
    host: String,
    posted: watch::Sender<()>,
    _couriers: JoinSet<()>,
}

impl Notifier {
    pub fn start(config: &Config, store: &Arc<Store>, writer: &Writer) -> anyhow::Result<Self> {
        let (posted, _) = watch::channel(());
        let (mut receivers, mut couriers) = (Vec::new(), JoinSet::new());
        for receiver in &config.notify {
            let name = name_of(receiver);
            if receivers.contains(&(name.clone(), receiver.kind)) {
                continue;
            }
            let courier = Courier {
                name: name.clone(),
                url: url_of(receiver)?,
                client: outbound::client().timeout(TIMEOUT).build()?,
                store: store.clone(),
                writer: writer.clone(),
            };
            couriers.spawn(courier.run(posted.subscribe()));
            receivers.push((name, receiver.kind));
        }
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        Ok(Self {
            receivers,
            host,
            posted,
            _couriers: couriers,
        })
    }

    /// To be stored with the change that they tell of. Then call [`Self::wake`].
    pub fn letters(&self, incident: &Incident, occasion: Occasion) -> Vec<Record> {
        let letter = |(name, kind): &(String, ReceiverKind)| {
            Some(Record::Letter {
                receiver: name.clone(),
                body: format::body(*kind, incident, occasion, &self.host)?,
            })
        };
        self.receivers.iter().filter_map(letter).collect()
    }

    pub fn wake(&self) {
        self.posted.send_replace(());
    }
}

/// The URL may be a secret, so the name holds only a checksum that never changes between versions.
fn name_of(receiver: &Receiver) -> String {
    let source = receiver
        .url_env
        .iter()
        .chain(&receiver.url)
        .flat_map(|text| text.bytes());
    let checksum = source.fold(0_u32, |sum, byte| {
        sum.wrapping_mul(31).wrapping_add(byte.into())
    });
    format!("{:?} {checksum:08x}", receiver.kind)
}

fn url_of(receiver: &Receiver) -> anyhow::Result<String> {
    let url = match &receiver.url_env {
        Some(variable) => config::secret(variable)?,
        None => receiver.url.clone().unwrap_or_default(),
    };
    Ok(match receiver.kind {
        ReceiverKind::Alertmanager => format!(
            "{}/api/v2/alerts",
            url.trim_end_matches('/').trim_end_matches("/api/v2/alerts")
        ),
        _ => url,
    })
}

struct Courier {
    name: String,
    url: String,
    client: Client,
    store: Arc<Store>,
    writer: Writer,
}

impl Courier {
    /// It waits for a first call, so that one that a reload discards sends nothing.
    async fn run(self, mut posted: watch::Receiver<()>) {
        while posted.changed().await.is_ok() {
            while let Err(error) = self.deliver_all().await {
                tracing::warn!(receiver = self.name, "notices wait: {error:#}");
                tokio::time::sleep(TIMEOUT).await;
            }
        }
    }

    async fn deliver_all(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.writer.sync().await, "the outbox can't be written");
        let (store, name) = (self.store.clone(), self.name.clone());
        for letter in blocking(move || store.letters(&name)).await? {
            (|| self.deliver(&letter.body))
                .retry(
                    ExponentialBuilder::new()
                        .with_max_delay(LONGEST_PAUSE)
                        .without_max_times(),
                )
                .notify(|why, _| {
                    tracing::warn!(receiver = self.name, "a notice will be sent again: {why}")
                })
                .await
                .ok();
            self.writer.records(vec![Record::Delivered(letter.id)]);
        }
        Ok(())
    }

    /// Err if it is worth another try.
    async fn deliver(&self, body: &str) -> Result<(), String> {
        let request = self
            .client
            .post(&self.url)
            .header(header::CONTENT_TYPE, "application/json");
        match request
            .body(body.to_owned())
            .send()
            .await
            .map_err(outbound::describe)?
            .status()
        {
            status if status.is_success() => Ok(()),
            // The same body will never be taken, and would hold up all that follow.
            status @ (StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY) => {
                tracing::error!(
                    receiver = self.name,
                    "a notice was refused with {status}, and is dropped"
                );
                Ok(())
            }
            status => Err(format!("it answered {status}")),
        }
    }
}
