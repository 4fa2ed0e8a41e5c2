//! `STORE.classes.json`, in which `convert` lists the names of a store's labels.

use std::path::Path;

use super::Part;
use crate::base::error::{Context, Result};
use crate::base::textfile;
use crate::data::Field;

/// Gives a part's labels the names that are listed beside `path`. That may be a store, or a part or a file of one.
pub(super) fn add(part: &mut Part, path: &Path) -> Result<()> {
    let is_label_file = part.fields.len() == 1 && path.file_stem().is_some_and(|stem| stem == Field::LABEL);
    let is_labels =
        |field: &&Field| (is_label_file || field.name() == Field::LABEL) && field.single_integer().is_some();
    let Some(field) = part.fields.iter().find(is_labels) else { return Ok(()) };
    // The longest way up is from a file, through its part of a split, to the store.
    let stores = [std::path::absolute(path)?, path.canonicalize().unwrap_or_default()];
    let lists = stores.iter().flat_map(|store| store.ancestors().take(3));
    let mut lists =
        lists.filter(|store| store.file_name().is_some()).map(|store| store.with_added_extension("classes.json"));
    if let Some(list) = lists.find(|list| list.is_file()) {
        let names: Vec<String> = serde_json::from_str(&textfile::read(&list)?).at(&list)?;
        let classes = (0..).zip(names).filter(|(_, name)| !name.is_empty()).collect();
        part.classes.entry(field.name().to_owned()).or_insert(classes);
    }
    Ok(())
}
