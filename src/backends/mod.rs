//! The built-in backends, one module per format. They share `common` and never import each other.
//! `peers` builds on them.

mod common;
mod hdf5;
mod hub;
mod npy;
pub(crate) mod peers;
mod raw;
#[cfg(test)]
mod tests;
mod tfrecord;
mod tiledb;
mod webdataset;
mod zarr;

use std::sync::Arc;

use crate::backend::ArrayBackend;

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
