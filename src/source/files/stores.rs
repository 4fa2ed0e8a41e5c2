//! What a folder is, if it is no folder of images: a store, the shards of one dataset, or one field's rows.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::Regex;
use walkdir::WalkDir;

use super::content::{Content, content_of};
use super::folder::{disorder, is_image, is_litter};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::formats::foreign::Contents;
use crate::formats::{FIELDS_FILE, arrow, files, hub, npy, parquet, tfrecord, tiledb, webdataset};
use crate::source::USUAL_PARTS;

/// Opens files of one format as one dataset. `folder` is the one that the user named, if any.
pub(super) fn open_shards(content: Content, paths: Vec<PathBuf>, folder: Option<&Path>) -> Result<Contents> {
    // A clone of a dataset's repository often has pointers under the names of its shards.
    if let Some(first) = paths.first().filter(|first| first.metadata().is_ok_and(|found| found.len() > 0)) {
        content_of(first, None).at(first)?;
    }
    match content {
        Content::Parquet => parquet::foreign::open(paths),
        Content::Arrow => arrow::foreign::open(paths),
        Content::Tar => webdataset::foreign::open(&paths, folder),
        _ => tfrecord::foreign::open(&paths, folder),
    }
}

/// The format that a file's name or else its content says it is a shard of.
fn shard_content(path: &Path) -> Option<Content> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    match name.trim_end_matches(".gz").rsplit('.').next()? {
        "parquet" => Some(Content::Parquet),
        "arrow" | "feather" => Some(Content::Arrow),
        "tar" | "tgz" => Some(Content::Tar),
        "tfrecord" | "tfrecords" => Some(Content::TfRecord),
        "npy" | "txt" | "json" | "idx" | "index" | "wav" | "flac" | "mp3" | "mp4" => None,
        _ => content_of(path, None).ok().filter(|content| content.is_shard()),
    }
}

/// Whether a path is no file, and its last part has a `*`.
pub(super) fn is_pattern(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'*')) && !path.exists()
}

/// The files that a pattern matches, in the order of their names.
pub(super) fn matching(pattern: &Path) -> Result<Vec<PathBuf>> {
    let name = pattern.file_name().unwrap_or_default().to_string_lossy();
    let wanted = Regex::new(&format!("^{}$", name.split('*').map(regex::escape).join(".*"))).map_err(Error::invalid)?;
    let names: Vec<_> = pattern.with_file_name(".").read_dir()?.map_ok(|entry| entry.file_name()).try_collect()?;
    let names = names
        .into_iter()
        .filter(|name| name.to_str().is_some_and(|name| wanted.is_match(name) && !name.starts_with('.')));
    Ok(names.sorted().map(|name| pattern.with_file_name(name)).collect())
}

/// The shards that a pattern matches, as one dataset.
pub(super) fn open_matching(pattern: &Path) -> Result<Contents> {
    let paths = matching(pattern)?;
    match paths.iter().map(|path| shard_content(path)).all_equal_value() {
        Ok(Some(content)) => open_shards(content, paths, None),
        Err(None) => Err(Error::invalid("no file matches it")),
        _ => {
            Err(Error::invalid("a pattern must match only Parquet, Arrow, WebDataset or TFRecord files, of one format"))
        }
    }
}

/// The files below a folder, in the order of their names. `None` if any is an image, and images are what it holds.
fn without_images(folder: &Path) -> Result<Option<Vec<PathBuf>>> {
    let mut paths = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(|entry| !is_litter(entry)) {
        let entry = entry.map_err(Error::invalid)?;
        if entry.file_type().is_file() && is_image(paths.push_mut(entry.into_path()))? {
            return Ok(None);
        }
    }
    paths.sort();
    Ok(Some(paths))
}

