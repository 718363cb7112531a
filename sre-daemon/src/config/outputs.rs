//! Where the daemon sends what it knows: `[[notify]]` and `[otlp]`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sre_model::Severity;

use super::validate::{Checked, refuse, url};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receiver {
    /// The format of the notices.
    pub kind: ReceiverKind,
    /// Where to send them. Give this or `url_env`. For email it is the server, as `smtp://` or `smtps://`.
    /// PagerDuty needs it only outside its US region.
    pub url: Option<String>,
    /// The variable that holds a URL that is a secret, as Slack's is.
    pub url_env: Option<String>,
    /// The least that it is sent. The default is `page` for PagerDuty, `warning` for email, and otherwise `info`.
    pub severity: Option<Severity>,
    /// Only notices in which one of these is at fault or suffers. `*` stands for any text.
    #[serde(default)]
    pub services: Vec<String>,
    /// For PagerDuty: the variable that holds the integration's key.
    pub routing_key_env: Option<String>,
    /// For email: the sender.
    pub from: Option<String>,
    /// For email: the recipients.
    #[serde(default)]
    pub to: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReceiverKind {
    Webhook,
    Slack,
    Alertmanager,
    Pagerduty,
    Teams,
    Email,
}

impl ReceiverKind {
    pub fn is_chat(self) -> bool {
        matches!(self, Self::Slack | Self::Teams)
    }
}

impl Receiver {
    pub fn least_severity(&self) -> Severity {
        self.severity.unwrap_or(match self.kind {
            ReceiverKind::Pagerduty => Severity::Page,
            ReceiverKind::Email => Severity::Warning,
            _ => Severity::Info,
        })
    }

    pub(super) fn check(&self) -> Checked {
        let [is_pager, is_email] =
            [ReceiverKind::Pagerduty, ReceiverKind::Email].map(|it| it == self.kind);
        match (&self.url, &self.url_env) {
            (Some(text), None) if !is_email => url("url", text)?,
            (Some(text), None) if !text.starts_with("smtp://") && !text.starts_with("smtps://") => {
                refuse("url", "begin it with smtp:// or smtps://")?
            }
            (Some(_), None) | (None, Some(_)) => {}
            (None, None) if is_pager => {}
            _ => refuse("url", "give either `url` or `url_env`")?,
        }
        for (key, is_given, is_needed, kind) in [
            (
                "routing_key_env",
                self.routing_key_env.is_some(),
                is_pager,
                "pagerduty",
            ),
            ("from", self.from.is_some(), is_email, "email"),
            ("to", !self.to.is_empty(), is_email, "email"),
        ] {
            if is_given != is_needed {
                return refuse(
                    key,
                    format!("give `{key}` for the kind `{kind}`, and for no other"),
                );
            }
        }
        let mut addresses =
            (self.from.iter().map(|it| ("from", it))).chain(self.to.iter().map(|it| ("to", it)));
        if let Some((key, it)) =
            addresses.find(|it| it.1.parse::<lettre::message::Mailbox>().is_err())
        {
            return refuse(key, format!("{it:?} is no email address"));
        }
        match self
            .services
            .iter()
            .find(|it| glob::Pattern::new(it).is_err())
        {
            Some(it) => refuse(
                "services",
                format!("{it:?} is no pattern; use `*` for any text"),
            ),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Otlp {
    /// A receiver of OTLP over HTTP, without `/v1/metrics`. The default is `OTEL_EXPORTER_OTLP_ENDPOINT`.
    pub endpoint: Option<String>,
    /// Between two exports. The default is `OTEL_METRIC_EXPORT_INTERVAL`, or else 10 s.
    #[serde(with = "humantime_serde")]
    pub interval: Option<Duration>,
}
