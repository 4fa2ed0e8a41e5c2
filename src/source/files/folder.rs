//! Images in a folder: in one folder per class, or listed in a table.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::columns::Columns;
use super::image::{self, ImageRoot, Images};
use super::labels::{self, Labels};
use super::sheet::{FILE_NAMES, Sheet};
use super::{DataRequest, Home, Part};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::Field;

/// Whether an entry is a hidden file or folder, or `__MACOSX`, such as file managers and archivers leave behind.
pub(super) fn is_litter(entry: &DirEntry) -> bool {
    entry.depth() > 0 && (entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == "__MACOSX")
}

pub(super) fn is_image(path: &Path) -> Result<bool> {
    let mut head = Vec::new();
    if !image::has_image_extension(path) {
        std::fs::File::open(path).and_then(|file| file.take(16).read_to_end(&mut head)).at(path)?;
    }
    Ok(image::has_image_extension(path) || image::format(&head).is_some())
}

/// A note like `what: 2 (a, b)` that shows up to three of the names, or `None` if there are no names.
pub(super) fn note(what: &str, names: &[String]) -> Option<String> {
    let more = if names.len() > 3 { ", ..." } else { "" };
    (!names.is_empty()).then(|| {
        format!("{what}: {} ({}{more})", text::count(names.len() as u64), names[..names.len().min(3)].join(", "))
    })
}

pub(super) fn open(folder: &Path, request: &DataRequest) -> Result<Part> {
    let (mut paths, mut classes, mut loose, mut others) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for entry in
        WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(|entry| !is_litter(entry))
    {
        let entry = entry.map_err(Error::invalid)?;
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        if !entry.file_type().is_file() {
            continue;
        }
        if !is_image(entry.path())? {
            others.push(name.display().to_string());
            continue;
        }
        match name.iter().next().filter(|_| entry.depth() > 1) {
            Some(class) => classes.push(class.to_string_lossy().into_owned()),
            None => loose.push(name.display().to_string()),
        }
        paths.push(entry.into_path());
    }
    if let Some(image) = loose.first().filter(|_| !classes.is_empty()) {
        return Err(Error::invalid(format!(
            "'{image}' is in no class folder, and other images are; move it into one, or out"
        )));
    }
    let kind = if classes.is_empty() { "a folder of images" } else { "class folders of images" };
    Ok(Part {
        labels: (!classes.is_empty()).then_some(Labels::Text(classes)),
        notes: note("files that are not PNG or JPEG, left out", &others).into_iter().collect(),
        homes: vec![Home { field: Field::IMAGE.to_owned(), file: folder.to_owned(), member: None }],
        ..Images::part(kind, paths, request)?
    })
}

fn name_column(sheet: &Sheet) -> Option<usize> {
    sheet.first.iter().position(|cell| image::has_image_extension(Path::new(cell)))
}

/// Whether a sheet names image files, and so holds no pixels.
pub(super) fn lists_images(sheet: &Sheet) -> bool {
    name_column(sheet).is_some()
}

/// Finds an image by its name, also with each usual extension added, since tables often leave the extension out.
fn find(root: &ImageRoot, name: &Path) -> Result<Option<PathBuf>> {
    let endings = ["", ".jpg", ".png", ".jpeg", ".JPG", ".PNG", ".JPEG"];
    let with = |ending: &str| {
        let mut name = name.as_os_str().to_owned();
        name.push(ending);
        root.find(Path::new(&name)).transpose()
    };
    endings.into_iter().find_map(with).transpose()
}

/// The images that a table lists, that exist and that have a wanted label, in the table's order.
pub(super) fn open_table(sheet: &Sheet, folder: &Path, request: &DataRequest) -> Result<Part> {
    let root = ImageRoot::new(folder)?;
    let column = name_column(sheet).or_else(|| sheet.named(FILE_NAMES)).unwrap_or(sheet.has_index().into());
    let (mut side, mut records) = (Columns::with_labels(sheet, request, Some(column))?, sheet.records()?);
    let (mut paths, mut seen) = (Vec::new(), HashMap::new());
    let (mut repeats, mut conflicts, mut missing, mut unwanted) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    while let Some(row) = records.next(sheet.width, true)? {
        let (name, label) = (row.text(column)?, side.label(&row)?.map(|label| labels::canonical(&label)));
        if label.as_ref().is_some_and(|label| !labels::is_wanted(label, request)) {
            unwanted.push(name);
            continue;
        }
        let relative = root.relative(&name).context(|| format!("line {}", row.line))?;
        let Some(path) = find(&root, &relative).context(|| format!("line {}", row.line))? else {
            missing.push(name);
            continue;
        };
        match seen.get(&relative) {
            Some(first) if *first == label => repeats.push(name),
            Some(_) => conflicts.push(name),
            None => {
                side.take(&row)?;
                seen.insert(relative, label);
                paths.push(path);
            }
        }
    }
    let notes = [
        note("rows that repeat an image and its label, left out", &repeats),
        note("rows that conflict with an image's first label, which is kept", &conflicts),
        note(&format!("rows whose image is missing from {}, left out", folder.display()), &missing),
        note("rows without a wanted label, left out", &unwanted),
    ];
    let notes: Vec<String> = notes.into_iter().flatten().collect();
    if paths.is_empty() {
        return Err(Error::invalid(format!("no image is left: {}", notes.join("; "))));
    }
    let (labels, conditions) = side.finish();
    Ok(Part { labels, conditions, notes, ..Images::part("a table of images", paths, request)? })
}
