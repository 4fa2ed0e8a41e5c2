//! The user's own data, as rows on demand. docs/data.md says how each kind is recognised, and what
//! of it stays in memory.

mod adapters;
mod arrays;
mod bucket;
mod class_folders;
mod class_list;
mod coco;
mod collection;
mod columns;
mod content;
mod decode;
mod doubtful_labels;
mod folder;
mod header;
mod image;
mod image_metadata;
mod image_root;
mod image_table;
mod inputs;
mod key_forms;
mod keys;
mod label_file;
mod labels;
mod lines;
mod matching;
mod members;
mod number;
mod part;
mod pixels;
mod present;
mod record_keys;
mod records;
mod sample;
mod sample_boxes;
mod series;
mod shards;
mod sheet;
mod table;
mod unzip;
mod whole;

use std::path::{Path, PathBuf};

pub(crate) use collection::UserData;
pub(crate) use decode::Color;
use encoding_rs::Encoding;
use itertools::Itertools;
pub(crate) use present::{Place, Present};
use walkdir::{DirEntry, WalkDir};
pub(crate) use whole::WholeInput;

use self::content::{Content, content_of};
use self::members::{Members, is_pattern};
use self::part::{Home, Part};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::meaning::PLACES;
use crate::data::{Dtype, Field};
use crate::formats::foreign::Room;
use crate::formats::{self, hdf5};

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
    /// Whether the names of records are to be a field.
    pub keeps_keys: bool,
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

    /// Whether the labels are given apart from the data.
    fn has_labels(&self) -> bool {
        !self.labels.is_empty() || self.fields.iter().any(|(name, _)| name == Field::LABEL)
    }

    /// Whether a row is put together from more than one path.
    fn has_several_sides(&self) -> bool {
        self.given().nth(1).is_some()
    }

    /// Whether `--keep-labels '*'` makes every label a class as it is written.
    fn takes_labels_as_written(&self) -> bool {
        self.keep_labels == ["*"]
    }

    /// The labels whose rows are kept, or none if all are.
    fn wanted_labels(&self) -> &[String] {
        if self.takes_labels_as_written() { &[] } else { &self.keep_labels }
    }

    /// Every file that opening its paths may read.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>> {
        self.given().map(|path| reached_from(path)).flatten_ok().collect()
    }

    /// Every file and folder that the request names or matches, without any `:NAME`.
    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        let files = |path: PathBuf| if is_pattern(&path) { matching(&path).unwrap_or_default() } else { vec![path] };
        self.given().flat_map(|path| files(split_member(path).0)).collect()
    }
}

fn matching(pattern: &Path) -> Result<Vec<PathBuf>> {
    let members = Members::of(pattern)?;
    Ok(members.files.iter().map(|(name, _)| members.folder.join(name)).sorted().collect())
}

/// One path that the user gave.
struct Given {
    path: PathBuf,
    /// The array or the column that is named after a colon.
    member: Option<String>,
    /// Whether it is to give one field, or the labels, and not a whole dataset.
    one_field: bool,
}

impl Given {
    fn new(given: &Path, one_field: bool) -> Result<Self> {
        let (path, member) = split_member(given);
        let place =
            path.ancestors().find_map(|known| known.canonicalize().ok()).or_else(|| std::env::current_dir().ok());
        if place.unwrap_or_default().iter().any(|name| name.as_encoded_bytes().starts_with(b".arraybench-partial-")) {
            let cause = "it is left from a conversion that did not finish, and may lack rows; convert the source again";
            return Err(Error::invalid(cause)).in_input(&path);
        }
        Ok(Self { path, member, one_field })
    }

    fn is_folder(&self) -> bool {
        self.path.is_dir() || is_pattern(&self.path)
    }

    /// For an input that has no arrays or columns to choose among. Among `--field`s, an option may be meant for another.
    fn refuse_choices(&self, request: &DataRequest) -> Result<()> {
        if self.member.is_some() {
            Err(Error::invalid("it has no arrays or columns to name after a colon"))
        } else if self.one_field || request.ignore_columns.iter().all(|word| PLACES.contains(&&**word)) {
            Ok(())
        } else {
            Err(Error::invalid("it has no columns for --ignore-columns to leave out"))
        }
    }
}

