//! Reads a table with named columns, as spreadsheets and databases save it.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use encoding_rs_io::DecodeReaderBytes;

use crate::Parquet;

const MAX_BYTES: u64 = 1 << 30;
/// The header must end within this many bytes and rows. Titles and notes may stand above it.
const HEAD_BYTES: u64 = 1 << 20;
const HEAD_ROWS: usize = 2000;
const MAX_NAME_BYTES: usize = 256;
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

pub struct Table {
    reader: csv::Reader<Box<dyn Read>>,
    pub header: StringRecord,
    record: StringRecord,
    /// Counts as a spreadsheet does, empty lines included.
    pub row: u64,
    pub delimiter: u8,
}

impl Table {
    /// The header is the first of the rows that `fitness` rates highest, and never one rated 0.
    /// `wanted` says what such a row names.
    pub fn open(
        path: &Path,
        fitness: impl Fn(&StringRecord) -> u8,
        wanted: &str,
        parquet: Parquet,
    ) -> Result<Self> {
        let mut file = File::open(path)?;
        ensure!(
            file.metadata()?.len() <= MAX_BYTES,
            "the file is over the limit of 1 GiB; export a shorter span"
        );
        let magic = take(&mut file, 4)?;
        let bytes: Box<dyn Read> = match &magic[..] {
            b"PAR1" => parquet(path)?,
            b"PK\x03\x04" | [0x1f, 0x8b, ..] => {
                bail!("this is a workbook or an archive; save or unpack it as CSV")
            }
            _ => Box::new(Cursor::new(magic).chain(file)),
        };
        let mut text = DecodeReaderBytes::new(bytes.take(MAX_BYTES + 1));
        let head = take(&mut text, HEAD_BYTES)?;
        let rows = DELIMITERS.into_iter().flat_map(|delimiter| {
            let rows = csv_reader(delimiter, &head[..]).into_records().flatten();
            rows.take(HEAD_ROWS).map(move |row| (delimiter, row))
        });
        let found = (rows.filter(|(_, row)| fitness(row) > 0))
            .min_by_key(|(_, row)| std::cmp::Reverse(fitness(row)));
        let Some((delimiter, header)) = found else {
            let first = String::from_utf8_lossy(&head);
            let first = first.lines().find(|line| !line.trim().is_empty());
            bail!(
                "no header row names {wanted}; the file {}",
                first.map_or("is empty".to_owned(), |line| format!(
                    "begins {}",
                    quoted(line)
                ))
            );
        };
        let mut table = Self {
            reader: csv_reader(delimiter, Box::new(Cursor::new(head).chain(text))),
            header,
            record: StringRecord::new(),
            row: 0,
            delimiter,
        };
        while table.read()? && table.record != table.header {}
        Ok(table)
    }

    fn read(&mut self) -> Result<bool> {
        let more = self.reader.read_record(&mut self.record);
        let end = self.reader.position();
        ensure!(
            end.byte() <= MAX_BYTES,
            "the text is over the limit of 1 GiB"
        );
        // The reader counts line feeds. It has passed this row's own unless a CR came first.
        let start = self.record.position().map_or(0, csv::Position::line);
        self.row = (self.row + 1).max(start).max(end.line() - 1);
        more.map_err(|error| match error.kind() {
            csv::ErrorKind::Utf8 { .. } => {
                anyhow::anyhow!(
                    "row {}: the text is not UTF-8; save it as CSV UTF-8",
                    self.row
                )
            }
            _ => error.into(),
        })
    }

    /// Moves to the next row of data, past blank rows, comments and repeats of the header.
    pub fn advance(&mut self) -> Result<bool> {
        while self.read()? {
            // A DOS end-of-file mark may stand on the last line.
            let blank = self.record.iter().all(|cell| matches!(cell, "" | "\x1a"));
            if blank || self.cell(0).starts_with("# ") || self.record == self.header {
                continue;
            }
            let (cells, titles) = (self.record.len(), self.header.len());
            let titled = self.header.iter().skip(cells).all(str::is_empty);
            ensure!(
                titled && self.record.iter().skip(titles).all(str::is_empty),
                "row {}: it has {cells} cells and the header has {titles}; \
                 look for a cut-off line, a stray quote or an unquoted {:?}",
                self.row,
                char::from(self.delimiter)
            );
            return Ok(true);
        }
        Ok(false)
    }

    pub fn cell(&self, column: usize) -> &str {
        self.record.get(column).unwrap_or("")
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter()
    }

    /// A cell that names a service.
    pub fn name(&self, column: usize) -> Result<&str> {
        let (name, title) = (self.cell(column), &self.header[column]);
        ensure!(!name.is_empty(), "row {}: {title} is empty", self.row);
        ensure!(
            name.len() <= MAX_NAME_BYTES && !name.contains('\n'),
            "row {}: {title} must be one line of at most {MAX_NAME_BYTES} bytes",
            self.row
        );
        Ok(name)
    }
}

fn take(source: &mut impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn csv_reader<R: Read>(delimiter: u8, source: R) -> csv::Reader<R> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(source)
}

/// Without letter case and punctuation.
pub fn plain(text: &str) -> String {
    text.to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), "")
}

/// A cell as a message shows it.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    let more = if start.len() < text.len() { "…" } else { "" };
    format!("{start:?}{more}")
}
