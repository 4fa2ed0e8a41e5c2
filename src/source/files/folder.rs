//! Images in a folder, or in one folder per class.

use std::io::Read;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use super::labels::Labels;
use super::{DataRequest, Home, Part, decode, image};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::Field;
use crate::source::USUAL_PARTS;

/// The folders in which macOS, Windows and network drives keep metadata, thumbnails and deleted files.
const SYSTEM_FOLDERS: &[&str] = &[
    "__MACOSX",
    "$RECYCLE.BIN",
    "System Volume Information",
    "@eaDir",
    "#recycle",
    "#snapshot",
    "@Recycle",
    "lost+found",
];

/// Whether an entry is hidden, or is a system's own.
pub(super) fn is_litter(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    entry.depth() > 0
        && (name.as_encoded_bytes().starts_with(b".") || SYSTEM_FOLDERS.iter().any(|known| name == *known))
}

pub(super) fn is_image(path: &Path) -> Result<bool> {
    let mut head = Vec::new();
    if !image::has_image_extension(path) {
        std::fs::File::open(path).and_then(|file| file.take(16).read_to_end(&mut head)).at(path)?;
    }
    Ok(image::has_image_extension(path) || decode::format(&head).is_some())
}

/// A warning if the order of the files' names is not that of the numbers in them.
pub(super) fn disorder(paths: &[PathBuf]) -> Option<String> {
    let is_before = |(earlier, later): &(&PathBuf, &PathBuf)| {
        let [earlier, later] = [earlier, later].map(|path| path.as_os_str().as_encoded_bytes());
        let shared = earlier.iter().zip(later).take_while(|(a, b)| a == b).count();
        let start = shared - earlier[..shared].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        let [first, second] = [earlier, later].map(|name| {
            let digits = name[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (
                str::from_utf8(&name[start..start + digits]).ok().and_then(|digits| digits.parse::<u128>().ok()),
                &name[start + digits..],
            )
        });
        // Names that differ in more than the number, as hashes do, are no series.
        first.1 == second.1 && second.0.is_some() && first.0 > second.0
    };
    let (earlier, later) = paths.iter().tuple_windows().find(is_before)?;
    Some(format!(
        "warning: files are taken in the order of their names, so {} comes before {}; leading zeros give the numbers' order",
        earlier.display(),
        later.display()
    ))
}

/// What is below a folder, by the names from there on.
#[derive(Default)]
struct Listing {
    images: Vec<PathBuf>,
    others: Vec<String>,
    litter: Vec<String>,
    top_folders: Vec<String>,
}

impl Listing {
    fn of(folder: &Path) -> Result<Self> {
        let mut found = Self::default();
        let mut entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(Error::invalid)?;
            let (name, kind) = (entry.path().strip_prefix(folder).unwrap_or(entry.path()), entry.file_type());
            if is_litter(&entry) {
                found.litter.push(name.display().to_string());
                if kind.is_dir() {
                    entries.skip_current_dir();
                }
            } else if kind.is_dir() && entry.depth() == 1 {
                found.top_folders.push(name.display().to_string());
            } else if kind.is_file() && is_image(entry.path())? {
                found.images.push(name.to_owned());
            } else if kind.is_file() {
                found.others.push(name.display().to_string());
            }
        }
        Ok(found)
    }

    /// `classes` has each image's class, if they have any.
    fn notes(&self, folder: &Path, classes: &[String]) -> Vec<String> {
        let named = classes.iter().dedup().collect_vec();
        let empty = self.top_folders.iter().filter(|name| named.binary_search(name).is_err()).collect_vec();
        let inner = self.images.iter().filter_map(|name| name.parent()).filter(|home| home.iter().nth(1).is_some());
        let inner = inner.dedup().map(Path::display).collect_vec();
        let split = named.first().filter(|_| named.iter().all(|name| USUAL_PARTS.contains(&&*name.to_lowercase())));
        let is_field = |name: &&&String| ["images", "imgs", "masks"].contains(&&*name.to_lowercase());
        let notes = [
            text::tally("files that are not PNG or JPEG, left out", &self.others),
            text::tally("hidden and system files and folders, passed over", &self.litter),
            text::tally("folders without images, which are no class and take no number", &empty),
            text::tally("folders inside class folders, whose images are of the outer class", &inner),
            split.map(|split| {
                format!("warning: its classes look like splits; name one, as in {}", folder.join(split).display())
            }),
            named.iter().find(is_field).map(|name| {
                format!(
                    "warning: its classes look like fields; give each as in --field NAME={}",
                    folder.join(name).display()
                )
            }),
            disorder(&self.images).filter(|_| classes.is_empty()),
        ];
        notes.into_iter().flatten().collect()
    }
}

pub(super) fn open(folder: &Path, request: &DataRequest) -> Result<Part> {
    let found = Listing::of(folder)?;
    let class = |name: &PathBuf| Some(name.parent()?.iter().next()?.to_string_lossy().into_owned());
    let classes = found.images.iter().filter_map(class).collect_vec();
    if let Some(loose) = found.images.iter().find(|name| !classes.is_empty() && name.iter().nth(1).is_none()) {
        return Err(Error::invalid(format!(
            "'{}' is in no class folder, and other images are; move it into one, or out",
            loose.display()
        )));
    }
    let notes = found.notes(folder, &classes);
    if found.images.is_empty() {
        return Err(Error::invalid(["it gives no PNG or JPEG images".to_owned()].iter().chain(&notes).join("; ")));
    }
    let kind = if classes.is_empty() { "a folder of images" } else { "class folders of images" };
    let paths = found.images.into_iter().map(|name| folder.join(name)).collect();
    Ok(Part {
        labels: (!classes.is_empty()).then_some(Labels::Text(classes)),
        notes,
        homes: vec![Home { field: Field::IMAGE.to_owned(), file: folder.to_owned(), member: None }],
        ..image::of_files(kind, paths, request)?
    })
}
