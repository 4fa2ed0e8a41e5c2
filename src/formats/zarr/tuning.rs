//! zarrs' settings for one case, and the store that they call for.

use std::sync::Arc;

use zarrs::array::CodecOptions;
use zarrs::config::MetadataRetrieveVersion;
use zarrs::storage::ReadableWritableStorage;
use zarrs_filesystem::{FilesystemStore, FilesystemStoreOptions};

use super::{objects, unsynced};
use crate::backend::Spec;
use crate::base::error::{Context, Result};
use crate::data::grid::Grid;
use crate::data::{Access, Codec};
use crate::formats::common::{DIRECT_CHUNKS, Options, READ_METHOD_SETTING, Setting, is_ours_to_set};
use crate::storage::Location;
use crate::sys::limits;

const SETTINGS: &[Setting] = &[
    Setting::new("format", "3", "3"),
    Setting::new("separator", "/", "."),
    Setting::new("open_files", "0", "256"),
    Setting::new("per_chunk", "false", "true"),
    Setting::new("partial_encoding", "false", "false"),
    Setting::new(DIRECT_CHUNKS, "false", "false").or_direct("true"),
    Setting::new("file_sync", "true", "false"),
    Setting::new("direct_io", "false", "false"),
    Setting::new("chunk_cache", "0", "0"),
    READ_METHOD_SETTING,
];

/// The settings that mean nothing in a bucket.
pub(super) const OF_FILES: [&str; 4] = ["open_files", "file_sync", "direct_io", "partial_encoding"];

#[expect(clippy::struct_excessive_bools, reason = "each is one setting")]
pub(super) struct Config {
    pub v2: bool,
    pub separator: &'static str,
    pub open_files: usize,
    /// Whether to give zarrs one chunk at a time on every thread, in place of one subset after another.
    pub per_chunk: bool,
    partial_encoding: bool,
    pub direct_chunks: bool,
    /// Whether our own code reads the array fields. As in release 1, a cache that the user asks for is zarrs'.
    pub reads_at_addresses: bool,
    pub mmap: bool,
    /// Whether to write through zarrs' own file store, which syncs each file and alone has direct I/O.
    pub file_sync: bool,
    /// Whether a write that is not synced goes through our own store, and not through zarrs' `object_store` adapter.
    pub has_own_store: bool,
    /// For writes. A read that skipped the page cache would be neither warm nor comparable.
    direct_io: bool,
    /// Whether direct I/O may pay, and no option has settled it.
    pub may_use_direct_io: bool,
    pub chunk_cache: u64,
}

/// Whether batches fill a file in parts that zarrs can add to it without leaving dead bytes there:
/// whole chunks of a shard, or plain rows of a chunk.
fn appends_in_parts(spec: &Spec) -> bool {
    let Some(batch) = spec.batch.filter(|_| spec.url().is_none()) else { return false };
    match &spec.layout.shard {
        _ if spec.fields.iter().any(|field| field.dtype().is_none()) => false,
        Some(shard) => batch < shard[0] && batch.is_multiple_of(spec.layout.chunk[0]),
        None => batch < spec.layout.chunk[0] && spec.is_plain() && !spec.splits_rows(),
    }
}

impl Config {
    pub(super) fn of(spec: &Spec) -> Result<(Self, Options)> {
        let mut settings = Options::resolve("zarr", SETTINGS, spec)?;
        let direct_chunks = settings.flag(DIRECT_CHUNKS)?;
        // Our decoders take a zlib stream, where Zarr's gzip codec has gzip's framing, and they lack pcodec.
        let is_ours = spec.url().is_none() && !matches!(spec.layout.codec, Codec::Gzip(_) | Codec::Pcodec(_));
        let reads_at_addresses = direct_chunks && is_ours && settings.size("chunk_cache")? == 0;
        // zarrs' cache holds whole files, so it is of no use with shards.
        let can_cache =
            !spec.is_plain() && spec.chunked().dtype().is_some() && (spec.layout.shard.is_none() || reads_at_addresses);
        let cache = spec.access.as_ref().filter(|_| can_cache).and_then(Access::worthwhile_cache);
        settings.suggest(spec, "chunk_cache", &cache.unwrap_or(0));
        settings.suggest(spec, "partial_encoding", &appends_in_parts(spec));
        // Only the store that syncs can add to a file. It also keeps the rows of a store that grows safe.
        let needs_file_store = settings.flag("partial_encoding")? || spec.grows || !objects::keeps_names(spec);
        settings.suggest(spec, "file_sync", &(needs_file_store && !direct_chunks));
        // Direct I/O spares the copy to the page cache, but waits for the disk after each file.
        let is_large = Grid::new(
            spec.chunked(),
            spec.rows,
            spec.layout.shard.clone().unwrap_or_else(|| spec.layout.chunk.clone()),
        )
        .chunk_size()
            >= 1 << 20;
        let is_timed_write = spec.batch.is_some() && spec.access.is_none() && spec.url().is_none();
        let may_sync = settings.flag("file_sync")? || is_ours_to_set(spec, "file_sync") && !direct_chunks;
        let may_use_direct_io = is_timed_write && is_large && may_sync && is_ours_to_set(spec, "direct_io");
        if may_use_direct_io {
            settings.suggest(spec, "direct_io", &spec.takes_alternative);
        }
        let file_sync = settings.flag("file_sync")? || settings.flag("direct_io")?;
        let config = Self {
            may_use_direct_io,
            v2: settings.choice("format", &["2", "3"])? == "2",
            separator: settings.choice("separator", &[".", "/"])?,
            open_files: settings.count("open_files")?.min(limits::files_to_keep_open()),
            per_chunk: settings.flag("per_chunk")? || direct_chunks,
            partial_encoding: settings.flag("partial_encoding")?,
            direct_chunks,
            reads_at_addresses,
            mmap: settings.settle_read_method(spec, reads_at_addresses)?,
            file_sync,
            has_own_store: !file_sync && (direct_chunks || needs_file_store),
            direct_io: settings.flag("direct_io")?,
            chunk_cache: settings.size("chunk_cache")?,
        };
        Ok((config, settings))
    }

    pub(super) fn store(&self, spec: &Spec, to_write: bool) -> Result<ReadableWritableStorage> {
        super::codecs::register_missing();
        let path = match &spec.location {
            Location::S3(root) => return objects::store(root, self.direct_chunks),
            Location::Local(path) => path,
        };
        match (to_write && !self.file_sync, self.has_own_store) {
            (true, true) => return Ok(Arc::new(unsynced::Unsynced(FilesystemStore::new(path).at(path)?))),
            (true, false) => return objects::in_folder(path),
            (false, _) => {}
        }
        let mut options = FilesystemStoreOptions::default();
        options.file_handle_cache_size(self.open_files).direct_io(to_write && self.direct_io);
        Ok(Arc::new(FilesystemStore::new_with_options(path, options).at(path)?))
    }

    pub(super) fn version(&self) -> MetadataRetrieveVersion {
        if self.v2 { MetadataRetrieveVersion::V2 } else { MetadataRetrieveVersion::V3 }
    }

    /// Chunks that hold only zeros are stored too, since every other format writes them.
    pub(super) fn codec_options(&self, spec: &Spec) -> CodecOptions {
        let options = CodecOptions::default().with_concurrent_target(spec.threads).with_store_empty_chunks(true);
        options.with_experimental_partial_encoding(self.partial_encoding)
    }
}
