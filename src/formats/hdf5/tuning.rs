//! HDF5's settings for one case.

use hdf5_metno::FileBuilder;
use hdf5_metno::types::TypeDescriptor;

use super::{calls, filters};
use crate::backend::Spec;
use crate::base::error::{Error, Result};
use crate::data::{Access, Field, USUAL_CACHE};
use crate::formats::common::{
    DIRECT_CHUNKS, FORM, NATIVE, Options, READ_METHOD_SETTING, Setting, chunks, is_ours_to_set,
};

const SETTINGS: &[Setting] = &[
    Setting::new(DIRECT_CHUNKS, "false", "false").or_direct("true"),
    Setting::new("chunk_cache", "8MiB", "0"),
    Setting::new("sieve_buffer", "64KiB", "0"),
    Setting::new("point_selection", "false", "true"),
    Setting::new("internal_threads", "0", "0"),
    Setting::new("libver", "default", "v110"),
    Setting::new("fill", "true", "false"),
    Setting::new("alignment", "1", "4096"),
    Setting::new(FORM, NATIVE, NATIVE),
    READ_METHOD_SETTING,
];

/// Only objects of this size are aligned, so that padding stays under 2% of the file.
const ALIGN_FROM: u64 = 256 << 10;
/// The library's default, and a prime as its guide asks.
const CACHE_SLOTS: usize = 8191;
/// What one more read costs, in bytes that could be copied in the same time.
pub(super) const READ_COST: u64 = 6000;
/// A larger sieve buffer falls out of the CPU's cache.
const LARGEST_SIEVE: u64 = 256 << 10;

#[expect(clippy::struct_excessive_bools, reason = "each is one setting")]
pub(super) struct Config {
    pub direct_chunks: bool,
    /// As in release 1, a cache that the user asks for is the library's, and so turns direct reads off.
    pub reads_at_addresses: bool,
    pub mmap: bool,
    pub chunk_cache: u64,
    pub write_cache: u64,
    sieve_buffer: u64,
    pub point_selection: bool,
    pub threads: usize,
    v110: bool,
    pub fill: bool,
    alignment: u64,
    /// Whether text is stored as strings, and not as bytes.
    has_strings: bool,
}

/// The sizes of the chunk cache and of the sieve buffer with which the library reads uncompressed chunks soonest.
/// It can read each piece alone, read a window that holds several, or load whole chunks and keep them.
fn cheapest_plain_reads(access: &Access, has_chunks: bool) -> (u64, u64) {
    let sieve = access.spanned_bytes.div_ceil(access.visits.max(1)).next_power_of_two().min(LARGEST_SIEVE);
    let windows = access.visits.max(access.spanned_bytes / sieve).min(access.pieces);
    let ways = [
        (access.pieces * READ_COST, (0, 0)),
        (windows * (READ_COST + sieve.min(access.chunk_bytes)), (0, sieve)),
        (access.misses.saturating_mul(READ_COST + access.chunk_bytes), (access.cache_bytes, 0)),
    ];
    ways.into_iter().take(2 + usize::from(has_chunks)).min_by_key(|(cost, _)| *cost).map_or((0, 0), |(_, sizes)| sizes)
}

impl Config {
    pub(super) fn of(spec: &Spec) -> Result<(Self, Options)> {
        let mut settings = Options::resolve("hdf5", SETTINGS, spec)?;
        let direct_chunks = settings.flag(DIRECT_CHUNKS)?;
        let reads_at_addresses = direct_chunks && settings.size("chunk_cache")? == 0;
        let (cache, sieve) = match (&spec.access, spec.is_plain()) {
            (None, _) => (0, 0),
            (Some(_), true) if reads_at_addresses => (0, 0),
            (Some(access), _) if reads_at_addresses => (access.worthwhile_cache().unwrap_or(0), 0),
            (Some(access), true) => cheapest_plain_reads(access, !spec.layout.contiguous),
            // Without a cache, each row or region of a request would decode its chunk again.
            (Some(access), _) => (access.cache_bytes, 0),
        };
        settings.suggest(spec, "chunk_cache", &cache);
        settings.suggest(spec, "sieve_buffer", &sieve);
        // The threads share the chunks of one call, and gain only where those have to be decoded.
        let crosses_chunks = spec.access.as_ref().is_some_and(|access| access.visits >= 2 * access.boxes);
        if crosses_chunks && !spec.is_plain() && !spec.layout.codec.is_blosc() && !reads_at_addresses {
            settings.suggest(spec, "internal_threads", &spec.threads);
        }

        // A chunk that batches fill in parts waits in the library's cache, or it would be read,
        // decoded and stored again for each part. Plain rows go straight to their place.
        let band = |field| {
            let grid = chunks::grid(spec, field);
            (grid.chunk_size() as u64).saturating_mul(grid.chunks_across())
        };
        let needs_cache = (direct_chunks || spec.tuned()) && (!spec.is_plain() || spec.splits_rows());
        let least = if needs_cache && !direct_chunks { USUAL_CACHE } else { 0 };
        let given = if is_ours_to_set(spec, "chunk_cache") { least } else { settings.size("chunk_cache")? };
        let write_cache = spec.fields.iter().map(band).max().filter(|_| needs_cache).unwrap_or(0).max(given);
        let config = Self {
            direct_chunks,
            reads_at_addresses,
            mmap: settings.settle_read_method(spec, reads_at_addresses)?,
            chunk_cache: settings.size("chunk_cache")?,
            write_cache,
            sieve_buffer: settings.size("sieve_buffer")?,
            point_selection: settings.flag("point_selection")?,
            threads: settings.count("internal_threads")?.min(spec.threads),
            v110: settings.choice("libver", &["default", "v110"])? == "v110",
            fill: settings.flag("fill")?,
            alignment: settings.size("alignment")?,
            has_strings: settings.settle_form(spec.fields.iter().any(Field::is_text))?,
        };
        if !(1..=1 << 30).contains(&config.alignment) {
            return Err(Error::invalid("--option hdf5.alignment must be from 1 byte to 1GiB"));
        }
        if config.sieve_buffer > 1 << 30 {
            return Err(Error::invalid("--option hdf5.sieve_buffer must be at most 1GiB"));
        }
        Ok((config, settings.with("write_chunk_cache", &write_cache.to_string())))
    }

    /// The type of a field's dataset.
    pub(super) fn descriptor(&self, field: &Field) -> TypeDescriptor {
        let values = field.value_type().filter(|_| self.has_strings || !field.is_text());
        values.map_or_else(|| calls::descriptor(None), |values| calls::descriptor_of(&values))
    }

    /// File access with a chunk cache of `cache` bytes for each dataset.
    pub(super) fn access(&self, cache: u64) -> Result<FileBuilder> {
        filters::register()?;
        let mut builder = FileBuilder::new();
        let properties = builder.fapl().chunk_cache(CACHE_SLOTS, cache as usize, 0.75);
        properties.sieve_buf_size(self.sieve_buffer as usize).alignment(ALIGN_FROM, self.alignment);
        if self.v110 {
            properties.libver_v110();
        }
        Ok(builder)
    }
}
