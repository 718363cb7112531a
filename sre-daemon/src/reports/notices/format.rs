//! A notice in each receiver's format.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sre_model::{Severity, between, clipped};

use super::Notice;
use crate::config::{Receiver, ReceiverKind};

/// Alertmanager resolves an alert that isn't sent again, unless it has an end.
const FIRING_FOR: Duration = Duration::from_hours(7 * 24);
/// Clocks that are this near agree, as far as a `Date` header can tell.
const SAME_TIME: Duration = Duration::from_secs(2);

/// PagerDuty's limit is 1,024 characters.
const MAX_SUMMARY_BYTES: usize = 1000;

/// Empty where the receiver has no use for the notice.
pub fn bodies(receiver: &Receiver, notice: &Notice, host: &str) -> Vec<Value> {
    let Notice {
        event,
        severity,
        text,
        link,
        incident,
        ..
    } = notice;
    let headed = match severity {
        Severity::Page => format!("PAGE. {text}"),
        _ => text.clone(),
    };
    vec![match receiver.kind {
        ReceiverKind::Alertmanager => alert(notice, host),
        ReceiverKind::Pagerduty => return events(notice, receiver.least_severity(), host),
        _ if notice.is_bookkeeping => return Vec::new(),
        ReceiverKind::Slack => {
            let text = headed
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;");
            json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
        }
        ReceiverKind::Teams => {
            // Unlike a `TextBlock`, a `TextRun` is not read as Markdown.
            let lines = headed.lines().filter(|it| it != link);
            let lines = lines.map(
                |it| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": it}]}),
            );
            json!({"type": "message", "attachments": [{
                "contentType": "application/vnd.microsoft.card.adaptive",
                "contentUrl": null,
                "content": {
                    "$schema": "http://adaptivecards.io/schemas/adaptive-card.json", "type": "AdaptiveCard", "version": "1.2",
                    "body": Value::from_iter(lines),
                    "actions": [{"type": "Action.OpenUrl", "title": "Open the dashboard", "url": link}],
                },
            }]})
        }
        ReceiverKind::Email => {
            let subject = format!("[{severity}] {}", clipped(&notice.title, 200));
            json!({"subject": subject.replace(char::is_control, " "), "text": text})
        }
        ReceiverKind::Webhook => {
            json!({"event": event, "severity": severity, "host": host, "text": text, "link": link, "incident": incident})
        }
    }]
}

fn alert(notice: &Notice, host: &str) -> Value {
    let now = Timestamp::now().max(notice.since);
    // Labels are the alert's identity, so they hold only what never changes.
    let (labels, mut annotations) = match &notice.incident {
        Some(it) => (
            json!({"alertname": "SreIncident", "incident": it.id.to_string(), "service": it.service, "host": host}),
            json!({"root_cause": it.root_cause, "state": it.state.to_string(), "severity": it.severity}),
        ),
        None => (
            match notice.services.first() {
                Some(service) => {
                    json!({"alertname": "SreBudgetBurn", "service": service, "host": host})
                }
                None => json!({"alertname": "SreTest", "host": host}),
            },
            json!({"severity": notice.severity}),
        ),
    };
    annotations["summary"] = json!(notice.text);
    let ends_at = if notice.ends.is_some() {
        now
    } else {
        now + FIRING_FOR
    };
    json!([{"labels": labels, "annotations": annotations, "startsAt": notice.since, "endsAt": ends_at}])
}

/// Without the routing key, which is no part of the outbox. An event that joins an open alert wakes
/// nobody, so a page has an alert of its own.
fn events(notice: &Notice, least: Severity, host: &str) -> Vec<Value> {
    let own_key = (notice.incident.as_ref()).map_or(notice.key.clone(), |it| {
        format!("{host}/incident/{}", it.id)
    });
    let (of_page, of_lesser) = (format!("{}/page", notice.key), own_key);
    if let Some(severity) = notice.ends {
        let goes_on = notice
            .incident
            .as_ref()
            .is_some_and(|it| it.retried_as.is_some());
        let keys = [
            (least < Severity::Page).then_some(of_lesser),
            (severity == Severity::Page && !goes_on).then_some(of_page),
        ];
        return Vec::from_iter(
            (keys.into_iter().flatten())
                .map(|key| json!({"event_action": "resolve", "dedup_key": key})),
        );
    }
    let (key, severity) = match notice.severity {
        Severity::Page => (of_page, "critical"),
        Severity::Warning => (of_lesser, "warning"),
        Severity::Info => (of_lesser, "info"),
    };
    let mut payload = json!({
        "summary": clipped(&notice.title, MAX_SUMMARY_BYTES), "source": host, "severity": severity,
        "timestamp": format!("{:.3}", notice.since), "custom_details": {"details": notice.text},
    });
    if let Some(service) = notice.services.first() {
        payload["component"] = json!(service);
    }
    vec![json!({
        "event_action": "trigger", "dedup_key": key, "payload": payload,
        "client": "sre-daemon", "links": [{"href": notice.link, "text": "Dashboard"}],
    })]
}

/// What tells one of Alertmanager's alerts from another, and whether it is over.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PostedAlert {
    pub labels: BTreeMap<String, String>,
    annotations: Value,
    starts_at: Timestamp,
    ends_at: Timestamp,
}

impl PostedAlert {
    pub fn is_firing(&self) -> bool {
        // The second test holds even if the clock has gone back since.
        self.ends_at > Timestamp::now() && between(self.starts_at, self.ends_at) >= FIRING_FOR
    }

    /// The body, in the receiver's time. Alertmanager takes an end that lies in its future, however
    /// little, for an alert that still fires, and then keeps the later end that it knows.
    pub fn by_clock(mut self, its_now: Timestamp) -> String {
        let is_over = !self.is_firing();
        let skew = Some(its_now.duration_since(Timestamp::now()))
            .filter(|it| it.unsigned_abs() > SAME_TIME)
            .unwrap_or(SignedDuration::ZERO);
        for time in [&mut self.starts_at, &mut self.ends_at] {
            *time = time.checked_add(skew).unwrap_or(*time);
        }
        if is_over {
            self.ends_at = self.ends_at.min(its_now);
        }
        self.starts_at = self.starts_at.min(its_now).min(self.ends_at);
        json!([self]).to_string()
    }
}

pub fn alert_in(kind: ReceiverKind, body: &str) -> Option<PostedAlert> {
    let body = (kind == ReceiverKind::Alertmanager).then_some(body)?;
    serde_json::from_str::<Vec<PostedAlert>>(body).ok()?.pop()
}
