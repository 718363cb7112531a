//! Reads one file of history.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use strum::IntoEnumIterator;

use super::cells::Numbers;
use super::layout::{self, Column, Layout};
use super::repeated_hour;
use super::series::{Row, Series};
use crate::figure::{self, Figure};
use crate::numbers::{is_unknown, split_unit};
use crate::progress::Progress;
use crate::table::{Table, plain, quoted};
use crate::titles::Measure;
use crate::{Input, Parquet, times};

/// What a table's footer is called.
const SUMMARIES: [&str; 12] = [
    "total",
    "totals",
    "grandtotal",
    "subtotal",
    "sum",
    "average",
    "avg",
    "mean",
    "min",
    "max",
    "minimum",
    "maximum",
];

struct Reader<'a> {
    table: Table,
    layout: Layout<'a>,
    input: &'a Input,
    numbers: Numbers,
    /// Each run of rows with one time is parsed once.
    spellings: Vec<(String, Option<u64>)>,
    /// For each row added: its place in `spellings`, and the figure that its line names.
    added: Vec<(u32, Option<Figure>)>,
    /// The first cell of each figure that was left out for want of a unit.
    unitless: BTreeMap<Figure, String>,
}

impl Series {
    pub(super) fn read_file(
        &mut self,
        path: &Path,
        file: u32,
        input: &Input,
        parquet: Parquet,
        progress: &mut Progress,
    ) -> Result<()> {
        let wanted = "the columns time and service, or time and each series (--column TITLE=time names the first)";
        let table = Table::open(path, |row| layout::fitness(row, input), wanted, parquet)?;
        let layout = Layout::of(&table.header, None, path, input)?;
        self.read_table(table, layout, (path, file), input, progress)
    }

    pub(super) fn read_table(
        &mut self,
        table: Table,
        layout: Layout,
        (path, file): (&Path, u32),
        input: &Input,
        progress: &mut Progress,
    ) -> Result<()> {
        let mut reader = Reader {
            layout,
            table,
            input,
            numbers: Numbers::new(input.decimal),
            spellings: Vec::new(),
            added: Vec::new(),
            unitless: BTreeMap::new(),
        };
        let first = self.rows.len();
        while reader.table.advance()? {
            let row = reader.table.row;
            if reader.is_summary() {
                eprintln!(
                    "note: {}: row {row} sums up the others, and is not used",
                    path.display()
                );
            } else if !(reader.table.cells().all(is_unknown)
                || reader.added.is_empty() && reader.take_units())
            {
                reader.add_line(self, file)?;
            }
            if row.is_multiple_of(1024) {
                progress.report(|| format!("reading {}: row {row}", path.display()));
            }
        }
        reader.ask_for_units(&self.rows[first..], path)?;
        reader.place_in_time(&mut self.rows[first..])?;
        reader
            .numbers
            .settle(&mut self.rows, reader.table.delimiter)?;
        self.rows[first..].iter().try_for_each(check_ranges)
    }
}

