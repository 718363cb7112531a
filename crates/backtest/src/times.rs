//! Times as exports and spreadsheets spell them.

use anyhow::{Result, anyhow, bail};
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::{AmbiguousOffset, TimeZone};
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
const DATES: [&str; 14] = [
    "%d.%m.%y",
    "%d.%m.%Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%a, %d %b %Y",
    "%a %b %d %Y",
    "%B %dst %Y",
    "%B %dnd %Y",
    "%B %drd %Y",
    "%B %dth %Y",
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

/// What a time's spelling may leave out.
pub struct Calendar {
    pub zone: TimeZone,
    pub order: Option<DateOrder>,
    /// For times that have only a clock.
    pub first_day: Option<Date>,
}

/// The instants that a spelling can mean. They differ in the hour that the clocks repeat.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub earlier: Timestamp,
    pub later: Timestamp,
}

impl From<Timestamp> for Moment {
    fn from(time: Timestamp) -> Self {
        Self {
            earlier: time,
            later: time,
        }
    }
}

impl Moment {
    fn local(civil: DateTime, zone: &TimeZone) -> Option<Self> {
        let time = zone.to_ambiguous_timestamp(civil);
        match time.offset() {
            AmbiguousOffset::Fold { .. } => Some(Self {
                earlier: time.earlier().ok()?,
                later: time.later().ok()?,
            }),
            _ => time.compatible().ok().map(Self::from),
        }
    }
}

/// A time of day with no date.
pub fn clock(text: &str) -> Option<Time> {
    let text = text.replace('\u{202f}', " ");
    (CLOCKS.iter()).find_map(|format| strtime::parse(format, &text).ok()?.to_time().ok())
}

