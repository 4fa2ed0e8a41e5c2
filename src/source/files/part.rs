//! One of the user's inputs, opened, and several of them side by side as the fields of one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use itertools::Itertools;

use super::labels::Labels;
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::{Field, Meaning, Reach, RowSource, Rows};
use crate::formats::foreign::{ForeignArray, StoredLayout};

/// Where the array of one field lies.
#[derive(Clone)]
pub(super) struct Home {
    pub field: String,
    pub file: PathBuf,
    /// Its name in a file of several arrays.
    pub member: Option<String>,
}

/// A row that cannot be read, and why.
pub(super) type BadRow = (u64, Error);

pub(super) struct Part {
    /// What the file or folder was recognised as, such as `an IDX file`.
    pub kind: String,
    pub fields: Vec<Field>,
    pub rows: u64,
    pub source: Box<dyn RowSource>,
    /// They follow `fields` as one more, unless one of those is `label`.
    pub labels: Option<Labels>,
    pub conditions: Option<Vec<String>>,
    /// The name of each class, where the labels are numbers that the input explains.
    pub classes: BTreeMap<String, String>,
    /// The rows that `--skip-bad` leaves out. `None` unless it has images that were checked.
    pub bad: Option<Vec<BadRow>>,
    /// Notes for the user on what was left out or assumed while opening the part.
    pub notes: Vec<String>,
    /// That of the first field.
    pub layout: Option<StoredLayout>,
    pub homes: Vec<Home>,
    pub meaning: Meaning,
}

impl From<ForeignArray> for Part {
    fn from(ForeignArray { kind, dtype, shape, varying, source, layout, meaning, notes }: ForeignArray) -> Self {
        let field = varying.unwrap_or_else(|| Field::array(Field::IMAGE, dtype, &shape[1..]));
        Self { notes, layout, meaning, ..Self::new(kind, vec![field], shape[0], source) }
    }
}

impl Part {
    pub(super) fn new(kind: &str, fields: Vec<Field>, rows: u64, source: Box<dyn RowSource>) -> Self {
        let (kind, (classes, notes, homes, meaning)) = (kind.to_owned(), Default::default());
        Self {
            kind,
            fields,
            rows,
            source,
            labels: None,
            conditions: None,
            classes,
            bad: None,
            notes,
            layout: None,
            homes,
            meaning,
        }
    }

    /// The same, with `name` for its first field.
    pub(super) fn named(mut self, name: &str) -> Self {
        let old = self.fields[0].name().to_owned();
        self.fields[0] = self.fields[0].named(name);
        self.meaning.rename_field(&old, name);
        self.homes.iter_mut().filter(|home| home.field == old).for_each(|home| name.clone_into(&mut home.field));
        self
    }

    fn is_labels(&self) -> bool {
        matches!(&self.fields[..], [only] if Labels::can_be(only))
    }

    /// The fields of all `parts`, each of which comes with its name for messages.
    pub(super) fn side_by_side(parts: Vec<(String, Self)>) -> Result<Self> {
        // Names become numbers, which follow the other fields.
        let count = parts.len();
        let mut parts = parts.into_iter().sorted_by_key(|(_, part)| part.is_labels() && part.fields[0].is_text());
        let (first, mut all) = parts.next().ok_or_else(|| Error::invalid("there are no fields"))?;
        if all.is_labels() && !all.fields[0].is_text() {
            all.labels = Some(Labels::read(&mut all)?);
        }
        let mut files = if count > 1 { all.source.listed_files() } else { Vec::new() };
        let mut sources = vec![(std::mem::replace(&mut all.source, Box::new(Zipped(Vec::new()))), all.fields.clone())];
        for (place, (name, mut part)) in (2..).zip(parts) {
            if part.rows != all.rows {
                let (own, others) = (text::counted(part.rows, "row"), text::count(all.rows));
                return Err(Error::invalid(format!(
                    "{name} has {own} but {first} has {others}, and fields must be of one length"
                )));
            }
            let own = part.source.listed_files();
            all.notes.extend(super::pairing::check(&files, &own)?);
            if files.is_empty() {
                files = own;
            }
            let is_labels = part.is_labels();
            all.labels =
                if is_labels { Some(Labels::read(&mut part).context(|| &name)?) } else { all.labels.or(part.labels) };
            all.meaning
                .widen(part.meaning)
                .context(|| format!("{first} and {name} cannot be fields of one dataset"))?;
            all.conditions = all.conditions.or(part.conditions);
            all.notes.extend(part.notes);
            all.bad = all.bad.into_iter().chain(part.bad).reduce(|bad, more| [bad, more].concat());
            all.homes.extend(part.homes);
            if !all.kind.contains(&part.kind) {
                all.kind = format!("{} and {}", all.kind, part.kind);
            }
            if !is_labels || place < count {
                all.fields.extend(part.fields.iter().cloned());
                sources.push((part.source, part.fields));
            }
        }
        if let Some(name) = all.fields.iter().map(Field::name).duplicates().next() {
            return Err(Error::invalid(format!("two fields are named {name}")));
        }
        all.source = if sources.len() == 1 { sources.remove(0).0 } else { Box::new(Zipped(sources)) };
        Ok(all)
    }
}

/// Sources of the same rows, each with its fields.
struct Zipped(Vec<(Box<dyn RowSource>, Vec<Field>)>);

impl RowSource for Zipped {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let mut before = 0;
        for (source, fields) in &mut self.0 {
            if before == 0 {
                source.read(rows, out)?;
            } else {
                let mut own = Rows::new(fields);
                source.read(rows, &mut own).context(|| fields[0].name().to_owned())?;
                for (field, column) in (before..).zip(own.batch().columns()) {
                    (0..column.rows()).for_each(|row| out.push(field, column.row(row)));
                }
            }
            before += fields.len();
        }
        Ok(())
    }

    fn read_box(&mut self, mut field: usize, ranges: &[Range<u64>]) -> Option<Result<Vec<u8>>> {
        for (source, fields) in &mut self.0 {
            if field < fields.len() {
                return source.read_box(field, ranges);
            }
            field -= fields.len();
        }
        None
    }

    fn reach(&self) -> Reach {
        self.0.iter().map(|(source, _)| source.reach()).max().unwrap_or(Reach::Row)
    }

    fn release(&mut self) {
        self.0.iter_mut().for_each(|(source, _)| source.release());
    }

    fn listed_files(&self) -> Vec<PathBuf> {
        self.0.iter().flat_map(|(source, _)| source.listed_files()).collect()
    }
}
