//! A CSV or TSV in which each line is one row of numbers, perhaps with columns of labels and conditions.

use itertools::Itertools;

use super::columns::{Columns, is_id};
use super::number::{self, COMMA_IN_DOUBT, Number, element, integer_type, may_group};
use super::records::{Records, Row};
use super::sheet::Sheet;
use super::{DataRequest, Part};
use crate::base::error::{Error, Result};
use crate::data::{Dtype, Reach, RowSource, Rows};
use crate::formats::foreign::ForeignArray;

/// What spreadsheets call a last row that sums up the others.
const SUMMARIES: &[&str] = &["total", "totals", "grand total", "sum", "mean", "average", "all"];

struct Pixels {
    sheet: Sheet,
    columns: Vec<usize>,
    dtype: Dtype,
    /// The open file, and the number of the row that it will give next.
    cursor: Option<(Records, u64)>,
}

fn bad_cell(row: &Row, column: usize, problem: &str) -> Error {
    let cell: String = String::from_utf8_lossy(row.cells[column]).chars().take(40).collect();
    Error::invalid(format!("line {}, column {}: '{cell}' {problem}", row.line, column + 1))
}

#[inline]
fn value(row: &Row, column: usize, decimal_commas: bool) -> Result<Number> {
    number::digits(row.cells[column]).map_or_else(|| other_value(row, column, decimal_commas), Ok)
}

#[inline(never)]
fn other_value(row: &Row, column: usize, decimal_commas: bool) -> Result<Number> {
    number::parse(row.cells[column], decimal_commas).or_else(|problem| {
        let truth = number::boolean(row.cells[column]).map(|truth| Number::Integer(truth.into()));
        let missing = number::is_missing(row.cells[column]).then_some(Number::Float(f64::NAN));
        truth.or(missing).ok_or_else(|| bad_cell(row, column, problem))
    })
}

/// What a table's commas and points mean follows from all of its cells.
#[derive(Default)]
struct Marks {
    /// Whether some comma can only mark decimals, as in `0,5`.
    has_decimal_comma: bool,
    /// The refusals of the first cells like `1,250` and `1.250`.
    comma: Option<Error>,
    point: Option<Error>,
}

impl Marks {
    fn see(&mut self, row: &Row, columns: &[usize]) {
        let point =
            "has a point that may mark thousands, since other cells have decimal commas; save numbers with no grouping";
        for (column, cell) in columns.iter().map(|&column| (column, row.cells[column])) {
            if may_group(cell, b',') {
                self.comma.get_or_insert_with(|| bad_cell(row, column, COMMA_IN_DOUBT));
            } else if may_group(cell, b'.') {
                self.point.get_or_insert_with(|| bad_cell(row, column, point));
            } else {
                self.has_decimal_comma |= cell.contains(&b',');
            }
        }
    }

    fn settle(self) -> Result<()> {
        if self.has_decimal_comma { self.point } else { self.comma }.map_or(Ok(()), Err)
    }
}

/// What one pass over the table finds.
#[derive(Default)]
struct Survey {
    rows: u64,
    least: i128,
    most: i128,
    has_floats: bool,
    /// The last value of the first column of pixels, for as long as that counts up.
    counter: Option<i128>,
    last_line: u64,
    /// How many cells are missing values, and the line of the first.
    missing: Option<(u64, u64)>,
}

impl Survey {
    fn see(&mut self, row: &Row, columns: &[usize], decimal_commas: bool) -> Result<()> {
        for &column in columns {
            match value(row, column, decimal_commas)? {
                Number::Integer(value) => (self.least, self.most) = (value.min(self.least), value.max(self.most)),
                Number::Float(value) => {
                    self.has_floats = true;
                    if value.is_nan() && number::is_missing(row.cells[column]) {
                        self.missing.get_or_insert((0, row.line)).0 += 1;
                    }
                }
            }
        }
        self.counter = match columns.first().map(|&first| value(row, first, decimal_commas)) {
            Some(Ok(Number::Integer(value))) if self.rows == 0 || self.counter == value.checked_sub(1) => Some(value),
            _ => None,
        };
        (self.rows, self.last_line) = (self.rows + 1, row.line);
        Ok(())
    }

