//! Reads who calls whom.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::history::History;
use crate::table::{Table, plain, quoted};
use crate::{Input, Parquet};

const MAX_CALLS: usize = 10_000;

/// Pairs of caller and callee.
pub fn read(input: &Input, history: &History, parquet: Parquet) -> Result<Vec<(String, String)>> {
    let Some(path) = &input.calls else {
        return Ok(Vec::new());
    };
    let calls = read_file(path, parquet).with_context(|| path.display().to_string())?;
    let names = calls.iter().flat_map(|(caller, callee)| [caller, callee]);
    let strangers: BTreeSet<&String> = names.filter(|name| !history.has(name)).collect();
    if let Some(first) = strangers.first() {
        eprintln!(
            "note: {} names services that have no history, such as {} ({} in all)",
            path.display(),
            quoted(first),
            strangers.len()
        );
    }
    Ok(calls.into_iter().collect())
}

fn read_file(path: &Path, parquet: Parquet) -> Result<BTreeSet<(String, String)>> {
    let ends = |row: &csv::StringRecord| {
        let column = |name| row.iter().position(|title| plain(title) == name);
        column("caller").zip(column("callee"))
    };
    let fitness = |row: &csv::StringRecord| u8::from(ends(row).is_some());
    let mut table = Table::open(path, fitness, "the columns caller and callee", parquet)?;
    let (caller, callee) = ends(&table.header).context("the header has no caller or callee")?;
    let mut calls = BTreeSet::new();
    while table.advance()? {
        calls.insert((
            table.name(caller)?.to_owned(),
            table.name(callee)?.to_owned(),
        ));
        ensure!(
            calls.len() <= MAX_CALLS,
            "row {}: there are more calls than the limit of {MAX_CALLS}",
            table.row
        );
    }
    Ok(calls)
}
