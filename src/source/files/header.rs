//! What the first rows of a table say about its delimiter, its titles and its header.

use std::path::Path;

use itertools::{Itertools, iproduct};

use super::DataRequest;
use super::image::has_image_extension;
use super::key_forms::without_extension;
use super::number::{boolean, is_gap};
use super::records::Records;
use crate::base::error::{Error, Result};
use crate::storage::PackedFile;

/// How many rows at the start of a file decide.
const SAMPLE_ROWS: usize = 30;
const SETTLE: &str = "pass --header true or --header false";

pub(super) const LABEL_NAMES: &[&str] = &["label", "labels", "class", "target", "category"];
pub(super) const FILE_NAMES: &[&str] =
    &["image", "filename", "file_name", "file", "path", "image_name", "image_id", "name", "id"];

#[derive(Clone)]
pub(super) struct Sampled {
    pub cells: Vec<String>,
    pub line: u64,
    /// The number of cells with the empty ones at its end.
    written: usize,
    starts_with_quote: bool,
}

impl Sampled {
    fn is_comment(&self) -> bool {
        self.cells[0].starts_with('#')
    }

    fn is_numbers(&self) -> bool {
        self.cells.iter().all(|cell| is_number(cell))
    }

    /// Whether it was split at a character that is only text within the quotes of another delimiter's cell.
    fn is_split_in_quotes(&self) -> bool {
        self.cells.iter().filter(|cell| cell.matches('"').count() % 2 == 1).count() > 1
    }

    fn names_an_image(&self) -> bool {
        !self.is_comment() && self.cells.iter().any(|cell| has_image_extension(Path::new(cell)))
    }
}

/// The start of a table.
#[derive(Clone)]
pub(super) struct Top {
    /// The lines that are neither the header nor data.
    pub titles: Vec<u64>,
    pub header: Option<Sampled>,
    /// The number of rows before the data.
    pub skip: usize,
    pub width: usize,
    pub first: Vec<String>,
}

fn is_number(cell: &str) -> bool {
    cell.replace(',', ".").replace('−', "-").parse::<f64>().is_ok()
}

fn sample(file: &PackedFile, delimiter: u8, request: &DataRequest) -> Result<Vec<Sampled>> {
    let (mut records, mut rows) = (Records::new(file, delimiter, request.encoding)?, Vec::new());
    while rows.len() < SAMPLE_ROWS
        && let Some(row) = records.next_any()?
    {
        let cells = row.cells.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect();
        rows.push(Sampled {
            cells,
            line: row.line,
            written: row.written,
            starts_with_quote: row.raw.starts_with(b"\""),
        });
    }
    Ok(rows)
}

/// The commonest number of cells in a row. A tie goes to the larger number.
fn usual_width(rows: &[Sampled], width: impl Fn(&Sampled) -> usize) -> usize {
    let data = rows.iter().filter(|row| !row.is_comment()).collect_vec();
    // Only the later half of the rows is counted, since titles come first.
    let counts = data[data.len() / 2..].iter().map(|row| width(row)).counts();
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(0, |(width, _)| width)
}

