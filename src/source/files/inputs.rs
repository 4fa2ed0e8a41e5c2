//! The inputs that are joined into one dataset, each with its `--data`, its `--field`s and its `--labels`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::content::{Content, content_of};
use super::labels::LabelFile;
use super::{DataRequest, Part, split_member};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::{Field, Meaning};

pub(super) fn expect_count(what: &Path, count: u64, data: &Path, rows: u64) -> Result<()> {
    if count == rows {
        return Ok(());
    }
    let (what, data) = (what.display(), data.display());
    let header = if count == rows + 1 { ", or --header true if its first line is a header" } else { "" };
    Err(Error::invalid(format!(
        "{what} has {} but {data} has {}; pass the file that belongs to this data{header}",
        text::counted(count, "row"),
        text::count(rows)
    )))
}

/// Each field's name and paths, in the order in which the names first come.
fn paths_by_name(request: &DataRequest) -> Result<Vec<(&str, Vec<&Path>)>> {
    let paths =
        |name: &str| request.fields.iter().filter(|(own, _)| own == name).map(|(_, path)| path.as_path()).collect_vec();
    let named =
        request.fields.iter().map(|(name, _)| name.as_str()).unique().map(|name| (name, paths(name))).collect_vec();
    let counts = named.iter().map(|(name, paths)| (format!("--field {name}"), paths.len()));
    let counts = counts.chain([("--data".to_owned(), request.data.len())]).filter(|(_, count)| *count > 0);
    match counts.tuple_windows().find(|((_, a), (_, b))| a != b) {
        Some(((one, a), (other, b))) => Err(Error::invalid(format!(
            "{one} has {} and {other} has {b}; each input that is joined needs every field",
            text::counted(a as u64, "path")
        ))),
        None => Ok(named),
    }
}

/// Opens the path of one `--field`.
fn open_field(name: &str, given: &Path, request: &DataRequest) -> Result<Part> {
    let part = super::open(given, &mut None, true, request)?;
    if part.fields.len() > 1 {
        let (file, names) = (given.display(), part.fields.iter().map(Field::name).join(", "));
        return Err(Error::invalid(format!(
            "--field {name} takes one array, and {file} has {names}; name one as FILE:NAME"
        )));
    }
    Ok(part.named(name))
}

/// Whether `--field label=` names text, which is read as `--labels` reads it.
fn is_text(given: &Path, request: &DataRequest) -> Result<bool> {
    let (path, member) = split_member(given);
    Ok(member.is_none() && path.is_file() && content_of(&path, request.encoding).in_input(&path)? == Content::Text)
}

/// Opens each input, and returns it with its first path. If there are as many `--labels` files as inputs, each gets
/// the labels of its file.
pub(super) fn open(request: &DataRequest) -> Result<Vec<(PathBuf, Part)>> {
    let named = paths_by_name(request)?;
    let count = named.first().map_or(request.data.len(), |(_, paths)| paths.len());
    let request =
        &DataRequest { memory: request.memory / (named.len() + request.data.len().min(1)) as u64, ..request.clone() };
    let open = |index: usize| {
        let mut table = request.labels.get(index).filter(|_| request.labels.len() == count).map(PathBuf::as_path);
        let mut parts = Vec::new();
        if let Some(path) = request.data.get(index) {
            parts.push((path.display().to_string(), super::open(path, &mut table, false, request)?));
        }
        for (name, path) in named.iter().map(|(name, paths)| (*name, paths[index])) {
            if name == Field::LABEL && named.len() + request.data.len() > 1 && is_text(path, request)? {
                table = Some(path);
            } else {
                parts.push((path.display().to_string(), open_field(name, path, request)?));
            }
        }
        let first = PathBuf::from(parts.first().map_or("", |(name, _)| name));
        let mut part = if named.is_empty() { parts.remove(0).1 } else { Part::side_by_side(parts)? };
        if !request.labels.is_empty()
            && part.fields.iter().map(Field::name).chain(named.iter().map(|(name, _)| *name)).contains(Field::LABEL)
        {
            return Err(Error::invalid("the data has a field named label, so --labels would be a second"));
        }
        if !request.labels.is_empty() {
            part.meaning.fields.remove(Field::LABEL);
        }
        if let Some(file) = table {
            let LabelFile { labels, conditions, notes } = LabelFile::open(file, Some(part.rows), request)?;
            part.notes.extend(notes);
            expect_count(file, labels.len(), &first, part.rows)?;
            (part.labels, part.conditions) = (Some(labels), conditions.or(part.conditions));
        }
        Ok((first, part))
    };
    (0..count).map(open).collect()
}

/// Refuses inputs in which one label names two classes, and warns where one class has two labels.
fn compare_classes(parts: &[(PathBuf, Part)], notes: &mut Vec<String>) -> Result<()> {
    let (mut names, mut labels, mut split) = (HashMap::new(), HashMap::new(), Vec::new());
    for (path, part) in parts {
        for (label, name) in part.classes.iter().filter(|(_, name)| !name.is_empty()) {
            let (first, known) = *names.entry(label).or_insert((path, name));
            if known != name {
                return Err(Error::invalid(format!(
                    "category {label} is '{known}' in {} and '{name}' in {}, so they cannot be joined; number the categories alike",
                    first.display(),
                    path.display()
                )));
            }
            let (first, known) = *labels.entry(name).or_insert((path, label));
            split.extend((first != path && known != label).then(|| format!("'{name}' is {known} and {label}")));
        }
    }
    notes.extend(text::tally("warning: categories that the inputs number differently, which stay apart", &split));
    Ok(())
}

/// Refuses inputs whose fields differ, or whose numbers mean different things. Returns the meaning of them all.
pub(super) fn join(parts: &mut [(PathBuf, Part)], notes: &mut Vec<String>) -> Result<Meaning> {
    compare_classes(parts, notes)?;
    let [(first, found), rest @ ..] = parts else { return Ok(Meaning::default()) };
    let (mut meaning, mut rows, first) = (std::mem::take(&mut found.meaning), found.rows, first.display());
    let alike =
        |(a, b): (&Field, &Field)| a == b || a.name() == b.name() && a.is_encoded_image() && b.is_encoded_image();
    for (path, part) in rest {
        if part.fields.len() != found.fields.len() || !part.fields.iter().zip(&found.fields).all(alike) {
            let hint = if part.kind.contains("numbers") { "; give both one --dtype" } else { "" };
            let [own, others] = [&part.fields, &found.fields].map(|fields| fields.iter().join(", "));
            return Err(Error::invalid(format!("{} has {own}, but {first} has {others}{hint}", path.display())));
        }
        let appended = meaning.append(std::mem::take(&mut part.meaning), [rows, part.rows]);
        let warning = appended.context(|| format!("{first} and {} cannot be joined", path.display()))?;
        notes.extend(warning.map(|warning| format!("warning: where {} is joined, {warning}", path.display())));
        rows += part.rows;
    }
    Ok(meaning)
}
