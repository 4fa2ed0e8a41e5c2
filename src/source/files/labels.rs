//! Labels, which are small enough to hold in memory, and the names of their classes.

use std::collections::HashMap;

use icu_normalizer::ComposingNormalizerBorrowed;
use itertools::Itertools;

use super::number::{Number, integer_type, number};
use super::{DataRequest, Part};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::data::{Dtype, Field, Packing};
use crate::formats::foreign::{Classes, LARGEST_ROW};

/// The list of class names has an entry for each number up to the highest label.
const MOST_CLASSES: i128 = 1 << 24;

pub(super) enum Labels {
    /// Class names, or numbers as they were written.
    Text(Vec<String>),
    /// Names out of `classes`, a list that the input declares and that gives their numbers.
    Names { of_row: Vec<String>, classes: Vec<String> },
    /// Numbers, and their names if the input has any.
    Array(Field, Vec<u8>, Classes),
}

/// Labels as a field's bytes.
pub(super) struct Encoded {
    pub field: Field,
    pub bytes: Vec<u8>,
    /// The class name of each label value. Empty unless the labels have names.
    pub classes: Vec<String>,
}

/// A label as it is compared: `7.0` and `07` are `7`.
pub(super) fn canonical(label: &str) -> String {
    match number(label.as_bytes(), true) {
        Ok(Number::Integer(value)) => value.to_string(),
        _ => label.to_owned(),
    }
}

/// A name with each accent joined to its letter. Systems differ in that, and the name looks the same either way.
pub(super) fn composed(name: String) -> String {
    if name.is_ascii() { name } else { ComposingNormalizerBorrowed::new_nfc().normalize(&name).into_owned() }
}

/// Whether `--keep-labels` lets this label through.
pub(super) fn is_wanted(label: &str, request: &DataRequest) -> bool {
    let wanted = request.wanted_labels();
    wanted.is_empty() || wanted.iter().any(|wanted| composed(canonical(wanted)) == composed(canonical(label)))
}

/// The class names of several inputs as one list. It is sorted if each of theirs is, and else keeps the first one's numbers.
fn union(lists: &[Vec<String>]) -> Vec<String> {
    let mut all = lists.iter().flatten().unique().cloned().collect_vec();
    if lists.iter().all(|list| list.is_sorted()) {
        all.sort();
    }
    all
}

fn integer_labels(values: &[i128], classes: Vec<String>) -> Option<Encoded> {
    let (least, most) = values.iter().minmax().into_option()?;
    let dtype = integer_type(*least, (*most).max(classes.len() as i128 - 1))?;
    let bytes = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())).collect();
    Some(Encoded { field: Field::array(Field::LABEL, dtype, &[]), bytes, classes })
}

/// Texts as numbers of the smallest dtype that holds them. `None` if they are not all numbers.
pub(super) fn as_numbers<'a>(texts: impl Iterator<Item = &'a str>) -> Option<Encoded> {
    let numbers: Vec<Number> = texts.map(|text| number(text.as_bytes(), true)).try_collect().ok()?;
    let integer = |number: &Number| if let Number::Integer(value) = number { Some(*value) } else { None };
    if let Some(integers) = numbers.iter().map(integer).collect::<Option<Vec<_>>>() {
        return integer_labels(&integers, Vec::new());
    }
    let bytes = numbers.iter().flat_map(|number| number.to_f64().to_le_bytes()).collect();
    Some(Encoded { field: Field::array(Field::LABEL, Dtype::F64, &[]), bytes, classes: Vec::new() })
}

fn as_classes(names: &[&String], classes: Vec<String>) -> Result<Encoded> {
    let numbers: HashMap<_, _> = classes.iter().zip(0..).collect();
    let values = names.iter().map(|name| numbers.get(name).copied()).collect::<Option<Vec<i128>>>();
    let encoded = values.and_then(|values| integer_labels(&values, classes));
    encoded.ok_or_else(|| Error::invalid("a label is not among the classes that its input declares"))
}

impl Labels {
    /// Whether a field is the labels: one number or one name for each row, under their name.
    pub(super) fn can_be(field: &Field) -> bool {
        field.name() == Field::LABEL && (field.is_text() || field.dtype().is_some() && field.elements() == 1)
    }

