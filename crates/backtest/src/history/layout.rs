//! Works out from a header where a file keeps its times, its services and its figures.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use crate::figure::{Figure, milliseconds};
use crate::table::{plain, quoted};
use crate::titles::{self, Measure};
use crate::{Assignment, Input};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Key {
    Time,
    Date,
    Service,
    /// Its cells are the titles of series, and the column `value` has their figures.
    Series,
}

/// A column of figures. What its title leaves open, each row says.
pub struct Column {
    pub at: usize,
    pub service: Option<String>,
    pub measure: Option<Measure>,
}

pub struct Layout<'a> {
    pub time: usize,
    /// The title says so, whatever `--timezone` is.
    pub is_utc: bool,
    /// Beside a time that has only a clock.
    pub date: Option<usize>,
    pub service: Option<usize>,
    pub series: Option<usize>,
    /// In a file of calls, where `service` is the callee.
    pub caller: Option<usize>,
    /// Those of one service are neighbours.
    pub columns: Vec<Column>,
    input: &'a Input,
    given_service: Option<&'a str>,
    given_measure: Option<Measure>,
}

/// How well a row would do as the header.
pub fn fitness(row: &StringRecord, input: &Input) -> u8 {
    let has = |key| {
        row.iter()
            .any(|title| key_of(title, input).is_some_and(|(found, _)| found == key))
    };
    // A note above the header, such as `Date,2024-03-21`, has no second word.
    let worded = row
        .iter()
        .filter(|title| title.contains(|c: char| c.is_alphabetic() && !"TZ".contains(c)));
    if worded.count() < 2 || !(has(Key::Time) || has(Key::Date)) {
        return 0;
    }
    let names_figure =
        |title| titles::series(title, &[]).is_ok_and(|(_, measure)| measure.is_some());
    1 + u8::from(has(Key::Service)) + u8::from(row.iter().any(names_figure))
}

/// Whether a header has a time and a figure.
pub fn is_series(header: &StringRecord, input: &Input) -> bool {
    fitness(header, input) > 0
        && header
            .iter()
            .any(|title| Measure::of(renamed(title, input)).is_some())
}

/// The title as `--column` gives it.
fn renamed<'a>(title: &'a str, input: &'a Input) -> &'a str {
    let given = (input.column.iter()).find(|given| given.target.as_deref() == Some(title));
    given.map_or(title, |given| &given.value)
}

/// With how sure that is, from 0 for the surest.
fn key_of(title: &str, input: &Input) -> Option<(Key, u8)> {
    let name = renamed(title, input);
    // Kibana's histogram is `@timestamp per 30 seconds`, and its terms are `Top 5 values of app`.
    let lower = name.to_lowercase();
    let is_histogram = lower.split_once(" per ").is_some_and(|(field, period)| {
        let unit = period.rsplit(' ').next().unwrap_or(period);
        (milliseconds(unit).is_some() || unit.starts_with("day"))
            && ["time", "date"]
                .iter()
                .any(|word| plain(field).contains(word))
    });
    let is_terms = [" values of ", ": descending", ": ascending"]
        .iter()
        .any(|words| lower.contains(words));
    let (key, doubt) = match plain(name).as_str() {
        "time" | "timestamp" => (Key::Time, 1),
        "datetime" | "timeutc" | "timestamputc" => (Key::Time, 2),
        _ if is_histogram => (Key::Time, 2),
        "date" => (Key::Date, 1),
        "service" => (Key::Service, 1),
        "servicename" | "servicekeyword" | "servicenamekeyword" => (Key::Service, 2),
        _ if is_terms || input.service_label.as_deref() == Some(name) => (Key::Service, 2),
        "series" | "metric" => (Key::Series, 1),
        _ => return None,
    };
    Some((key, if name == title { doubt } else { 0 }))
}

