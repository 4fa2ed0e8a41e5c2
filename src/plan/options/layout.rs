//! The options that say how a store is laid out and written.

use std::collections::BTreeMap;
use std::str::FromStr;

use clap::Args;
use itertools::Itertools;

use crate::backend::Tuning;
use crate::base::error::{Error, Result};
use crate::base::values::{Sides, up_to};
use crate::data::{Codec, Filter};
use crate::model::{CONTIGUOUS, SyncMode};

/// The layout, and the settings of the library that writes and reads it.
#[derive(Args, Clone, Debug, Default)]
#[group(skip)]
#[command(next_help_heading = "Layout", about = None, long_about = None)]
pub(crate) struct LayoutOptions {
    /// Rows per write call [default: 7000,70000]
    #[arg(long, value_delimiter = ',', value_name = "ROWS", value_parser = up_to::<{ u64::MAX }>)]
    pub batch: Vec<u64>,
    /// Rows per chunk, a full shape such as 1x64x64, dimensions such as time=-1,lat=8, or contiguous [default: the batch]
    #[arg(long, value_delimiter = ',', value_name = "SHAPE")]
    pub chunk: Vec<Chunk>,
    /// Rows per shard, a full shape, dimensions, or none [default: none; 10000 in record formats]
    #[arg(long, value_delimiter = ',', value_name = "SHAPE")]
    pub shard: Vec<Shard>,
    /// none, zstd:3, lz4, gzip:6, blosc-zstd:3, blosc-lz4:5, snappy or pcodec, with a level after the colon [default: none]
    #[arg(long, value_delimiter = ',')]
    pub codec: Vec<Codec>,
    /// none, shuffle, bitshuffle or delta, before the codec; join them as in delta+shuffle [default: none]
    #[arg(long, value_delimiter = ',')]
    pub filter: Vec<Filter>,
    /// durable times an fsync of the whole store; buffered leaves it out [default: durable]
    #[arg(long, value_delimiter = ',', value_name = "MODE")]
    pub sync: Vec<SyncMode>,
    /// stock: each library's defaults; tuned: its best settings; direct: our own code round it [default: tuned]
    #[arg(long, value_delimiter = ',')]
    pub tuning: Vec<Tuning>,
    /// Threads inside the library [default: all cores, shared among the workers]
    #[arg(long, value_delimiter = ',', value_name = "N", value_parser = up_to::<1024>)]
    pub threads: Vec<u64>,
    /// One library setting; repeat it for more
    #[arg(long, value_name = "BACKEND.KEY=VALUE")]
    pub option: Vec<LibraryOption>,
}

impl LayoutOptions {
    pub(super) fn lists(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let lists = [
            ("batch", self.batch.len()),
            ("chunk", self.chunk.len()),
            ("shard", self.shard.len()),
            ("codec", self.codec.len()),
            ("filter", self.filter.len()),
            ("sync", self.sync.len()),
            ("tuning", self.tuning.len()),
            ("threads", self.threads.len()),
        ];
        lists.into_iter().chain(self.option.iter().map(|option| ("option", option.values.len())))
    }

    /// Joins the named dimensions that belong to one shape, which were parsed as a list.
    pub(in crate::plan) fn join_dimensions(&mut self) {
        let join = |next: &Option<Sides>, last: &mut Option<Sides>| {
            last.as_mut().zip(next.as_ref()).is_some_and(|(last, next)| last.take_in(next))
        };
        self.chunk.dedup_by(|next, last| join(&next.0, &mut last.0));
        self.shard.dedup_by(|next, last| join(&next.0, &mut last.0));
    }

    /// The values of `--batch`, or the usual two.
    pub(crate) fn batches(&self) -> Vec<u64> {
        if self.batch.is_empty() { vec![7000, 70_000] } else { self.batch.clone() }
    }

    /// Every combination of the `--option` values given for one backend. With none, that is one empty map.
    pub(crate) fn library_options(&self, backend: &str) -> Vec<BTreeMap<String, String>> {
        let given = self.option.iter().filter(|option| option.backend == backend);
        let pairs = given.map(|option| option.values.iter().map(|value| (option.key.clone(), value.clone())));
        pairs.multi_cartesian_product().map(BTreeMap::from_iter).collect()
    }
}

/// A value of `--chunk`, which is `None` for `contiguous`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Chunk(pub Option<Sides>);

impl Chunk {
    pub(crate) fn of(shape: Vec<u64>) -> Self {
        Self(Some(Sides::Numbers(shape)))
    }
}

impl FromStr for Chunk {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let shape = (word != CONTIGUOUS).then(|| word.parse()).transpose();
        shape.map(Self).map_err(|error| Error::invalid(format!("{error}, or {CONTIGUOUS}")))
    }
}

/// A value of `--shard`, which may be `none`.
#[derive(Clone, Debug)]
pub(crate) struct Shard(pub Option<Sides>);

impl Shard {
    pub(crate) fn of(shape: Option<Vec<u64>>) -> Self {
        Self(shape.map(Sides::Numbers))
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        (word != "none").then(|| word.parse()).transpose().map(Self)
    }
}

/// One `--option BACKEND.KEY=VALUE`.
#[derive(Clone, Debug)]
pub(crate) struct LibraryOption {
    pub backend: String,
    pub key: String,
    /// More than one make a grid.
    pub values: Vec<String>,
}

impl FromStr for LibraryOption {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let parts = word.split_once('=').and_then(|(name, values)| Some((name.split_once('.')?, values)));
        let ((backend, key), values) = parts.ok_or_else(|| Error::invalid("write it like hdf5.chunk_cache=64MiB"))?;
        Ok(Self {
            backend: backend.to_owned(),
            key: key.to_owned(),
            values: values.split(',').map(str::to_owned).collect(),
        })
    }
}