    /// The values of a part's one field, with the class names that the part has for them.
    pub(super) fn read(part: &mut Part) -> Result<Self> {
        let array = part.fields[0].clone();
        let is_listable = |classes: &Classes| classes.keys().all(|label| (0..MOST_CLASSES).contains(label));
        let can_take = part.classes.get(array.name()).is_some_and(is_listable) && array.elements() == 1;
        let classes = can_take.then(|| part.classes.remove(array.name())).flatten().unwrap_or_default();
        if array.is_text() {
            let rows = part.read_all()?;
            let batch = rows.batch();
            let name = |bytes: &[u8]| composed(String::from_utf8_lossy(bytes).trim().to_owned());
            let of_row = (0..batch.rows()).map(|row| name(batch.columns()[0].row(row))).collect_vec();
            if let Some(row) = of_row.iter().position(String::is_empty) {
                return Err(Error::invalid(format!("row {row} has no label")));
            }
            let classes = classes.values().map(|class| name(class.as_bytes())).unique().collect_vec();
            return Ok(if classes.is_empty() { Self::Text(of_row) } else { Self::Names { of_row, classes } });
        }
        let Some(dtype) = array.dtype().filter(|_| array.row_size().unwrap_or(0) as u64 * part.rows <= LARGEST_ROW)
        else {
            return Err(Error::invalid("labels must be numbers or names, and at most 1 GiB in all"));
        };
        let shape = if array.elements() == 1 { &[] } else { array.shape() };
        Ok(Self::Array(Field::array(Field::LABEL, dtype, shape), part.read_all()?.take(0), classes))
    }

