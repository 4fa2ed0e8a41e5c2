//! The digest of all that decides a conversion's shards, by which jobs know that they belong together. It leaves out
//! where the inputs are, since each machine may mount them elsewhere.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf, absolute};

use crc_fast::CrcAlgorithm::Crc64Nvme;
use itertools::Itertools;
use serde_json::Value;

use crate::base::error::{Context, Error, Result};
use crate::formats::FIELDS_FILE;
use crate::measure::store;
use crate::storage::{Location, mirror, overlap};

/// The key of the digest in `fields.json`.
const KEY: &str = "conversion";
/// The flags whose values are paths, besides `--field`.
const PATH_FLAGS: [&str; 5] = ["data", "labels", "conditions", "image-dir", "embeddings"];
/// Inputs of up to this many files and bytes are known by their content, which takes a moment to read. Larger ones are
/// known by each file's size and time.
const FEW_FILES: usize = 1000;
const FEW_BYTES: u64 = 64 << 20;

/// What the user said about the data.
#[derive(Clone)]
pub(crate) struct Origin {
    /// The flags that choose and read the data, with their values.
    arguments: Vec<(String, Option<String>)>,
    /// Each input and the folder that holds it, with the input's number.
    homes: HashMap<PathBuf, usize>,
}

impl Origin {
    /// `inputs` are the files and folders that the `arguments` name.
    pub(crate) fn new(arguments: Vec<(String, Option<String>)>, inputs: &[PathBuf]) -> Self {
        let forms = |(index, input): (usize, &PathBuf)| {
            [absolute(input), input.canonicalize()].into_iter().flatten().map(move |path| (path, index))
        };
        let own = inputs.iter().enumerate().flat_map(forms).collect_vec();
        let folders = own.iter().filter_map(|(path, index)| Some((path.parent()?.to_owned(), *index))).collect_vec();
        // Of several entries for one path, the map keeps the last.
        Self { arguments, homes: own.into_iter().chain(folders).rev().collect() }
    }

    /// A path as the number of the nearest input, and the way from there. Any other file is known by its name.
    fn relative(&self, path: &Path) -> String {
        let path = absolute(path).unwrap_or_default();
        let from = |home| Some(format!("{}/{}", self.homes.get(home)?, path.strip_prefix(home).ok()?.display()));
        path.ancestors().find_map(from).unwrap_or_else(|| path.file_name().unwrap_or_default().display().to_string())
    }

    pub(super) fn flags(&self) -> Vec<String> {
        let flag = |(flag, value): &(String, Option<String>)| {
            let value = value.as_deref().unwrap_or_default();
            match (flag.as_str(), value.split_once('=')) {
                ("field", Some((name, path))) => format!("{flag} {name} {}", self.relative(path.as_ref())),
                (flag, _) if PATH_FLAGS.contains(&flag) => format!("{flag} {}", self.relative(value.as_ref())),
                _ => format!("{flag} {value}"),
            }
        };
        // Where the seed matters, it shows in the rows' order or in the generated data.
        self.arguments.iter().filter(|(flag, _)| flag != "seed").map(flag).collect()
    }

    /// A line for each of the `files` that rows come from, sorted.
    pub(super) fn stamps(&self, files: Vec<PathBuf>) -> Result<Vec<String>> {
        let here = absolute(".")?;
        let (in_bucket, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| mirror::object(file).is_some());
        let files = files.into_iter().map(PathBuf::into_os_string).sorted_unstable().dedup().map(PathBuf::from);
        let mut files = files.map(|path| (self.relative(&here.join(&path)), path)).collect_vec();
        files.sort_unstable();
        let files = files.into_iter().filter_map(|(name, path)| Some((name, path.metadata().ok()?, path)));
        let files = files.filter(|(_, metadata, _)| metadata.is_file());
        let files = files.unique_by(|(name, metadata, _)| (name.clone(), metadata.ino())).collect_vec();
        let size: u64 = files.iter().map(|(_, metadata, _)| metadata.len()).sum();
        let is_small = files.len() <= FEW_FILES && size <= FEW_BYTES;
        let stamp = |(name, metadata, path): &(String, Metadata, PathBuf)| {
            let version = if is_small {
                checksum(path).in_input(path)?.to_string()
            } else {
                format!("{}.{}", metadata.mtime(), metadata.mtime_nsec())
            };
            Ok(format!("{name} {} {version}", metadata.len()))
        };
        files.iter().map(stamp).chain(stamp_of_objects(in_bucket).transpose()).collect()
    }
}

/// The name, the size and the time of every object at or under these paths of the mirror, if there are any.
fn stamp_of_objects(paths: Vec<PathBuf>) -> Result<Option<String>> {
    let roots = paths.into_iter().sorted().coalesce(|a, b| if b.starts_with(&a) { Ok(a) } else { Err((a, b)) });
    let stamp = |root: PathBuf| Ok(format!("{:?}", mirror::source(&root).entries().in_input(&root)?));
    let stamps = overlap(roots.collect(), stamp)?;
    Ok((!stamps.is_empty()).then(|| stamps.concat()))
}

pub(super) fn changed() -> Error {
    Error::invalid("an input changed while it was read; run the conversion again")
}

fn checksum(path: &Path) -> io::Result<u64> {
    let mut sum = crc_fast::Digest::new(Crc64Nvme);
    io::copy(&mut File::open(path)?, &mut sum).map(|_| sum.finalize())
}

/// Adds the digest to the description of a staged store, and returns the description.
pub(super) fn record(store: &Location, digest: &str) -> Result<Vec<u8>> {
    let file = store.join(FIELDS_FILE);
    let mut description: serde_json::Map<String, Value> = serde_json::from_slice(&file.read().at(&file)?).at(&file)?;
    description.insert(KEY.to_owned(), digest.into());
    let bytes = format!("{:#}\n", Value::from(description)).into_bytes();
    file.write(&bytes).at(&file)?;
    file.local().map(store::sync).transpose().map(|_| bytes)
}

/// The digest in a store's description, if it has one.
pub(super) fn recorded(store: &Location) -> io::Result<Option<String>> {
    match store.join(FIELDS_FILE).read() {
        Err(error) if error.kind() == NotFound => Ok(None),
        bytes => Ok(serde_json::from_slice::<Value>(&bytes?).unwrap_or_default()[KEY].as_str().map(str::to_owned)),
    }
}