/// A path, and the member named after a colon in `FILE:NAME`.
fn split_member(path: &Path) -> (PathBuf, Option<String>) {
    let text = path.to_str().filter(|_| !path.exists()).unwrap_or_default();
    let is_input = |path: &Path| path.exists() || is_pattern(path);
    match text.rmatch_indices(':').find(|(colon, _)| is_input(Path::new(&text[..*colon]))) {
        Some((colon, _)) => (text[..colon].into(), Some(text[colon + 1..].to_owned())),
        None => (path.to_owned(), None),
    }
}

/// Every file that opening `given` may read: all that is in a folder, through its links too, and
/// the other files in which an HDF5 file keeps data.
fn reached_from(given: &Path) -> Result<Vec<PathBuf>> {
    let (path, member) = &split_member(given);
    if is_pattern(path) {
        return matching(path).in_input(path);
    }
    if path.is_file() && content_of(path, None).is_ok_and(|content| content == Content::Data(&hdf5::foreign::FILES)) {
        return hdf5::links::linked_files(path, member.as_deref()).in_input(path);
    }
    Ok(WalkDir::new(path).follow_links(true).into_iter().flatten().map(DirEntry::into_path).collect())
}

/// What a path turned out to be.
enum Opened {
    Part(Box<Part>),
    /// A folder of this many images, which another file lists.
    Images(u64),
    /// A file that may be a table or JSON.
    Other,
}

/// Opens anything but text. `has_list` says that a file goes with the path which may list its images.
fn open_arrays(given: &Given, has_list: bool, request: &DataRequest) -> Result<Opened> {
    match arrays::contents(given, request)? {
        Some(contents) => arrays::choose(contents, given, request).map(|part| Opened::Part(part.into())),
        None if given.is_folder() => folder::open(given, has_list, request),
        None => Ok(Opened::Other),
    }
}

/// Opens one path. `table` is the `--labels` file that goes with it. A folder of images uses that file as its list of
/// images, and then sets `table` to `None`.
fn open(given: &Given, table: &mut Option<&Path>, request: &DataRequest) -> Result<Part> {
    let path = &given.path;
    let is_list = |file: &Path| {
        content_of(file, request.encoding).is_ok_and(|content| [Content::Text, Content::Json].contains(&content))
    };
    let read = || match &given.member {
        _ if !given.one_field || !path.is_file() || content_of(path, request.encoding)? != Content::Text => {
            open_arrays(given, table.is_some_and(is_list), request)
        }
        Some(column) => lines::open_column(path, column, request).map(|part| Opened::Part(part.into())),
        None => Ok(lines::open(path, request)?.map_or(Opened::Other, |part| Opened::Part(part.into()))),
    };
    let images = match read().in_input(path)? {
        Opened::Part(part) => return Ok(*part),
        Opened::Images(count) => count,
        Opened::Other => 0,
    };
    if given.member.is_some() {
        given.refuse_choices(request).in_input(path)?;
    }
    let (list, root) = match table.take_if(|_| path.is_dir()) {
        Some(table) => (table, path.as_path()),
        None => (path.as_path(), request.image_dir.as_deref().or(path.parent()).unwrap_or(Path::new(""))),
    };
    let root = if root.as_os_str().is_empty() { Path::new(".") } else { root };
    let open_list = || match content_of(list, request.encoding)? {
        Content::Json => given.refuse_choices(request).and_then(|()| coco::open(list, root, request)),
        Content::Text => {
            let sheet = sheet::Sheet::open(list, request)?;
            if path.is_dir() || request.image_dir.is_some() || image_table::lists_images(&sheet) {
                image_table::open(&sheet, root, request)
            } else {
                pixels::open(sheet, request)
            }
        }
        Content::Image => Err(Error::invalid("it is one image; name the folder that holds the images")),
        _ => Err(Error::invalid(format!(
            "it is not {}, CSV or COCO JSON; text in UTF-16 may need --encoding. \
             For any other format, open it in Python and pass that to arraybench.advise or arraybench.convert",
            formats::inputs::names()
        ))),
    };
    let mut part = open_list().in_input(list)?;
    let unlisted = images.saturating_sub(part.rows);
    part.notes.extend((unlisted > 0).then(|| format!("its other images, left out: {}", text::count(unlisted))));
    Ok(part)
}
