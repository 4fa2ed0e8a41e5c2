//! Numbers as tables spell them, and the dtypes that hold them.

use half::f16;

use super::records::Row;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::data::Dtype;

#[derive(Clone, Copy)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub(super) fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// Integers up to this size are exact as `f64`.
const EXACT: i128 = 1 << 53;

const COMMA_IN_DOUBT: &str =
    "has a comma that may mark decimals or thousands; save numbers with a decimal point and no grouping";

/// Whether a cell is one of the usual marks of a missing value.
pub(super) fn is_gap(cell: &str) -> bool {
    let marks = ["nan", "na", "<na>", "n/a", "null", "none", "?", "-"];
    cell.starts_with('#') || marks.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// Whether a cell is a missing value to pandas and R.
pub(super) fn is_missing(cell: &[u8]) -> bool {
    ["", "na", "<na>", "n/a", "#n/a", "null", "none"].iter().any(|mark| cell.eq_ignore_ascii_case(mark.as_bytes()))
}

/// The note on `count` such cells among numbers.
pub(super) fn missing_note(count: u64, first_line: u64) -> String {
    format!("cells that are empty or NA, read as NaN: {} (the first on line {first_line})", text::count(count))
}

pub(super) fn boolean(cell: &[u8]) -> Option<bool> {
    [false, true].into_iter().find(|&value| cell.eq_ignore_ascii_case(if value { b"true" } else { b"false" }))
}

/// Whether `mark` could separate thousands in the cell, as in `1,250`.
fn may_group(cell: &[u8], mark: u8) -> bool {
    let digits = &cell[cell.iter().take_while(|byte| !byte.is_ascii_digit() && **byte != mark).count()..];
    matches!(digits, [whole @ .., found, a, b, c] if *found == mark
        && (1..=3).contains(&whole.len()) && whole[0] != b'0' && whole.iter().chain([a, b, c]).all(u8::is_ascii_digit))
}

/// What the commas and points in a table's numbers mean, which follows from all of them together.
#[derive(Default)]
pub(super) struct Marks {
    /// Whether some point can only mark decimals, as in `0.5`.
    has_decimal_point: bool,
    has_whole_number: bool,
    /// The refusals of the first cells like `1,250`, `0,5` and `1.250`.
    grouping_comma: Option<Error>,
    decimal_comma: Option<Error>,
    grouping_point: Option<Error>,
}

impl Marks {
    /// Takes in those of a row's `columns` that look like numbers.
    pub(super) fn see(&mut self, row: &Row, columns: &[usize]) {
        for (column, cell) in columns.iter().map(|&column| (column, row.cells[column])) {
            if digits(cell).is_some() {
                self.has_whole_number = true;
            } else if !cell.iter().all(|byte| b"0123456789+-.,eE".contains(byte) || !byte.is_ascii()) {
                // Text has no marks.
            } else if may_group(cell, b',') {
                self.grouping_comma.get_or_insert_with(|| row.bad_cell(column, COMMA_IN_DOUBT));
            } else if may_group(cell, b'.') {
                let problem = "has a point that may mark decimals or thousands; save numbers with no grouping";
                self.grouping_point.get_or_insert_with(|| row.bad_cell(column, problem));
            } else if cell.contains(&b',') && parse(cell, true).is_ok() {
                let problem = "may be a number with a decimal comma, or a list; save numbers with a decimal point";
                self.decimal_comma.get_or_insert_with(|| row.bad_cell(column, problem));
            } else {
                self.has_decimal_point |= cell.contains(&b'.');
            }
        }
    }

    /// Refuses a number that is in doubt. Tables that commas do not separate may be from where points group thousands.
    /// `has_floats` says that the user expects decimals.
    pub(super) fn settle(self, delimiter: u8, has_floats: bool) -> Result<()> {
        let points_may_group = delimiter == b';' || delimiter != b',' && self.has_whole_number;
        let refusal = match self.decimal_comma {
            Some(refusal) if delimiter == b',' => Some(refusal),
            Some(_) => self.grouping_point,
            None => {
                let point = self.grouping_point.filter(|_| points_may_group && !self.has_decimal_point && !has_floats);
                self.grouping_comma.or(point)
            }
        };
        refusal.map_or(Ok(()), Err)
    }
}

/// A cell of nothing but a few digits. Tables have millions of them, so this is small enough to be inlined.
#[inline]
pub(super) fn digits(cell: &[u8]) -> Option<Number> {
    let append = |value: u64, byte: &u8| byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0'));
    let short = Some(cell).filter(|cell| (1..=18).contains(&cell.len()))?;
    short.iter().try_fold(0, append).map(|value| Number::Integer(value.into()))
}

/// A cell's value. `7.0` is the integer 7, since spreadsheets and NumPy write it so.
pub(super) fn parse(cell: &[u8], decimal_commas: bool) -> Result<Number, &'static str> {
    let text = str::from_utf8(cell).map_err(|_| "is not a number")?;
    match text.parse::<f64>() {
        Ok(value) if value.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) => {
            Err("is too large for any dtype")
        }
        Ok(value) if value.fract() == 0.0 && value.abs() < EXACT as f64 => Ok(Number::Integer(value as i128)),
        Ok(value) => Ok(text.parse().map_or(Number::Float(value), Number::Integer)),
        Err(_) if text.contains('−') => parse(text.replace('−', "-").as_bytes(), decimal_commas),
        Err(_) if text.contains(',') && text.bytes().all(|byte| b"0123456789+-.,eE".contains(&byte)) => {
            let decimal = decimal_commas.then(|| parse(text.replace(',', ".").as_bytes(), false).ok());
            decimal.flatten().ok_or(COMMA_IN_DOUBT)
        }
        Err(_) if is_gap(text) => Err("is not a number; write nan for a missing value"),
        Err(_) if text.split_whitespace().filter(|word| word.parse::<f64>().is_ok()).count() > 1 => {
            Err("is not one number; if spaces separate the cells, pass --delimiter space")
        }
        Err(_) => Err("is not a number; --ignore-columns or --label-column takes its column out of the pixels"),
    }
}

/// As [`parse`], for a cell that has no others to settle what its comma means.
pub(super) fn number(cell: &[u8], decimal_commas: bool) -> Result<Number, &'static str> {
    if may_group(cell, b',') { Err(COMMA_IN_DOUBT) } else { parse(cell, decimal_commas) }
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
pub(super) fn element(number: Number, dtype: Dtype) -> Option<[u8; 8]> {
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
