//! A user's history, in order and cut into ticks.

mod file;
mod names;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use sre_model::{Figures, Sample, Tick};

use crate::progress::Progress;
use crate::table::quoted;
use crate::{Input, Parquet};

const FIGURES: [&str; 6] = [
    "requests",
    "error_rate",
    "mean_ms",
    "p50_ms",
    "p95_ms",
    "p99_ms",
];

/// Rows that lie within this share of the interval belong to one round of sampling.
const ROUND: f64 = 0.9;

pub struct Row {
    time: Timestamp,
    /// In the order of [`FIGURES`]. NaN is unknown, and takes half the room of an `Option`.
    values: [f64; FIGURES.len()],
    service: u16,
    file: u32,
    number: u32,
}

impl Row {
    fn figures(&self) -> Figures {
        let [requests, error_rate, mean_ms, p50_ms, p95_ms, p99_ms] =
            self.values.map(|value| (!value.is_nan()).then_some(value));
        Figures {
            requests,
            error_rate,
            mean_ms,
            p50_ms,
            p95_ms,
            p99_ms,
        }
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
    pub fn read(input: &Input, parquet: Parquet, progress: &mut Progress) -> Result<Self> {
        let mut history = Self::default();
        for (file, path) in (0..).zip(&input.files) {
            (history.read_file(path, file, input, parquet, progress))
                .with_context(|| path.display().to_string())?;
        }
        ensure!(
            !history.rows.is_empty(),
            "the history has a header but no rows"
        );
        if let Some(note) = names::look_alike_note(&history.services) {
            eprintln!("note: {note}");
        }
        (history.rows).sort_unstable_by_key(|row| (row.time, row.service, row.file, row.number));
        history.drop_repeats(input)?;
        history.interval = history.usual_interval();
        Ok(history)
    }

    fn drop_repeats(&mut self, input: &Input) -> Result<()> {
        let same_slot = |a: &Row, b: &Row| (a.time, a.service) == (b.time, b.service);
        let mut pairs = self.rows.iter().zip(&self.rows[1..]);
        if let Some((a, b)) = pairs.find(|(a, b)| same_slot(a, b) && a.figures() != b.figures()) {
            let place = |row: &Row| {
                format!(
                    "{} row {}",
                    input.files[row.file as usize].display(),
                    row.number
                )
            };
            bail!(
                "{} and {} give different figures for {} at {}; keep one row for each service and \
                 time, and check that saving did not cut off the seconds",
                place(a),
                place(b),
                quoted(&self.services[usize::from(a.service)]),
                a.time
            );
        }
        self.rows.dedup_by(|a, b| same_slot(a, b));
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
            figures: row.figures(),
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
