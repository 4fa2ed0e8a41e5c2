//! The built-in backends, one module per format. They share `common` and never import each other.

mod common;
mod hdf5;
mod hub;
mod npy;
mod raw;
#[cfg(test)]
mod tests;
mod tfrecord;
mod tiledb;
mod webdataset;
mod zarr;

use std::sync::Arc;

use crate::backend::Registry;

pub(crate) fn built_in() -> Registry {
    let mut registry = Registry::default();
    registry.add(Arc::new(raw::Raw));
    registry.add(Arc::new(zarr::Zarr));
    registry.add(Arc::new(tiledb::TileDb));
    registry.add(Arc::new(hdf5::Hdf5));
    registry.add(Arc::new(npy::Npy));
    registry.add(Arc::new(hub::Hub));
    registry.add(Arc::new(webdataset::WebDataset));
    registry.add(Arc::new(tfrecord::TfRecord));
    registry
}
