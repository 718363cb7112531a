//! Polls one path, command or ping. Each has its own task, so polls never overlap.

use std::collections::VecDeque;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nix::errno::Errno;
use reqwest::Client;
use reqwest::header::RETRY_AFTER;
use reqwest::tls::TlsInfo;
use serde_json::Value;
use sre_model::{Event, Poll};
use tokio::time::{Instant, Interval};

use super::Inbox;
use super::certificate::Validity;
use super::event::POLLER;
use super::inbox::{PollKind, Polled};
use super::ping::Ping;
use crate::config::command::{self, CommandError};
use crate::config::{Config, Content};
use crate::support::outbound;

const MAX_BODY_BYTES: usize = 1 << 20;
/// A timeout that fires this much late means that the daemon itself was held up.
const STALL: Duration = Duration::from_millis(500);
/// Servers log pings, so those that pass come ever more rarely, up to this.
const LONGEST_PING_PAUSE: Duration = Duration::from_secs(15);

pub struct Poller {
    pub service: String,
    pub endpoint: String,
    pub kind: PollKind,
    pub means: PollMeans,
    pub config: Arc<Config>,
}

pub enum PollMeans {
    Get(Client, String, Content),
    Command(Vec<String>),
    Ping(Ping),
}

struct PollReply {
    status: u16,
    /// It carried `Retry-After`.
    intended: bool,
    result: Poll,
    detail: Option<String>,
    certificate: Option<Validity>,
}

impl PollReply {
    /// With the status that HTTP would have for it.
    fn of(result: Poll, detail: Option<String>) -> Self {
        let status = match result {
            Poll::TimedOut | Poll::Unreachable => 0,
            Poll::Failed => 500,
            _ => 200,
        };
        Self {
            status,
            intended: false,
            certificate: None,
            result,
            detail,
        }
    }
}

impl Poller {
    pub async fn watch(self, mut interval: Interval, inbox: Arc<Inbox>) {
        let (mut last_minute, mut doubt, mut pause) =
            (VecDeque::new(), inbox.doubt.subscribe(), Duration::ZERO);
        loop {
            if !pause.is_zero() && tokio::time::timeout(pause, doubt.changed()).await.is_ok() {
                pause = Duration::ZERO;
            }
            interval.tick().await;
            let looked_up = match &self.means {
                PollMeans::Get(_, url, _) => outbound::look_up(url).await,
                _ => Ok(()),
            };
            let started = Instant::now();
            let reading = match looked_up {
                Ok(()) => self.poll().await,
                Err(why) => Err(format!("cannot poll {}: {why}", self.endpoint)),
            };
            pause = match (&self.means, &reading) {
                (PollMeans::Ping(_), Ok(it)) if it.result <= Poll::Healthy => {
                    (2 * pause + interval.period()).min(LONGEST_PING_PAUSE)
                }
                _ => Duration::ZERO,
            };
            let elapsed = started.elapsed();
            let key = (self.service.clone(), self.endpoint.clone());
            let reading = match reading {
                Ok(reading) if elapsed < self.config.poll.timeout + STALL => reading,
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
                received.certificates.extend(reading.certificate.map(|it| (self.service.clone(), it)));
                received.polls.push(Polled {
                    event,
                    result: reading.result,
                    kind: self.kind,
                    intended: reading.intended,
                });
            });
        }
    }

    /// Err is trouble on the daemon's side, which says nothing of the service.
    async fn poll(&self) -> Result<PollReply, String> {
        let timeout = self.config.poll.timeout;
        match &self.means {
            PollMeans::Get(client, url, content) => self.get(client, url, content).await,
            PollMeans::Ping(ping) => match tokio::time::timeout(timeout, ping.send()).await {
                Err(_) => Ok(PollReply::of(
                    Poll::TimedOut,
                    Some("no reply to a ping".into()),
                )),
                Ok(Ok(result)) => Ok(PollReply::of(result, None)),
                Ok(Err(error)) => Err(format!("cannot ping it: {error}")),
            },
            PollMeans::Command(words) => {
                match command::run_within(timeout, words, &self.config).await {
                    Ok(_) => Ok(PollReply::of(Poll::Healthy, None)),
                    Err(error @ CommandError::CannotRun(..)) => Err(error.to_string()),
                    Err(error @ CommandError::TimedOut(..)) => {
                        Ok(PollReply::of(Poll::TimedOut, Some(error.to_string())))
                    }
                    // What it printed may hold secrets.
                    Err(CommandError::Failed(_, status, _)) => {
                        Ok(PollReply::of(Poll::Failed, Some(status.to_string())))
                    }
                }
            }
        }
    }

    async fn get(
        &self,
        client: &Client,
        url: &str,
        content: &Content,
    ) -> Result<PollReply, String> {
        let response = match client.get(url).send().await {
            Ok(response) => response,
            Err(error) => return self.failure(error),
        };
        let status = response.status();
        let intended = response.headers().contains_key(RETRY_AFTER);
        let certificate = response
            .extensions()
            .get::<TlsInfo>()
            .and_then(|it| Validity::of(it.peer_certificate()?));
        let reading = |result, detail| {
            Ok(PollReply {
                status: status.as_u16(),
                intended,
                certificate,
                result,
                detail,
            })
        };
        if status.is_server_error() {
            return reading(Poll::Failed, None);
        }
        if status.is_redirection() {
            // A page that works may be a sign-in form, which proves nothing. One that fails does.
            return match outbound::follow(client, response).await {
                Ok(page) if page.status().is_server_error() => Ok(PollReply {
                    status: page.status().as_u16(),
                    intended: page.headers().contains_key(RETRY_AFTER),
                    certificate,
                    ..PollReply::of(
                        Poll::Failed,
                        Some("it redirects to a page that fails".into()),
                    )
                }),
                _ => reading(Poll::Redirected, None),
            };
        }
        let has_demands = !content.required.is_empty() || !content.bad_values.is_empty();
        match outbound::body(response, MAX_BODY_BYTES).await {
            Err(error) => self.failure(error),
            Ok(_) if !has_demands || !status.is_success() => reading(Poll::Healthy, None),
            Ok(None) => Err(format!(
                "{} is over the limit of 1 MiB, so its content can't be checked",
                self.endpoint
            )),
            Ok(Some(body)) => match flaw(content, &body) {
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
        Ok(PollReply::of(result, Some(detail)))
    }
}

/// The daemon is out of a resource, or doesn't trust the certificate.
/// Restarting the service would cure neither.
fn is_own_trouble(error: &reqwest::Error) -> bool {
    // An I/O error's source is not the error that it wraps, but that one's source.
    let causes = std::iter::successors(error.source(), |&cause| {
        let wrapped = cause.downcast_ref().and_then(std::io::Error::get_ref);
        wrapped.map(|it| it as _).or(cause.source())
    });
    causes.into_iter().any(|cause| {
        let of_io = cause.downcast_ref::<std::io::Error>();
        let errno = of_io.and_then(|it| it.raw_os_error()).map(Errno::from_raw);
        matches!(
            errno,
            Some(
                Errno::EMFILE
                    | Errno::ENFILE
                    | Errno::ENOMEM
                    | Errno::ENOBUFS
                    | Errno::EADDRNOTAVAIL
            )
        ) || matches!(
            cause.downcast_ref(),
            Some(rustls::Error::InvalidCertificate(_))
        )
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
