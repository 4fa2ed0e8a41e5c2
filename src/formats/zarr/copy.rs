//! A copy of a Zarr store in which only the layout of the arrays differs.
//!
//! Every file is copied as it is, but for the chunks of the arrays that change and the few keys that describe those. So
//! OME-Zarr, xarray's conventions and all others need no code of their own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;
use walkdir::WalkDir;

use super::documents::{self, ARRAY_V2, CONSOLIDATED, CONSOLIDATED_V2, Edited, NODE};
use super::store::{NewStore, lay_out};
use super::tree::{Node, nodes, value_type};
use super::values::Values;
use super::{codecs, meaning, ome};
use crate::base::error::{Context, Error, Result};
use crate::data::tiles::ReadArray;
use crate::formats::tree::changes::{Changes, Outline};
use crate::formats::tree::target::{self, Target};
use crate::storage::{Listing, Location, mirror};

/// An array whose layout changes: its path, its document's name, and the new value of each key that changes.
type Changed = (String, &'static str, Vec<(&'static str, Value)>);

/// Whether a file of an array's folder holds values, by the first part of its path there.
fn is_chunk(name: &str) -> bool {
    name.split(['.', '/']).next().is_some_and(|first| first == "c" || first.parse::<u64>().is_ok())
}

fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix('/') }
}

/// The text of the file `name` with the new layouts, if it describes any array that changes.
fn edited(name: &str, file: &Path, changed: &[Changed]) -> Result<Option<Vec<u8>>> {
    let (folder, kind) = name.rsplit_once('/').unwrap_or(("", name));
    let described = |(path, ..): &&Changed| *path == folder || kind != ARRAY_V2 && below(path, folder).is_some();
    let described = changed.iter().filter(described).collect_vec();
    if described.is_empty() || ![NODE, ARRAY_V2, CONSOLIDATED_V2].contains(&kind) {
        return Ok(None);
    }
    let set =
        |document: &mut Edited, (.., keys): &Changed| keys.iter().try_for_each(|(key, value)| document.set(key, value));
    let mut document = Edited::of(&std::fs::read(file)?)?;
    match described[..] {
        [own] if own.0 == folder && kind != CONSOLIDATED_V2 => set(&mut document, own)?,
        _ => {
            let list: &[&str] = if kind == NODE { &[CONSOLIDATED, "metadata"] } else { &["metadata"] };
            document.within(list, &mut |list| {
                described.iter().try_for_each(|array @ (path, own, _)| {
                    let path = below(path, folder).unwrap_or_default();
                    let key =
                        if kind == NODE { path.to_owned() } else { Path::new(path).join(own).display().to_string() };
                    list.within(&[&key], &mut |entry| set(entry, array))
                })
            })?;
        }
    }
    document.text().map(Some)
}

/// Every file below `root`, with its path from there.
pub(crate) fn files_below(root: &Path) -> Result<Vec<(String, PathBuf)>> {
    if let bucket @ Location::S3(_) = mirror::source(root) {
        return Ok(Listing::of(&bucket)?.names.into_iter().map(|name| (name.clone(), root.join(name))).collect());
    }
    let mut files = Vec::new();
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(Error::invalid)?;
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(root).ok().and_then(Path::to_str).ok_or("its name is not UTF-8");
            files.push((name.in_input(entry.path())?.to_owned(), entry.into_path()));
        }
    }
    Ok(files)
}

pub(crate) fn plan(root: &Path, changes: &Changes) -> Result<Box<dyn Target>> {
    codecs::register_faster();
    let (groups, arrays) = nodes(root)?;
    let dimensions_of = |Node { path, .. }: &Node| {
        let named = meaning::variable(&Location::Local(root.join(path)), None)?.dimensions;
        Ok(if named.is_empty() { ome::axes_of(root, path) } else { named })
    };
    let dimensions = arrays.iter().map(dimensions_of).collect::<Result<Vec<_>>>()?;
    let outlines = arrays.iter().zip(&dimensions).map(|(Node { path, shape, layout, .. }, dimensions)| Outline {
        name: path,
        shape,
        dimensions: if dimensions.len() == shape.len() { dimensions } else { &[] },
        layout,
    });
    let layouts = changes.apply(&outlines.collect_vec())?;

    let mut store = NewStore::default();
    let mut changed: Vec<Changed> = Vec::new();
    for (Node { path, document, .. }, new) in arrays.iter().zip(layouts).filter(|(_, new)| new.is_changed) {
        let source = Arc::new(Values::new(&Location::Local(root.join(path)), document).context(|| path)?);
        let geometry = source.geometry().clone();
        let dtype = value_type(document.get("dtype").unwrap_or(&document["data_type"])).and_then(|found| found.dtype());
        let name = if document["zarr_format"] == 2 { ARRAY_V2 } else { NODE };
        // `document` has been made fit for zarrs, and the copy starts from the file.
        let mut document = documents::read(&Location::Local(root.join(path).join(name)))?;
        let keys = lay_out(&mut document, &new, dtype, geometry.size.unwrap_or(1)).context(|| path)?;
        store.transfer(path, &document, geometry, Arc::new(move || Ok(source.clone())))?;
        changed.push((path.clone(), name, keys.iter().map(|&key| (key, document[key].take())).collect()));
    }
    for (name, file) in files_below(root)? {
        let array_of = |name: &str| changed.binary_search_by(|(path, ..)| Path::new(path).cmp(Path::new(name))).is_ok();
        let folders = [0].into_iter().chain(name.match_indices('/').map(|(slash, _)| slash));
        let mut splits = folders.map(|end| (&name[..end], name[end..].trim_start_matches('/')));
        if splits.any(|(folder, rest)| is_chunk(rest) && array_of(folder)) {
            continue;
        }
        match edited(&name, &file, &changed).at(&file)? {
            Some(text) => store.documents.push((name, text)),
            None => store.files.push((name, file)),
        }
    }

    let attributes_in =
        |path: &String| meaning::attributes_at(&Location::Local(root.join(path))).map(|attributes| attributes.len());
    let attributes =
        groups.iter().chain(arrays.iter().map(|node| &node.path)).map(attributes_in).sum::<Result<usize>>()?;
    let values = arrays.iter().map(|node| node.shape.iter().product::<u64>()).sum();
    store.compared = target::compared(arrays.len(), values, groups.len(), attributes, 0);
    let name_of = |node: &Node| if node.path.is_empty() { super::ROOT_ARRAY.to_owned() } else { node.path.clone() };
    store.names = groups.iter().map(|path| format!("{path}/")).chain(arrays.iter().map(name_of)).collect();
    Ok(Box::new(store))
}
