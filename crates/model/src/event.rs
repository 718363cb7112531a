//! One observed request: a poll of the daemon's, or an event from an outside pipeline.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// May be left to the URL.
    #[serde(default)]
    pub service: String,
    #[serde(deserialize_with = "text_or_number")]
    pub event_id: String,
    #[serde(default)]
    pub endpoint: String,
    /// RFC 3339, or Unix seconds or milliseconds.
    #[serde(deserialize_with = "time")]
    #[schema(value_type = String)]
    pub timestamp: Timestamp,
    pub latency_ms: Option<f64>,
    /// 0 for no connection.
    pub status_code: u16,
    pub error_rate_1m: Option<f64>,
    #[serde(default)]
    pub is_degraded: bool,
    pub error_detail: Option<String>,
    #[serde(default)]
    pub source: String,
    #[serde(default, deserialize_with = "text_or_number")]
    pub schema_version: String,
}

impl Event {
    pub fn failed(&self) -> bool {
        self.status_code == 0 || self.status_code >= 500
    }
}

fn text_or_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(serde::de::Error::custom("expected text or a number")),
    }
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    let text = text_or_number(deserializer)?;
    let time = match text.parse::<f64>() {
        // As seconds, this would be past the year 5000.
        Ok(millis) if millis > 1e11 => Timestamp::from_millisecond(millis as i64).ok(),
        Ok(seconds) => Timestamp::from_millisecond((seconds * 1e3) as i64).ok(),
        Err(_) => text.parse().ok(),
    };
    time.filter(|time| time.as_second() > 0).ok_or_else(|| {
        serde::de::Error::custom(
            "expected a time with its zone, such as 2026-01-31T12:00:00Z, or Unix seconds",
        )
    })
}