impl<'a> Layout<'a> {
    /// `ends` are the columns of the caller and the callee, in a file of calls.
    pub fn of(
        header: &StringRecord,
        ends: Option<(usize, usize)>,
        path: &Path,
        input: &'a Input,
    ) -> Result<Self> {
        let find = |wanted: Key, name: &str| -> Result<Option<usize>> {
            let mut found: Vec<(u8, usize)> = (header.iter().enumerate())
                .filter_map(|(at, title)| {
                    key_of(title, input)
                        .filter(|(key, _)| *key == wanted)
                        .map(|(_, doubt)| (doubt, at))
                })
                .collect();
            found.sort_unstable();
            match found[..] {
                [(one, at), (other, _), ..] if one == other => {
                    bail!(
                        "the header has {name} twice; choose with --column {}",
                        quoted(&format!("{}={name}", &header[at]))
                    )
                }
                _ => Ok(found.first().map(|&(_, at)| at)),
            }
        };
        let date = find(Key::Date, "date")?;
        let time = find(Key::Time, "time")?
            .or(date)
            .context("the header has no time")?;
        let value = header
            .iter()
            .position(|title| plain(renamed(title, input)) == "value");
        let given_measure = Assignment::for_file(&input.figure, path).map(|name| {
            Measure::of(name)
                .with_context(|| format!("--figure {name} is none of {}", Figure::names()))
        });
        let mut layout = Self {
            time,
            is_utc: plain(&header[time]).ends_with("utc"),
            date: date.filter(|&date| date != time),
            service: ends
                .map(|(_, callee)| callee)
                .or(find(Key::Service, "service")?),
            caller: ends.map(|(caller, _)| caller),
            series: find(Key::Series, "series")?.filter(|_| value.is_some()),
            columns: Vec::new(),
            input,
            given_service: Assignment::for_file(&input.service, path),
            given_measure: given_measure.transpose()?,
        };
        let unused = layout.choose_columns(header, value)?;
        ensure!(
            !layout.columns.is_empty(),
            "the header has none of {}; {}",
            Figure::names(),
            match (layout.service, unused.first()) {
                (None, _) =>
                    "if each column is a service, say what they hold, as in --figure p95_ms"
                        .to_owned(),
                (_, title) => format!(
                    "name one, as in --column {}",
                    quoted(&format!("{}=p95_ms", title.unwrap_or(&"Latency")))
                ),
            }
        );
        if !unused.is_empty() {
            let unused: Vec<String> = unused.into_iter().map(quoted).collect();
            eprintln!(
                "note: {}: these columns are not used: {}. --column says what one holds",
                path.display(),
                unused.join(", ")
            );
        }
        Ok(layout)
    }

    /// Returns the titles that are left over.
    fn choose_columns<'h>(
        &mut self,
        header: &'h StringRecord,
        value: Option<usize>,
    ) -> Result<Vec<&'h str>> {
        let keys = [
            Some(self.time),
            self.date,
            self.service,
            self.series,
            self.caller,
        ];
        let titled = || {
            let all = header
                .iter()
                .enumerate()
                .map(|(at, title)| (at, renamed(title, self.input)));
            all.filter(|(at, title)| !title.is_empty() && !keys.contains(&Some(*at)))
        };
        let mut rivals: BTreeMap<_, Vec<Column>> = BTreeMap::new();
        for (at, title) in titled() {
            let (service, measure) = match self.service.or(self.series) {
                Some(_) if Some(at) == value && self.series.is_some() => (None, None),
                Some(_) => {
                    match Measure::of(title).or(self.given_measure.filter(|_| Some(at) == value)) {
                        None => continue,
                        measure => (None, measure),
                    }
                }
                None => match self.meaning(title)? {
                    (_, None) | (Some("Total"), _) => continue,
                    (None, _) if self.given_service.is_none() => bail!(
                        "{} names no service, and no column does; pass --service NAME, or --column TITLE=service",
                        quoted(title)
                    ),
                    meaning => meaning,
                },
            };
            let slot = (service, measure.map(|measure| measure.figure));
            let service = service.map(str::to_owned);
            rivals.entry(slot).or_default().push(Column {
                at,
                service,
                measure,
            });
        }
        let mut columns = Vec::new();
        for ((_, figure), mut rivals) in rivals {
            let is_exact = |column: &Column| column.measure.is_some_and(|measure| measure.is_exact);
            if rivals.iter().any(is_exact) {
                rivals.retain(is_exact);
            }
            if let [one, other, ..] = &rivals[..] {
                bail!(
                    "the header has {} twice, as {} and {}; leave one out with --column TITLE=",
                    figure.map_or("value", Figure::name),
                    quoted(&header[one.at]),
                    quoted(&header[other.at])
                );
            }
            columns.extend(rivals);
        }
        let unused = titled().filter(|(at, _)| columns.iter().all(|column| column.at != *at));
        let unused = unused.map(|(at, _)| &header[at]).collect();
        self.columns = columns;
        Ok(unused)
    }

    /// The service and the figure of a series. The command line has the last word.
    pub fn meaning<'t>(&self, title: &'t str) -> Result<(Option<&'t str>, Option<Measure>)>
    where
        'a: 't,
    {
        let labels = self.input.service_labels();
        let (service, measure) = match self.given_measure {
            Some(measure) => (Some(titles::service(title, &labels)?), Some(measure)),
            None => titles::series(title, &labels)?,
        };
        Ok((self.given_service.or(service), measure))
    }
}
