//! The built-in backends, one module per format. They share `common` and never import each other.
//! `peers` builds on them.

mod common;
pub(crate) mod foreign;
pub(crate) mod hdf5;
mod hub;
pub(crate) mod idx;
pub(crate) mod npy;
pub(crate) mod peers;
mod raw;
mod registry;
mod tfrecord;
mod tiledb;
mod webdataset;
pub(crate) mod zarr;

use std::sync::Arc;

use crate::backend::{ArrayBackend, RAW, Spec};
use crate::data::Field;
use crate::storage::Listing;

pub(crate) use registry::Registry;
pub(crate) use tfrecord::FIELDS_FILE;

pub(crate) fn built_in() -> Vec<Arc<dyn ArrayBackend>> {
    vec![
        Arc::new(raw::Raw),
        Arc::new(zarr::Zarr),
        Arc::new(tiledb::TileDb),
        Arc::new(hdf5::Hdf5),
        Arc::new(npy::Npy),
        Arc::new(hub::Hub),
        Arc::new(webdataset::WebDataset),
        Arc::new(tfrecord::TfRecord),
    ]
}

/// The files of a listing that belong to one store of a built-in format, which is known by its
/// content. Formats that only name their files after the fields are known if those are `fields`.
pub(crate) fn store_files(listing: &Listing, fields: &[Field]) -> Vec<String> {
    let found = [
        zarr::store_files(listing),
        tiledb::store_files(listing),
        hdf5::store_files(listing),
        npy::store_files(listing, fields),
        hub::store_files(listing),
        webdataset::store_files(listing),
        tfrecord::store_files(listing),
    ];
    found.into_iter().max_by_key(Vec::len).unwrap_or_default()
}

/// The names that a built-in backend writes for these fields, if its format leaves no mark in them.
/// `None` for any other backend, whose files are known only once it has written them.
pub(crate) fn unmarked_files(backend: &str, fields: &[Field]) -> Option<Vec<String>> {
    let is_built_in = built_in().iter().any(|known| known.name() == backend);
    is_built_in.then(|| if backend == RAW { raw::file_names(fields) } else { Vec::new() })
}

/// The names of one shard's files, the shard itself last, for a backend whose shards stand alone.
pub(crate) fn shard_files(backend: &str, spec: &Spec, shard: u64) -> Vec<String> {
    let of_format = if backend == "tfrecord" { tfrecord::shard_files } else { webdataset::shard_files };
    of_format(spec, shard)
}
