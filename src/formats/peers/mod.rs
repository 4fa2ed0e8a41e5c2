//! The peers: the formats' Python libraries, measured beside the Rust backends.
//!
//! A peer takes the layouts that its format's backend takes, and writes a store that the
//! backend could read. Its settings are resolved here, and its work is done by one module of the
//! worker in `python/`.

mod launch;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

pub(crate) use self::launch::install;
use super::common::{Setting, Settings};
use super::{hdf5, tfrecord, tiledb, webdataset, zarr};
use crate::backend::{ArrayBackend, Spec, refuse};
use crate::base::error::{Error, Result};
use crate::data::{Codec, Requests};
use crate::model::record::{NO_CHUNKS, NOTE, ROWS_PER_SHARD};
use crate::sys::cache;

type Resolved = BTreeMap<String, String>;

pub(crate) struct Peer {
    pub name: &'static str,
    pub format: &'static dyn ArrayBackend,
    module: &'static str,
    /// Whether it can read rows in any order.
    seeks: bool,
    /// Resolves its settings, and refuses what the format can store and this library cannot.
    settings: fn(&'static str, &Spec) -> Result<Resolved>,
}

pub(crate) static PEERS: [Peer; 6] = [
    Peer { name: "zarr-python", format: &zarr::Zarr, module: "with_zarr", seeks: true, settings: zarr_python },
    Peer { name: "tensorstore", format: &zarr::Zarr, module: "with_tensorstore", seeks: true, settings: tensorstore },
    Peer { name: "h5py", format: &hdf5::Hdf5, module: "with_h5py", seeks: true, settings: h5py },
    Peer { name: "tiledb-py", format: &tiledb::TileDb, module: "with_tiledb", seeks: true, settings: tiledb_py },
    Peer {
        name: "webdataset-py",
        format: &webdataset::WebDataset,
        module: "with_webdataset",
        seeks: false,
        settings: webdataset_py,
    },
    Peer {
        name: "tfrecord-py",
        format: &tfrecord::TfRecord,
        module: "with_tfrecord",
        seeks: true,
        settings: tfrecord_py,
    },
];

impl Peer {
    /// As [`ArrayBackend::check`].
    pub(crate) fn check(&self, spec: &Spec) -> Result<Resolved> {
        let mut settings = (self.settings)(self.name, spec)?;
        refuse(spec.url().is_some(), || "the Python peers are measured only on a file system".into())?;
        let mut of_format = self.format.check(&Spec { options: BTreeMap::new(), ..spec.clone() })?;
        settings.extend([NO_CHUNKS, ROWS_PER_SHARD].iter().filter_map(|&key| of_format.remove_entry(key)));
        Ok(settings)
    }

    pub(crate) fn check_requests(&self, requests: Option<&Requests>) -> Result<()> {
        refuse(!self.seeks && matches!(requests, Some(Requests::Rows(_) | Requests::Regions(_))), || {
            "the library reads a shard only from its start; try approx-shuffle".into()
        })
    }

    /// The command that starts its worker. Without `python`, the pinned libraries are used.
    pub(crate) fn command(&self, python: Option<&Path>) -> Result<Command> {
        launch::command(python, self.module)
    }

    pub(crate) fn version(&self, python: Option<&Path>) -> Result<String> {
        cache::run("Python", self.command(python)?.arg("--version")).map_err(Error::unavailable)
    }

    /// As [`ArrayBackend::python`].
    pub(crate) fn python(&self, spec: &Spec) -> Option<String> {
        if self.module != "with_tensorstore" {
            return self.format.python(spec);
        }
        let (path, field) = (spec.python_path(), spec.fields[0].name());
        Some(format!(
            "import os, tensorstore\nfiles = {{\"driver\": \"file\", \"path\": os.path.abspath({path}) + \"/{field}/\"}}\n\
             data = tensorstore.open({{\"driver\": \"zarr3\", \"kvstore\": files}}).result()\nrow = data[0].read().result()"
        ))
    }
}

fn zarr_python(name: &'static str, spec: &Spec) -> Result<Resolved> {
    const SETTINGS: &[Setting] = &[zarr::SEPARATOR, Setting { key: "concurrency", tuned: "64", stock: "10" }];
    let settings = Settings::resolve(name, SETTINGS, spec)?;
    settings.choice("separator", &[".", "/"])?;
    if settings.count("concurrency")? == 0 {
        return Err(Error::invalid(format!("--option {name}.concurrency must be 1 or more")));
    }
    Ok(settings.with("write_empty_chunks", "true").into_map())
}

fn tensorstore(name: &'static str, spec: &Spec) -> Result<Resolved> {
    const SETTINGS: &[Setting] = &[
        zarr::SEPARATOR,
        Setting { key: "file_io_sync", tuned: "false", stock: "true" },
        Setting { key: "file_io_locking", tuned: "non_atomic", stock: "os" },
        Setting { key: "file_io_mode", tuned: "memmap", stock: "default" },
        Setting { key: "borrow_source", tuned: "true", stock: "false" },
        Setting { key: "read_in_place", tuned: "true", stock: "false" },
    ];
    let mut settings = Settings::resolve(name, SETTINGS, spec)?;
    settings.choice("separator", &[".", "/"])?;
    settings.choice("file_io_locking", &["os", "lockfile", "none", "non_atomic"])?;
    settings.choice("file_io_mode", &["default", "memmap"])?;
    settings.flag("borrow_source").and(settings.flag("read_in_place"))?;
    if settings.flag("file_io_sync")? {
        settings = settings.with(crate::model::record::SYNCS_ITSELF, "every file and its folder");
    }
    spec.refuse_bytes_fields()?;
    Ok(settings.with("store_data_equal_to_fill_value", "true").into_map())
}

fn h5py(name: &'static str, spec: &Spec) -> Result<Resolved> {
    let (config, settings) = hdf5::Config::named(name, spec)?;
    // numcodecs frames LZ4 in another way than HDF5's filter does.
    let direct = config.direct_chunks && !spec.splits_rows() && spec.codec != Codec::Lz4;
    let sizes = settings.with("chunk_cache", &config.chunk_cache.to_string());
    Ok(sizes.with("alignment", &config.alignment.to_string()).with("direct_chunks", &direct.to_string()).into_map())
}

fn tiledb_py(name: &'static str, spec: &Spec) -> Result<Resolved> {
    tiledb::row_major_settings(name, spec)
}

fn webdataset_py(name: &'static str, spec: &Spec) -> Result<Resolved> {
    const SETTINGS: &[Setting] = &[
        Setting { key: "plain_bytes", tuned: "true", stock: "false" },
        Setting { key: "file_buffer", tuned: "1MiB", stock: "8KiB" },
    ];
    let settings = Settings::resolve(name, SETTINGS, spec)?;
    let buffer = settings.flag("plain_bytes").and(settings.size("file_buffer"))?;
    if !(2..=1 << 30).contains(&buffer) {
        return Err(Error::invalid(format!("--option {name}.file_buffer must be from 2 bytes to 1GiB")));
    }
    Ok(settings.with("file_buffer", &buffer.to_string()).with(NOTE, "the library writes no index").into_map())
}

fn tfrecord_py(name: &'static str, spec: &Spec) -> Result<Resolved> {
    let settings = Settings::resolve(name, &[], spec)?;
    refuse(matches!(spec.codec, Codec::Gzip(_)), || "no gzip: the package reads it, but cannot write it".into())?;
    Ok(settings.with(NOTE, "the package does not check checksums, and its random access is our own seek").into_map())
}
