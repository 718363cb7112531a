//! Who calls whom, and how the calls went if the file is a series.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use csv::StringRecord;
use jiff::Timestamp;
use sre_model::{Call, Figures, Sample, Signal, weighted_mean};

use super::layout::{self, Layout};
use super::series::{Row, Series};
use crate::figure::Figure;
use crate::progress::Progress;
use crate::table::{Table, plain, quoted};
use crate::{Input, Parquet};

pub fn read(
    path: &Path,
    services: &[String],
    input: &Input,
    parquet: Parquet,
    progress: &mut Progress,
) -> Result<Series> {
    let ends = |row: &StringRecord| {
        let column = |name| row.iter().position(|title| plain(title) == name);
        column("caller").zip(column("callee"))
    };
    let fitness = |row: &StringRecord| u8::from(ends(row).is_some());
    let mut table = Table::open(path, fitness, "the columns caller and callee", parquet)?;
    let (caller, callee) = ends(&table.header).context("the header has no caller or callee")?;
    let mut calls = Series::default();
    if layout::is_series(&table.header, input) {
        let layout = Layout::of(&table.header, Some((caller, callee)), path, input)?;
        calls.read_table(table, layout, (path, 0), input, progress)?;
        calls.finish(&[path.to_owned()])?;
    } else {
        while table.advance()? {
            (calls.id(Some(table.name(caller)?), table.name(callee)?))
                .with_context(|| format!("row {}", table.row))?;
        }
    }
    let names: BTreeSet<&String> = (calls.subjects.iter())
        .flat_map(|it| it.caller.iter().chain([&it.service]))
        .collect();
    let known = services.iter().collect();
    let strangers = &names - &known;
    if let Some(first) = strangers.first() {
        eprintln!(
            "note: {} names services that have no history, such as {} ({} in all)",
            path.display(),
            quoted(first),
            strangers.len()
        );
    }
    Ok(calls)
}

/// Adds to a tick's samples the rows within half an interval of it.
pub fn add_nearest(
    calls: &Series,
    time: Timestamp,
    interval: Duration,
    services: &mut BTreeMap<String, Sample>,
) {
    let up_to = |share: f64| {
        let reach = share * interval.as_secs_f64();
        (calls.rows).partition_point(|row| row.time.duration_since(time).as_secs_f64() <= reach)
    };
    let mut by_call: BTreeMap<u16, Vec<&Row>> = BTreeMap::new();
    for row in &calls.rows[up_to(-0.5)..up_to(0.5)] {
        by_call.entry(row.service).or_default().push(row);
    }
    let mut transits: BTreeMap<&String, Vec<(f64, f64)>> = BTreeMap::new();
    for rows in by_call.into_values() {
        let subject = calls.subject(rows[0]);
        let parts: Vec<Figures> = rows.iter().map(|row| row.figures(calls.interval)).collect();
        let gaps = rows.iter().zip(&parts).filter_map(|(row, part)| {
            Some((part.p50_ms? - row.get(Figure::ServedP50)?, part.weight()))
        });
        let gaps: Vec<(f64, f64)> = gaps.collect();
        let figures = Figures::pooled(parts.iter());
        // Beside its twin, a median has told all that it can. As the call's latency it would hide
        // a callee whose tail alone rose.
        let says_more = figures
            .p95_ms
            .or(figures.p99_ms)
            .or(figures.mean_ms)
            .is_some();
        if let Some(caller) = subject
            .caller
            .as_ref()
            .and_then(|name| services.get_mut(name))
            && (says_more || gaps.is_empty() && figures.p50_ms.is_some())
        {
            let call = Call {
                figures,
                ..Call::default()
            };
            caller.calls.insert(subject.service.clone(), call);
        }
        transits.entry(&subject.service).or_default().extend(gaps);
    }
    for (callee, gaps) in transits {
        if let Some(ms) = weighted_mean(gaps.into_iter()) {
            (services.entry(callee.clone()).or_default().readings)
                .insert(Signal::Transit, ms.max(0.0));
        }
    }
}