    /// The values that these labels stand for, where they are stored with this packing.
    pub(super) fn unpacked(self, packing: &Packing) -> Result<Self> {
        let Self::Array(field, bytes, classes) = self else { return Ok(self) };
        Ok(Self::Array(Field::array(field.name(), packing.dtype, field.shape()), packing.unpack(&bytes)?, classes))
    }

    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Text(of_row) | Self::Names { of_row, .. } => of_row.len() as u64,
            Self::Array(field, bytes, _) => (bytes.len() / field.row_size().unwrap_or(1)) as u64,
        }
    }

    /// The labels of these rows.
    pub(super) fn pick(&self, rows: &[u64]) -> Self {
        let names = |all: &[String]| rows.iter().map(|&row| all[row as usize].clone()).collect();
        match self {
            Self::Text(all) => Self::Text(names(all)),
            Self::Names { of_row, classes } => Self::Names { of_row: names(of_row), classes: classes.clone() },
            Self::Array(field, bytes, classes) => {
                let size = field.row_size().unwrap_or(1);
                let bytes = rows.iter().flat_map(|&row| &bytes[row as usize * size..][..size]).copied().collect();
                Self::Array(field.clone(), bytes, classes.clone())
            }
        }
    }

    /// Its class names, in the order of their numbers.
    fn classes(&self) -> Vec<String> {
        match self {
            Self::Text(names) => names.iter().unique().sorted().cloned().collect(),
            Self::Names { classes, .. } => classes.clone(),
            Self::Array(.., classes) => classes.values().cloned().collect(),
        }
    }

    /// The same labels under the numbers that their names have in `all`. A negative one marks a row without a class, and stays.
    fn renumbered(self, all: &[String]) -> Result<Self> {
        let Self::Array(field, bytes, classes) = self else { return Ok(self) };
        let numbers: HashMap<&String, i128> = all.iter().zip(0..).collect();
        let dtype = field.single_integer().filter(|dtype| dtype.integer_range().contains(&(all.len() as i128 - 1)));
        let dtype = dtype.ok_or_else(|| Error::invalid(format!("{field} cannot number {} classes", all.len())))?;
        let renumber = |label: &[u8]| match dtype.integer(label) {
            label if let Some(name) = classes.get(&label) => Ok(numbers[name]),
            label if label < 0 => Ok(label),
            label => Err(Error::invalid(format!("the label {label} has no name"))),
        };
        let values: Vec<i128> = bytes.chunks(dtype.size()).map(renumber).try_collect()?;
        let bytes = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())).collect();
        Ok(Self::Array(field, bytes, (0..).zip(all.iter().cloned()).collect()))
    }

    /// These labels and then `more`, with the classes matched by their names.
    pub(super) fn append(self, more: Self) -> Result<Self> {
        match (self, more) {
            (Self::Text(mut names), Self::Text(more)) => {
                names.extend(more);
                Ok(Self::Text(names))
            }
            (Self::Array(field, mut bytes, classes), Self::Array(other, more, theirs))
                if field == other && classes == theirs =>
            {
                bytes.extend(more);
                Ok(Self::Array(field, bytes, classes))
            }
            (ref first @ Self::Array(ref field, ..), ref second @ Self::Array(ref other, ..))
                if field == other && (first.classes().is_empty() || second.classes().is_empty()) =>
            {
                let names = [first.classes(), second.classes()].concat().into_iter().take(3).join(", ");
                Err(Error::invalid(format!(
                    "only one names its classes ({names}), so the other's numbers may mean others; list its classes as JSON \
                     in a file beside it, whose name is its own with .classes.json added"
                )))
            }
            (first, second) => {
                let classes = union(&[first.classes(), second.classes()]);
                match (first, second) {
                    (
                        Self::Text(of_row) | Self::Names { of_row, .. },
                        Self::Text(more) | Self::Names { of_row: more, .. },
                    ) => Ok(Self::Names { of_row: [of_row, more].concat(), classes }),
                    (first @ Self::Array(..), second @ Self::Array(..)) if first.field() == second.field() => {
                        first.renumbered(&classes)?.append(second.renumbered(&classes)?)
                    }
                    _ => Err(Error::invalid("their labels are of different kinds")),
                }
            }
        }
    }

    fn field(&self) -> Option<&Field> {
        if let Self::Array(field, ..) = self { Some(field) } else { None }
    }

    /// The rows that `--keep-labels` lets through, by the name or the number of their label.
    pub(super) fn wanted_rows(&self, request: &DataRequest) -> Result<Vec<u64>> {
        let (texts, classes) = match self {
            Self::Text(of_row) | Self::Names { of_row, .. } => (of_row.clone(), &Classes::new()),
            Self::Array(field, bytes, classes) => {
                let labels = bytes.chunks(field.row_size().unwrap_or(1)).zip(0..);
                (
                    labels.map(|(label, row)| field.class(label, row).map(|class| class.to_string())).try_collect()?,
                    classes,
                )
            }
        };
        let spellings = |text: &String| {
            [Some(text), text.parse().ok().and_then(|label| classes.get(&label))]
                .into_iter()
                .flatten()
                .cloned()
                .collect_vec()
        };
        let known = texts.iter().unique().flat_map(spellings).collect_vec();
        let is_known = |wanted: &&String| known.iter().any(|name| canonical(name) == composed(canonical(wanted)));
        if let Some(absent) = request.wanted_labels().iter().find(|wanted| !is_known(wanted)) {
            return Err(text::unknown("--keep-labels value", absent, &known[..known.len().min(30)]));
        }
        let is_kept = |text: &String| spellings(text).iter().any(|name| is_wanted(name, request));
        let is_kept: HashMap<_, _> = texts.iter().unique().map(|text| (text, is_kept(text))).collect();
        Ok((0..).zip(&texts).filter(|(_, text)| is_kept[text]).map(|(row, _)| row).collect())
    }

    /// The labels of `rows`. Numbers keep their values, and names are numbered in their declared order, or else sorted.
    pub(super) fn encode(&self, rows: &[u64], request: &DataRequest) -> Result<Encoded> {
        match self {
            Self::Array(..) => {
                let Self::Array(field, bytes, names) = self.pick(rows) else { unreachable!("picking keeps the kind") };
                let count = names.keys().last().map_or(0, |last| last + 1);
                let classes = (0..count).map(|label| names.get(&label).cloned().unwrap_or_default()).collect();
                Ok(Encoded { field, bytes, classes })
            }
            Self::Names { of_row, classes } => {
                let names = rows.iter().map(|&row| &of_row[row as usize]).collect_vec();
                as_classes(&names, classes.iter().filter(|class| is_wanted(class, request)).cloned().collect())
            }
            Self::Text(of_row) => {
                let names = rows.iter().map(|&row| &of_row[row as usize]).collect_vec();
                let numbers = || as_numbers(names.iter().map(|name| name.as_str()));
                let are_names = super::doubtful_labels::settle(&names, request)?;
                let classes = || as_classes(&names, names.iter().copied().unique().sorted().cloned().collect());
                (!are_names).then(numbers).flatten().map_or_else(classes, Ok)
            }
        }
    }
}
