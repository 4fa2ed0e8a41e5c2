//! The user's own data, as rows on demand. docs/data.md says how each kind is recognised, and what
//! of it stays in memory.

mod arrays;
mod coco;
mod collection;
mod columns;
mod content;
mod decode;
mod folder;
mod header;
mod image;
mod image_root;
mod image_table;
mod inputs;
mod labels;
mod lines;
mod number;
mod pairing;
mod part;
mod pixels;
mod present;
mod records;
mod sample;
mod sample_boxes;
mod sheet;
mod stores;
mod table;

use std::path::{Path, PathBuf};

pub(crate) use collection::UserData;
pub(crate) use decode::Color;
use encoding_rs::Encoding;
pub(crate) use present::Present;
use walkdir::{DirEntry, WalkDir};

use self::content::{Content, content_of};
use self::part::{Home, Part};
use crate::base::error::{Context, Error, Result};
use crate::data::Dtype;
use crate::formats::foreign::Room;
use crate::formats::hdf5;

/// What the user said about their data.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent switches")]
pub(crate) struct DataRequest {
    pub data: Vec<PathBuf>,
    /// Each `--field`, as its name and its path.
    pub fields: Vec<(String, PathBuf)>,
    pub labels: Vec<PathBuf>,
    pub label_column: Option<String>,
    pub header: Option<bool>,
    pub delimiter: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    pub ignore_columns: Vec<String>,
    pub conditions: Option<PathBuf>,
    pub condition_column: Option<String>,
    pub image_dir: Option<PathBuf>,
    pub embeddings: Option<PathBuf>,
    pub decode: bool,
    pub color: Option<Color>,
    pub skip_bad: bool,
    pub scale: bool,
    pub require: Vec<String>,
    pub keep_labels: Vec<String>,
    pub rows: Option<u64>,
    pub shape: Option<Vec<u64>>,
    pub dtype: Option<Dtype>,
    /// The memory budget, in bytes.
    pub memory: u64,
    /// Where temporary files may go.
    pub scratch: PathBuf,
    /// Whether the rows go on to a writer, which needs most of the memory.
    pub is_converted: bool,
}

impl DataRequest {
    /// Every path as the user gave it, including the `:NAME` of a `FILE:NAME`.
    fn given(&self) -> impl Iterator<Item = &PathBuf> {
        let data = self.data.iter().chain(self.fields.iter().map(|(_, path)| path));
        data.chain(&self.labels).chain(&self.conditions).chain(&self.image_dir).chain(&self.embeddings)
    }

    fn room(&self) -> Room {
        let memory = if self.is_converted { self.memory / 4 } else { self.memory };
        Room { memory, scratch: self.scratch.clone(), spills: self.is_converted }
    }

    /// Every file and folder that the request names or matches, without any `:NAME`.
    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        let files = |path: PathBuf| {
            if stores::is_pattern(&path) { stores::matching(&path).unwrap_or_default() } else { vec![path] }
        };
        self.given().flat_map(|path| files(split_member(path).0)).collect()
    }
}

/// A path, and the member named after a colon in `FILE:NAME`.
fn split_member(path: &Path) -> (PathBuf, Option<String>) {
    let text = path.to_str().filter(|_| !path.exists()).unwrap_or_default();
    let is_input = |path: &Path| path.exists() || stores::is_pattern(path);
    match text.rmatch_indices(':').find(|(colon, _)| is_input(Path::new(&text[..*colon]))) {
        Some((colon, _)) => (text[..colon].into(), Some(text[colon + 1..].to_owned())),
        None => (path.to_owned(), None),
    }
}

/// Every file that opening `given` may read: all that is in a folder, through its links too, and
/// the other files in which an HDF5 file keeps data.
fn reached_from(given: &Path) -> Result<Vec<PathBuf>> {
    let (path, member) = &split_member(given);
    if stores::is_pattern(path) {
        return stores::matching(path).in_input(path);
    }
    if path.is_file() && content_of(path, None).is_ok_and(|content| content == Content::Hdf5) {
        return hdf5::links::linked_files(path, member.as_deref()).in_input(path);
    }
    Ok(WalkDir::new(path).follow_links(true).into_iter().flatten().map(DirEntry::into_path).collect())
}

/// For an input that has no columns. Among `--field`s, the option may be meant for another.
fn refuse_ignored(one_field: bool, request: &DataRequest) -> Result<()> {
    if one_field || request.ignore_columns.is_empty() {
        return Ok(());
    }
    Err(Error::invalid("it has no columns for --ignore-columns to leave out; --field chooses among arrays"))
}

/// Opens one `--data` path. `table` is the `--labels` file that goes with the path. A folder of images uses that file
/// as its list of images, and then sets `table` to `None`. `one_field` says that the path is a `--field`'s.
fn open(given: &Path, table: &mut Option<&Path>, one_field: bool, request: &DataRequest) -> Result<Part> {
    let (path, member) = split_member(given);
    let text = || match &member {
        _ if !one_field || !path.is_file() || content_of(&path, request.encoding)? != Content::Text => Ok(None),
        Some(column) => lines::open_column(&path, column, request).map(Some),
        None => lines::open(&path, request),
    };
    if let Some(part) = text().in_input(&path)? {
        return Ok(part);
    }
    if let Some(part) = arrays::open(&path, member.as_deref(), one_field, request).in_input(&path)? {
        return Ok(part);
    }
    let (list, root) = match table.take_if(|_| path.is_dir()) {
        Some(table) => (table, path.as_path()),
        None if path.is_dir() => {
            return refuse_ignored(one_field, request).and_then(|()| folder::open(&path, request)).in_input(&path);
        }
        None => (path.as_path(), request.image_dir.as_deref().or(path.parent()).unwrap_or(Path::new(""))),
    };
    let root = if root.as_os_str().is_empty() { Path::new(".") } else { root };
    let open_list = || match content_of(list, request.encoding)? {
        Content::Json => refuse_ignored(one_field, request).and_then(|()| coco::open(list, root, request)),
        Content::Text => {
            let sheet = sheet::Sheet::open(list, request)?;
            if path.is_dir() || request.image_dir.is_some() || image_table::lists_images(&sheet) {
                image_table::open(&sheet, root, request)
            } else {
                pixels::open(sheet, request)
            }
        }
        Content::Image => Err(Error::invalid("it is one image; name the folder that holds the images")),
        _ if path.is_dir() => Err(Error::invalid("a folder of images takes its labels from a CSV table or COCO JSON")),
        _ => Err(Error::invalid(format!(
            "it is not {}, CSV or COCO JSON; text in UTF-16 may need --encoding",
            arrays::KINDS
        ))),
    };
    open_list().in_input(list)
}
