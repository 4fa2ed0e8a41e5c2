//! `fields.json`, which says what a store's fields are where its format's own files cannot.

use std::io::ErrorKind::NotFound;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::Spec;
use crate::base::error::{Context, Result};
use crate::data::Field;
use crate::formats::foreign::check_field;
use crate::storage::Listing;

pub(crate) const FIELDS_FILE: &str = "fields.json";

#[derive(Serialize, Deserialize)]
pub(in crate::formats) struct Described {
    format: String,
    pub rows: u64,
    pub fields: Vec<Field>,
}

/// Whether these fields come back by themselves from arrays that record no order.
pub(in crate::formats) fn are_usual(fields: &[Field]) -> bool {
    match fields {
        [only] => only.name() == Field::IMAGE,
        [first, last] => first.name() == Field::IMAGE && last.name() == Field::LABEL && last.shape().is_empty(),
        _ => false,
    }
}

pub(in crate::formats) fn write(spec: &Spec, format: &str, rows: u64) -> Result<()> {
    let described = Described { format: format.to_owned(), rows, fields: spec.fields.clone() };
    let path = spec.location.join(FIELDS_FILE);
    path.write((serde_json::to_string_pretty(&described).at(&path)? + "\n").as_bytes()).at(&path)
}

/// The file's JSON, or null if the folder has none. A file of that name that is no JSON is someone else's.
pub(in crate::formats) fn document(folder: &Path) -> Result<Value> {
    match std::fs::read(folder.join(FIELDS_FILE)) {
        Err(error) if error.kind() == NotFound => Ok(Value::Null),
        text => Ok(serde_json::from_slice(&text.context(|| FIELDS_FILE)?).unwrap_or_default()),
    }
}

/// What a folder says of itself, if it is a store of `format`.
pub(in crate::formats) fn read(folder: &Path, format: &str) -> Result<Option<Described>> {
    let document = document(folder)?;
    (document["format"] == format).then(|| parse(&document)).transpose().context(|| FIELDS_FILE)
}

fn parse(document: &Value) -> Result<Described> {
    let described = Described::deserialize(document).context(|| "it is damaged")?;
    described.fields.iter().try_for_each(check_field).map(|()| described)
}

/// The fields of a listing that is a store of `format`.
pub(in crate::formats) fn listed(listing: &Listing, format: &str) -> Option<Vec<Field>> {
    parse(&listing.json(FIELDS_FILE)).ok().filter(|found| found.format == format).map(|found| found.fields)
}
