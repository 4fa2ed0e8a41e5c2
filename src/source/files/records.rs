//! Delimited text as rows of cells, with any line end, and past blank lines and comments.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use csv::{ByteRecord, ReaderBuilder, Trim};
use encoding_rs::Encoding;

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::storage::PackedFile;

const LONGEST_ROW: usize = 64 << 20;
pub(super) const NOT_UTF8: &str = "is not UTF-8; name the file's encoding, as in --encoding windows-1252";

/// The rows of a file, one by one.
pub(super) struct Records {
    reader: csv::Reader<Lines>,
    record: ByteRecord,
    delimiter: u8,
    /// The lines on which such rows start.
    empty: Vec<u64>,
    comments: Vec<u64>,
    spanning: Vec<u64>,
}

/// A row's cells, without the empty ones at its end, and its line in the file.
pub(super) struct Row<'a> {
    pub cells: Vec<&'a [u8]>,
    pub line: u64,
    /// The number of its cells with those empty ones.
    pub written: usize,
    /// As it was written.
    pub raw: &'a [u8],
    /// Its cells with their spaces, unless spaces separate them.
    untrimmed: Option<&'a ByteRecord>,
}

/// A reader that ends every line in `\n` and puts a space on each blank line. The CSV parser would skip blank lines,
/// and its line numbers would then differ from those that an editor shows. It hands over one line at a time, so `row`
/// has just the lines of the parser's current row.
struct Lines {
    input: BufReader<Box<dyn Read>>,
    row: Vec<u8>,
    handed: usize,
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let (row, start) = (&mut self.row, self.handed);
        if start == row.len() {
            while !matches!(row[start..].last(), Some(b'\n' | b'\r')) && !self.input.fill_buf()?.is_empty() {
                let held = self.input.buffer();
                let size =
                    held.iter().position(|&byte| byte == b'\n' || byte == b'\r').map_or(held.len(), |end| end + 1);
                row.extend_from_slice(&held[..size]);
                self.input.consume(size);
                if row.len() > LONGEST_ROW {
                    let what = if start == 0 { "it" } else { "the text after its quote" };
                    return Err(std::io::Error::other(format!("{what} is over the limit of 64 MiB")));
                }
            }
            if row.pop_if(|end| *end == b'\r').is_some() {
                let follows = self.input.fill_buf()?.first() == Some(&b'\n');
                self.input.consume(follows.into());
                row.push(b'\n');
            }
            // DOS ends a file with a Ctrl-Z.
            if start == 0 && (row == b"\n" || row == b"\x1a") {
                *row = b" \n".to_vec();
            }
        }
        let size = (&row[start..]).read(buffer)?;
        self.handed += size;
        Ok(size)
    }
}

