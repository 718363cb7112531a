//! Sends one body to one receiver, once.

use std::time::Duration;

use anyhow::Context;
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, MessageBuilder};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use reqwest::{Client, Response, StatusCode, Url, header};
use serde_json::Value;

use super::format;
use crate::config::{self, Receiver, ReceiverKind};
use crate::support::outbound;

pub const TIMEOUT: Duration = Duration::from_secs(10);
const PAGERDUTY: &str = "https://events.pagerduty.com/v2/enqueue";

pub struct Undelivered {
    pub why: String,
    /// The same request will never be taken, and would hold up all that follow.
    pub is_final: bool,
}

pub enum Transport {
    Http(Http),
    Smtp(Box<(AsyncSmtpTransport<Tokio1Executor>, MessageBuilder)>),
}

pub struct Http {
    kind: ReceiverKind,
    client: Client,
    url: String,
    routing_key: Option<String>,
}

impl Transport {
    pub fn to(receiver: &Receiver) -> anyhow::Result<Self> {
        let url = match &receiver.url_env {
            Some(variable) => config::secret(variable)?,
            None => receiver.url.clone().unwrap_or(PAGERDUTY.into()),
        };
        let url = match receiver.kind {
            ReceiverKind::Email => return Self::by_email(receiver, &url),
            ReceiverKind::Alertmanager => {
                let base = url.trim_end_matches('/').trim_end_matches("/api/v2/alerts");
                format!("{base}/api/v2/alerts")
            }
            _ => url,
        };
        Ok(Self::Http(Http {
            kind: receiver.kind,
            client: outbound::hosted(&url).timeout(TIMEOUT).build()?,
            routing_key: receiver
                .routing_key_env
                .as_deref()
                .map(config::secret)
                .transpose()?,
            url,
        }))
    }

    fn by_email(receiver: &Receiver, url: &str) -> anyhow::Result<Self> {
        let mut url = Url::parse(url).context("the email server's address is no URL")?;
        // Left to itself, the library would send a password in the clear.
        if url.query().is_none() && !outbound::is_loopback(&url) {
            url.set_query(Some("tls=required"));
        }
        let server = AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str())?;
        let mut envelope = Message::builder().header(ContentType::TEXT_PLAIN);
        if let Some(sender) = &receiver.from {
            envelope = envelope.from(sender.parse::<Mailbox>()?);
        }
        for recipient in &receiver.to {
            envelope = envelope.to(recipient.parse::<Mailbox>()?);
        }
        Ok(Self::Smtp(Box::new((server.build(), envelope))))
    }

    pub async fn send(&self, body: &str) -> Result<(), Undelivered> {
        let refusal = |why: String, is_final| Undelivered { why, is_final };
        match self {
            Self::Http(http) => match http.post(body).await.map(|it| it.status()) {
                Ok(status) if status.is_success() => Ok(()),
                Ok(status) => Err(refusal(
                    format!("it answered {status}"),
                    http.is_final(status),
                )),
                Err(error) => Err(refusal(outbound::describe(error), false)),
            },
            Self::Smtp(smtp) => {
                let (server, envelope) = &**smtp;
                let body: Value = serde_json::from_str(body).unwrap_or_default();
                let [subject, text] =
                    ["subject", "text"].map(|it| body[it].as_str().unwrap_or_default().to_owned());
                let message = envelope
                    .clone()
                    .message_id(None)
                    .subject(subject)
                    .body(text);
                let message = message.map_err(|error| refusal(error.to_string(), true))?;
                match tokio::time::timeout(3 * TIMEOUT, server.send(message)).await {
                    Ok(Ok(_)) => Ok(()),
                    // From 550 on it is about the message. Below, it is about the login, which a person can mend.
                    Ok(Err(error)) => {
                        let is_final = error.status().is_some_and(|it| u16::from(it) >= 550);
                        Err(refusal(error.to_string(), is_final))
                    }
                    Err(_) => Err(refusal("it did not answer in time".into(), false)),
                }
            }
        }
    }
}

impl Http {
    async fn post(&self, body: &str) -> reqwest::Result<Response> {
        let mut body = body.to_owned();
        if let Some(alert) = format::alert_in(self.kind, &body) {
            // Any answer has its time, even a refusal.
            let answer = self.client.head(&self.url).send().await?;
            if let Some(its_now) = outbound::date_of(&answer) {
                body = alert.by_clock(its_now);
            }
        }
        if let (Some(key), Ok(Value::Object(mut event))) =
            (&self.routing_key, serde_json::from_str(&body))
        {
            event.insert("routing_key".into(), key.as_str().into());
            body = Value::Object(event).to_string();
        }
        let request =
            (self.client.post(&self.url)).header(header::CONTENT_TYPE, "application/json");
        request.body(body).send().await
    }

    fn is_final(&self, status: StatusCode) -> bool {
        match status {
            StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY => true,
            // A revoked webhook, or an archived channel. Other servers answer so while they are set up.
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND | StatusCode::GONE => self.kind.is_chat(),
            _ => false,
        }
    }
}
