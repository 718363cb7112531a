//! Times as exports and spreadsheets spell them.

use anyhow::{Result, anyhow, bail};
use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::table::quoted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
}

/// Two-digit years come first, because `%Y` would take 24 for the year 24.
const DATES: [&str; 9] = [
    "%d.%m.%y",
    "%d.%m.%Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%a, %d %b %Y",
];
const YEAR_FIRST: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
const DAY_FIRST: [&str; 4] = ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 4] = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y"];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// A spreadsheet's day numbers for 1954 to 2119.
const SERIAL_DAYS: std::ops::Range<f64> = 20_000.0..80_000.0;

pub fn zone(name: &str) -> Result<TimeZone, jiff::Error> {
    TimeZone::get(name)
}

/// A time given on the command line.
pub fn argument(text: &str, zone: &TimeZone, order: Option<DateOrder>) -> Result<Timestamp> {
    Ok(column(&[(text.to_owned(), None)], zone, order)?[0])
}

/// Reads a file's times together, because one date can settle the order of all the others.
/// Each comes with its row.
pub fn column(
    texts: &[(String, Option<u64>)],
    zone: &TimeZone,
    order: Option<DateOrder>,
) -> Result<Vec<Timestamp>> {
    let place = |at: usize| {
        let (text, row) = &texts[at];
        let row = row.map_or(String::new(), |row| format!("row {row}: "));
        format!("{row}the time {}", quoted(text))
    };
    let numbers = || texts.iter().map(|(text, _)| number(text));
    let serial = numbers().all(|days| days.is_some_and(|days| SERIAL_DAYS.contains(&days)))
        && numbers().flatten().any(|days| days.fract() != 0.0);
    let read_all = |order: DateOrder| -> Result<Vec<Timestamp>, usize> {
        let times = texts.iter().enumerate().map(|(at, (text, _))| {
            let time = match number(text) {
                Some(days) if serial => from_serial(days, zone),
                Some(count) => from_epoch(count),
                None => from_text(text, zone, order),
            };
            time.ok_or(at)
        });
        times.collect()
    };
    let unreadable = |at: usize| anyhow!("{} is not one like 2024-03-01T12:00:00Z", place(at));
    if let Some(order) = order {
        return read_all(order).map_err(unreadable);
    }
    match (read_all(DateOrder::Dmy), read_all(DateOrder::Mdy)) {
        (Ok(one), Ok(other)) => match one.iter().zip(&other).position(|(a, b)| a != b) {
            Some(at) => bail!(
                "{} could have the day or the month first; pass --date-order dmy or mdy",
                place(at)
            ),
            None => Ok(one),
        },
        (Ok(times), Err(_)) | (Err(_), Ok(times)) => Ok(times),
        (Err(one), Err(other)) => Err(unreadable(one.max(other))),
    }
}

fn number(text: &str) -> Option<f64> {
    let plain = text
        .bytes()
        .all(|b| b.is_ascii_digit() || b == b'.' || b == b',');
    plain.then(|| text.replace(',', ".").parse().ok())?
}

/// Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by size.
fn from_epoch(count: f64) -> Option<Timestamp> {
    let per_second = [1.0, 1e3, 1e6, 1e9]
        .into_iter()
        .find(|unit| count / unit < 1e10)?;
    let seconds = count / per_second;
    // A finer unit that lands in the 1970s is some other number, such as 20240301120000.
    let plausible = per_second == 1.0 || seconds >= 1e9 / 3.0;
    plausible.then(|| Timestamp::from_millisecond((seconds * 1e3).round() as i64).ok())?
}

fn from_serial(days: f64, zone: &TimeZone) -> Option<Timestamp> {
    let origin = Date::constant(1899, 12, 30).to_datetime(Time::midnight());
    let since = SignedDuration::from_secs((days * 86_400.0).round() as i64);
    zone.to_timestamp(origin.checked_add(since).ok()?).ok()
}

fn from_text(text: &str, zone: &TimeZone, order: DateOrder) -> Option<Timestamp> {
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    if let Ok(civil) = text.parse() {
        return zone.to_timestamp(civil).ok();
    }
    let ordered = match order {
        DateOrder::Dmy => &DAY_FIRST,
        DateOrder::Mdy => &MONTH_FIRST,
    };
    let mut dates = ordered.iter().chain(&DATES).chain(&YEAR_FIRST);
    let (date, rest) = dates.find_map(|format| {
        let (parts, rest) = prefix(format, text)?;
        let date = parts.to_date().ok().filter(|date| date.year() >= 1900)?;
        (!rest.starts_with(|c: char| c.is_ascii_digit())).then_some((date, rest))
    })?;
    let rest = rest
        .trim_start_matches([' ', ',', 'T'])
        .replace('\u{202f}', " ");
    if rest.is_empty() {
        return zone.to_timestamp(date.into()).ok();
    }
    let (clock, rest) = CLOCKS.iter().find_map(|format| prefix(format, &rest))?;
    let civil = date.to_datetime(clock.to_time().ok()?);
    match rest.trim() {
        "" => zone.to_timestamp(civil).ok(),
        "Z" | "UTC" | "GMT" | "+0000 UTC" => TimeZone::UTC.to_timestamp(civil).ok(),
        offset => format!("{civil}{offset}").parse().ok(),
    }
}

fn prefix<'a>(format: &str, text: &'a str) -> Option<(strtime::BrokenDownTime, &'a str)> {
    let (parts, length) = strtime::BrokenDownTime::parse_prefix(format, text).ok()?;
    Some((parts, text.get(length..)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_instant() {
        let expected: Timestamp = "2024-03-21T14:05:00Z".parse().unwrap();
        for text in [
            "2024-03-21T15:05:00+01:00",
            "2024-03-21 14:05:00+00",
            "2024-03-21 14:05:00.000 UTC",
            "2024-03-21 14:05",
            "2024/3/21 14:05:00",
            "21.03.2024 14:05",
            "21.03.24 14:05",
            "21/03/2024 16:05:00 +0200",
            "3/21/24 2:05 PM",
            "Mar 21, 2024, 2:05:00 PM",
            "21-Mar-2024 14:05",
            "Thu, 21 Mar 2024 14:05:00 GMT",
            "1711029900",
            "1711029900000",
            "1711029900000000000",
            "45372.5868055556",
        ] {
            let read = argument(text, &TimeZone::UTC, None);
            assert_eq!(read.ok(), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_zone_that_is_not_understood_is_not_dropped() {
        assert!(argument("2024-03-21 14:05:00 CET", &TimeZone::UTC, None).is_err());
    }
}
