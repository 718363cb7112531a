//! Which hosts belong to the fleet. A daemon listens to all of them only while someone looks, so
//! one that fell silent before then is known only from here.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::Announcement;

use super::buckets::DEADLINE;
use super::subjects::{is_name, token};
use super::{Fleet, FleetHost};
use crate::support::locked;

pub const RENEW_EVERY: Duration = Duration::from_hours(1);
/// A host that has not renewed its entry for this long has left the fleet.
const LEFT_AFTER: Duration = Duration::from_hours(24);
/// The bucket's messages hold 1,024 bytes.
const MAX_NAMES_BYTES: usize = 600;
const MAX_HOSTS: usize = 5000;
/// No cause has this name, so no cure has such a key.
const KEY_END: &str = ".host";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    host: String,
    services: Vec<String>,
}

impl Fleet {
    pub(super) fn entry(&self) -> Entry {
        let (own, mut bytes) = (locked(&self.own), 0);
        let names = own.iter().map(|it| it.service.clone()).take_while(|name| {
            bytes += name.len() + 3;
            bytes <= MAX_NAMES_BYTES
        });
        Entry {
            host: self.host.clone(),
            services: names.collect(),
        }
    }

    /// In the bucket of cures, which hosts may already write to.
    pub(super) async fn enrol(&self, entry: &Entry) -> anyhow::Result<()> {
        let (key, value) = (token(&self.host) + KEY_END, serde_json::to_vec(entry)?);
        self.buckets()?.cures.put(key, value.into()).await?;
        Ok(())
    }

    /// Empty if NATS can't say, since this host is then the one that is out of touch.
    pub(super) async fn enrolled_apart_from(&self, heard: &[FleetHost]) -> Vec<FleetHost> {
        let read = async {
            let bucket = self.buckets()?.cures;
            let pattern = format!("{}*{KEY_END}", bucket.prefix);
            let subjects = bucket.stream.info_with_subjects(pattern).await?;
            let subjects: Vec<_> = subjects.take(MAX_HOSTS).try_collect().await?;
            let is_heard = |key: &str| heard.iter().any(|it| token(&it.host) + KEY_END == key);
            let keys = (subjects.iter())
                .filter_map(|it| it.0.strip_prefix(&bucket.prefix))
                .filter(|key| !is_heard(key));
            let reads = Vec::from_iter(keys.map(|key| bucket.entry(key.to_owned())));
            let stored: Vec<_> = stream::iter(reads).buffered(32).try_collect().await?;
            anyhow::Ok(stored)
        };
        let stored = tokio::time::timeout(DEADLINE, read).await;
        let since = (Timestamp::now() - LEFT_AFTER).as_second();
        let stored = stored.into_iter().flatten().flatten().flatten();
        stored
            .filter(|it| it.created.unix_timestamp() > since)
            .filter_map(|it| {
                let entry: Entry = serde_json::from_slice(&it.value).ok()?;
                (token(&entry.host) + KEY_END == it.key && is_name(&entry.host)).then_some(entry)
            })
            .map(silent)
            .collect()
    }
}

fn silent(Entry { host, services }: Entry) -> FleetHost {
    let services = services.into_iter().filter(|it| is_name(it));
    let services = services.map(|service| Announcement {
        host: host.clone(),
        service,
        ..Announcement::default()
    });
    FleetHost {
        services: services.collect(),
        silent: true,
        host,
    }
}
