//! What a backend is told about one store, and the refusals that backends share.

use std::collections::BTreeMap;
use std::path::Path;

use super::Layout;
use crate::base::error::{Error, Result};
use crate::base::text::named_enum;
use crate::data::grid::Grid;
use crate::data::{
    Access, Codec, Coding, Field, Filter, LARGEST_CACHE, Requests, default_field, named_fields, places_of,
};
use crate::storage::Location;

/// The bytes up to which the batches of a store to keep are raised. Each costs a fingerprint, and in some formats a fragment.
pub(crate) const SMALLEST_BATCH: u64 = 1 << 20;

named_enum! {
    #[derive(Default)]
    pub(crate) enum Tuning as "tuning" {
        #[default]
        Tuned = "tuned",
        Stock = "stock",
        Direct = "direct",
    }
}

/// Everything that a backend is told about one store.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is one independent fact")]
pub struct Spec {
    pub(crate) location: Location,
    pub(crate) fields: Vec<Field>,
    /// In a store to keep, the name of each value of the labels, if they have names.
    pub(crate) classes: Vec<String>,
    pub(crate) rows: u64,
    /// Where writing starts. It is 0 but for a part of a store, in a format whose parts can be written apart.
    pub(crate) first_row: u64,
    /// The names of the fields that a reader is asked for. Without any, it is asked for all.
    pub(crate) read_fields: Vec<String>,
    /// Its shapes are those of the first field.
    pub(crate) layout: Layout,
    /// Whether rows are to be added after the store is closed.
    pub(crate) grows: bool,
    pub(crate) threads: usize,
    pub(crate) tuning: Tuning,
    pub(crate) options: BTreeMap<String, String>,
    /// The rows in each append of a timed write.
    pub(crate) batch: Option<u64>,
    /// Whether a write is timed until it is on the disk.
    pub(crate) is_durable: bool,
    /// How the case's requests fall on the chunked field, if it is a read.
    pub(crate) access: Option<Access>,
    /// Whether a read starts with none of the store in the page cache.
    pub(crate) is_cold: bool,
    /// In training, what a backend in Python is told of the loader's work.
    pub(crate) train: Option<serde_json::Value>,
    /// For a backend that has two ways to do the case, whether the second was measured to be faster.
    pub(crate) takes_alternative: bool,
}

impl Spec {
    /// The plainest layout: one uncompressed chunk.
    pub(crate) fn plain(location: &Location, fields: &[Field], rows: u64) -> Self {
        Self {
            location: location.clone(),
            fields: fields.to_vec(),
            classes: Vec::new(),
            rows,
            first_row: 0,
            read_fields: Vec::new(),
            layout: Layout::chunked(default_field(fields).shape_of(rows)),
            grows: false,
            threads: 1,
            tuning: Tuning::Tuned,
            options: BTreeMap::new(),
            batch: None,
            is_durable: true,
            access: None,
            is_cold: false,
            train: None,
            takes_alternative: false,
        }
    }

    /// The same store, to be read with `requests`.
    pub(crate) fn for_requests(self, requests: Option<&Requests>) -> Self {
        self.for_requests_within(requests, LARGEST_CACHE)
    }

    /// As [`Spec::for_requests`], with a chunk cache of at most `cache` bytes.
    pub(crate) fn for_requests_within(self, requests: Option<&Requests>, cache: u64) -> Self {
        let grid = Grid::new(self.chunked(), self.rows, self.layout.chunk.clone());
        Self { access: requests.map(|requests| Access::of(&grid, requests, cache)), ..self }
    }

    /// About `batch` rows of `row_size` bytes, as whole chunks and shards. A library that receives a chunk or a shard in
    /// several batches writes it again for each, and TileDB keeps every copy.
    pub(crate) fn whole_batch(&self, batch: u64, row_size: u64) -> u64 {
        let unit = if self.layout.contiguous { 1 } else { self.layout.outer_shape()[0] };
        (batch.max(SMALLEST_BATCH / row_size) / unit).max(1) * unit
    }

    /// The file or folder that is the store. Nothing is there before it is created.
    ///
    /// # Errors
    /// [`Error::unsupported`] if the store is in a bucket. A backend that needs files passes it on.
    pub fn path(&self) -> Result<&Path> {
        self.location.local().ok_or_else(|| Error::unsupported("it needs a file system, and cannot write to S3"))
    }

