//! The images that a table lists, with their labels.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::columns::Columns;
use super::header::FILE_NAMES;
use super::image_root::ImageRoot;
use super::sheet::Sheet;
use super::{DataRequest, Part, image, labels};
use crate::base::error::{Context, Error, Result};
use crate::base::text;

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
    let endings = ["", ".jpg", ".png", ".jpeg", ".JPG", ".PNG", ".JPEG"];
    let with = |ending: &str| {
        let mut name = name.as_os_str().to_owned();
        name.push(ending);
        root.find(Path::new(&name)).transpose()
    };
    endings.into_iter().find_map(with).transpose()
}

/// The images that a table lists, that exist and that have a wanted label, in the table's order.
pub(super) fn open(sheet: &Sheet, folder: &Path, request: &DataRequest) -> Result<Part> {
    let root = ImageRoot::new(folder)?;
    let column = name_column(sheet).or_else(|| sheet.named(FILE_NAMES)).or(sheet.columns().next()).unwrap_or(0);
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
    let left_out = [
        text::tally("rows that repeat an image and its label, left out", &repeats),
        text::tally("rows that conflict with an image's first label, which is kept", &conflicts),
        text::tally(&format!("rows whose image is missing from {}, left out", folder.display()), &missing),
        text::tally("rows without a wanted label, left out", &unwanted),
    ];
    let mut notes = side.notes(sheet, &records, ("images", &[column]));
    notes.extend(sheet.has_twin(column).then(|| {
        format!(
            "warning: two columns are named {}, and column {} is read; --ignore-columns leaves one out by its number",
            sheet.name(column),
            column + 1
        )
    }));
    notes.extend(left_out.into_iter().flatten());
    if paths.is_empty() {
        return Err(Error::invalid(format!("no image is left: {}", notes.join("; "))));
    }
    let (labels, conditions) = side.finish();
    Ok(Part { labels, conditions, notes, ..image::of_files("a table of images", paths, request)? })
}
