//! Labels, which are small enough to hold in memory.

use std::path::Path;

use icu_normalizer::ComposingNormalizerBorrowed;
use itertools::Itertools;

use super::columns::{Columns, is_id};
use super::content::{Content, content_of};
use super::number::{Number, integer_type, is_gap, is_missing, number};
use super::sheet::Sheet;
use super::{DataRequest, Part, arrays, split_member};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::{Dtype, Field, Rows};
use crate::formats::foreign::LARGEST_ROW;

pub(super) enum Labels {
    /// Class names, or numbers as they were written.
    Text(Vec<String>),
    Array(Field, Vec<u8>),
}

/// What a `--labels` file gives.
pub(super) struct LabelFile {
    pub labels: Labels,
    pub conditions: Option<Vec<String>>,
    pub notes: Vec<String>,
}

/// Labels as a field's bytes.
pub(super) struct Encoded {
    pub field: Field,
    pub bytes: Vec<u8>,
    /// The class name of each label value. Empty unless the labels were given as names.
    pub classes: Vec<String>,
}

/// A label as it is compared: `7.0` and `07` are `7`.
pub(super) fn canonical(label: &str) -> String {
    match number(label.as_bytes(), true) {
        Ok(Number::Integer(value)) => value.to_string(),
        _ => label.to_owned(),
    }
}

fn is_number(label: &str) -> bool {
    number(label.as_bytes(), true).is_ok()
}

/// Warnings about class names that may be typing mistakes: marks of a missing value, names mixed with numbers, and
/// names that differ only in case, in trailing dots or in how Unicode spells them.
pub(super) fn doubts(classes: &[String]) -> Vec<String> {
    let (numbers, names): (Vec<_>, Vec<_>) = classes.iter().partition(|class| is_number(class));
    let mixed = names.first().zip(numbers.first()).map(|(name, number)| {
        format!(
            "warning: labels such as '{name}' are not numbers, so '{number}' and the rest are numbered anew, as names"
        )
    });
    let unified = |class: &str| ComposingNormalizerBorrowed::new_nfkc().normalize(class).into_owned();
    let loose = |class: &str| unified(class).to_lowercase().trim_end_matches('.').to_owned();
    let alike =
        classes.iter().into_group_map_by(|class| loose(class)).into_values().filter(|alike| alike.len() > 1).min();
    let alike = alike.map(|alike| {
        let (one, other) = (alike[0], alike[1]);
        let why = if unified(one) == unified(other) { ", since Unicode spells them differently" } else { "" };
        format!("warning: '{one}' and '{other}' are taken as different classes{why}")
    });
    let missing = classes.iter().find(|class| is_missing(class.as_bytes()));
    let missing = missing.map(|mark| format!("warning: '{mark}' is taken as a class, and not as a missing label"));
    [missing, mixed, alike].into_iter().flatten().collect()
}

/// Whether `--keep-labels` lets this label through.
pub(super) fn is_wanted(label: &str, request: &DataRequest) -> bool {
    request.keep_labels.is_empty() || request.keep_labels.iter().any(|wanted| canonical(wanted) == canonical(label))
}

impl LabelFile {
    /// `rows` is the number of rows that it should label, if that is known.
    pub(super) fn open(given: &Path, rows: Option<u64>, request: &DataRequest) -> Result<Self> {
        let (path, member) = split_member(given);
        let request = &DataRequest { ignore_columns: Vec::new(), skip_bad: false, ..request.clone() };
        let read = || match arrays::open(&path, member.as_deref(), false, request)? {
            Some(part) if part.fields.len() > 1 => {
                Err(Error::invalid("it holds several arrays; name the labels as FILE:NAME"))
            }
            Some(part) => Self::of_array(part, rows),
            None if content_of(&path, request.encoding)? == Content::Text => {
                Self::of_sheet(&Sheet::open(&path, request)?, request)
            }
            None => Err(Error::invalid(format!("labels must be {}, or text with one per line", arrays::KINDS))),
        };
        let mut file = read().in_input(&path)?;
        for note in &mut file.notes {
            *note = format!("{}: {note}", given.display());
        }
        Ok(file)
    }

