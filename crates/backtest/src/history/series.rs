//! Rows of figures, about services or about calls.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use sre_model::Figures;

use crate::figure::{Figure, Values};
use crate::table::quoted;

const MAX_ROWS: usize = 5_000_000;
const MAX_SERVICES: usize = 1000;
const MAX_CALLS: usize = 10_000;

/// A service, or one caller's calls to it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    pub caller: Option<String>,
    pub service: String,
}

pub struct Row {
    pub time: Timestamp,
    pub values: Values,
    /// A place in [`Series::subjects`].
    pub service: u16,
    /// A place in the list of files. One past its end is the server.
    pub file: u32,
    pub number: u32,
}

impl Row {
    pub fn get(&self, figure: Figure) -> Option<f64> {
        Some(self.values[figure as usize]).filter(|value| !value.is_nan())
    }

    pub fn figures(&self, interval: Duration) -> Figures {
        let from_rate = || Some(self.get(Figure::RequestRate)? * interval.as_secs_f64());
        let requests = self.get(Figure::Requests).or_else(from_rate);
        let from_count =
            || Some((self.get(Figure::ErrorCount)? / requests.filter(|&n| n > 0.0)?).min(1.0));
        Figures {
            requests,
            error_rate: (self.get(Figure::ErrorRate).map(|it| it.min(1.0))).or_else(from_count),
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

#[derive(Default)]
pub struct Series {
    pub subjects: Vec<Subject>,
    ids: HashMap<Subject, u16>,
    pub rows: Vec<Row>,
    /// The usual time between two rows of a subject.
    pub interval: Duration,
}

impl Series {
    pub fn id(&mut self, caller: Option<&str>, service: &str) -> Result<u16> {
        let subject = Subject {
            caller: caller.map(str::to_owned),
            service: service.to_owned(),
        };
        if let Some(&id) = self.ids.get(&subject) {
            return Ok(id);
        }
        let (what, limit) = caller.map_or(("services", MAX_SERVICES), |_| ("calls", MAX_CALLS));
        ensure!(
            self.subjects.len() < limit,
            "there are more {what} than the limit of {limit}"
        );
        let id = self.subjects.len() as u16;
        self.subjects.push(subject.clone());
        self.ids.insert(subject, id);
        Ok(id)
    }

    pub fn subject(&self, row: &Row) -> &Subject {
        &self.subjects[usize::from(row.service)]
    }

    pub fn push(&mut self, row: Row) -> Result<()> {
        ensure!(
            self.rows.len() < MAX_ROWS,
            "there are more rows than the limit of {MAX_ROWS}; take a shorter span"
        );
        self.rows.push(row);
        Ok(())
    }

    /// Puts the rows in order, once all are read.
    pub fn finish(&mut self, files: &[PathBuf]) -> Result<()> {
        (self.rows).sort_unstable_by_key(|row| (row.time, row.service, row.file, row.number));
        self.join_rows(files)?;
        self.interval = self.usual_interval();
        Ok(())
    }

    /// One service's figures for one time may come from several rows and files.
    fn join_rows(&mut self, files: &[PathBuf]) -> Result<()> {
        let place = |row: &Row| match files.get(row.file as usize) {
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
                quoted(&self.subjects[usize::from(service)].service),
            );
        }
        Ok(())
    }

    fn usual_interval(&self) -> Duration {
        let mut last: Vec<Option<Timestamp>> = vec![None; self.subjects.len()];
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
}
