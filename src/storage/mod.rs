//! Where stores are kept: files, S3, and the embedded S3 server.

pub(crate) mod embedded;
mod listing;
mod location;
pub(crate) mod mirror;
mod overlap;
mod packed;
pub(crate) mod s3;
mod under_test;

pub(crate) use listing::Listing;
pub(crate) use location::{Entry, Location, RandomAccessFile, Sink, scheme};
pub(crate) use overlap::{IN_FLIGHT, overlap, waiting, widen_pool};
pub(crate) use packed::{PackedFile, Packing};
pub(crate) use under_test::{EMBEDDED, OpenStorage, Storage};

/// The folder in which the Python package stands in for data that is open in its process, if `path` is in one.
pub(crate) fn stand_in_folder(path: &std::path::Path) -> Option<&std::path::Path> {
    let is_one = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".arraybench-object-");
    path.ancestors().find(|folder| folder.file_name().is_some_and(is_one))
}

/// The bytes of a file, or of the files below a folder. What cannot be read counts as empty.
pub(crate) fn size_on_disk(path: &std::path::Path) -> u64 {
    let files = walkdir::WalkDir::new(path).into_iter().flatten().filter_map(|entry| entry.path().metadata().ok());
    files.filter(std::fs::Metadata::is_file).map(|file| file.len()).sum()
}
