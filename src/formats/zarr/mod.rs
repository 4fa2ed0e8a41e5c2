//! Zarr, through the zarrs crate: a group with one array per field.

pub(crate) mod foreign;
mod metadata;
mod objects;
mod read;
mod unsynced;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use zarrs::array::CodecOptions;
use zarrs::storage::ReadableWritableStorage;
use zarrs_filesystem::{FilesystemStore, FilesystemStoreOptions};

use super::common::{CheckedReader, Options, Setting, chunks, gzip_revision, regions_revision};
use crate::backend::{ArrayBackend, Reader, Settings, Spec, Writer, refuse};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::{Codec, Field, Requests, default_field};
use crate::formats::Format;
use crate::storage::{Listing, Location};

/// The crate reports no version of its own, so Cargo.toml pins it to this one.
const FILESYSTEM_VERSION: &str = "0.3.14";

const SETTINGS: &[Setting] = &[
    Setting { key: "format", tuned: "3", stock: "3" },
    Setting { key: "separator", tuned: ".", stock: "/" },
    Setting { key: "open_files", tuned: "256", stock: "0" },
    Setting { key: "direct_chunks", tuned: "true", stock: "false" },
    Setting { key: "file_sync", tuned: "false", stock: "true" },
    Setting { key: "direct_io", tuned: "false", stock: "false" },
    Setting { key: "chunk_cache", tuned: "0", stock: "0" },
];

/// The settings that mean nothing in a bucket.
const OF_FILES: [&str; 3] = ["open_files", "file_sync", "direct_io"];

#[expect(clippy::struct_excessive_bools, reason = "each is one setting")]
struct Config {
    v2: bool,
    separator: &'static str,
    open_files: usize,
    direct_chunks: bool,
    /// Whether to write through zarrs' own file store, which syncs each file and alone has direct I/O.
    file_sync: bool,
    /// For writes. A read that skipped the page cache would be neither warm nor comparable.
    direct_io: bool,
    chunk_cache: u64,
}

impl Config {
    fn of(spec: &Spec) -> Result<(Self, Options)> {
        let settings = Options::resolve("zarr", SETTINGS, spec)?;
        let config = Self {
            v2: settings.choice("format", &["2", "3"])? == "2",
            separator: settings.choice("separator", &[".", "/"])?,
            open_files: settings.count("open_files")?,
            direct_chunks: settings.flag("direct_chunks")?,
            file_sync: settings.flag("file_sync")? || settings.flag("direct_io")?,
            direct_io: settings.flag("direct_io")?,
            chunk_cache: settings.size("chunk_cache")?,
        };
        Ok((config, settings))
    }

    fn store(&self, spec: &Spec, to_write: bool) -> Result<ReadableWritableStorage> {
        let path = match &spec.location {
            Location::S3(root) => return objects::store(root, self.direct_chunks),
            Location::Local(path) => path,
        };
        if to_write && !self.file_sync {
            return Ok(Arc::new(unsynced::Unsynced(FilesystemStore::new(path).at(path)?)));
        }
        let mut options = FilesystemStoreOptions::default();
        options.file_handle_cache_size(self.open_files).direct_io(to_write && self.direct_io);
        Ok(Arc::new(FilesystemStore::new_with_options(path, options).at(path)?))
    }
}

/// Chunks that hold only zeros are stored too, since every other format writes them.
fn codec_options(spec: &Spec) -> CodecOptions {
    CodecOptions::default().with_concurrent_target(spec.threads).with_store_empty_chunks(true)
}

/// The metadata and the chunks of an array, or of a group and all that is in it, in either version.
fn store_files(listing: &Listing) -> Vec<String> {
    let is_metadata = |document: &serde_json::Value| document["zarr_format"].is_u64();
    let documents = ["zarr.json", ".zarray", ".zgroup"].map(|name| listing.json(name));
    let Some(document) = documents.into_iter().find(is_metadata) else { return Vec::new() };
    let metadata = listing.matching(r"zarr\.json|\.z(array|group|attrs|metadata)");
    let Some(rank) = document["shape"].as_array().map(Vec::len) else {
        return [metadata, listing.pick_in_folders(|_, member| store_files(member))].concat();
    };
    let chunks = if document["chunk_key_encoding"]["name"] == "default" {
        format!(r"c([./]\d+){{{rank}}}|c/(\d+/)*")
    } else {
        format!(r"\d+([./]\d+){{{}}}|(\d+/)+", rank.saturating_sub(1))
    };
    [metadata, listing.matching(&chunks)].concat()
}

pub(super) struct Zarr;

impl ArrayBackend for Zarr {
    fn name(&self) -> &'static str {
        "zarr"
    }

    fn version(&self) -> Result<String> {
        Ok(format!("zarrs {}, zarrs_filesystem {FILESYSTEM_VERSION}", zarrs::version::version_str()))
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        let (config, settings) = Config::of(spec)?;
        spec.refuse_codec(|codec| codec != Codec::Lz4, "Zarr v3 has LZ4 only inside Blosc; use blosc-lz4")?;
        chunks::check_size(spec)?;
        if let Some(shard) = &spec.shard {
            refuse(config.v2, || "Zarr v2 has no shards".into())?;
            let whole = metadata::shard_shape(spec, spec.chunked()).is_some();
            refuse(!whole, || {
                format!(
                    "a shard of {} is not a whole number of chunks of {}",
                    text::shape(shard),
                    text::shape(&spec.chunk)
                )
            })?;
        }
        let mut settings = settings.with("store_empty_chunks", "true").into_settings();
        if spec.url().is_some() {
            if let Some((key, _)) = spec.options().find(|(key, _)| OF_FILES.contains(key)) {
                return Err(Error::unsupported(format!("zarr.{key} is a setting of files, and not of S3")));
            }
            settings.library.retain(|key, _| !OF_FILES.contains(&key.as_str()));
        } else if config.file_sync {
            settings.library.insert("file_sync".to_owned(), "true".to_owned());
            settings.syncs_itself = Some("every file, but no folder".to_owned());
        }
        Ok(settings.into())
    }

    fn python(&self, spec: &Spec) -> Option<String> {
        let (path, field) = (spec.python_path(), default_field(&spec.fields));
        Some(format!("import zarr\ndata = zarr.open_group({path}, mode=\"r\")\nrow = data[\"{}\"][0]", field.name()))
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        Ok(Box::new(write::ZarrWriter::create(spec, &Config::of(spec)?.0)?))
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        Ok(CheckedReader::reader(spec, read::ZarrReader::open(spec, &Config::of(spec)?.0)?))
    }
}

impl Format for Zarr {
    fn store_files(&self, listing: &Listing, _: &[Field]) -> Option<Vec<String>> {
        Some(store_files(listing))
    }

    fn estimate_size(&self, spec: &Spec, _: u64, row_size: u64) -> u64 {
        chunks::padded_size(spec, row_size, if spec.shard.is_some() { 16 } else { chunks::FILE_BLOCK })
    }

    fn revisions(&self, spec: &Spec, settings: &Settings, requests: Option<&Requests>) -> u32 {
        gzip_revision(spec) + if settings.is_on("direct_chunks") { regions_revision(spec, requests) } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reported_file_store_is_the_pinned_one() {
        let pin = format!("zarrs_filesystem = \"={}\"", super::FILESYSTEM_VERSION);
        assert!(include_str!("../../../Cargo.toml").contains(&pin));
    }
}
