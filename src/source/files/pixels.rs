//! A CSV or TSV in which each line is one row of numbers, perhaps with columns of labels and conditions.

use half::f16;

use super::columns::Columns;
use super::sheet::{Records, Row, Sheet};
use super::{DataRequest, Part};
use crate::base::error::{Error, Result};
use crate::data::{Dtype, Reach, RowSource, Rows};
use crate::formats::foreign::ForeignArray;

#[derive(Clone, Copy)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
}

/// Integers up to this size are exact as `f64`.
const EXACT: i128 = 1 << 53;

/// A cell's value. `7.0` is the integer 7, since spreadsheets and NumPy write it so.
pub(super) fn number(cell: &[u8], decimal_commas: bool) -> Result<Number, &'static str> {
    if (1..=18).contains(&cell.len()) && cell.iter().all(u8::is_ascii_digit) {
        return Ok(Number::Integer(
            cell.iter().fold(0_u64, |value, digit| value * 10 + u64::from(digit - b'0')).into(),
        ));
    }
    let mut text = str::from_utf8(cell).map_err(|_| "is not a number")?.replace('−', "-");
    if let Some((whole, fraction)) = text.split_once(',') {
        let digits = whole.trim_start_matches(['-', '+']);
        if !decimal_commas || (fraction.len() == 3 && (1..=3).contains(&digits.len()) && !digits.starts_with('0')) {
            return Err(
                "has a comma that may mark decimals or thousands; save numbers with a decimal point and no grouping",
            );
        }
        text = format!("{whole}.{fraction}");
    }
    if let Ok(integer) = text.parse() {
        return Ok(Number::Integer(integer));
    }
    match text.parse::<f64>() {
        Ok(value) if value.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) => {
            Err("is too large for any dtype")
        }
        Ok(value) if value.fract() == 0.0 && value.abs() < EXACT as f64 => Ok(Number::Integer(value as i128)),
        Ok(value) => Ok(Number::Float(value)),
        Err(_) if text.is_empty() => Err("is empty; write nan for a missing value"),
        Err(_) => Err("is not a number"),
    }
}

/// The smallest integer dtype that holds both `least` and `most`.
pub(super) fn integer_type(least: i128, most: i128) -> Option<Dtype> {
    let holds = |dtype: &Dtype| {
        !dtype.is_float() && dtype.integer_range().contains(&least) && dtype.integer_range().contains(&most)
    };
    Dtype::ALL.iter().copied().find(holds)
}

/// The number's little-endian bytes as `dtype`, or `None` if the conversion would change its value. A decimal such as
/// `0.1` counts as unchanged in `f32` or `f16` if the narrowed float prints as the same number.
#[expect(clippy::float_cmp, reason = "any difference is a changed value")]
fn element(number: Number, dtype: Dtype) -> Option<[u8; 8]> {
    let value = match number {
        Number::Integer(value) if !dtype.is_float() => {
            return dtype.integer_range().contains(&value).then_some((value as u64).to_le_bytes());
        }
        Number::Integer(value) => Some(value as f64).filter(|&float| float as i128 == value)?,
        Number::Float(value) => value,
    };
    let same = |narrow: f64, printed: &dyn Fn() -> String| {
        narrow == value || value.is_nan() || (matches!(number, Number::Float(_)) && printed().parse() == Ok(value))
    };
    let (single, half) = (value as f32, f16::from_f64(value));
    let bits = match dtype {
        Dtype::F64 => Some(value.to_bits()),
        Dtype::F32 => same(single.into(), &|| single.to_string()).then(|| single.to_bits().into()),
        Dtype::F16 => same(half.into(), &|| half.to_string()).then(|| half.to_bits().into()),
        _ => None,
    };
    bits.map(u64::to_le_bytes)
}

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

pub(super) fn open(sheet: Sheet, request: &DataRequest) -> Result<Part> {
    let mut side = Columns::find(&sheet, request)?;
    let columns: Vec<usize> =
        (usize::from(sheet.has_index())..sheet.width).filter(|&column| !side.has(column)).collect();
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

    let (mut records, mut rows) = (sheet.records()?, 0);
    let (mut least, mut most, mut floats) = (0, 0, false);
    while let Some(row) = records.next(sheet.width, false)? {
        for &column in &columns {
            match number(row.cells[column], sheet.allows_decimal_commas())
                .map_err(|problem| bad_cell(&row, column, problem))?
            {
                Number::Integer(value) => (least, most) = (value.min(least), value.max(most)),
                Number::Float(_) => floats = true,
            }
        }
        side.take(&row)?;
        rows += 1;
        crate::sys::interrupt::check()?;
    }
    let dtype = request.dtype.or(integer_type(least, most).filter(|_| !floats)).unwrap_or(Dtype::F64);
    let kind =
        if sheet.header.is_some() { "a table of numbers with a header" } else { "a table of numbers without a header" };
    let notes = sheet.has_index().then(|| "its first column has no name, so it is left out as row numbers".to_owned());
    let (labels, conditions) = side.finish();
    let part = Part::from(ForeignArray::new(
        kind,
        dtype,
        &[rows, columns.len() as u64],
        Pixels { sheet, columns, dtype, cursor: None },
    )?);
    Ok(Part { labels, conditions, notes: notes.into_iter().collect(), ..part })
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
                let number = number(row.cells[column], self.sheet.allows_decimal_commas())
                    .map_err(|problem| bad_cell(&row, column, problem))?;
                let element = element(number, self.dtype)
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
