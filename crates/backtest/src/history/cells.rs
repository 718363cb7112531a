//! Reads the numbers in a file's cells.

use anyhow::{Result, bail};

use super::series::Row;
use crate::figure::{Figure, Scale};
use crate::numbers::Mark;
use crate::table::quoted;

/// A file has one decimal mark. Numbers such as 1,234 wait until another number shows which.
pub struct Numbers {
    mark: Option<Mark>,
    /// The row, the figure, and its value if the mark is a comma.
    unsettled: Vec<(usize, Figure, f64)>,
    first_unsettled: Option<(u64, String)>,
}

impl Numbers {
    pub fn new(mark: Option<Mark>) -> Self {
        Self {
            mark,
            unsettled: Vec::new(),
            first_unsettled: None,
        }
    }

    /// `at` is the place in the history that the value goes to, and `row` is the file's.
    pub fn read(&mut self, digits: &str, scale: Scale, at: usize, row: u64) -> Result<f64> {
        let read = |mark: Mark| mark.read(digits).map(|value| scale.apply(value));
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
                    self.unsettled.push((at, scale.figure, comma));
                    (self.first_unsettled).get_or_insert_with(|| (row, quoted(digits)));
                }
                (None, point)
            }
        };
        self.mark = mark;
        Ok(value)
    }

    pub fn settle(self, rows: &mut [Row], delimiter: u8) -> Result<()> {
        match (self.mark, self.first_unsettled) {
            (Some(Mark::Comma), _) => {
                for (row, figure, value) in self.unsettled {
                    rows[row].values[figure as usize] = value;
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
