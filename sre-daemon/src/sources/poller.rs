//! Polls health URLs and further paths. Each has its own task, so polls never overlap.

use std::collections::VecDeque;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nix::errno::Errno;
use reqwest::Client;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;
use sre_model::{Event, Poll};
use tokio::task::JoinSet;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::event::POLLER;
use super::inbox::Polled;
use super::{Inbox, scrape};
use crate::config::Content;
use crate::inventory::Inventory;
use crate::outbound;

const MAX_BODY_BYTES: usize = 1 << 20;
/// A timeout that fires this much late means that the daemon itself was held up.
const STALL: Duration = Duration::from_millis(500);

/// The polls last as long as the set.
pub fn start(
    inventory: &Inventory,
    poll_mark: &str,
    inbox: &Arc<Inbox>,
    first: Instant,
) -> anyhow::Result<JoinSet<()>> {
    let config = &inventory.config;
    let mark: HeaderMap = [("x-sre-poll".parse()?, poll_mark.parse()?)]
        .into_iter()
        .collect();
    let build = |trusting| {
        outbound::direct()
            // A new connection each time tests that the service still accepts them.
            .pool_max_idle_per_host(0)
            .timeout(config.poll.timeout)
            .default_headers(mark.clone())
            .danger_accept_invalid_certs(trusting)
            .tls_built_in_root_certs(!trusting)
            .build()
    };
    // No certificate names a service's local address, and a poll carries no secret.
    let (local, remote) = (build(true)?, build(false)?);
    let every = || {
        let mut interval = tokio::time::interval_at(first, config.poll.interval);
        interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
        interval
    };
    let mut tasks = JoinSet::new();
    for service in inventory.services() {
        let client = if service.url.is_some() {
            &remote
        } else {
            &local
        };
        let health = service
            .health
            .iter()
            .map(|path| (path, service.degraded.clone(), false));
        let checks = service.checks.iter().map(|check| {
            (
                &check.path,
                Content {
                    required: check.required.clone(),
                    bad_values: check.bad_values.clone(),
                },
                true,
            )
        });
        for (path, content, is_check) in health.chain(checks) {
            let Some(url) = service.url_of(path) else {
                continue;
            };
            let target = PolledPath {
                service: service.name.clone(),
                endpoint: path.split('?').next().unwrap_or_default().into(),
                url,
                content,
                is_check,
                timeout: config.poll.timeout,
            };
            tasks.spawn(target.watch(client.clone(), every(), inbox.clone()));
        }
        if let Some(settings) = &service.scrape
            && let Some(url) = service.url_of(&settings.path)
        {
            tasks.spawn(scrape::watch(
                service.name.clone(),
                url,
                settings.clone(),
                client.clone(),
                every(),
                inbox.clone(),
            ));
        }
    }
    Ok(tasks)
}

struct PolledPath {
    service: String,
    endpoint: String,
    url: String,
    content: Content,
    is_check: bool,
    timeout: Duration,
}

struct PollReply {
    status: u16,
    /// It carried `Retry-After`.
    intended: bool,
    result: Poll,
    detail: Option<String>,
}

impl PolledPath {
    async fn watch(self, client: Client, mut interval: Interval, inbox: Arc<Inbox>) {
        let mut last_minute = VecDeque::new();
        loop {
            interval.tick().await;
            let looked_up = outbound::look_up(&self.url).await;
            let started = Instant::now();
            let reading = match looked_up {
                Ok(()) => self.poll(&client).await,
                Err(why) => Err(format!("cannot poll {}: {why}", self.endpoint)),
            };
            let elapsed = started.elapsed();
            let key = (self.service.clone(), self.endpoint.clone());
            let reading = match reading {
                Ok(reading) if elapsed < self.timeout + STALL => reading,
                Ok(_) => continue,
                Err(warning) => {
                    inbox.put(|received| drop(received.warnings.insert(key, warning)));
                    continue;
                }
            };
            last_minute.push_back((started, reading.result >= Poll::Failed));
            while last_minute
                .pop_front_if(|(at, _)| started - *at > Duration::from_mins(1))
                .is_some()
            {}
            let failures = last_minute.iter().filter(|(_, failed)| *failed).count();
            let event = Event {
                service: self.service.clone(),
                event_id: format!("{:016x}", fastrand::u64(..)),
                endpoint: self.endpoint.clone(),
                timestamp: Timestamp::now(),
                latency_ms: (reading.result != Poll::Unreachable)
                    .then_some(elapsed.as_secs_f64() * 1e3),
                status_code: reading.status,
                error_rate_1m: Some(failures as f64 / last_minute.len() as f64),
                is_degraded: reading.result == Poll::Degraded,
                error_detail: reading.detail,
                source: POLLER.into(),
                schema_version: "1".into(),
            };
            inbox.put(|received| {
                if (300..500).contains(&reading.status) {
                    received.warnings.insert(
                        key,
                        format!(
                            "{} answers {}, which proves only that it listens; is that the right path?",
                            self.endpoint, reading.status
                        ),
                    );
                } else {
                    received.warnings.remove(&key);
                }
                received.polls.push(Polled {
                    event,
                    result: reading.result,
                    is_check: self.is_check,
                    intended: reading.intended,
                });
            });
        }
    }

