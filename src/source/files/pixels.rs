//! A CSV or TSV in which each line is one row of numbers, perhaps with columns of labels and conditions.

use itertools::Itertools;

use super::columns::{Columns, is_summary};
use super::keys::is_id;
use super::number::{self, Marks, Number, element, integer_type};
use super::records::{Records, Row};
use super::sheet::Sheet;
use super::{DataRequest, Part, lines};
use crate::base::error::{Error, Result};
use crate::data::{Dtype, Field, Reach, RowSource, Rows};
use crate::formats::foreign::ForeignArray;

/// In how many columns the last row is compared with the sum of the others.
const SUMMED_COLUMNS: usize = 8;

struct Pixels {
    sheet: Sheet,
    columns: Vec<usize>,
    dtype: Dtype,
    /// The open file, and the number of the row that it will give next.
    cursor: Option<(Records, u64)>,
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
        truth.or(missing).ok_or_else(|| row.bad_cell(column, problem))
    })
}

/// The values that a dtype has to hold.
#[derive(Clone, Copy, Default)]
struct Span {
    least: i128,
    most: i128,
    has_floats: bool,
}

/// What one pass over the table finds.
#[derive(Default)]
struct Survey {
    rows: u64,
    span: Span,
    span_before_last: Span,
    /// The last value of the first column of pixels, for as long as that counts up.
    counter: Option<i128>,
    last_line: u64,
    /// The last row's first cell, and for some columns its value and the sum of those above it.
    last_start: Vec<u8>,
    last_and_sum: [(f64, f64); SUMMED_COLUMNS],
    /// How many cells are missing values, and the line of the first.
    missing: Option<(u64, u64)>,
}

pub(super) fn summary_in_doubt(line: u64, name: &str) -> Error {
    Error::invalid(format!(
        "its last row, '{name}' on line {line}, may be a total or a mean of the others; remove it, or pass \
         --keep-labels '*' if it is a row like them"
    ))
}

impl Survey {
    fn see(&mut self, row: &Row, columns: &[usize], decimal_commas: bool) -> Result<()> {
        self.span_before_last = self.span;
        let span = &mut self.span;
        for &column in columns {
            match value(row, column, decimal_commas)? {
                Number::Integer(value) => (span.least, span.most) = (value.min(span.least), value.max(span.most)),
                Number::Float(value) => {
                    span.has_floats = true;
                    if value.is_nan() && number::is_missing(row.cells[column]) {
                        self.missing.get_or_insert((0, row.line)).0 += 1;
                    }
                }
            }
        }
        let summed = columns.iter().step_by(columns.len().div_ceil(SUMMED_COLUMNS));
        for ((last, sum), &column) in self.last_and_sum.iter_mut().zip(summed) {
            *sum += if last.is_nan() { 0.0 } else { *last };
            *last = value(row, column, decimal_commas)?.to_f64();
        }
        self.counter = match value(row, columns[0], decimal_commas)? {
            Number::Integer(value) if self.rows == 0 || self.counter == value.checked_sub(1) => Some(value),
            _ => None,
        };
        row.cells[0].clone_into(&mut self.last_start);
        (self.rows, self.last_line) = (self.rows + 1, row.line);
        Ok(())
    }

    /// Whether the last row is called a total and is one. It is refused if only one of the two holds.
    fn ends_in_total(&self, labels: &[String]) -> Result<bool> {
        let is_total = |label: &&String| label.to_lowercase().trim_end_matches(':').ends_with("total");
        if let Ok(total) = labels[..labels.len().saturating_sub(1)].iter().filter(is_total).exactly_one()
            && labels.last() != Some(total)
        {
            return Err(Error::invalid(format!(
                "the row labelled '{total}' may be a total of others; remove it, or pass --keep-labels '*' if it is a row like them"
            )));
        }
        let start = String::from_utf8_lossy(&self.last_start);
        let is_new = |(last, others): &(&String, &[String])| !others.contains(last);
        let new_label = labels.split_last().filter(is_new).map(|(last, _)| last.as_str());
        let names = new_label.into_iter().chain(labels.last().is_none_or(|last| *last != start).then_some(&*start));
        let words = names.filter(|name| number::parse(name.as_bytes(), true).is_err()).collect_vec();
        let sums = self.last_and_sum.iter().filter(|(last, sum)| *last != 0.0 || *sum != 0.0).collect_vec();
        let is_sum = !sums.is_empty() && sums.iter().all(|(last, sum)| (last - sum).abs() <= sum.abs() * 1e-6);
        match (words.iter().find(|word| is_summary(word)), words.first()) {
            _ if self.rows == 1 => Ok(false),
            (Some(_), _) if is_sum => Ok(true),
            (Some(word), _) => Err(summary_in_doubt(self.last_line, word)),
            (None, Some(word)) if is_sum && self.rows > 2 && sums.len() > 1 => {
                Err(summary_in_doubt(self.last_line, word))
            }
            _ => Ok(false),
        }
    }
}

