//! A notice in each receiver's format.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sre_model::{Incident, Occasion, between};

use crate::config::ReceiverKind;

/// Alertmanager resolves an alert that isn't sent again, unless it has an end.
const FIRING_FOR: Duration = Duration::from_hours(7 * 24);
/// Clocks that are this near agree, as far as a `Date` header can tell.
const SAME_TIME: Duration = Duration::from_secs(2);

/// None where the receiver has no use for the occasion.
pub fn body(
    kind: ReceiverKind,
    incident: &Incident,
    occasion: Occasion,
    host: &str,
) -> Option<Value> {
    let Incident {
        id,
        root_cause,
        status,
        ..
    } = incident;
    let news = match occasion {
        Occasion::Opened => format!("Opened: {}. {status}", incident.cause.summary),
        Occasion::Approval => {
            let proposal = incident.proposal()?;
            let runbook = proposal
                .runbook
                .as_ref()
                .map(|it| format!(" --runbook {it}"))
                .unwrap_or_default();
            let command = String::from_iter(proposal.preview.iter().map(|it| it.in_words() + " "));
            format!(
                "Cause: {}. {status}. {command}Run `sre-daemon approve {id} --action {} --service {}{runbook}`",
                incident.cause.summary, proposal.action, proposal.service
            )
        }
        Occasion::Alert => {
            let advice = incident
                .suggestion
                .as_ref()
                .map(|it| format!(". To let it heal this, configure:\n{it}"));
            format!(
                "Cause: {}. {status}{}",
                incident.cause.summary,
                advice.unwrap_or_default()
            )
        }
        _ => format!(
            "{status}. Cause: {}. It cost {} requests",
            incident.cause.summary, incident.requests_lost
        ),
    };
    let text = format!("Incident {id} on {host}, root cause {root_cause}. {news}");
    match (kind, occasion) {
        (ReceiverKind::Alertmanager, _) => {
            let over = matches!(occasion, Occasion::Closed | Occasion::Cleared);
            let now = Timestamp::now().max(incident.opened_at);
            Some(json!([{
                // Labels are the alert's identity, so they hold only what never changes.
                "labels": {"alertname": "SreIncident", "incident": id.to_string(), "service": incident.service, "host": host},
                "annotations": {"summary": text, "root_cause": root_cause, "state": incident.state.to_string()},
                "startsAt": incident.opened_at,
                "endsAt": if over { now } else { now + FIRING_FOR },
            }]))
        }
        (_, Occasion::Cleared) => None,
        (ReceiverKind::Slack, _) => {
            let text = text
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;");
            Some(
                json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}),
            )
        }
        (ReceiverKind::Webhook, _) => {
            let incident = Incident {
                model: None,
                ..incident.clone()
            };
            Some(json!({"event": occasion, "host": host, "text": text, "incident": incident}))
        }
    }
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
