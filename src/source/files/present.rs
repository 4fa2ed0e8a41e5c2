//! The layout that the user's data has now, and where a library finds it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;

use super::labels::Encoded;
use super::{DataRequest, Home, Part, split_member};
use crate::data::{Field, ValueType};
use crate::formats::foreign::StoredLayout;
use crate::storage::mirror;

#[derive(Clone, Debug)]
pub(crate) struct Present {
    pub layout: StoredLayout,
    /// Whether it is an image of OME-Zarr.
    pub is_ome: bool,
    /// `None` unless a reader of its format can open it as it is.
    pub place: Option<Place>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    pub path: String,
    /// Each field's array below `path`. Labels that lie elsewhere are left out.
    pub arrays: BTreeMap<String, String>,
    /// How many leading axes of length 1 the first array has, and its field lacks.
    pub skipped_axes: usize,
    /// The files and the folders that hold it. Where each row is a file, they are field by field in the order of the rows.
    pub files: Vec<PathBuf>,
    /// If `path` is a folder or a pattern, the JSON that lists its files, so that a reader has the same rows as we do.
    pub members: Option<String>,
}

/// The JSON that lists `files`, if their names can be in one.
fn members(files: &[PathBuf], fields: &[&str], labels: Option<&Encoded>) -> Option<String> {
    let whole = |file: &PathBuf| Some(mirror::reword(std::path::absolute(file).ok()?.to_str()?));
    let files: Vec<_> = files.iter().map(whole).collect::<Option<_>>()?;
    let numbers = labels.and_then(|Encoded { field, bytes, .. }| {
        let dtype = field.single_integer()?;
        Some(bytes.chunks(dtype.size()).map(|label| dtype.integer(label)).collect::<Vec<_>>())
    });
    Some(json!({"files": files, "fields": fields, "labels": numbers}).to_string())
}

/// The place of data that has one file for each row and field.
fn of_row_files(part: &Part, labels: Option<&Encoded>) -> Option<Place> {
    let fields = part.fields.iter().map(Field::name).filter(|&name| name != Field::LABEL).collect_vec();
    let files = part.source.listed_files();
    if files.len() as u64 != part.rows * fields.len() as u64 || part.fields.iter().any(Field::is_text) {
        return None;
    }
    let arrays = fields.iter().map(|&name| (name.to_owned(), String::new())).collect();
    Some(Place { arrays, members: Some(members(&files, &fields, labels)?), files, ..Place::default() })
}

fn of_arrays(part: &Part, format: &str, request: &DataRequest) -> Option<Place> {
    let mut homes = part.homes.clone();
    let is_npy = format == "npy";
    if let [labels] = &request.labels[..] {
        let (file, member) = split_member(labels);
        homes.retain(|home| home.field != Field::LABEL);
        homes.push(Home::new(Field::LABEL, &file, member.as_deref()));
    }
    let first = homes.first()?;
    let array = |home: &Home| {
        let file = match &home.member {
            Some(member) if is_npy && home.file.is_dir() => home.file.join(format!("{member}.npy")),
            _ => home.file.clone(),
        };
        let is_there = home.field == first.field
            || if is_npy { file.extension()? == "npy" } else { file == first.file && home.member.is_some() };
        let name = if is_npy { file.to_str()? } else { home.member.as_deref().unwrap_or_default().trim_matches('/') };
        is_there.then(|| (home.field.clone(), name.to_owned()))
    };
    let arrays: BTreeMap<_, _> = homes.iter().filter_map(array).collect();
    let is_readable = |field: &Field| {
        arrays.contains_key(field.name()) && field.holds().is_none_or(|values| *values == ValueType::Bool)
    };
    if !part.fields.iter().all(is_readable) {
        return None;
    }
    let (path, files) = if is_npy {
        (".", arrays.values().map(PathBuf::from).collect())
    } else {
        (first.file.to_str()?, if part.files.is_empty() { vec![first.file.clone()] } else { part.files.clone() })
    };
    let members = if part.files.is_empty() { None } else { Some(members(&files, &[], None)?) };
    Some(Place { path: path.to_owned(), arrays, skipped_axes: first.skipped_axes.unwrap_or(0), files, members })
}

impl Present {
    /// `None` unless all parts are arrays in one layout of a format of ours, whose rows the options leave as they are.
    pub(super) fn of(parts: &[(PathBuf, Part)], labels: Option<&Encoded>, request: &DataRequest) -> Option<Self> {
        let (_, first) = parts.first()?;
        let is_reshaped = request.shape.as_ref().is_some_and(|shape| shape != first.fields[0].shape());
        // Files that are named one by one are shards, of which each has chunks and rows of its own.
        let are_shards = ["parquet", "arrow", "webdataset", "tfrecord"].contains(&first.layout.as_ref()?.format);
        let coding = |part: &Part| part.layout.as_ref().map(|layout| (layout.format, layout.codec));
        let differs =
            |part: &Part| if are_shards { coding(part) != coding(first) } else { part.layout != first.layout };
        if is_reshaped || request.scale || parts.iter().any(|(_, part)| differs(part)) {
            return None;
        }
        let mut layout = first.layout.clone()?;
        if let Some(chunk) = layout.chunk.as_ref().filter(|_| are_shards && parts.len() > 1) {
            layout.shard.get_or_insert(vec![first.rows.next_multiple_of(chunk[0])]);
        }
        let has_all_rows = parts.len() == 1
            && request.rows.is_none_or(|rows| rows == first.rows)
            && request.wanted_labels().is_empty()
            && first.bad.as_ref().is_none_or(Vec::is_empty);
        let place = match layout.format {
            "files" if has_all_rows => of_row_files(first, labels),
            "npy" | "zarr" | "hdf5" | "parquet" | "arrow" if has_all_rows => of_arrays(first, layout.format, request),
            // The other formats' readers open only the stores that `convert` writes.
            _ => None,
        };
        Some(Self { layout, is_ome: first.homes.iter().any(|home| home.skipped_axes.is_some()), place })
    }
}
