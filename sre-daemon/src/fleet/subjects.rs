//! The subjects and the one message. A host publishes only under `sre.v1.HOST`.

use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use sre_model::{Announcement, clipped};

pub const MAX_MESSAGE_BYTES: usize = 256 << 10;
pub const SERVICES_IN_A_MESSAGE: usize = 25;
const MAX_NAME_BYTES: usize = 210;
const MAX_SUMMARY_BYTES: usize = 500;
pub const MAX_CALLS: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(String);

/// Those that listen at one IP address, those of one group, those that call one host, or all.
#[derive(Serialize, Deserialize)]
pub struct Announcements {
    pub services: Vec<Listing>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<u16>,
    #[serde(flatten)]
    pub announcement: Announcement,
}

/// What may stand between two dots of a subject or a key.
pub fn token(name: &str) -> String {
    name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_")
}

impl Topic {
    /// A loopback address means the same only in one network namespace of one machine.
    pub fn at(ip: IpAddr) -> Self {
        static HERE: LazyLock<String> = LazyLock::new(|| {
            let namespace = std::fs::metadata("/proc/self/ns/net").map_or(0, |it| it.ino());
            format!(
                "{}-{namespace}-",
                procfs::sys::kernel::random::boot_id()
                    .unwrap_or_else(|_| fastrand::u64(..).to_string())
            )
        });
        let ip = ip.to_canonical();
        Self(format!(
            "at.{}{}",
            if ip.is_loopback() { &HERE } else { "" },
            token(&ip.to_string())
        ))
    }

    pub fn group(name: &str) -> Self {
        Self(format!("group.{}", token(name)))
    }

    pub fn callers_of(host: &str) -> Self {
        Self(format!("calls.{}", token(host)))
    }

    pub fn all() -> Self {
        Self("all".into())
    }

    pub fn of_host(&self, host: &str) -> String {
        format!("sre.v1.{}.{}", token(host), self.0)
    }

    pub fn of_any_host(&self) -> String {
        format!("sre.v1.*.{}", self.0)
    }
}

pub fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len())
        && !text.contains(|it: char| it.is_control() || it.is_whitespace())
}

/// Only what the subject's own host says of itself, within bounds.
pub fn listings(subject: &str, payload: &[u8]) -> Vec<Listing> {
    let batch = Some(payload)
        .filter(|it| it.len() <= MAX_MESSAGE_BYTES)
        .and_then(|it| serde_json::from_slice::<Announcements>(it).ok());
    let mut listings = batch.map(|it| it.services).unwrap_or_default();
    listings.truncate(SERVICES_IN_A_MESSAGE);
    listings.retain_mut(
        |Listing {
             announcement: it, ..
         }| {
            it.calls.truncate(MAX_CALLS);
            it.calls
                .retain(|call| is_name(&call.callee) && call.host.as_deref().is_none_or(is_name));
            it.incident
                .take_if(|owned| !is_name(&owned.host) || !is_name(&owned.root_cause));
            if let Some(owned) = &mut it.incident {
                owned.cause.summary = clipped(&owned.cause.summary, MAX_SUMMARY_BYTES).into();
                owned.url.take_if(|url| {
                    !is_name(url) || !(url.starts_with("http://") || url.starts_with("https://"))
                });
            }
            is_name(&it.host)
                && is_name(&it.service)
                && subject.split('.').nth(2) == Some(&token(&it.host))
        },
    );
    listings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_host_speaks_only_for_itself_and_links_only_to_a_page() {
        let said = |host: &str| {
            let incident = json!({"host": host, "id": 1, "root_cause": "db", "is_open": true, "url": "javascript:x", "cause": {"kind": "crash", "summary": ""}});
            json!({"host": host, "service": "db", "health": "failing", "serving": false, "acting": false, "incident": incident})
        };
        let payload = json!({"services": [said("db.example"), said("web-1")]}).to_string();
        let heard = listings("sre.v1.db_example.all", payload.as_bytes());
        assert_eq!(
            Vec::from_iter(heard.iter().map(|it| &it.announcement.host)),
            ["db.example"]
        );
        assert_eq!(heard[0].announcement.incident.as_ref().unwrap().url, None);
        assert!(listings("sre.v1.web-1.all", b"{").is_empty());
    }
}