/// The delimiter, and the first rows as it splits them.
pub(super) fn split(file: &PackedFile, request: &DataRequest) -> Result<(u8, Vec<Sampled>)> {
    // A delimiter may also be text, as the bar in `cat|dog` is. The true one splits the header too, and leaves the name of
    // an image whole. In a tie the comma comes last, since it may be a decimal mark. Empty last cells count only where
    // nothing else splits the rows, since a stray tab may end each line.
    let is_spaced = |row: &Sampled| {
        let has_extension = without_extension(&row.cells[0]) != row.cells[0];
        has_extension || row.starts_with_quote || row.cells.iter().any(|cell| is_number(cell))
    };
    let groups = iproduct!([false, true], [&b"\t;|,"[..], b" "]).filter(|_| request.delimiter.is_none());
    for (counts_empty, delimiters) in groups {
        let width = |row: &Sampled| match counts_empty {
            _ if row.is_split_in_quotes() => 1,
            true => row.written,
            false => row.cells.len(),
        };
        let mut best: Option<(_, u8, Vec<Sampled>)> = None;
        for &delimiter in delimiters {
            let rows = sample(file, delimiter, request)?;
            let usual = usual_width(&rows, width);
            // Names may contain spaces, so a space counts only where it splits off a number, a file's name or a cell in quotes.
            let splits =
                usual > 1 && (delimiter != b' ' || rows.iter().rfind(|row| !row.is_comment()).is_some_and(is_spaced));
            let is_header = |row: &&Sampled| row.cells.iter().any(|cell| is_known(cell, request));
            let fitting = rows.iter().filter(|row| !row.is_comment() && width(row) == usual);
            let images = rows.iter().filter(|row| row.names_an_image()).count();
            let score = (fitting.clone().take(1).filter(is_header).count(), images, fitting.count());
            if splits && best.as_ref().is_none_or(|(most, ..)| score > *most) {
                best = Some((score, delimiter, rows));
            }
        }
        if let Some((_, delimiter, rows)) = best {
            return Ok((delimiter, rows));
        }
    }
    let delimiter = request.delimiter.unwrap_or(b'\t');
    Ok((delimiter, sample(file, delimiter, request)?))
}

/// Whether the cells are the numbers from `first` on, as pandas names the columns that have no names.
pub(super) fn counts_up(cells: &[String], first: usize) -> bool {
    cells.iter().zip(first..).all(|(cell, number)| *cell == number.to_string())
}

/// Whether a cell is a name that columns often have, or that an option gives.
fn is_known(cell: &str, request: &DataRequest) -> bool {
    let named = request.label_column.iter().chain(&request.condition_column).map(String::as_str);
    let ignored = request.ignore_columns.iter().map(String::as_str).filter(|name| !is_number(name));
    let usual = LABEL_NAMES.iter().chain(FILE_NAMES).chain(&["condition"]).copied();
    usual.chain(named).chain(ignored).any(|name| cell.eq_ignore_ascii_case(name))
}

/// Whether `row`, the first after any titles, is a header.
fn is_header(row: &Sampled, below: &[Sampled], request: &DataRequest) -> Result<bool> {
    if row.names_an_image() {
        return Ok(false);
    }
    let cells = &row.cells;
    // A class may be named `target` too, and then comes again.
    let recurs = |column: &usize| {
        below
            .iter()
            .any(|other| other.cells.get(*column) == cells.get(*column) && (cells.len() == 1 || other.cells != *cells))
    };
    let known = cells.iter().positions(|cell| is_known(cell, request)).collect_vec();
    if !known.iter().all(recurs)
        || below.first().is_some_and(Sampled::names_an_image) && !cells.iter().any(|cell| is_number(cell))
    {
        return Ok(true);
    }
    let filled = &cells[cells.iter().take_while(|cell| cell.is_empty()).count()..];
    if cells.len() > 2 && (counts_up(filled, 0) || counts_up(filled, 1)) {
        return Err(Error::invalid(format!(
            "its first row counts up, so it may number the columns or be data; {SETTLE}"
        )));
    }
    let whole = |cells: &[String]| cells.iter().map(|cell| cell.parse::<i64>().ok()).collect::<Option<Vec<_>>>();
    let are_fractions = |row: &Sampled| row.is_numbers() && row.cells.iter().all(|cell| cell.parse::<i64>().is_err());
    if cells.len() > 2
        && whole(cells).is_some_and(|first| first.is_sorted_by(|a, b| a < b))
        && below.len() > 1
        && below.iter().all(are_fractions)
    {
        return Err(Error::invalid(format!(
            "its first row rises and has no fractions, so it may name the columns; {SETTLE}"
        )));
    }
    // A mistyped or missing value in the first row of data must not turn that row into a header.
    let is_value = |cell: &str| is_number(cell) || boolean(cell.as_bytes()).is_some();
    let next = below.first().into_iter().flat_map(|next| &next.cells);
    let numeric = cells.iter().zip(next).filter(|(cell, below)| is_value(below) && !cell.is_empty()).collect_vec();
    if let Some(&column) = known.first().filter(|_| numeric.is_empty()) {
        let word = &cells[column];
        return Err(Error::invalid(format!("'{word}' on line {} may name a column or be a value; {SETTLE}", row.line)));
    }
    Ok(numeric.iter().filter(|(cell, _)| !is_value(cell) && !is_gap(cell)).count() * 2 > numeric.len())
}