impl Records {
    pub(super) fn new(file: &PackedFile, delimiter: u8, encoding: Option<&'static Encoding>) -> Result<Self> {
        let input = BufReader::with_capacity(1 << 16, Box::new(file.open_text(encoding)?) as Box<dyn Read>);
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::None)
            .from_reader(Lines { input, row: Vec::new(), handed: 0 });
        let (record, empty, comments, spanning) = Default::default();
        Ok(Self { reader, record, delimiter, empty, comments, spanning })
    }

    /// Moves to the next row that has anything in it, and returns its line.
    fn advance(&mut self) -> Result<Option<u64>> {
        loop {
            let (line, lines) = (self.reader.position().line(), self.reader.get_mut());
            lines.row.drain(..std::mem::take(&mut lines.handed));
            let read = self.reader.read_byte_record(&mut self.record);
            if !read.map_err(|error| Error::invalid(format!("line {line}: {error}")))? {
                return Ok(None);
            }
            if self.record.iter().any(|cell| !trim(cell).is_empty()) {
                return Ok(Some(line));
            }
            if !self.reader.get_ref().row.trim_ascii().is_empty() {
                self.empty.push(line);
            }
        }
    }

    fn row(&self, line: u64) -> Row<'_> {
        let spaces = self.delimiter == b' ';
        let mut cells: Vec<&[u8]> = self.record.iter().map(trim).collect();
        if spaces {
            cells.retain(|cell| !cell.is_empty());
        }
        let written = cells.len();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        Row { cells, line, written, raw: &self.reader.get_ref().row, untrimmed: (!spaces).then_some(&self.record) }
    }

    /// The next row, whatever it holds.
    pub(super) fn next_any(&mut self) -> Result<Option<Row<'_>>> {
        Ok(self.advance()?.map(|line| self.row(line)))
    }

    /// Refuses a row that runs over several lines because of a stray quote. The parser takes any text as CSV.
    fn check_quotes(&mut self, line: u64) -> Result<()> {
        let raw = String::from_utf8_lossy(&self.reader.get_ref().row);
        let mut spanning = self.record.iter().map(<[u8]>::trim_ascii).filter(|cell| cell.contains(&b'\n')).peekable();
        self.spanning.extend(spanning.peek().map(|_| line));
        let is_closed = |cell: &[u8]| {
            let written = String::from_utf8_lossy(cell).replace('"', "\"\"");
            raw.split_once(&written).is_some_and(|(_, rest)| rest.trim_start().starts_with('"'))
        };
        if spanning.all(is_closed) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "line {line} opens a quote that does not close at the end of a cell, and would swallow the lines below; \
             close it or remove it"
        )))
    }

    /// The next row, with `width` cells. With `blank`, the file may leave out the delimiters of a row's last empty cells.
    pub(super) fn next(&mut self, width: usize, blank: bool) -> Result<Option<Row<'_>>> {
        while let Some(line) = self.advance()? {
            if self.reader.position().line() > line + u64::from(self.reader.get_ref().row.ends_with(b"\n")) {
                self.check_quotes(line)?;
            }
            if self.reader.get_ref().row.starts_with(b"# ") && self.row(line).cells.len() != width {
                self.comments.push(line);
                continue;
            }
            let mut row = self.row(line);
            if row.cells.len() > width || (row.written < width && !blank) {
                let hint = if row.cells.len() < width { "write nan for a missing one" } else { "check its quotes" };
                return Err(Error::invalid(format!(
                    "line {line} has {} where the other rows have {width}; {hint}, or pass --delimiter or --header",
                    text::counted(row.cells.len() as u64, "value")
                )));
            }
            row.cells.resize(width, b"");
            return Ok(Some(row));
        }
        Ok(None)
    }

    /// Refuses a row of only empty cells between these lines. pandas saves a row of NaN so, and a spreadsheet a blank line.
    pub(super) fn refuse_empty_rows(&self, lines: Range<u64>) -> Result<()> {
        match self.empty.iter().find(|line| lines.contains(line)) {
            Some(line) => Err(Error::invalid(format!(
                "line {line} has only empty cells, and may be a row of missing values or no row; write nan in it, or remove it"
            ))),
            None => Ok(()),
        }
    }

    /// What was unusual in the rows so far.
    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let kinds = [
            ("rows of only empty cells, passed over", &self.empty),
            ("comments among the rows, passed over", &self.comments),
            ("rows whose quotes span several lines", &self.spanning),
        ];
        kinds.into_iter().filter_map(|(what, lines)| {
            text::tally(what, &lines.iter().map(|line| format!("line {line}")).collect::<Vec<_>>())
        })
    }
}

/// Strips surrounding spaces, including non-breaking ones, and then a pair of quotes. The CSV parser leaves the quotes
/// in a cell if a space comes before them.
#[inline]
fn trim(cell: &[u8]) -> &[u8] {
    let is_bare = |end: Option<&u8>| end.is_some_and(u8::is_ascii_digit);
    if is_bare(cell.first()) && is_bare(cell.last()) {
        return cell;
    }
    let mut cell = cell.trim_ascii();
    while let Some(rest) = cell.strip_prefix("\u{a0}".as_bytes()).or_else(|| cell.strip_suffix("\u{a0}".as_bytes())) {
        cell = rest.trim_ascii();
    }
    if let [b'"', inner @ .., b'"'] = cell { inner } else { cell }
}

impl Row<'_> {
    /// The refusal of one cell, of which `problem` says what is wrong.
    pub(super) fn bad_cell(&self, column: usize, problem: &str) -> Error {
        let cell: String = String::from_utf8_lossy(self.cells[column]).chars().take(40).collect();
        Error::invalid(format!("line {}, column {}: '{cell}' {problem}", self.line, column + 1))
    }

    fn decoded(&self, cell: &[u8]) -> Result<String> {
        str::from_utf8(cell).map(str::to_owned).map_err(|_| Error::invalid(format!("line {} {NOT_UTF8}", self.line)))
    }

    pub(super) fn text(&self, column: usize) -> Result<String> {
        self.decoded(self.cells.get(column).copied().unwrap_or_default())
    }

    /// As [`Self::text`], with the spaces round it.
    pub(super) fn whole_text(&self, column: usize) -> Result<String> {
        self.untrimmed.map_or_else(|| self.text(column), |cells| self.decoded(cells.get(column).unwrap_or_default()))
    }
}
