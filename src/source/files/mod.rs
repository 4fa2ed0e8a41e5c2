//! The user's own data, as rows on demand. docs/data.md says how each kind is recognised, and what
//! of it stays in memory.

mod coco;
mod collection;
mod columns;
mod content;
mod folder;
mod image;
mod labels;
mod pixels;
mod present;
mod sample;
mod sheet;

use std::path::{Path, PathBuf};

pub(crate) use collection::UserData;
pub(crate) use present::Present;
use walkdir::{DirEntry, WalkDir};

use self::content::{Content, content_of};
use self::labels::Labels;
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::{Dtype, Field, RowSource};
use crate::formats::foreign::{Contents, ForeignArray, StoredLayout};
use crate::formats::{hdf5, idx, npy, zarr};
use crate::storage::PackedFile;

/// What the user said about their data.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DataRequest {
    pub data: Vec<PathBuf>,
    pub labels: Vec<PathBuf>,
    pub label_column: Option<String>,
    pub header: Option<bool>,
    pub conditions: Option<PathBuf>,
    pub condition_column: Option<String>,
    pub image_dir: Option<PathBuf>,
    pub embeddings: Option<PathBuf>,
    pub decode: bool,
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
}

impl DataRequest {
    /// Every path as the user gave it, including the `:NAME` of a `FILE:NAME`.
    fn given(&self) -> impl Iterator<Item = &PathBuf> {
        self.data.iter().chain(&self.labels).chain(&self.conditions).chain(&self.image_dir).chain(&self.embeddings)
    }

    /// Every file and folder that the request names, without any `:NAME`.
    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        self.given().map(|path| split_member(path).0).collect()
    }
}

/// One of the user's files or folders, opened.
struct Part {
    /// What the file or folder was recognised as, such as `an IDX file`.
    kind: String,
    fields: Vec<Field>,
    rows: u64,
    source: Box<dyn RowSource>,
    labels: Option<Labels>,
    conditions: Option<Vec<String>>,
    /// Notes for the user on what was left out or assumed while opening the part.
    notes: Vec<String>,
    layout: Option<StoredLayout>,
    /// The names of its array and of its labels, in a file of several arrays.
    members: [Option<String>; 2],
}

impl Part {
    fn new(kind: &str, fields: Vec<Field>, rows: u64, source: Box<dyn RowSource>) -> Self {
        let (kind, notes, members) = (kind.to_owned(), Vec::new(), [None, None]);
        Self { kind, fields, rows, source, labels: None, conditions: None, notes, layout: None, members }
    }
}

impl From<ForeignArray> for Part {
    fn from(ForeignArray { kind, dtype, shape, source, layout }: ForeignArray) -> Self {
        Self { layout, ..Self::new(kind, vec![Field::array(Field::IMAGE, dtype, &shape[1..])], shape[0], source) }
    }
}

/// A path, and the member named after a colon in `FILE:NAME`.
fn split_member(path: &Path) -> (PathBuf, Option<String>) {
    let text = path.to_str().filter(|_| !path.exists()).unwrap_or_default();
    match text.rmatch_indices(':').find(|(colon, _)| Path::new(&text[..*colon]).exists()) {
        Some((colon, _)) => (text[..colon].into(), Some(text[colon + 1..].to_owned())),
        None => (path.to_owned(), None),
    }
}

/// Every file that opening `given` may read: all that is in a folder, through its links too, and
/// the other files in which an HDF5 file keeps data.
fn reached_from(given: &Path) -> Result<Vec<PathBuf>> {
    let (path, member) = &split_member(given);
    if path.is_file() && content_of(path).is_ok_and(|content| content == Content::Hdf5) {
        return hdf5::foreign::linked_files(path, member.as_deref()).in_input(path);
    }
    Ok(WalkDir::new(path).follow_links(true).into_iter().flatten().map(DirEntry::into_path).collect())
}

