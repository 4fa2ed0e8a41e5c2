//! Delimited text as people save it: any delimiter and line end, with titles, blank lines and comments.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use csv::{ByteRecord, ReaderBuilder, Trim};
use itertools::Itertools;

use super::DataRequest;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::storage::PackedFile;

/// How many rows at the start of a file decide its delimiter and its header.
const SAMPLE_LINES: usize = 30;
const LONGEST_LINE: u64 = 64 << 20;

pub(super) const LABEL_NAMES: &[&str] = &["label", "labels", "class", "target", "category"];
pub(super) const FILE_NAMES: &[&str] =
    &["image", "filename", "file_name", "file", "path", "image_name", "image_id", "name", "id"];

pub(super) struct Sheet {
    file: PackedFile,
    delimiter: u8,
    /// The number of records before the data: titles, and the header.
    skip: usize,
    pub header: Option<Vec<String>>,
    pub width: usize,
    /// The first row of data.
    pub first: Vec<String>,
}

/// The rows of data, one by one.
pub(super) struct Records {
    reader: csv::Reader<Lines>,
    record: ByteRecord,
    spaces: bool,
}

/// A row's cells, and its line in the file.
pub(super) struct Row<'a> {
    pub cells: Vec<&'a [u8]>,
    pub line: u64,
}

/// A reader that ends every line in `\n` and puts a space on each blank line. The CSV parser would skip blank lines,
/// and its line numbers would then differ from those that an editor shows.
struct Lines {
    input: BufReader<Box<dyn Read>>,
    line: std::io::Cursor<Vec<u8>>,
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.line.position() as usize == self.line.get_ref().len() {
            let mut line = std::mem::take(&mut self.line).into_inner();
            line.clear();
            while !matches!(line.last(), Some(b'\n' | b'\r')) && !self.input.fill_buf()?.is_empty() {
                let held = self.input.buffer();
                let size =
                    held.iter().position(|&byte| byte == b'\n' || byte == b'\r').map_or(held.len(), |end| end + 1);
                line.extend_from_slice(&held[..size]);
                self.input.consume(size);
                if line.len() as u64 > LONGEST_LINE {
                    return Err(std::io::Error::other("a line is over the limit of 64 MiB"));
                }
            }
            if line.pop_if(|end| *end == b'\r').is_some() {
                let follows = self.input.fill_buf()?.first() == Some(&b'\n');
                self.input.consume(follows.into());
                line.push(b'\n');
            }
            // DOS ends a file with a Ctrl-Z.
            if line == b"\n" || line == b"\x1a" {
                line = b" \n".to_vec();
            }
            self.line = std::io::Cursor::new(line);
        }
        self.line.read(buffer)
    }
}

impl Records {
    fn new(file: &PackedFile, delimiter: u8) -> Result<Self> {
        let lines = Lines {
            input: BufReader::with_capacity(1 << 16, Box::new(file.open_text()?)),
            line: std::io::Cursor::default(),
        };
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::None)
            .from_reader(lines);
        Ok(Self { reader, record: ByteRecord::new(), spaces: delimiter == b' ' })
    }

    /// The next row that has anything in it, without the empty cells at its end.
    fn next_any(&mut self) -> Result<Option<Row<'_>>> {
        let mut line;
        loop {
            line = self.reader.position().line();
            if !self
                .reader
                .read_byte_record(&mut self.record)
                .map_err(|error| Error::invalid(format!("line {line}: {error}")))?
            {
                return Ok(None);
            }
            if self.record.iter().any(|cell| !trim(cell).is_empty()) {
                break;
            }
        }
        let mut cells: Vec<&[u8]> =
            self.record.iter().map(trim).filter(|cell| !(self.spaces && cell.is_empty())).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        Ok(Some(Row { cells, line }))
    }

    /// The next row, which must have `width` cells. With `blank` it may have fewer, since its last cells may be empty.
    pub(super) fn next(&mut self, width: usize, blank: bool) -> Result<Option<Row<'_>>> {
        match self.next_any()? {
            Some(Row { cells, line }) if cells.len() > width || (cells.len() < width && !blank) => {
                Err(Error::invalid(format!("line {line} has {} values where the other rows have {width}", cells.len())))
            }
            row => Ok(row),
        }
    }
}

/// Strips surrounding spaces, including non-breaking ones, and then a pair of quotes. The CSV parser leaves the quotes
/// in a cell if a space comes before them.
fn trim(cell: &[u8]) -> &[u8] {
    let mut cell = cell.trim_ascii();
    while let Some(rest) = cell.strip_prefix("\u{a0}".as_bytes()).or_else(|| cell.strip_suffix("\u{a0}".as_bytes())) {
        cell = rest.trim_ascii();
    }
    if let [b'"', inner @ .., b'"'] = cell { inner } else { cell }
}

impl Row<'_> {
    pub(super) fn text(&self, column: usize) -> Result<String> {
        let cell = str::from_utf8(self.cells.get(column).copied().unwrap_or_default());
        cell.map(str::to_owned)
            .map_err(|_| Error::invalid(format!("line {} is not UTF-8; save the file as UTF-8", self.line)))
    }
}

fn is_number(cell: &str) -> bool {
    cell.replace(',', ".").replace('−', "-").parse::<f64>().is_ok()
}

fn sample(file: &PackedFile, delimiter: u8) -> Result<Vec<Vec<String>>> {
    let (mut records, mut rows) = (Records::new(file, delimiter)?, Vec::new());
    while rows.len() < SAMPLE_LINES
        && let Some(row) = records.next_any()?
    {
        rows.push(row.cells.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect());
    }
    Ok(rows)
}

