//! Reads one file of history.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::{FIGURES, History, Row};
use crate::numbers::{Mark, is_unknown};
use crate::progress::Progress;
use crate::table::{Table, quoted};
use crate::{Input, Parquet, times};

const MAX_ROWS: usize = 5_000_000;
const MAX_SERVICES: usize = 1000;
const MAX_VALUE: f64 = 1e15;

impl History {
    pub(super) fn read_file(
        &mut self,
        path: &Path,
        file: u32,
        input: &Input,
        parquet: Parquet,
        progress: &mut Progress,
    ) -> Result<()> {
        let mut table = Table::open(path, ["time", "service"], parquet)?;
        let (time, service) = (
            table.required_column("time")?,
            table.required_column("service")?,
        );
        let columns = figure_columns(&table, [time, service], path)?;
        let mut numbers = Numbers {
            mark: input.decimal,
            ..Numbers::default()
        };
        let first = self.rows.len();
        // Each run of rows with one time is parsed once.
        let mut spellings: Vec<(String, Option<u64>)> = Vec::new();
        let mut spelling_of_row: Vec<usize> = Vec::new();

        while table.advance()? {
            let row = table.row;
            ensure!(
                self.rows.len() < MAX_ROWS,
                "row {row}: there are more rows than the limit of {MAX_ROWS}; export a shorter span"
            );
            if (spellings.last()).is_none_or(|(last, _)| last != table.cell(time)) {
                spellings.push((table.cell(time).to_owned(), Some(row)));
            }
            spelling_of_row.push(spellings.len() - 1);
            let mut values = [f64::NAN; FIGURES.len()];
            for &(figure, column) in &columns {
                let (text, name) = (table.cell(column), FIGURES[figure]);
                values[figure] = (numbers.read(text, (self.rows.len(), figure), row))
                    .with_context(|| format!("row {row}: {name} is {}", quoted(text)))?;
            }
            let service = self
                .id(table.name(service)?)
                .with_context(|| format!("row {row}"))?;
            self.rows.push(Row {
                time: Timestamp::UNIX_EPOCH,
                values,
                service,
                file,
                number: row as u32,
            });
            if row % 1024 == 0 {
                progress.report(|| format!("reading {}: row {row}", path.display()));
            }
        }

        numbers.settle(&mut self.rows, table.delimiter)?;
        let times = times::column(&spellings, &input.timezone, input.date_order)?;
        for (row, spelling) in self.rows[first..].iter_mut().zip(spelling_of_row) {
            row.time = times[spelling];
            check_ranges(row)?;
        }
        Ok(())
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
}

/// Pairs of a place in [`FIGURES`] and a column of the table.
fn figure_columns(table: &Table, keys: [usize; 2], path: &Path) -> Result<Vec<(usize, usize)>> {
    let mut columns = Vec::new();
    for (figure, name) in FIGURES.into_iter().enumerate() {
        columns.extend(table.column(name)?.map(|column| (figure, column)));
    }
    let used: Vec<usize> = columns
        .iter()
        .map(|&(_, column)| column)
        .chain(keys)
        .collect();
    let unused = table.titles_apart_from(&used).join(", ");
    ensure!(
        !columns.is_empty(),
        "the header has none of {}",
        FIGURES.join(", ")
    );
    if !unused.is_empty() {
        eprintln!(
            "note: {}: these columns are not used: {unused}",
            path.display()
        );
    }
    Ok(columns)
}

fn check_ranges(row: &Row) -> Result<()> {
    for (name, value) in FIGURES.into_iter().zip(row.values) {
        let (most, hint) = match name {
            "error_rate" => (1.0, "it runs from 0 to 1, or ends in %"),
            _ => (
                MAX_VALUE,
                "it runs from 0 to 1e15; leave an unknown one empty",
            ),
        };
        ensure!(
            value.is_nan() || (0.0..=most).contains(&value),
            "row {}: {name} is {value}, but {hint}",
            row.number
        );
    }
    Ok(())
}

/// A file has one decimal mark. Numbers such as 1,234 wait until another number shows which.
#[derive(Default)]
struct Numbers {
    mark: Option<Mark>,
    /// The row, the figure, and its value if the mark is a comma.
    unsettled: Vec<((usize, usize), f64)>,
    first_unsettled: Option<(u64, String)>,
}

impl Numbers {
    fn read(&mut self, text: &str, place: (usize, usize), row: u64) -> Result<f64> {
        if is_unknown(text) {
            return Ok(f64::NAN);
        }
        let (digits, divisor) = match text.strip_suffix('%') {
            Some(digits) if FIGURES[place.1] == "error_rate" => (digits.trim_end(), 100.0),
            _ => (text, 1.0),
        };
        let read = |mark: Mark| mark.read(digits).map(|value| value / divisor);
        if let Some(value) = self.mark.and_then(read) {
            return Ok(value);
        }
        let (mark, value) = match (read(Mark::Point), read(Mark::Comma)) {
            (None, None) => bail!("that is not a number"),
            _ if self.mark.is_some() => bail!("its decimal mark is not the one in use above"),
            (Some(point), None) => (Some(Mark::Point), point),
            (None, Some(comma)) => (Some(Mark::Comma), comma),
            (Some(point), Some(comma)) => {
                if point != comma {
                    self.unsettled.push((place, comma));
                    (self.first_unsettled).get_or_insert_with(|| (row, quoted(text)));
                }
                (None, point)
            }
        };
        self.mark = mark;
        Ok(value)
    }

    fn settle(self, rows: &mut [Row], delimiter: u8) -> Result<()> {
        match (self.mark, self.first_unsettled) {
            (Some(Mark::Comma), _) => {
                for ((row, figure), value) in self.unsettled {
                    rows[row].values[figure] = value;
                }
            }
            // Where the comma is the decimal mark, spreadsheets put something else between cells.
            (None, Some((row, text))) if delimiter != b',' => bail!(
                "row {row}: {text} could have a decimal mark or a thousands separator; \
                 pass --decimal point or comma"
            ),
            _ => {}
        }
        Ok(())
    }
}