    /// Err is trouble on the daemon's side, which says nothing of the service.
    async fn poll(&self, client: &Client) -> Result<PollReply, String> {
        let response = match client.get(&self.url).send().await {
            Ok(response) => response,
            Err(error) => return self.failure(error),
        };
        let status = response.status();
        let intended = response.headers().contains_key(RETRY_AFTER);
        let reading = |result, detail| {
            Ok(PollReply {
                status: status.as_u16(),
                intended,
                result,
                detail,
            })
        };
        if status.is_server_error() {
            return reading(Poll::Failed, None);
        }
        if status.is_redirection() {
            return reading(Poll::Redirected, None);
        }
        let has_demands = !self.content.required.is_empty() || !self.content.bad_values.is_empty();
        match outbound::body(response, MAX_BODY_BYTES).await {
            Err(error) => self.failure(error),
            Ok(_) if !has_demands || !status.is_success() => reading(Poll::Healthy, None),
            Ok(None) => Err(format!(
                "{} is over the limit of 1 MiB, so its content can't be checked",
                self.endpoint
            )),
            Ok(Some(body)) => match flaw(&self.content, &body) {
                Some(flaw) => reading(Poll::Degraded, Some(flaw)),
                None => reading(Poll::Healthy, None),
            },
        }
    }

    fn failure(&self, error: reqwest::Error) -> Result<PollReply, String> {
        let result = if error.is_timeout() {
            Poll::TimedOut
        } else {
            Poll::Unreachable
        };
        let own = is_own_trouble(&error);
        let detail = outbound::describe(error);
        if own {
            return Err(format!("cannot poll {}: {detail}", self.endpoint));
        }
        Ok(PollReply {
            status: 0,
            intended: false,
            result,
            detail: Some(detail),
        })
    }
}

/// The daemon is out of a resource, or doesn't trust the certificate.
/// Restarting the service would cure neither.
fn is_own_trouble(error: &reqwest::Error) -> bool {
    std::iter::successors(error.source(), |&cause| cause.source()).any(|cause| {
        let errno = cause
            .downcast_ref::<std::io::Error>()
            .and_then(|error| error.raw_os_error())
            .map(Errno::from_raw);
        let text = cause.to_string();
        matches!(
            errno,
            Some(
                Errno::EMFILE
                    | Errno::ENFILE
                    | Errno::ENOMEM
                    | Errno::ENOBUFS
                    | Errno::EADDRNOTAVAIL
            )
        ) || text.starts_with("invalid peer certificate")
    })
}

/// It names only configured fields and values, since a body may hold secrets.
fn flaw(content: &Content, body: &[u8]) -> Option<String> {
    let Ok(json) = serde_json::from_slice::<Value>(body) else {
        return Some("the reply is not JSON".into());
    };
    let field = |path: &str| {
        json.pointer(&format!("/{}", path.replace('.', "/")))
            .filter(|value| !value.is_null())
    };
    if let Some(missing) = content.required.iter().find(|path| field(path).is_none()) {
        return Some(format!("`{missing}` is missing"));
    }
    content.bad_values.iter().find_map(|(path, bad)| {
        let value = field(path)?;
        let same =
            |bad: &&Value| *bad == value || (bad.is_number() && bad.as_f64() == value.as_f64());
        bad.iter()
            .find(same)
            .map(|bad| format!("`{path}` is {bad}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_is_flawed_by_a_missing_field_or_a_bad_value() {
        let content = toml::from_str(
            "required = ['db.state']\nbad_values = { 'db.state' = ['down'], stock = [-1] }",
        )
        .unwrap();
        let flaw = |body: &str| flaw(&content, body.as_bytes());
        assert_eq!(flaw(r#"{"db": {"state": "up"}, "stock": 3}"#), None);
        assert_eq!(
            flaw(r#"{"db": {"state": null}}"#).unwrap(),
            "`db.state` is missing"
        );
        assert_eq!(
            flaw(r#"{"db": {"state": "down"}}"#).unwrap(),
            "`db.state` is \"down\""
        );
        assert_eq!(
            flaw(r#"{"db": {"state": "up"}, "stock": -1.0}"#).unwrap(),
            "`stock` is -1"
        );
        assert_eq!(flaw("<html>").unwrap(), "the reply is not JSON");
    }
}
