//! The images that a table lists, with their labels.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::columns::Columns;
use super::header::FILE_NAMES;
use super::image_root::ImageRoot;
use super::keys::is_id;
use super::sheet::Sheet;
use super::{DataRequest, Part, image, labels};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::formats::foreign::Unread;

fn name_column(sheet: &Sheet) -> Option<usize> {
    // R and pandas may have the names as their index.
    let mut columns = (0..sheet.index_columns()).chain(sheet.columns());
    columns.find(|&column| sheet.first().get(column).is_some_and(|cell| image::has_image_extension(Path::new(cell))))
}

/// Whether a sheet names image files, and so holds no pixels.
pub(super) fn lists_images(sheet: &Sheet) -> bool {
    name_column(sheet).is_some()
}

/// Finds an image by its name, also with each usual extension added, since tables often leave the extension out.
fn find(root: &ImageRoot, name: &Path) -> Result<Option<PathBuf>> {
    if let Some(path) = root.find(name)? {
        return Ok(Some(path));
    }
    let endings = ["jpg", "png", "jpeg", "JPG", "PNG", "JPEG"];
    let found: Vec<_> =
        endings.iter().filter_map(|ending| root.find(&name.with_added_extension(ending)).transpose()).try_collect()?;
    // Where the file system ignores case, two endings find one file.
    match &found.into_iter().unique_by(|path| path.to_string_lossy().to_lowercase()).collect_vec()[..] {
        [one, other, ..] => Err(Error::invalid(format!(
            "'{}' may be {} or {}; write its extension",
            name.display(),
            one.display(),
            other.display()
        ))),
        found => Ok(found.first().cloned()),
    }
}

/// The images that a table lists and that have a wanted label, in the table's order.
pub(super) fn open(sheet: &Sheet, folder: &Path, request: &DataRequest) -> Result<Part> {
    let root = ImageRoot::new(folder)?;
    let column = name_column(sheet).or_else(|| sheet.named(FILE_NAMES)).or(sheet.columns().next()).unwrap_or(0);
    sheet.refuse_twin(column)?;
    let (mut side, mut records) = (Columns::with_labels(sheet, request, Some(column))?, sheet.records()?);
    let (mut paths, mut seen, mut bad) = (Vec::new(), HashMap::new(), Vec::new());
    let (mut repeats, mut missing, mut unwanted) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(row) = records.next(sheet.width, true)? {
        let (name, label) = (row.text(column)?, side.label(&row)?);
        if label.as_ref().is_some_and(|label| !labels::is_wanted(label, request)) {
            unwanted.push(name);
            continue;
        }
        let line = || format!("line {}", row.line);
        let refusal = |cause: String| Error::invalid(format!("{}: {cause}; --skip-bad leaves such images out", line()));
        let Some(path) = root.relative(&name).and_then(|relative| find(&root, &relative)).context(line)? else {
            if !request.skip_bad {
                return Err(refusal(format!("'{name}' is missing from {}", folder.display())));
            }
            missing.push(name);
            continue;
        };
        let label = label.map(|label| labels::canonical(&label)).unwrap_or_default();
        match seen.get(&path) {
            Some((_, first)) if *first == label => repeats.push(name),
            Some((first_row, first)) => {
                let cause = format!("'{name}' has the labels '{first}' and '{label}'");
                if !request.skip_bad {
                    return Err(refusal(cause));
                }
                bad.push((*first_row, Error::invalid(cause)));
            }
            None => {
                side.take(&row)?;
                seen.insert(path.clone(), (paths.len() as u64, label));
                paths.push(path);
            }
        }
    }
    let left_out = [
        text::tally("rows that repeat an image and its label, left out", &repeats),
        text::tally(&format!("rows whose image is missing from {}, left out", folder.display()), &missing),
        text::tally("rows without a wanted label, left out", &unwanted),
    ];
    let mut notes = side.notes(sheet, &records, &[("images", &[column])]);
    notes.extend(left_out.into_iter().flatten());
    if paths.is_empty() {
        return Err(Error::invalid(format!("no image is left: {}", notes.join("; "))));
    }
    // `--labels` and `--label-column` ask for the labels alone. Otherwise the table is the dataset.
    let others = sheet.columns().filter(|&other| other != column && !side.has(other));
    let others = others.filter(|_| request.labels.is_empty() && request.label_column.is_none());
    let others = others.map(|other| sheet.header().get(other).cloned().unwrap_or_else(|| (other + 1).to_string()));
    let cause = "it is a column beside the images and their labels";
    let unread = others.filter(|name| !is_id(name)).map(|name| Unread::new(&name, cause)).collect();
    let (labels, conditions) = side.finish(request)?;
    let mut part = image::of_files("a table of images", paths, request)?;
    part.bad.get_or_insert_default().extend(bad);
    Ok(Part { labels, conditions, unread, notes, ..part })
}
