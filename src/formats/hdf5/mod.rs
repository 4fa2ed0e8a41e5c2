//! HDF5, through hdf5-metno and its bundled C library: a file with one dataset per field.
//!
//! The library runs under one lock. To use several threads, whole chunks are compressed outside
//! it and written with `H5Dwrite_chunk`, and reads go to the addresses that `H5Dchunk_iter` gives.

mod calls;
mod filters;
pub(crate) mod foreign;
mod read;
mod write;

use std::collections::BTreeMap;

use hdf5_metno::FileBuilder;

use super::common::{CheckedReader, Options, Setting, chunks, gzip_revision, regions_revision};
use crate::backend::{ArrayBackend, Reader, Settings, Spec, Writer, refuse};
use crate::base::error::{Error, Result};
use crate::data::{Codec, Field, Requests, default_field};
use crate::formats::Format;
use crate::storage::Listing;

/// The bytes with which a file starts, after any block of the user's own.
pub(crate) const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";

const SETTINGS: &[Setting] = &[
    Setting { key: "direct_chunks", tuned: "true", stock: "false" },
    Setting { key: "chunk_cache", tuned: "0", stock: "8MiB" },
    Setting { key: "libver", tuned: "v110", stock: "default" },
    Setting { key: "fill", tuned: "false", stock: "true" },
    Setting { key: "alignment", tuned: "4096", stock: "1" },
];

/// Only objects of this size are aligned, so that padding stays under 2% of the file.
const ALIGN_FROM: u64 = 256 << 10;

struct Config {
    direct_chunks: bool,
    chunk_cache: usize,
    write_cache: usize,
    v110: bool,
    fill: bool,
    alignment: u64,
}

impl Config {
    fn of(spec: &Spec) -> Result<(Self, Options)> {
        let settings = Options::resolve("hdf5", SETTINGS, spec)?;
        let (direct_chunks, chunk_cache) = (settings.flag("direct_chunks")?, settings.size("chunk_cache")? as usize);
        // A chunk that batches fill in parts waits in the library's cache, or it would be read,
        // decoded and stored again for each part. Plain rows go straight to their place.
        let band = |field| {
            let grid = chunks::grid(spec, field);
            grid.chunk_size().saturating_mul(grid.chunks_across() as usize)
        };
        let needs_cache = direct_chunks && (spec.codec != Codec::None || spec.splits_rows());
        let write_cache = spec.fields.iter().map(band).max().filter(|_| needs_cache).unwrap_or(0).max(chunk_cache);
        let config = Self {
            direct_chunks,
            chunk_cache,
            write_cache,
            v110: settings.choice("libver", &["default", "v110"])? == "v110",
            fill: settings.flag("fill")?,
            alignment: settings.size("alignment")?,
        };
        if !(1..=1 << 30).contains(&config.alignment) {
            return Err(Error::invalid("--option hdf5.alignment must be from 1 byte to 1GiB"));
        }
        Ok((config, settings.with("write_chunk_cache", &write_cache.to_string())))
    }

    /// File access with a chunk cache of `cache` bytes for each dataset.
    fn access(&self, cache: usize) -> Result<FileBuilder> {
        filters::register()?;
        let mut builder = FileBuilder::new();
        builder.fapl().chunk_cache(8191, cache, 0.75).alignment(ALIGN_FROM, self.alignment);
        if self.v110 {
            builder.fapl().libver_v110();
        }
        Ok(builder)
    }
}

pub(super) struct Hdf5;

impl ArrayBackend for Hdf5 {
    fn name(&self) -> &'static str {
        "hdf5"
    }

    fn version(&self) -> Result<String> {
        let (major, minor, patch) = hdf5_metno::library_version();
        Ok(format!("HDF5 {major}.{minor}.{patch}"))
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        let (_, settings) = Config::of(spec)?;
        spec.path()?;
        spec.refuse_shards()?;
        chunks::check_size(spec)?;
        for field in &spec.fields {
            refuse(field.dtype().is_none() && spec.codec != Codec::None, || {
                format!("HDF5 keeps {field} in a heap that its filters do not compress")
            })?;
            refuse(chunks::grid(spec, field).chunk_size() > u32::MAX as usize, || {
                "a chunk of 4 GiB or more cannot be read before HDF5 2.0".into()
            })?;
        }
        Ok(settings.into_settings().into())
    }

    fn python(&self, spec: &Spec) -> Option<String> {
        let (path, field) = (spec.python_path(), default_field(&spec.fields));
        let plugin = if matches!(spec.codec, Codec::None | Codec::Gzip(_)) { "" } else { ", hdf5plugin" };
        Some(format!("import h5py{plugin}\ndata = h5py.File({path}, \"r\")\nrow = data[\"{}\"][0]", field.name()))
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        Ok(Box::new(write::Hdf5Writer::create(spec, &Config::of(spec)?.0)?))
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        Ok(CheckedReader::reader(spec, read::Hdf5Reader::open(spec, &Config::of(spec)?.0)?))
    }
}

impl Format for Hdf5 {
    fn store_files(&self, listing: &Listing, _: &[Field]) -> Option<Vec<String>> {
        // The store is the file at the root, whose name in the listing is empty.
        Some(Vec::from_iter((listing.head("", SIGNATURE.len() as u64) == SIGNATURE).then(String::new)))
    }

    fn estimate_size(&self, spec: &Spec, _: u64, row_size: u64) -> u64 {
        chunks::padded_size(spec, row_size, 1)
    }

    fn revisions(&self, spec: &Spec, settings: &Settings, requests: Option<&Requests>) -> u32 {
        if settings.is_on("direct_chunks") { gzip_revision(spec) + regions_revision(spec, requests) } else { 0 }
    }
}