    fn of_array(mut part: Part, rows: Option<u64>) -> Result<Self> {
        let mut labels = Labels::read(&mut part)?;
        if let Labels::Array(field, _) = &mut labels
            && let Some(dtype) = field.dtype().filter(|_| part.rows == 1 && field.shape().len() == 1)
            && rows.is_none_or(|rows| rows == field.elements())
        {
            part.notes.push(format!("its one row is taken as {}", text::counted(field.elements(), "label")));
            *field = Field::array(Field::LABEL, dtype, &[]);
        }
        Ok(Self { labels, conditions: None, notes: part.notes })
    }

    fn of_sheet(sheet: &Sheet, request: &DataRequest) -> Result<Self> {
        let (mut columns, mut records) = (Columns::with_labels(sheet, request, None)?, sheet.records()?);
        let named = sheet.header().iter().position(|name| is_id(name));
        let ids = named.or((sheet.index_columns() > 0).then_some(0)).filter(|&column| !columns.has(column));
        let (mut last, mut disorder) = (i128::MIN, None);
        while let Some(row) = records.next(sheet.width, true)? {
            columns.take(&row)?;
            if let Some(Ok(Number::Integer(id))) =
                ids.and_then(|column| row.cells.get(column)).map(|id| number(id, false))
            {
                disorder = disorder.or((id <= last).then_some(row.line));
                last = id;
            }
        }
        let mut notes = columns.notes(sheet, &records, ("", &[]));
        notes.extend(ids.map(|column| sheet.name(column)).map(|ids| match disorder {
            Some(line) => format!(
                "warning: column {ids} is out of order on line {line}, and labels are matched to rows by position"
            ),
            None => format!("labels are matched to rows by position, and not by column {ids}"),
        }));
        let (labels, conditions) = columns.finish();
        Ok(Self { labels: labels.ok_or_else(|| Error::invalid("it has no column of labels"))?, conditions, notes })
    }
}

impl Labels {
    /// Whether a field is the labels: one number or one name for each row, under their name.
    pub(super) fn can_be(field: &Field) -> bool {
        field.name() == Field::LABEL && (field.is_text() || field.dtype().is_some() && field.elements() == 1)
    }