/// The columns of ids, and those of pixels. A `--shape` that needs them all makes them all pixels.
fn ids_and_pixels(sheet: &Sheet, side: &Columns, request: &DataRequest) -> Result<(Vec<usize>, Vec<usize>)> {
    let all = sheet.columns().filter(|&column| !side.has(column)).collect_vec();
    let needs_all = all.len() == 1
        || request.shape.as_ref().is_some_and(|shape| {
            shape.iter().try_fold(1_u64, |size, &side| size.checked_mul(side)) == Some(all.len() as u64)
        });
    let (ids, pixels): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|&column| !needs_all && sheet.header().get(column).is_some_and(|name| is_id(name)));
    let is_image =
        |count: usize| count >= 16 && (count.isqrt().pow(2) == count || (count / 3).isqrt().pow(2) * 3 == count);
    let undecided =
        !side.has_labels() && request.label_column.is_none() && request.labels.is_empty() && request.shape.is_none();
    let stem = |column: &usize| sheet.header().get(*column).map(|name| name.replace(|c: char| c.is_ascii_digit(), ""));
    let usual = pixels.get(pixels.len() / 2).and_then(stem);
    let odd = pixels.iter().filter(|column| stem(column) != usual).collect_vec();
    match pixels.len() {
        count
            if (odd.len() > 1 || !undecided)
                && request.shape.is_none()
                && is_image(count - odd.len())
                && !is_image(count) =>
        {
            Err(Error::invalid(format!(
                "column {} is not named like the {} pixels; leave it out with --ignore-columns, or keep it with --shape {count}",
                sheet.name(*odd[0]),
                count - odd.len()
            )))
        }
        0 => Err(Error::invalid("no column is left for the pixels; a file of labels goes with --labels")),
        count if undecided && is_image(count - 1) && !is_image(count) => Err(Error::invalid(format!(
            "its {count} columns look like {} pixels and a label; pass --label-column first, last or none",
            count - 1
        ))),
        _ => Ok((ids, pixels)),
    }
}

pub(super) fn open(sheet: Sheet, request: &DataRequest) -> Result<Part> {
    let mut side = Columns::find(&sheet, request)?;
    let (ids, columns) = ids_and_pixels(&sheet, &side, request)?;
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
    marks.settle(sheet.delimiter, request.dtype.is_some_and(Dtype::is_float))?;
    if !side.has_labels() {
        records.refuse_empty_rows(sheet.header_line()..survey.last_line)?;
    }
    if survey.counter.is_some() && survey.rows > 4 && columns.len() > 1 && request.shape.is_none() {
        return Err(Error::invalid(format!(
            "column {} counts the rows, so it may hold ids; leave it out with --ignore-columns {}, or keep it with --shape {}",
            sheet.name(columns[0]),
            columns[0] + 1,
            columns.len()
        )));
    }
    let mut notes = side.notes(&sheet, &records, &[("pixels", &columns), ("ids", &ids)]);
    notes.extend(survey.missing.map(|(count, line)| number::missing_note(count, line)));
    if !request.takes_labels_as_written() && survey.ends_in_total(side.labels())? {
        notes.push(format!("line {} is the total of the other rows, and is left out", survey.last_line));
        (survey.rows, survey.span) = (survey.rows - 1, survey.span_before_last);
        side.pop();
    }

    let Span { least, most, has_floats } = survey.span;
    let dtype = request.dtype.or(integer_type(least, most).filter(|_| !has_floats)).unwrap_or(Dtype::F64);
    let rows = survey.rows as usize;
    let keys = sheet.keys(|column| !side.has(column) && columns.binary_search(&column).is_err(), rows);
    let pixel_names = columns.iter().filter_map(|&column| sheet.header().get(column).cloned()).collect();
    let id_field = |&column: &usize| {
        let name = Field::safe_name(&sheet.header()[column]);
        lines::of_column(&sheet, column, Some(rows), request).map(|part| (name.clone(), part.named(&name)))
    };
    let mut fields: Vec<_> = ids.iter().map(id_field).try_collect()?;
    let (labels, conditions) = side.finish(request)?;
    let shape = [survey.rows, columns.len() as u64];
    let array = ForeignArray::new("a table of numbers", dtype, &shape, Pixels { sheet, columns, dtype, cursor: None })?;
    fields.insert(0, (String::new(), Part { labels, conditions, pixel_names, notes, ..array.into() }));
    Ok(Part { keys, ..Part::side_by_side(fields)? })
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
                    .ok_or_else(|| row.bad_cell(column, &format!("does not fit {} exactly", self.dtype)))?;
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
