//! A user's history, in order and cut into ticks.

mod cells;
mod file;
mod layout;
mod names;
mod repeated_hour;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use sre_model::{Figures, Sample, Tick};

use crate::figure::{Figure, Values};
use crate::progress::Progress;
use crate::table::quoted;
use crate::{Input, Parquet, prometheus};

const MAX_ROWS: usize = 5_000_000;
const MAX_SERVICES: usize = 1000;

/// Rows that lie within this share of the interval belong to one round of sampling.
const ROUND: f64 = 0.9;

pub struct Row {
    time: Timestamp,
    values: Values,
    service: u16,
    /// A place in the list of files. One past its end is the server.
    file: u32,
    number: u32,
}

impl Row {
    fn get(&self, figure: Figure) -> Option<f64> {
        Some(self.values[figure as usize]).filter(|value| !value.is_nan())
    }

    fn figures(&self, interval: Duration) -> Figures {
        let from_rate = || Some(self.get(Figure::RequestRate)? * interval.as_secs_f64());
        let requests = self.get(Figure::Requests).or_else(from_rate);
        let from_count =
            || Some((self.get(Figure::ErrorCount)? / requests.filter(|&n| n > 0.0)?).min(1.0));
        Figures {
            requests,
            error_rate: self.get(Figure::ErrorRate).or_else(from_count),
            mean_ms: self.get(Figure::Mean),
            p50_ms: self.get(Figure::P50),
            p95_ms: self.get(Figure::P95),
            p99_ms: self.get(Figure::P99),
            histogram: None,
        }
    }

    /// Takes the figures that it lacks. False if the two differ in one.
    fn absorb(&mut self, other: &Self) -> bool {
        (self.values.iter_mut().zip(other.values)).all(|(mine, theirs)| {
            if mine.is_nan() {
                *mine = theirs;
            }
            theirs.is_nan() || *mine == theirs
        })
    }
}

/// The rows of one tick. Never empty.
#[derive(Clone, Copy)]
pub struct Round<'a>(&'a [Row]);

impl Round<'_> {
    /// When its last row was known.
    pub fn time(self) -> Timestamp {
        self.0[self.0.len() - 1].time
    }
}

#[derive(Default)]
pub struct History {
    pub services: Vec<String>,
    ids: HashMap<String, u16>,
    rows: Vec<Row>,
    /// The usual time between two rows of a service.
    pub interval: Duration,
}

impl History {
    /// Files are read whole, and a server is asked for `range`.
    pub fn read(
        input: &Input,
        range: RangeInclusive<Timestamp>,
        parquet: Parquet,
        progress: &mut Progress,
    ) -> Result<Self> {
        let mut history = Self::default();
        for (file, path) in (0..).zip(&input.files) {
            (history.read_file(path, file, input, parquet, progress))
                .with_context(|| path.display().to_string())?;
        }
        prometheus::read(input, range, progress, &mut |name, time, values| {
            let row = Row {
                time,
                values,
                service: history.id(name)?,
                file: input.files.len() as u32,
                number: 0,
            };
            history.push(row)
        })?;
        ensure!(
            !history.rows.is_empty(),
            "the history has a header but no rows"
        );
        if let Some(note) = names::look_alike_note(&history.services) {
            eprintln!("note: {note}");
        }
        (history.rows).sort_unstable_by_key(|row| (row.time, row.service, row.file, row.number));
        history.join_rows(input)?;
        history.interval = history.usual_interval();
        Ok(history)
    }

    fn id(&mut self, service: &str) -> Result<u16> {
        if let Some(&id) = self.ids.get(service) {
            return Ok(id);
        }
        ensure!(
            self.services.len() < MAX_SERVICES,
            "there are more services than the limit of {MAX_SERVICES}"
        );
        let id = self.services.len() as u16;
        self.services.push(service.to_owned());
        self.ids.insert(service.to_owned(), id);
        Ok(id)
    }

