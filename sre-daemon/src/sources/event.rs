//! Reads and checks the events that an outside pipeline sends.

use serde_json::Value;
use sre_model::Event;

use crate::inventory::Inventory;

const MAX_BATCH: usize = 10_000;
const MAX_TEXT_BYTES: usize = 2048;
const MAX_LATENCY_MS: f64 = 86_400_000.0;
pub(super) const POLLER: &str = "poller";

/// Reads one event, an array, or `{"events": [...]}`. One bad event refuses them all.
pub fn parse_events(
    body: Value,
    url_service: Option<&str>,
    inventory: &Inventory,
) -> Result<Vec<Event>, String> {
    let batch = match body {
        Value::Array(batch) => batch,
        Value::Object(mut fields) => match fields.remove("events") {
            Some(Value::Array(batch)) => batch,
            Some(_) => return Err("events: expected an array".into()),
            None => vec![Value::Object(fields)],
        },
        _ => return Err("expected an event or an array of events".into()),
    };
    if batch.len() > MAX_BATCH {
        return Err(format!("events: over the limit of {MAX_BATCH} in a batch"));
    }
    let events = batch.into_iter().enumerate();
    events
        .map(|(index, event)| {
            parse(event, url_service, inventory).map_err(|why| format!("event {index}: {why}"))
        })
        .collect()
}

fn parse(event: Value, url_service: Option<&str>, inventory: &Inventory) -> Result<Event, String> {
    let mut event: Event =
        serde_path_to_error::deserialize(event).map_err(|error| error.to_string())?;
    match url_service {
        Some(named) if event.service.is_empty() => event.service = named.into(),
        Some(named) if event.service != named => {
            return Err("service: differs from the one in the URL".into());
        }
        _ => {}
    }
    // A query string may hold secrets.
    event.endpoint.truncate(
        event
            .endpoint
            .find(['?', '#'])
            .unwrap_or(event.endpoint.len()),
    );
    let detail = event.error_detail.as_deref().unwrap_or_default();
    let texts = [
        ("event_id", &*event.event_id),
        ("endpoint", &event.endpoint),
        ("error_detail", detail),
        ("source", &event.source),
        ("schema_version", &event.schema_version),
    ];
    if let Some((field, _)) = texts.iter().find(|(_, text)| text.len() > MAX_TEXT_BYTES) {
        return Err(format!("{field}: over the limit of {MAX_TEXT_BYTES} bytes"));
    }
    let demands = [
        (
            inventory.service(&event.service).is_some(),
            "service: name a configured service, in the event or the URL",
        ),
        (!event.event_id.is_empty(), "event_id: must not be empty"),
        (
            event.source != POLLER,
            "source: `poller` is the daemon's own",
        ),
        (
            matches!(event.status_code, 0 | 100..=599),
            "status_code: expected 0, or 100 to 599",
        ),
        (
            event
                .latency_ms
                .is_none_or(|ms| (0.0..=MAX_LATENCY_MS).contains(&ms)),
            "latency_ms: expected 0 to 86,400,000",
        ),
        (
            event
                .error_rate_1m
                .is_none_or(|rate| (0.0..=1.0).contains(&rate)),
            "error_rate_1m: expected 0 to 1",
        ),
    ];
    match demands.iter().find(|(holds, _)| !holds) {
        Some((_, why)) => Err((*why).into()),
        None => Ok(event),
    }
}
