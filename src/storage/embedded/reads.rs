//! The embedded server's answers to reads and listings. s3s-fs would send 4 KiB at a time, hash a whole file for each
//! request to one that it did not write, and walk the whole bucket for each listing.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use bytes::Bytes;
use s3s::{S3Error, S3Result, dto, s3_error};
use walkdir::{DirEntry, WalkDir};

/// A body is read, and paced, in pieces of this many bytes.
const PIECE: usize = 256 << 10;

fn tag(file: &Metadata) -> dto::ETag {
    dto::ETag::Strong(format!("{:x}-{:x}-{:x}", file.len(), file.mtime(), file.mtime_nsec()))
}

fn open(bucket: &Path, key: &str) -> S3Result<(File, Metadata)> {
    let is_plain = key.split('/').all(|part| part != ".." && !part.is_empty());
    let file = is_plain.then(|| File::open(bucket.join(key)).ok()).flatten();
    let file = file.and_then(|file| Some((file.metadata().ok().filter(Metadata::is_file)?, file)));
    let missing = || if bucket.is_dir() { s3_error!(NoSuchKey) } else { s3_error!(NoSuchBucket) };
    file.map(|(about, file)| (file, about)).ok_or_else(missing)
}

pub(super) fn head(bucket: &Path, key: &str) -> S3Result<dto::HeadObjectOutput> {
    let (_, about) = open(bucket, key)?;
    Ok(dto::HeadObjectOutput {
        content_length: Some(about.len().cast_signed()),
        last_modified: about.modified().ok().map(Into::into),
        e_tag: Some(tag(&about)),
        ..Default::default()
    })
}

pub(super) fn get(bucket: &Path, key: &str, wanted: Option<dto::Range>) -> S3Result<dto::GetObjectOutput> {
    let (file, about) = open(bucket, key)?;
    let size = about.len();
    let range = wanted.map_or(Ok(0..size), |range| range.check(size))?;
    let end = range.end;
    let pieces = range.clone().step_by(PIECE).map(move |start| {
        let mut piece = vec![0; PIECE.min((end - start) as usize)];
        file.read_exact_at(&mut piece, start).map(|()| Bytes::from(piece))
    });
    Ok(dto::GetObjectOutput {
        body: Some(dto::StreamingBlob::wrap(futures::stream::iter(pieces))),
        content_length: Some((end - range.start).cast_signed()),
        content_range: wanted.map(|_| format!("bytes {}-{}/{size}", range.start, end - 1)),
        last_modified: about.modified().ok().map(Into::into),
        e_tag: Some(tag(&about)),
        ..Default::default()
    })
}

/// Each key that starts with `prefix`, with its file. With `groups`, a folder's keys are one entry with no file.
fn keys(bucket: &Path, prefix: &str, groups: bool) -> BTreeMap<String, Option<DirEntry>> {
    let key = |entry: &DirEntry| entry.path().strip_prefix(bucket).unwrap_or(entry.path()).display().to_string();
    let files = |folder: &Path| WalkDir::new(folder).follow_links(true).min_depth(1);
    let start = bucket.join(prefix.rsplit_once('/').map_or("", |(folder, _)| folder));
    let entries = files(&start).max_depth(if groups { 1 } else { usize::MAX }).into_iter();
    let entries = entries.filter_entry(|entry| key(entry).starts_with(prefix)).flatten();
    let listed = |entry: DirEntry| {
        if entry.file_type().is_file() {
            return Some((key(&entry), Some(entry)));
        }
        // Deleted objects leave their folders behind.
        let has_objects = groups && files(entry.path()).into_iter().flatten().any(|entry| entry.file_type().is_file());
        has_objects.then(|| (key(&entry) + "/", None))
    };
    entries.filter_map(listed).collect()
}

pub(super) fn list(bucket: &Path, asked: dto::ListObjectsV2Input) -> S3Result<dto::ListObjectsV2Output> {
    let prefix = asked.prefix.as_deref().unwrap_or_default();
    let delimiter = asked.delimiter.as_deref().unwrap_or_default();
    if !bucket.is_dir() {
        return Err(s3_error!(NoSuchBucket));
    }
    if prefix.starts_with('/') || prefix.split('/').any(|part| part == "..") || !["", "/"].contains(&delimiter) {
        return Err(s3_error!(InvalidArgument, "only the names of files and folders can be listed"));
    }
    let after = asked.continuation_token.as_ref().max(asked.start_after.as_ref());
    let most = asked.max_keys.unwrap_or(1000).clamp(0, 1000);
    let mut rest = keys(bucket, prefix, delimiter == "/").into_iter().filter(|(key, _)| Some(key) > after);
    let mut objects = Vec::new();
    let mut folders = Vec::new();
    let mut last = None;
    for (key, file) in rest.by_ref().take(most as usize) {
        last = Some(key.clone());
        match file.map(|file| file.path().metadata()).transpose().map_err(S3Error::internal_error)? {
            None => folders.push(dto::CommonPrefix { prefix: Some(key) }),
            Some(about) => objects.push(dto::Object {
                key: Some(key),
                size: Some(about.len().cast_signed()),
                last_modified: about.modified().ok().map(Into::into),
                e_tag: Some(tag(&about)),
                ..Default::default()
            }),
        }
    }
    let next_continuation_token = rest.next().and(last);
    Ok(dto::ListObjectsV2Output {
        key_count: i32::try_from(objects.len() + folders.len()).ok(),
        max_keys: Some(most),
        is_truncated: Some(next_continuation_token.is_some()),
        next_continuation_token,
        contents: Some(objects),
        common_prefixes: Some(folders),
        name: Some(asked.bucket),
        prefix: asked.prefix,
        delimiter: asked.delimiter,
        ..Default::default()
    })
}
