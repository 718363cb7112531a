//! Times in which the daemon neither acts nor tells anyone. It still records.

use jiff::civil::{Time, Weekday};
use jiff::{Timestamp, Zoned};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Silence {
    pub id: u64,
    /// None is every service.
    pub service: Option<String>,
    #[schema(value_type = String)]
    pub until: Timestamp,
    pub reason: String,
}

impl Silence {
    pub fn covers(&self, service: &str, at: Timestamp) -> bool {
        at < self.until && self.service.as_deref().is_none_or(|named| named == service)
    }
}

/// A weekly window in the host's time zone. It may run past midnight.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recurring {
    /// The default is every service.
    pub service: Option<String>,
    /// The days on which it begins. Empty is every day.
    #[serde(default)]
    pub days: Vec<Day>,
    /// When it begins, such as `"23:00"`.
    pub from: Time,
    /// When it ends, which may be past midnight.
    pub to: Time,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

impl Recurring {
    /// None unless it covers the service now.
    pub fn end(&self, service: &str, local: &Zoned) -> Option<Timestamp> {
        let day = if local.time() < self.to {
            local.date()
        } else {
            local.date().tomorrow().ok()?
        };
        let end = day
            .to_datetime(self.to)
            .to_zoned(local.time_zone().clone())
            .ok()?;
        self.covers(service, local).then(|| end.timestamp())
    }

    pub fn covers(&self, service: &str, local: &Zoned) -> bool {
        let begins_on = |weekday: Weekday| {
            self.days.is_empty()
                || self
                    .days
                    .iter()
                    .any(|&day| day as i8 == weekday.to_monday_zero_offset())
        };
        let (time, today) = (local.time(), local.weekday());
        let within = if self.from < self.to {
            begins_on(today) && (self.from..self.to).contains(&time)
        } else {
            (begins_on(today) && time >= self.from)
                || (begins_on(today.previous()) && time < self.to)
        };
        within && self.service.as_deref().is_none_or(|named| named == service)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_past_midnight_belongs_to_the_day_it_began() {
        let window: Recurring = serde_json::from_str(
            r#"{"service": "db", "days": ["fri"], "from": "23:00", "to": "01:30"}"#,
        )
        .unwrap();
        let covers =
            |service, time: &str| window.covers(service, &format!("{time}[UTC]").parse().unwrap());
        assert!(covers("db", "2026-01-02T23:00"));
        assert_eq!(
            window.end("db", &"2026-01-02T23:00[UTC]".parse().unwrap()),
            "2026-01-03T01:30Z".parse().ok()
        );
        assert!(covers("db", "2026-01-03T01:29"));
        assert!(!covers("db", "2026-01-03T01:30"));
        assert!(!covers("db", "2026-01-02T00:30"));
        assert!(!covers("db", "2026-01-03T23:30"));
        assert!(!covers("web", "2026-01-02T23:30"));
    }
}