/// Takes one array from a file's contents: the `named` one, or else the only one. If a file has just two arrays, and
/// one is a vector with an element for each row of the other, the vector is taken as the labels.
fn choose_array(contents: Contents, named: Option<&str>) -> Result<Part> {
    let (members, open) = match contents {
        Contents::Array(array) => return Ok(Part { members: [named.map(str::to_owned), None], ..array.into() }),
        Contents::Members(members, open) => (members, open),
    };
    let names: Vec<&str> = members.iter().map(|(name, _)| name.as_str()).collect();
    let open = |name: &str| {
        open(name)
            .map(|array| Part { members: [Some(name.to_owned()), None], ..array.into() })
            .context(|| name.to_owned())
    };
    if let Some(name) = named.map(|name| name.trim_matches('/')) {
        return if names.contains(&name) { open(name) } else { Err(text::unknown("array", name, &names)) };
    }
    match &members[..] {
        [(only, _)] => open(only),
        [(data, shape), (labels, rows)] | [(labels, rows), (data, shape)] if shape.len() > 1 && *rows == shape[..1] => {
            let notes = vec![format!("'{data}' is taken as the data, and '{labels}' as its labels")];
            let members = [data, labels].map(|name| Some(name.clone()));
            Ok(Part { labels: Some(Labels::from_part(open(labels)?)?), notes, members, ..open(data)? })
        }
        _ => Err(Error::invalid(format!(
            "it holds {} arrays; name one as FILE:NAME, from: {}",
            names.len(),
            names.join(", ")
        ))),
    }
}

/// Opens anything that holds an array, or returns `None` if `path` is something else.
fn open_array(path: &Path, member: Option<&str>, request: &DataRequest) -> Result<Option<Part>> {
    let content = if path.is_dir() { None } else { Some(content_of(path)?) };
    let contents = match content {
        None if zarr::foreign::is_zarr(path) => zarr::foreign::open(path, member, request.memory)?,
        Some(Content::Hdf5) => hdf5::foreign::open(path, member, request.memory)?,
        Some(Content::Zip) => npy::foreign::open_npz(path, &request.scratch)?,
        _ if member.is_some() => {
            return Err(Error::invalid("only .npz, HDF5 and Zarr have members to name after a colon"));
        }
        Some(Content::Npy) => Contents::Array(npy::foreign::open_npy(PackedFile::new(path)?, &request.scratch)?),
        Some(Content::Idx) => Contents::Array(idx::open(PackedFile::new(path)?)?),
        _ => return Ok(None),
    };
    choose_array(contents, member).map(Some)
}

/// Opens one `--data` path. `table` is the `--labels` file that goes with the path. A folder of images uses that file
/// as its list of images, and then sets `table` to `None`.
fn open(given: &Path, table: &mut Option<&Path>, request: &DataRequest) -> Result<Part> {
    let (path, member) = split_member(given);
    if let Some(part) = open_array(&path, member.as_deref(), request).in_input(&path)? {
        return Ok(part);
    }
    let (list, root) = match table.take_if(|_| path.is_dir()) {
        Some(table) => (table, path.as_path()),
        None if path.is_dir() => return folder::open(&path, request).in_input(&path),
        None => (path.as_path(), request.image_dir.as_deref().or(path.parent()).unwrap_or(Path::new(""))),
    };
    let root = if root.as_os_str().is_empty() { Path::new(".") } else { root };
    let open_list = || match content_of(list)? {
        Content::Json => coco::open(list, root, request),
        Content::Text => {
            let sheet = sheet::Sheet::open(list, request)?;
            if path.is_dir() || request.image_dir.is_some() || folder::lists_images(&sheet) {
                folder::open_table(&sheet, root, request)
            } else {
                pixels::open(sheet, request)
            }
        }
        Content::Image => Err(Error::invalid("it is one image; name the folder that holds the images")),
        _ if path.is_dir() => Err(Error::invalid("a folder of images takes its labels from a CSV table or COCO JSON")),
        _ => Err(Error::invalid("it is not IDX, .npy, .npz, CSV, COCO JSON, HDF5 or Zarr")),
    };
    open_list().in_input(list)
}