/// Reads a file's times together, because one date can settle the order of all the others.
/// Each comes with its row.
pub fn column(texts: &[(String, Option<u64>)], calendar: &Calendar) -> Result<Vec<Moment>> {
    let zone = &calendar.zone;
    let place = |at: usize| {
        let (text, row) = &texts[at];
        let row = row.map_or(String::new(), |row| format!("row {row}: "));
        format!("{row}the time {}", quoted(text))
    };
    let clocks: Option<Vec<Time>> = texts.iter().map(|(text, _)| clock(text)).collect();
    if let Some(clocks) = clocks.filter(|clocks| !clocks.is_empty()) {
        let Some(day) = calendar.first_day else {
            bail!("{} has no date; pass the first day as --date", place(0));
        };
        return from_clocks(&clocks, day, zone).ok_or_else(|| anyhow!("--date is out of range"));
    }
    let numbers = || texts.iter().map(|(text, _)| number(text));
    let serial = numbers().all(|days| days.is_some_and(|days| SERIAL_DAYS.contains(&days)))
        && numbers().flatten().any(|days| days.fract() != 0.0);
    let read_all = |order: DateOrder| -> Result<Vec<Moment>, usize> {
        let times = texts.iter().enumerate().map(|(at, (text, _))| {
            let time = match number(text) {
                Some(days) if serial => from_serial(days, zone),
                Some(count) => from_epoch(count).map(Moment::from),
                None => from_text(text, zone, order),
            };
            time.ok_or(at)
        });
        times.collect()
    };
    let unreadable = |at: usize| {
        let last_word = texts[at].0.rsplit_once(' ').map_or("", |(_, word)| word);
        if last_word.len() >= 3 && last_word.bytes().all(|b| b.is_ascii_uppercase()) {
            anyhow!(
                "{} is in {last_word}; name that zone with --timezone, as in Europe/Berlin",
                place(at)
            )
        } else {
            anyhow!("{} is not one like 2024-03-01T12:00:00Z", place(at))
        }
    };
    if let Some(order) = calendar.order {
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

/// Each clock falls on the day that puts it nearest to the one before it.
fn from_clocks(clocks: &[Time], first_day: Date, zone: &TimeZone) -> Option<Vec<Moment>> {
    let (mut day, mut before) = (first_day, *clocks.first()?);
    let on_its_day = |&clock: &Time| {
        day = match clock.duration_since(before).as_hours() {
            ..=-12 => day.tomorrow().ok()?,
            12.. => day.yesterday().ok()?,
            _ => day,
        };
        before = clock;
        Some(day.to_datetime(clock))
    };
    let times: Vec<DateTime> = clocks.iter().map(on_its_day).collect::<Option<_>>()?;
    let early = first_day.duration_since(times.iter().min()?.date());
    (times
        .iter()
        .map(|time| Moment::local(time.checked_add(early).ok()?, zone)))
    .collect()
}

fn from_serial(days: f64, zone: &TimeZone) -> Option<Moment> {
    let origin = Date::constant(1899, 12, 30).to_datetime(Time::midnight());
    let since = SignedDuration::from_secs((days * 86_400.0).round() as i64);
    Moment::local(origin.checked_add(since).ok()?, zone)
}

fn from_text(text: &str, zone: &TimeZone, order: DateOrder) -> Option<Moment> {
    if let Ok(time) = text.parse::<Timestamp>() {
        return Some(time.into());
    }
    if let Ok(civil) = text.parse() {
        return Moment::local(civil, zone);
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
        .trim_start_matches([' ', ',', 'T', '@'])
        .replace('\u{202f}', " ");
    if rest.is_empty() {
        return Moment::local(date.into(), zone);
    }
    let (clock, rest) = CLOCKS.iter().find_map(|format| prefix(format, &rest))?;
    let civil = date.to_datetime(clock.to_time().ok()?);
    // JavaScript adds the zone's name in brackets.
    let time = match rest.split(" (").next()?.trim() {
        "" => return Moment::local(civil, zone),
        "Z" | "UTC" | "GMT" | "+0000 UTC" => TimeZone::UTC.to_timestamp(civil).ok(),
        name if name.bytes().all(|b| b.is_ascii_uppercase()) => {
            let Moment { earlier, later } = Moment::local(civil, zone)?;
            ([earlier, later].into_iter())
                .find(|&time| zone.to_offset_info(time).abbreviation() == name)
        }
        offset => format!("{civil}{}", offset.trim_start_matches("GMT"))
            .parse()
            .ok(),
    };
    time.map(Moment::from)
}

fn prefix<'a>(format: &str, text: &'a str) -> Option<(strtime::BrokenDownTime, &'a str)> {
    let (parts, length) = strtime::BrokenDownTime::parse_prefix(format, text).ok()?;
    Some((parts, text.get(length..)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(texts: &[&str], zone_name: &str) -> Result<Vec<String>> {
        let calendar = Calendar {
            zone: zone(zone_name)?,
            order: None,
            first_day: Some(Date::constant(2024, 3, 21)),
        };
        let texts: Vec<_> = texts.iter().map(|&text| (text.to_owned(), None)).collect();
        let moments = column(&texts, &calendar)?;
        Ok(moments
            .iter()
            .map(|moment| moment.earlier.to_string())
            .collect())
    }

    #[test]
    fn every_spelling_gives_the_same_instant() {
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
            "Mar 21, 2024 @ 14:05:00.000",
            "March 21st 2024, 14:05:00.000",
            "Thu Mar 21 2024 15:05:00 GMT+0100 (Central European Standard Time)",
            "14:05",
            "1711029900",
            "1711029900000",
            "1711029900000000000",
            "45372.5868055556",
        ] {
            assert_eq!(
                read(&[text], "UTC").unwrap(),
                ["2024-03-21T14:05:00Z"],
                "{text}"
            );
        }
    }

    #[test]
    fn an_abbreviation_needs_its_zone_and_then_settles_the_repeated_hour() {
        let texts = ["2024-10-27 02:30:00 CEST", "2024-10-27 02:30:00 CET"];
        let error = read(&texts, "UTC").unwrap_err().to_string();
        assert!(error.contains("--timezone"), "{error}");
        let times = read(&texts, "Europe/Berlin").unwrap();
        assert_eq!(times, ["2024-10-27T00:30:00Z", "2024-10-27T01:30:00Z"]);
    }

    #[test]
    fn clocks_pass_midnight_in_either_direction() {
        let (late, early) = ("2024-03-21T23:59:00Z", "2024-03-22T00:01:00Z");
        assert_eq!(read(&["23:59", "00:01"], "UTC").unwrap(), [late, early]);
        assert_eq!(read(&["00:01", "23:59"], "UTC").unwrap(), [early, late]);
    }
}