impl Reader<'_> {
    fn is_summary(&self) -> bool {
        let is_label = |cell: &str| SUMMARIES.contains(&plain(cell).as_str());
        let time = self.table.cell(self.layout.time);
        !time.contains(|c: char| c.is_ascii_digit()) && self.table.cells().any(is_label)
    }

    /// Whether this is a row of units under the titles.
    fn take_units(&mut self) -> bool {
        let (table, columns) = (&self.table, &mut self.layout.columns);
        let unit = |at: usize| {
            table
                .cell(at)
                .to_lowercase()
                .replace(['(', ')', '[', ']', ' '], "")
        };
        let scale = |column: &Column| column.measure?.figure.in_unit(&unit(column.at));
        if !columns.iter().any(|column| scale(column).is_some()) {
            return false;
        }
        for column in columns {
            if let (Some(scale), Some(measure)) = (scale(column), &mut column.measure) {
                measure.scale = Some(scale);
            }
        }
        true
    }

    fn add_line(&mut self, history: &mut Series, file: u32) -> Result<()> {
        let (table, layout, row) = (&self.table, &self.layout, self.table.row);
        let time = match (table.cell(layout.time), layout.date) {
            (clock, Some(date)) if times::clock(clock).is_some() => {
                &format!("{} {clock}", table.cell(date))
            }
            (time, _) => time,
        };
        if (self.spellings.last()).is_none_or(|(last, _)| last != time) {
            self.spellings.push((time.to_owned(), Some(row)));
        }
        let (mut service, mut measure) = (None, None);
        if let Some(at) = layout.series {
            (service, measure) = layout.meaning(table.name(at)?)?;
        }
        if let Some(at) = layout.service {
            service = Some(table.name(at)?);
        }
        for columns in layout.columns.chunk_by(|a, b| a.service == b.service) {
            let mut values = figure::UNKNOWN;
            for column in columns {
                let (text, title) = (
                    table.cell(column.at),
                    &table.header[layout.series.unwrap_or(column.at)],
                );
                let Some(Measure { figure, scale, .. }) = column.measure.or(measure) else {
                    bail!(
                        "row {row}: the {title} names no figure; say what it holds, as in --figure p95_ms"
                    );
                };
                if is_unknown(text) {
                    continue;
                }
                let place =
                    || format!("row {row}: {} is {}", crate::printable(title), quoted(text));
                let (digits, suffix) = split_unit(text);
                let given = || figure.in_unit(self.input.latency_unit.as_ref()?);
                match figure.in_cell(suffix, scale.or_else(given)) {
                    Some(scale) => {
                        let value = self.numbers.read(digits, scale, history.rows.len(), row);
                        values[scale.figure as usize] = value.with_context(place)?;
                    }
                    None if scale.is_none() && suffix.is_empty() => {
                        self.unitless.entry(figure).or_insert_with(place);
                    }
                    None => bail!(
                        "{}: that is not a number, or not in a unit of {}",
                        place(),
                        figure.name()
                    ),
                }
            }
            let Some(service) = columns[0].service.as_deref().or(service) else {
                bail!("row {row}: it names no service; pass --service NAME");
            };
            let caller = layout.caller.map(|at| table.name(at)).transpose()?;
            let service = history
                .id(caller, service)
                .with_context(|| format!("row {row}"))?;
            history.push(Row {
                time: Timestamp::UNIX_EPOCH,
                values,
                service,
                file,
                number: row as u32,
            })?;
            (self.added).push((
                self.spellings.len() as u32 - 1,
                measure.map(|measure| measure.figure),
            ));
        }
        Ok(())
    }

    /// A spare column with no unit is left out. One that the result depends on stops the run.
    fn ask_for_units(&self, rows: &[Row], path: &Path) -> Result<()> {
        for (&figure, place) in &self.unitless {
            let question = match figure {
                _ if figure.is_latency() => {
                    format!("{place}, with no unit; pass --latency-unit ms or s")
                }
                _ => format!(
                    "{place}, with no unit; name it with --column or --figure as one of {}",
                    Figure::names()
                ),
            };
            let is_read = |figure: Figure| rows.iter().any(|row| row.get(figure).is_some());
            let stands_in = |other: &Figure| other.is_latency() || !figure.is_latency();
            if is_read(figure) || !Figure::iter().filter(stands_in).any(is_read) {
                bail!(question);
            }
            eprintln!("note: {}: a column is not used: {question}", path.display());
        }
        Ok(())
    }

    fn place_in_time(&self, rows: &mut [Row]) -> Result<()> {
        let mut calendar = self.input.calendar();
        if self.layout.is_utc {
            calendar.zone = TimeZone::UTC;
        }
        let moments = times::column(&self.spellings, &calendar)?;
        let moment = |at: usize| moments[self.added[at].0 as usize];
        let mut series: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        let has_repeated_hour = moments.iter().any(|moment| moment.earlier != moment.later);
        for (at, row) in rows.iter_mut().enumerate() {
            row.time = moment(at).earlier;
            if has_repeated_hour {
                series
                    .entry((row.service, self.added[at].1))
                    .or_default()
                    .push(at);
            }
        }
        for places in series.into_values() {
            let moments: Vec<_> = places.iter().map(|&at| moment(at)).collect();
            for (at, time) in places.into_iter().zip(repeated_hour::resolve(&moments)) {
                rows[at].time = time;
            }
        }
        Ok(())
    }
}

fn check_ranges(row: &Row) -> Result<()> {
    for (figure, value) in Figure::iter().zip(row.values) {
        if let Err(hint) = figure.check(value) {
            bail!(
                "row {}: {} is {value}, but {hint}",
                row.number,
                figure.name()
            );
        }
    }
    Ok(())
}