    fn push(&mut self, row: Row) -> Result<()> {
        ensure!(
            self.rows.len() < MAX_ROWS,
            "there are more rows than the limit of {MAX_ROWS}; take a shorter span"
        );
        self.rows.push(row);
        Ok(())
    }

    /// One service's figures for one time may come from several rows and files.
    fn join_rows(&mut self, input: &Input) -> Result<()> {
        let place = |row: &Row| match input.files.get(row.file as usize) {
            Some(path) => format!("{} row {}", path.display(), row.number),
            None => "Prometheus".to_owned(),
        };
        let mut clash = None;
        self.rows.dedup_by(|row, kept| {
            let same_slot = (row.time, row.service) == (kept.time, kept.service);
            if same_slot && !kept.absorb(row) {
                clash.get_or_insert_with(|| (place(kept), place(row), row.service, row.time));
            }
            same_slot
        });
        if let Some((one, other, service, time)) = clash {
            bail!(
                "{one} and {other} give different figures for {} at {time}; keep one row for each \
                 service and time, and check that saving did not cut off the seconds. If the \
                 clocks went back then, pass --timezone and keep the rows as they were exported",
                quoted(&self.services[usize::from(service)]),
            );
        }
        Ok(())
    }

    pub fn keep(&mut self, range: RangeInclusive<Timestamp>) -> Result<()> {
        let (first, last) = self.span();
        self.rows.retain(|row| range.contains(&row.time));
        ensure!(
            !self.rows.is_empty(),
            "no row lies between --from and --to; the history runs from {first} to {last}"
        );
        Ok(())
    }

    fn usual_interval(&self) -> Duration {
        let mut last: Vec<Option<Timestamp>> = vec![None; self.services.len()];
        let mut gaps: Vec<Duration> = (self.rows.iter())
            .filter_map(|row| {
                let before = last[usize::from(row.service)].replace(row.time)?;
                Some(row.time.duration_since(before).unsigned_abs())
            })
            .collect();
        match gaps.len() {
            0 => Duration::ZERO,
            count => *gaps.select_nth_unstable((count - 1) / 2).1,
        }
    }

    pub fn has(&self, service: &str) -> bool {
        self.ids.contains_key(service)
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The first and the last time.
    pub fn span(&self) -> (Timestamp, Timestamp) {
        (self.rows[0].time, Round(&self.rows).time())
    }

    /// The rounds within `times`. Services are seldom
    /// sampled at the same instant, so a round runs until one repeats or the interval is over.
    pub fn rounds(&self, times: impl std::ops::RangeBounds<Timestamp>) -> Vec<Round<'_>> {
        let start = self.rows.iter().position(|row| times.contains(&row.time));
        let rows = &self.rows[start.unwrap_or(self.rows.len())..];
        let rows = &rows[..rows.partition_point(|row| times.contains(&row.time))];
        let length = self.interval.mul_f64(ROUND);
        let mut last_round: Vec<Option<usize>> = vec![None; self.services.len()];
        let mut rounds: Vec<Round> = Vec::new();
        let (mut first, mut end) = (0, 0);
        for instant in rows.chunk_by(|a, b| a.time == b.time) {
            let late = instant[0]
                .time
                .duration_since(rows[first].time)
                .unsigned_abs()
                > length;
            let repeats = |row: &Row| last_round[usize::from(row.service)] == Some(first);
            if late || instant.iter().any(repeats) {
                rounds.push(Round(&rows[first..end]));
                first = end;
            }
            for row in instant {
                last_round[usize::from(row.service)] = Some(first);
            }
            end += instant.len();
        }
        rounds.extend((first < end).then(|| Round(&rows[first..end])));
        rounds
    }

    pub fn tick(&self, round: Round) -> Tick {
        let sample = |row: &Row| Sample {
            figures: row.figures(self.interval),
            ..Sample::default()
        };
        Tick {
            at: round.time().duration_since(self.span().0).unsigned_abs(),
            services: (round.0.iter())
                .map(|row| (self.services[usize::from(row.service)].clone(), sample(row)))
                .collect(),
            ..Tick::default()
        }
    }
}