    /// Warnings of columns and rows that are read, and may not be data.
    fn doubts(&self, sheet: &Sheet, columns: &[usize], labels: &[String]) -> Vec<String> {
        let counts = |column: usize| column == columns[0] && self.counter.is_some() && self.rows > 4;
        let is_named_id = |column: usize| sheet.header().get(column).is_some_and(|name| is_id(name));
        let ids = columns.iter().filter(|&&column| columns.len() > 1 && (counts(column) || is_named_id(column)));
        let ids = ids.take(3).map(|&column| {
            format!(
                "warning: column {} looks like ids, and is read as a pixel; --ignore-columns leaves it out",
                sheet.name(column)
            )
        });
        let summary = labels
            .split_last()
            .filter(|(last, others)| SUMMARIES.contains(&&*last.to_lowercase()) && !others.contains(last));
        let summary = summary.map(|(last, _)| {
            format!(
                "warning: the last row, on line {}, is read as the class '{last}'; remove it if it sums up the others",
                self.last_line
            )
        });
        let missing = self.missing.map(|(count, line)| number::missing_note(count, line));
        ids.chain(summary).chain(missing).collect()
    }
}

pub(super) fn open(sheet: Sheet, request: &DataRequest) -> Result<Part> {
    let mut side = Columns::find(&sheet, request)?;
    let columns = sheet.columns().filter(|&column| !side.has(column)).collect_vec();
    let is_image =
        |count: usize| count >= 16 && (count.isqrt().pow(2) == count || (count / 3).isqrt().pow(2) * 3 == count);
    let undecided =
        !side.has_labels() && request.label_column.is_none() && request.labels.is_empty() && request.shape.is_none();
    if undecided && is_image(columns.len().saturating_sub(1)) && !is_image(columns.len()) {
        let count = columns.len();
        return Err(Error::invalid(format!(
            "its {count} columns look like {} pixels and a label; pass --label-column first, last or none",
            count - 1
        )));
    }
    if columns.is_empty() {
        return Err(Error::invalid("no column is left for the pixels; a file of labels goes with --labels"));
    }

    let (mut records, mut survey, mut marks) = (sheet.records()?, Survey::default(), Marks::default());
    while let Some(row) = records.next(sheet.width, false)? {
        let unnamed = survey.rows == 0 && sheet.header().is_empty() && request.header.is_none();
        survey.see(&row, &columns, sheet.allows_decimal_commas()).map_err(|error| {
            if unnamed {
                Error::invalid(format!("{error}. If that line is a header, pass --header true"))
            } else {
                error
            }
        })?;
        if sheet.allows_decimal_commas() {
            marks.see(&row, &columns);
        }
        side.take(&row)?;
        crate::sys::interrupt::check()?;
    }
    marks.settle()?;
    let dtype = request.dtype.or(integer_type(survey.least, survey.most).filter(|_| !survey.has_floats));
    let dtype = dtype.unwrap_or(Dtype::F64);
    let mut notes = side.notes(&sheet, &records, ("pixels", &columns));
    notes.extend(survey.doubts(&sheet, &columns, side.labels()));
    let (labels, conditions) = side.finish();
    let shape = [survey.rows, columns.len() as u64];
    let array = ForeignArray::new("a table of numbers", dtype, &shape, Pixels { sheet, columns, dtype, cursor: None })?;
    Ok(Part { labels, conditions, notes, ..array.into() })
}

impl RowSource for Pixels {
    fn reach(&self) -> Reach {
        Reach::Start
    }

    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let (mut records, mut next) = match self.cursor.take() {
            Some((records, next)) if rows.first().is_none_or(|&first| next <= first) => (records, next),
            _ => (self.sheet.records()?, 0),
        };
        let size = self.dtype.size();
        for &wanted in rows {
            (next..wanted).try_for_each(|_| records.next(self.sheet.width, false).map(drop))?;
            next = wanted + 1;
            let row = records
                .next(self.sheet.width, false)?
                .ok_or_else(|| Error::invalid("it changed while it was being read"))?;
            for (&column, out) in self.columns.iter().zip(out.grow(0, size * self.columns.len()).chunks_mut(size)) {
                let element = element(value(&row, column, self.sheet.allows_decimal_commas())?, self.dtype)
                    .ok_or_else(|| bad_cell(&row, column, &format!("does not fit {} exactly", self.dtype)))?;
                out.copy_from_slice(&element[..size]);
            }
        }
        self.cursor = Some((records, next));
        Ok(())
    }

    fn release(&mut self) {
        self.cursor = None;
    }
}
