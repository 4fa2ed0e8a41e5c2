//! Data in a bucket: fetching just enough of a Zarr store or of Parquet files to recognise them in the [`mirror`].

use std::fs::{self, File};
use std::io::ErrorKind::NotFound;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::DataRequest;
use crate::base::error::{Context, Error, Result};
use crate::formats::zarr::foreign::{is_group, is_zarr};
use crate::storage::s3::{Access, Object};
use crate::storage::{Entry, Location, mirror, overlap, scheme, widen_pool};
use crate::sys::interrupt;

const ZARR_DOCUMENTS: [&str; 5] = ["zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"];
const PARQUET_MAGIC: &[u8] = b"PAR1";
/// So much of an object's end is fetched at first, which has most footers.
const TAIL: u64 = 64 << 10;
const MOST_FILES: usize = 100_000;

fn create(path: &Path) -> Result<File> {
    Ok(fs::create_dir_all(path.with_file_name("")).and_then(|()| File::create(path))?)
}

/// Copies a small object, if it is there.
fn fetch(object: &Object, path: &Path) -> Result<()> {
    match object.get(None) {
        Err(error) if error.kind() == NotFound => Ok(()),
        bytes => Ok(create(path)?.write_all_at(&bytes?, 0)?),
    }
}

fn fetch_documents(node: &Object, folder: &Path) -> Result<()> {
    interrupt::check()?;
    overlap(ZARR_DOCUMENTS.to_vec(), |name| fetch(&node.join(name), &folder.join(name))).map(drop)
}

/// Fetches the documents of all that is below a node. An array's chunks may be millions, so only the first are listed.
/// Empty files stand for them, which shows how chunks are named.
fn fetch_members(node: &Object, folder: &Path) -> Result<()> {
    if is_zarr(folder) && !is_group(folder) {
        let chunks = node.first_names(8)?.into_iter().filter(|name| !ZARR_DOCUMENTS.contains(&name.as_str()));
        let chunks = chunks.collect_vec();
        let is_folder = |name: &String| chunks.iter().any(|other| other.starts_with(&format!("{name}/")));
        let mut chunks = chunks.iter().filter(|name| !name.is_empty() && !is_folder(name));
        return chunks.try_for_each(|name| create(&folder.join(name)).map(drop));
    }
    let member = |member: Object| {
        let folder = folder.join(member.split_name().map_or("", |(_, name)| name));
        fetch_documents(&member, &folder).and_then(|()| fetch_members(&member, &folder))
    };
    overlap(node.folders_named("")?, member).map(drop)
}

/// Makes a sparse file of the object's size, with its end and any Parquet footer. Returns whether it is Parquet.
fn fetch_end(object: &Object, size: u64, path: &Path) -> Result<bool> {
    interrupt::check()?;
    let file = create(path)?;
    file.set_len(size)?;
    let start = size.saturating_sub(TAIL);
    let tail = object.range(start..size)?;
    file.write_all_at(&tail, start)?;
    let Some(length) = tail.strip_suffix(PARQUET_MAGIC).and_then(|rest| rest.last_chunk()) else { return Ok(false) };
    let footer = size.saturating_sub(8 + u64::from(u32::from_le_bytes(*length))).min(start);
    file.write_all_at(&object.range(footer..start)?, footer)?;
    file.write_all_at(PARQUET_MAGIC, 0)?;
    Ok(true)
}

/// Fetches the footers of the files at or under `named`, or of those that its `*` may match.
fn fetch_tables(named: &Object, path: &Path) -> Result<()> {
    let pattern = named.split_name().and_then(|(folder, name)| Some((folder, name.split_once('*')?.0)));
    let folder = if pattern.is_some() { path.with_file_name("") } else { path.to_owned() };
    let (root, start) = pattern.unwrap_or((named.clone(), ""));
    let mut entries = root.list()?;
    // Some clients mark each folder with an empty object of its name.
    let folders = entries.iter().flat_map(|entry| Path::new(&entry.name).ancestors().skip(1).map(Path::to_owned));
    let folders: std::collections::HashSet<_> = folders.collect();
    entries.retain(|entry| entry.name.starts_with(start) && !folders.contains(Path::new(&entry.name)));
    let fetch = |Entry { name, size, .. }: &Entry| {
        fetch_end(&root.join(name), *size, &if name.is_empty() { folder.clone() } else { folder.join(name) })
    };
    let likeliest = entries.iter().max_by_key(|entry| (entry.name.ends_with(".parquet"), entry.size));
    match likeliest.map(fetch).transpose()? {
        None => Err(Error::invalid("there is no such object, and none under it")),
        Some(false) => Err(Error::invalid("only Zarr and Parquet are read in a bucket; download other data first")),
        Some(true) if entries.len() > MOST_FILES => {
            Err(Error::invalid("it is over the limit of 100,000 files in a bucket; name a part of it"))
        }
        Some(true) => overlap(entries.iter().collect(), fetch).map(drop),
    }
}

fn fill(named: &Object, path: &Path) -> Result<()> {
    if !named.key().contains('*') {
        fetch_documents(named, path)?;
    }
    if is_zarr(path) { fetch_members(named, path) } else { fetch_tables(named, path) }?;
    let Some((folder, name)) = named.split_name().filter(|(_, name)| !name.contains('*')) else { return Ok(()) };
    let classes = format!("{name}.classes.json");
    fetch(&folder.join(&classes), &path.with_file_name(classes))
}

/// The path in the mirror for `s3://bucket/key` or `s3://bucket/key:NAME`.
fn mirrored(given: &str, access: &Access) -> Result<PathBuf> {
    let end = given.match_indices(':').nth(1).map_or(given.len(), |(colon, _)| colon);
    if given.split('/').nth(2).is_some_and(|bucket| bucket.contains('@')) {
        return Err(Error::invalid("S3 keys go in the AWS_ variables, and not in a URL"));
    }
    let Location::S3(named) = Location::parse(given[..end].as_ref(), access)? else { return Ok(given.into()) };
    let (path, is_new) = mirror::claim(&named)?;
    if is_new {
        widen_pool();
        fill(&named, &path).map_err(|error| access.redact(&error)).in_input(Path::new(&given[..end]))?;
    }
    Ok(format!("{}{}", path.display(), &given[end..]).into())
}

impl DataRequest {
    /// The same request, with a path in the mirror for each URL.
    pub(crate) fn with_mirrors(mut self, access: impl Fn() -> Result<Access>) -> Result<Self> {
        let paths = self.data.iter_mut().chain(self.fields.iter_mut().map(|(_, path)| path)).chain(&mut self.labels);
        for path in paths.filter(|path| scheme(path) == Some("s3")) {
            *path = mirrored(&path.to_string_lossy(), &access()?)?;
        }
        Ok(self)
    }
}