    /// The store's `s3://bucket/key`, if it is in a bucket. It is one object, or the prefix of several.
    ///
    /// The usual `AWS_` environment variables name the server and the keys.
    #[must_use]
    pub fn url(&self) -> Option<String> {
        self.location.object().map(ToString::to_string)
    }

    /// The fields of every row. There is at least one.
    #[must_use]
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The fields that a reader has to fill, in the order of [`Spec::fields`]. They are all fields, unless the backend
    /// declares [`some_fields`](super::Capabilities::some_fields).
    #[must_use]
    pub fn read_fields(&self) -> Vec<Field> {
        named_fields(&self.fields, &self.read_fields)
    }

    /// The places of [`Spec::read_fields`] among all fields.
    pub(crate) fn read_places(&self) -> Vec<usize> {
        places_of(&self.fields, &self.read_fields)
    }

    /// The number of rows in the finished store. There is at least one.
    #[must_use]
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The shape of a chunk of `field`, rows first. All fields have the same rows per chunk. Only the
    /// first field's rows are split, unless the backend declares [`split_fields`](super::Capabilities::split_fields).
    #[must_use]
    pub fn chunk(&self, field: &Field) -> Vec<u64> {
        self.fit(&self.layout.chunk, field)
    }

    /// The shape of a shard of `field`, rows first, if the case asks for shards.
    #[must_use]
    pub fn shard(&self, field: &Field) -> Option<Vec<u64>> {
        self.layout.shard.as_ref().map(|shard| self.fit(shard, field))
    }

    /// The field whose rows chunks and shards may split.
    pub(crate) fn chunked(&self) -> &Field {
        default_field(&self.fields)
    }

    /// Whether `field` has the chunks of the chunked field, as the variables on one grid do. Labels keep whole rows.
    pub(super) fn is_split_alike(&self, field: &Field) -> bool {
        field == self.chunked() || field.shape() == self.chunked().shape() && field.name() != Field::LABEL
    }

    fn fit(&self, shape: &[u64], field: &Field) -> Vec<u64> {
        if self.is_split_alike(field) { shape.to_vec() } else { field.shape_of(shape[0]) }
    }

    /// The compression for every field.
    #[must_use]
    pub fn codec(&self) -> Codec {
        self.layout.codec
    }

    /// What is done to the chunks of `field` before the codec.
    #[must_use]
    pub fn filter(&self, field: &Field) -> Filter {
        self.layout.filter.for_field(field)
    }

    pub(crate) fn coding(&self, field: &Field) -> Coding {
        Coding::new(self.layout.codec, self.layout.filter, field)
    }

    /// Whether chunks are stored as they are, with no codec and no filter.
    pub(crate) fn is_plain(&self) -> bool {
        self.layout.is_plain()
    }

    /// Whether each field is to be stored in one piece, with no chunks. [`Spec::chunk`] is then the field's whole shape.
    #[must_use]
    pub fn is_contiguous(&self) -> bool {
        self.layout.contiguous
    }

    /// The most threads that the library may work on. When it is measured, the global pool of
    /// rayon 1 has this size.
    #[must_use]
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Whether the library should run at its best, or else with its default settings. It is also true
    /// for `--tuning direct`.
    #[must_use]
    pub fn tuned(&self) -> bool {
        self.tuning != Tuning::Stock
    }

    /// The keys and values given as `--option NAME.KEY=VALUE` for this backend.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The store's path as a string in Python.
    pub(crate) fn python_path(&self) -> String {
        serde_json::Value::from(self.location.to_string()).to_string()
    }

    pub(crate) fn splits_rows(&self) -> bool {
        self.layout.chunk[1..] != *self.chunked().shape()
    }

    pub(super) fn splits_shards(&self) -> bool {
        self.layout.shard.as_ref().is_some_and(|shard| shard[1..] != *self.chunked().shape())
    }

    /// For a format that appends to its files.
    pub(crate) fn refuse_growing_objects(&self) -> Result<()> {
        refuse(self.grows && self.url().is_some(), || "an object on S3 cannot be appended to".into())
    }

    /// For a format that has the bit shuffle only as Blosc does.
    pub(crate) fn refuse_bare_bit_shuffle(&self) -> Result<()> {
        refuse(self.coding(self.chunked()).shuffles_bits() && !self.layout.codec.is_blosc(), || {
            "the format has bitshuffle only inside Blosc; use blosc-lz4 or blosc-zstd".into()
        })
    }
}

pub(crate) fn refuse(condition: bool, reason: impl FnOnce() -> String) -> Result<()> {
    if condition { Err(Error::unsupported(reason())) } else { Ok(()) }
}
