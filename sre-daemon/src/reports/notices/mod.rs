//! Tells people. Notices wait in the store until their receiver has taken them.

mod delivery;
mod format;
mod notice;
mod transport;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde::Serialize;
use sre_store::{Record, Store, Writer};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::delivery::Delivery;
pub use self::notice::Notice;
use self::transport::Transport;
use crate::config::{Config, Receiver};
use crate::support::locked;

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
    pub outbox: Outbox,
    failing: Arc<Mutex<BTreeMap<String, FailingReceiver>>>,
    _deliveries: JoinSet<()>,
}

#[derive(Clone)]
pub struct Outbox {
    /// Each with its name in the store.
    receivers: Vec<(String, Receiver)>,
    host: String,
    posted: watch::Sender<()>,
}

impl Outbox {
    /// To be stored with the change that they tell of. Then call [`Self::wake`].
    pub fn records(&self, notice: &Notice) -> Vec<Record> {
        // Several tables may name one receiver, each for other services.
        let wanted = self.receivers.iter().filter(|it| wants(&it.1, notice));
        let receivers = BTreeMap::from_iter(wanted.map(|it| (&it.0, &it.1)));
        let records = receivers.into_iter().flat_map(|(name, receiver)| {
            let bodies = format::bodies(receiver, notice, &self.host).into_iter();
            bodies.map(|body| Record::Notice {
                receiver: name.clone(),
                body,
            })
        });
        records.collect()
    }

    pub fn wake(&self) {
        self.posted.send_replace(());
    }
}

fn wants(receiver: &Receiver, notice: &Notice) -> bool {
    let matches = |pattern: &String| {
        glob::Pattern::new(pattern)
            .is_ok_and(|it| notice.services.iter().any(|name| it.matches(name)))
    };
    notice.ends.unwrap_or(notice.severity) >= receiver.least_severity()
        && (receiver.services.is_empty() || receiver.services.iter().any(matches))
}

impl Notifier {
    pub fn start(config: &Config, store: &Arc<Store>, writer: &Writer) -> anyhow::Result<Self> {
        let (posted, _) = watch::channel(());
        let (mut receivers, mut deliveries) = (Vec::<(String, Receiver)>::new(), JoinSet::new());
        let failing = Arc::<Mutex<_>>::default();
        for (label, receiver) in labelled(config) {
            let name = name_of(receiver);
            if receivers.iter().all(|it| it.0 != name) {
                let delivery = Delivery {
                    name: name.clone(),
                    label,
                    kind: receiver.kind,
                    transport: Transport::to(receiver)?,
                    failing: Arc::clone(&failing),
                    store: store.clone(),
                    writer: writer.clone(),
                };
                deliveries.spawn(delivery.run(posted.subscribe()));
            }
            receivers.push((name, receiver.clone()));
        }
        let host = config.host();
        Ok(Self {
            outbox: Outbox {
                receivers,
                host,
                posted,
            },
            failing,
            _deliveries: deliveries,
        })
    }

    pub fn failing(&self) -> Vec<FailingReceiver> {
        locked(&self.failing).values().cloned().collect()
    }
}

fn labelled(config: &Config) -> impl Iterator<Item = (String, &Receiver)> {
    let places = config.notify.iter().zip(1..);
    places.map(|(it, place)| (format!("{:?} {place}", it.kind).to_lowercase(), it))
}

/// Sends each receiver a notice of the least severity that it takes, and ends the alert that this opens.
pub async fn test(config: &Config) -> Vec<(String, anyhow::Result<String>)> {
    let (host, mut results) = (config.host(), Vec::new());
    for (label, receiver) in labelled(config) {
        let severity = receiver.least_severity();
        let title = format!("This is a test from sre-daemon on {host}. Nothing is wrong.");
        let mut notice = Notice::plain("test", severity, None, title, config);
        let mut bodies = format::bodies(receiver, &notice, &host);
        (notice.ends, notice.is_bookkeeping) = (Some(severity), true);
        bodies.extend(format::bodies(receiver, &notice, &host));
        let sending = async {
            let transport = Transport::to(receiver)?;
            for body in bodies {
                let result = transport.send(&body.to_string()).await;
                result.map_err(|it| anyhow::Error::msg(it.why))?;
            }
            Ok(format!("took a test notice of the severity {severity}"))
        };
        results.push((label, sending.await));
    }
    results
}

/// The URL may be a secret, so the name holds only a checksum that never changes between versions.
fn name_of(receiver: &Receiver) -> String {
    let source = receiver
        .url_env
        .iter()
        .chain(&receiver.url)
        .chain(&receiver.routing_key_env)
        .chain(&receiver.to)
        .flat_map(|text| text.bytes());
    let checksum = source.fold(0_u32, |sum, byte| {
        sum.wrapping_mul(31).wrapping_add(byte.into())
    });
    format!("{:?} {checksum:08x}", receiver.kind)
}