    pub(super) fn read(part: &mut Part) -> Result<Self> {
        let array = &part.fields[0];
        if array.is_text() {
            let mut rows = Rows::new(&part.fields);
            part.source.read(&(0..part.rows).collect_vec(), &mut rows)?;
            let (batch, name) = (rows.batch(), |name| String::from_utf8_lossy(name).trim().to_owned());
            let names = (0..batch.rows()).map(|row| name(batch.columns()[0].row(row))).collect_vec();
            let gap = names.iter().position(String::is_empty);
            return gap.map_or(Ok(Self::Text(names)), |row| Err(Error::invalid(format!("row {row} has no label"))));
        }
        if array.row_size().is_none_or(|size| size as u64 * part.rows > LARGEST_ROW) {
            return Err(Error::invalid("labels must be numbers or names, and at most 1 GiB in all"));
        }
        let shape = if array.elements() == 1 { &[] } else { array.shape() };
        let field = Field::array(Field::LABEL, array.dtype().unwrap_or(Dtype::U8), shape);
        let mut rows = Rows::new(&part.fields);
        crate::data::steps(0..part.rows, 1 << 16)
            .try_for_each(|step| part.source.read(&step.collect_vec(), &mut rows))?;
        Ok(Self::Array(field, rows.take(0)))
    }

    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Text(names) => names.len() as u64,
            Self::Array(field, bytes) => (bytes.len() / field.row_size().unwrap_or(1)) as u64,
        }
    }

    pub(super) fn append(self, more: Self) -> Result<Self> {
        match (self, more) {
            (Self::Text(names), Self::Text(more)) => Ok(Self::Text([names, more].concat())),
            (Self::Array(field, bytes), Self::Array(other, more)) if field == other => {
                Ok(Self::Array(field, [bytes, more].concat()))
            }
            _ => Err(Error::invalid("the labels are of different kinds, so they cannot be joined")),
        }
    }

    /// Each row's label as text. Fails unless each is one name or one whole number.
    pub(super) fn texts(&self) -> Result<Vec<String>> {
        match self {
            Self::Text(names) => Ok(names.iter().map(|name| canonical(name)).collect()),
            Self::Array(field, bytes) => {
                let labels = bytes.chunks(field.row_size().unwrap_or(1)).zip(0..);
                labels.map(|(label, row)| field.class(label, row).map(|class| class.to_string())).collect()
            }
        }
    }

    /// A warning if the labels of `rows` are all numbers, and one of them is written in two ways.
    pub(super) fn merged(&self, rows: impl Iterator<Item = u64>) -> Option<String> {
        let Self::Text(names) = self else { return None };
        let spellings = rows.map(|row| &names[row as usize]).unique();
        let spellings = spellings.map(|name| is_number(name).then_some(name)).collect::<Option<Vec<_>>>()?;
        let second = spellings.iter().duplicates_by(|name| canonical(name)).next()?;
        let first = spellings.iter().find(|name| canonical(name) == canonical(second))?;
        Some(format!("warning: the labels '{first}' and '{second}' are taken as the same number"))
    }

    /// Refuses a marker such as `NA` among numeric labels, which would silently turn all the labels into class names.
    pub(super) fn refuse_gaps(&self, rows: &(impl Iterator<Item = u64> + Clone)) -> Result<()> {
        let Self::Text(names) = self else { return Ok(()) };
        let labels = || rows.clone().map(|row| (row, &names[row as usize]));
        let (gap, numbers) = (labels().find(|(_, name)| is_gap(name)), labels().filter(|(_, name)| !is_gap(name)));
        match gap {
            Some((row, name)) if numbers.map(|(_, name)| is_number(name)).all_equal_value() == Ok(true) => {
                Err(Error::invalid(format!(
                    "the label of row {row} is '{name}', where the others are numbers; correct it, or pass --keep-labels"
                )))
            }
            _ => Ok(()),
        }
    }

    /// The labels of `rows`. Numbers keep their values, and names are numbered in sorted order.
    pub(super) fn encode(&self, rows: impl Iterator<Item = u64>) -> Encoded {
        let names: Vec<&String> = match self {
            Self::Text(names) => rows.map(|row| &names[row as usize]).collect(),
            Self::Array(field, bytes) => {
                let size = field.row_size().unwrap_or(1);
                let bytes = rows.flat_map(|row| &bytes[row as usize * size..][..size]).copied().collect();
                return Encoded { field: field.clone(), bytes, classes: Vec::new() };
            }
        };
        let numbers: Vec<Number> =
            names.iter().map(|name| number(name.as_bytes(), true)).try_collect().unwrap_or_default();
        let integers: Option<Vec<i128>> = numbers
            .iter()
            .map(|number| if let Number::Integer(value) = number { Some(*value) } else { None })
            .collect();
        let fits = |values: &Vec<i128>| {
            values.iter().minmax().into_option().and_then(|(&least, &most)| integer_type(least, most))
        };
        let (values, classes) = match integers {
            Some(integers) if fits(&integers).is_some() => (integers, Vec::new()),
            Some(_) => {
                let classes: Vec<String> = names.iter().copied().unique().sorted().cloned().collect();
                (names.iter().map(|&name| classes.partition_point(|class| class < name) as i128).collect(), classes)
            }
            None => {
                let float = |number: &Number| match *number {
                    Number::Integer(value) => value as f64,
                    Number::Float(value) => value,
                };
                let bytes = numbers.iter().flat_map(|number| float(number).to_le_bytes()).collect();
                return Encoded { field: Field::array(Field::LABEL, Dtype::F64, &[]), bytes, classes: Vec::new() };
            }
        };
        let dtype = fits(&values).unwrap_or(Dtype::I64);
        let bytes = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())).collect();
        Encoded { field: Field::array(Field::LABEL, dtype, &[]), bytes, classes }
    }
}