/// Whether a row that is one cell short is a header without a name for the rows' own names, as R's `write.table` has it.
fn is_short_header(row: &Sampled, data: &[Sampled], request: &DataRequest) -> bool {
    let are_numbered =
        data.len() > 1 && data.iter().zip(1..).all(|(row, number): (_, u32)| row.cells[0] == number.to_string());
    let is_data = data[0].cells.iter().any(|cell| is_number(cell)) && is_header(&data[0], &data[1..], request).is_ok();
    request.header == Some(true) && is_data
        || row.cells.iter().any(|cell| is_known(cell, request))
        || row.starts_with_quote && data[0].starts_with_quote
        || row.cells.len() > 1 && are_numbered
}

impl Top {
    pub(super) fn of(rows: &[Sampled], request: &DataRequest) -> Result<Self> {
        let width = usual_width(rows, |row| row.cells.len());
        // Some lists of images start with their length. Any other short row of numbers is ragged data.
        let is_length =
            |index: usize| index == 0 && rows[0].cells.len() == 1 && !rows[1..].iter().take(1).all(Sampled::is_numbers);
        let is_title = |(index, row): &(usize, &Sampled)| {
            let is_short = row.cells.len() < width && !row.names_an_image();
            row.cells[0].starts_with("sep=")
                || (is_short || row.is_comment()) && (!row.is_numbers() || is_length(*index))
        };
        let (titles, rest) = rows.split_at(rows.iter().enumerate().take_while(is_title).count());
        let empty = || Error::invalid("it has no rows");
        let (top, below) = rest.split_first().ok_or_else(empty)?;
        let above = titles.last().filter(|row| width > 1 && !row.cells[0].starts_with("sep=") && !row.is_numbers());
        let commented =
            above.filter(|row| row.is_comment() && row.cells.len() == width + usize::from(row.cells[0] == "#"));
        let short = above.filter(|row| !row.is_comment() && row.cells.len() + 1 == width);
        let short = short.filter(|row| request.header != Some(false) && is_short_header(row, rest, request));

        let top_is_header = match request.header {
            // The header that is meant may be above.
            _ if short.is_some() => is_header(top, below, request).unwrap_or(false),
            None => is_header(top, below, request)?,
            Some(given) => given && commented.is_none(),
        };
        let header = match (commented, short) {
            _ if top_is_header => Some(top.clone()),
            // NumPy writes its header as a comment.
            (Some(row), _) => {
                let names =
                    row.cells.iter().filter(|name| *name != "#").map(|name| name.trim_start_matches(['#', ' ']));
                Some(Sampled { cells: names.map(str::to_owned).collect(), ..row.clone() })
            }
            (_, Some(row)) => Some(Sampled { cells: [&[String::new()], &row.cells[..]].concat(), ..row.clone() }),
            _ => None,
        };
        let skip = titles.len() + usize::from(top_is_header);
        let titles =
            titles.iter().map(|row| row.line).filter(|&line| header.as_ref().is_none_or(|header| header.line != line));
        Ok(Self {
            titles: titles.collect(),
            width: header.as_ref().map_or(width, |header| header.cells.len()),
            first: rows.get(skip).ok_or_else(empty)?.cells.clone(),
            header,
            skip,
        })
    }
}