fn refuse_splits(names: &[&Path]) -> Result<()> {
    let words = names
        .iter()
        .filter_map(|name| name.to_str())
        .flat_map(|name| name.split(|letter: char| !letter.is_alphabetic()));
    match &words.filter(|word| USUAL_PARTS.contains(word)).unique().collect_vec()[..] {
        splits @ [_, _, ..] => Err(Error::invalid(format!(
            "it holds the splits {}, which would be mixed; name one's folder, or its files as in 'FOLDER/train-*'",
            text::list(splits, "and")
        ))),
        _ => Ok(()),
    }
}

/// Whether the names are words, as those of fields are, and not one word with numbers.
fn are_words(names: &[&Path]) -> bool {
    let word =
        |name: &&Path| name.with_extension("").to_string_lossy().replace(|letter: char| letter.is_ascii_digit(), "");
    names.len() <= 64
        && names.iter().all(|name| name.iter().count() == 1 && word(name).starts_with(char::is_alphabetic))
        && names.iter().map(word).all_unique()
}

/// What the folder holds, and notes on what was passed over. `None` if it may be a folder of images. Only a folder that
/// is `one_field` may hold rows that are not arrays.
pub(super) fn open(folder: &Path, one_field: bool) -> Result<Option<(Contents, Vec<String>)>> {
    let own = if tiledb::foreign::is_tiledb(folder) {
        Some(tiledb::foreign::open(folder)?)
    } else {
        hub::foreign::open(folder)
    };
    if let Some(store) = own.or(files::foreign::open_store(folder)?).or(npy::foreign::open_store(folder)?) {
        return Ok(Some((store, Vec::new())));
    }
    let Some(paths) = without_images(folder)? else { return Ok(None) };
    let extension = |path: &PathBuf| path.extension().map(|extension| extension.to_string_lossy().to_lowercase());
    let shards = paths.iter().map(|path| shard_content(path)).collect_vec();
    let content = shards.iter().flatten().copied().unique().at_most_one();
    let content = content.map_err(|_| {
        Error::invalid("it holds shards of several formats; name those of one, as in 'FOLDER/*.parquet'")
    })?;
    let usual =
        paths.iter().filter_map(extension).counts().into_iter().max_by_key(|(name, count)| (*count, name.clone()));
    let kind = usual.map(|(name, _)| name).filter(|name| one_field || name == "npy");
    let is_taken = |(path, own): &(PathBuf, Option<Content>)| {
        if content.is_some() { own.is_some() } else { kind.is_some() && extension(path) == kind }
    };
    let (taken, others): (Vec<_>, Vec<_>) = paths.into_iter().zip(shards).partition(is_taken);
    let taken = taken.into_iter().map(|(path, _)| path).collect_vec();
    let within = |path: &'_ PathBuf| path.strip_prefix(folder).unwrap_or(path).to_owned();
    let names = taken.iter().map(within).collect_vec();
    let names = names.iter().map(PathBuf::as_path).collect_vec();

    let is_news = |name: &PathBuf| name != Path::new(FIELDS_FILE) && extension(name).as_deref() != Some("idx");
    let others = others.iter().map(|(path, _)| within(path)).filter(is_news).map(|name| name.display().to_string());
    let mut notes = Vec::from_iter(text::tally("other files, passed over", &others.collect_vec()));
    let subfolders = names.iter().filter_map(|name| name.parent()?.to_str()).filter(|name| !name.is_empty()).unique();
    let telling = subfolders.filter(|name| content.is_none() || name.contains('=')).map(str::to_owned).collect_vec();
    notes.extend(text::tally("subfolders, whose names are in no field", &telling));
    notes.extend(disorder(&taken));
    let contents = match (content, kind) {
        (Some(content), _) => refuse_splits(&names).and_then(|()| open_shards(content, taken, Some(folder))),
        (None, Some(kind)) if kind == "npy" && are_words(&names) => npy::foreign::open_fields(&taken),
        (None, Some(kind)) => files::foreign::open_rows(taken, &kind),
        (None, None) => return Ok(None),
    };
    contents.map(|contents| Some((contents, notes)))
}
