//! Tells people. Notices wait in the store until their receiver has taken them.

mod delivery;
mod format;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use delivery::{Delivery, TIMEOUT};
use jiff::Timestamp;
use serde::Serialize;
use sre_model::{Incident, Occasion};
use sre_store::{Record, Store, Writer};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::config::{self, Config, Receiver, ReceiverKind};
use crate::support::locked;
use crate::support::outbound;

/// A receiver that did not take the last notice sent to it.
#[derive(Clone, Debug, Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct FailingReceiver {
    /// Its kind, and its place among the `[[notify]]` tables, as in `slack 1`.
    pub receiver: String,
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    pub error: String,
}

/// Its deliveries run for as long as it lives.
pub struct Notifier {
    /// Each receiver's name in the outbox, and its kind.
    receivers: Vec<(String, ReceiverKind)>,
    host: String,
    posted: watch::Sender<()>,
    failing: Arc<Mutex<BTreeMap<String, FailingReceiver>>>,
    _deliveries: JoinSet<()>,
}

impl Notifier {
    pub fn start(config: &Config, store: &Arc<Store>, writer: &Writer) -> anyhow::Result<Self> {
        let (posted, _) = watch::channel(());
        let (mut receivers, mut deliveries) = (Vec::new(), JoinSet::new());
        let failing = Arc::<Mutex<_>>::default();
        for (place, receiver) in (1..).zip(&config.notify) {
            let name = name_of(receiver);
            if receivers.contains(&(name.clone(), receiver.kind)) {
                continue;
            }
            let url = url_of(receiver)?;
            let delivery = Delivery {
                name: name.clone(),
                label: format!("{:?} {place}", receiver.kind).to_lowercase(),
                kind: receiver.kind,
                client: outbound::hosted(&url).timeout(TIMEOUT).build()?,
                url,
                failing: Arc::clone(&failing),
                store: store.clone(),
                writer: writer.clone(),
            };
            deliveries.spawn(delivery.run(posted.subscribe()));
            receivers.push((name, receiver.kind));
        }
        let host = config.host();
        Ok(Self {
            receivers,
            host,
            posted,
            failing,
            _deliveries: deliveries,
        })
    }

    /// To be stored with the change that they tell of. Then call [`Self::wake`].
    pub fn notices(&self, incident: &Incident, occasion: Occasion) -> Vec<Record> {
        let notice = |(name, kind): &(String, ReceiverKind)| {
            Some(Record::Notice {
                receiver: name.clone(),
                body: format::body(*kind, incident, occasion, &self.host)?,
            })
        };
        self.receivers.iter().filter_map(notice).collect()
    }

    pub fn failing(&self) -> Vec<FailingReceiver> {
        locked(&self.failing).values().cloned().collect()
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