/// The commonest number of cells in a row. A tie goes to the larger number.
fn usual_width(rows: &[Vec<String>]) -> usize {
    let data = rows.iter().filter(|row| !row[0].starts_with('#')).collect_vec();
    // Only the later half of the rows is counted, since titles come first.
    data[data.len() / 2..]
        .iter()
        .map(|row| row.len())
        .counts()
        .into_iter()
        .max_by_key(|&(width, count)| (count, width))
        .map_or(0, |(width, _)| width)
}

/// Whether `row`, the first row after any titles, is a header. `next` is the row below it.
fn is_header(row: &[String], next: Option<&Vec<String>>, request: &DataRequest) -> Result<bool> {
    let named = [request.label_column.as_deref(), request.condition_column.as_deref(), Some("condition")];
    let mut known = LABEL_NAMES.iter().chain(FILE_NAMES).chain(named.iter().flatten());
    if known.any(|name| row.iter().any(|cell| cell.eq_ignore_ascii_case(name))) {
        return Ok(true);
    }
    // A mistyped value in the first row of data must not turn that row into a header.
    let numeric = row.iter().zip(next.into_iter().flatten()).filter(|(_, below)| is_number(below)).collect_vec();
    let words = numeric.iter().filter(|(cell, _)| !is_number(cell) && !cell.is_empty()).count();
    let counts = |from: usize| {
        row.iter().skip_while(|cell| cell.is_empty()).zip(from..).all(|(cell, number)| *cell == number.to_string())
    };
    if row.len() > 2 && (counts(0) || counts(1)) {
        return Err(Error::invalid(
            "its first row counts up, so it may number the columns or be data; pass --header true or --header false",
        ));
    }
    Ok(words * 2 > numeric.len())
}

impl Sheet {
    pub(super) fn open(path: &Path, request: &DataRequest) -> Result<Self> {
        let file = PackedFile::new(path)?;
        // The comma is tried after tab, semicolon and bar, since it may be a decimal mark. The space counts as a
        // delimiter only if it splits off a number in the last sampled row, since names may contain spaces.
        let mut chosen = None;
        for delimiter in *b"\t;|, " {
            let rows = sample(&file, delimiter)?;
            let plausible = delimiter != b' ' || rows.last().is_some_and(|row| row.iter().any(|cell| is_number(cell)));
            if usual_width(&rows) > 1 && plausible {
                chosen = Some((delimiter, rows));
                break;
            }
        }
        let (delimiter, rows) = chosen.map_or_else(|| sample(&file, b'\t').map(|rows| (b'\t', rows)), Ok)?;
        let mut width = usual_width(&rows);

        // A short row of numbers is ragged data, and not a title.
        let is_title = |row: &Vec<String>| {
            row[0].starts_with("sep=")
                || ((row.len() < width || row[0].starts_with('#')) && !row.iter().all(|cell| is_number(cell)))
        };
        let titles = rows.iter().take_while(|row| is_title(row)).count();
        // NumPy writes its header as a comment.
        let commented = rows[..titles].last().filter(|row| row.len() == width && width > 1 && row[0].starts_with('#'));
        let empty = || Error::invalid("it has no rows");
        let top = rows.get(titles).ok_or_else(empty)?;
        let has_header = request.header.map_or_else(|| is_header(top, rows.get(titles + 1), request), Ok)?;
        // With `--header true`, the header that is meant is the comment, if there is one.
        let top_is_header = has_header && (commented.is_none() || request.header.is_none());
        let header = top_is_header.then(|| top.clone()).or_else(|| {
            commented.map(|row| row.iter().map(|name| name.trim_start_matches(['#', ' ']).to_owned()).collect())
        });
        let skip = titles + usize::from(top_is_header);
        width = header.as_ref().map_or(width, Vec::len);
        Ok(Self { first: rows.get(skip).ok_or_else(empty)?.clone(), file, delimiter, skip, header, width })
    }

    pub(super) fn records(&self) -> Result<Records> {
        let mut records = Records::new(&self.file, self.delimiter)?;
        (0..self.skip).try_for_each(|_| records.next_any().map(drop))?;
        Ok(records)
    }

    /// Whether a comma in a cell can only be a decimal mark.
    pub(super) fn allows_decimal_commas(&self) -> bool {
        self.delimiter != b','
    }

    /// The column with the first of these names that the header has.
    pub(super) fn named(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.header.as_ref()?.iter().position(|cell| cell.eq_ignore_ascii_case(name)))
    }

    /// The column that the user chose with `flag`, or else the column whose name is among `usual`.
    pub(super) fn column(&self, flag: &str, chosen: Option<&str>, usual: &[&str]) -> Result<Option<usize>> {
        let header = self.header.as_deref().unwrap_or_default();
        let column = match chosen {
            None => self.named(usual),
            Some(name) if self.named(&[name]).is_some() => self.named(&[name]),
            Some("none") => None,
            Some("first") => Some(usize::from(self.has_index())),
            Some("last") => Some(self.width - 1),
            Some(name) => {
                let choices = ["first", "last", "none"].into_iter().chain(header.iter().take(12).map(String::as_str));
                return Err(text::unknown(&format!("--{flag}"), name, &choices.collect_vec()));
            }
        };
        match column.and_then(|column| header.get(column)) {
            Some(name) if header.iter().filter(|other| other.eq_ignore_ascii_case(name)).count() > 1 => {
                Err(Error::invalid(format!("two columns are named '{name}'")))
            }
            _ => Ok(column),
        }
    }

    /// Whether the first column is the nameless row numbers that pandas and R write.
    pub(super) fn has_index(&self) -> bool {
        self.width > 1 && self.header.as_ref().is_some_and(|header| header[0].is_empty() || header[0] == "Unnamed: 0")
    }
}
