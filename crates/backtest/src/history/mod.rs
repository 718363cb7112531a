//! A user's history, in order and cut into ticks.

mod calls;
mod cells;
mod file;
mod layout;
mod names;
mod repeated_hour;
mod series;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use series::{Row, Series};
use sre_model::{Sample, Signal, Tick};

use crate::figure::Figure;
use crate::progress::Progress;
use crate::{Input, Parquet, prometheus};

/// Rows that lie within this share of the interval belong to one round of sampling.
const ROUND: f64 = 0.9;
const READINGS: [(Figure, Signal); 3] = [
    (Figure::Cpu, Signal::Cpu),
    (Figure::Throttled, Signal::CpuThrottled),
    (Figure::Memory, Signal::Memory),
];

/// The rows of one tick. Never empty.
#[derive(Clone, Copy)]
pub struct Round<'a>(&'a [Row]);

impl Round<'_> {
    /// When its last row was known.
    pub fn time(self) -> Timestamp {
        self.0[self.0.len() - 1].time
    }
}

pub struct History {
    pub services: Vec<String>,
    own: Series,
    calls: Series,
}

impl History {
    /// Files are read whole, and a server is asked for `range`.
    pub fn read(
        input: &Input,
        range: RangeInclusive<Timestamp>,
        parquet: Parquet,
        progress: &mut Progress,
    ) -> Result<Self> {
        let mut own = Series::default();
        for (file, path) in (0..).zip(&input.files) {
            (own.read_file(path, file, input, parquet, progress))
                .with_context(|| path.display().to_string())?;
        }
        prometheus::read(input, range, progress, &mut |name, time, values| {
            let row = Row {
                time,
                values,
                service: own.id(None, name)?,
                file: input.files.len() as u32,
                number: 0,
            };
            own.push(row)
        })?;
        ensure!(!own.rows.is_empty(), "the history has a header but no rows");
        let services: Vec<String> = own.subjects.iter().map(|it| it.service.clone()).collect();
        if let Some(note) = names::look_alike_note(&services) {
            eprintln!("note: {note}");
        }
        own.finish(&input.files)?;
        let calls = input.calls.as_ref().map(|path| {
            calls::read(path, &services, input, parquet, progress)
                .with_context(|| path.display().to_string())
        });
        Ok(Self {
            calls: calls.transpose()?.unwrap_or_default(),
            services,
            own,
        })
    }

    pub fn keep(&mut self, range: RangeInclusive<Timestamp>) -> Result<()> {
        let (first, last) = self.span();
        for series in [&mut self.own, &mut self.calls] {
            series.rows.retain(|row| range.contains(&row.time));
        }
        ensure!(
            !self.own.rows.is_empty(),
            "no row lies between --from and --to; the history runs from {first} to {last}"
        );
        Ok(())
    }

    /// Pairs of caller and callee.
    pub fn calls(&self) -> Vec<(String, String)> {
        let subjects = self.calls.subjects.iter().cloned();
        subjects
            .filter_map(|it| Some((it.caller?, it.service)))
            .collect()
    }

    pub fn interval(&self) -> Duration {
        self.own.interval
    }

    pub fn row_count(&self) -> usize {
        self.own.rows.len()
    }

    /// The first and the last time.
    pub fn span(&self) -> (Timestamp, Timestamp) {
        (self.own.rows[0].time, Round(&self.own.rows).time())
    }

    /// The rounds within `times`. Services are seldom
    /// sampled at the same instant, so a round runs until one repeats or the interval is over.
    pub fn rounds(&self, times: impl std::ops::RangeBounds<Timestamp>) -> Vec<Round<'_>> {
        let start = self
            .own
            .rows
            .iter()
            .position(|row| times.contains(&row.time));
        let rows = &self.own.rows[start.unwrap_or(self.own.rows.len())..];
        let rows = &rows[..rows.partition_point(|row| times.contains(&row.time))];
        let length = self.own.interval.mul_f64(ROUND);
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
            figures: row.figures(self.own.interval),
            readings: (READINGS.iter())
                .filter_map(|&(figure, signal)| Some((signal, row.get(figure)?)))
                .collect(),
            ..Sample::default()
        };
        let mut services: BTreeMap<String, Sample> = (round.0.iter())
            .map(|row| (self.own.subject(row).service.clone(), sample(row)))
            .collect();
        calls::add_nearest(&self.calls, round.time(), self.own.interval, &mut services);
        Tick {
            at: round.time().duration_since(self.span().0).unsigned_abs(),
            services,
            ..Tick::default()
        }
    }
}
