//! What a storage format implements to be measured.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::{self, named_enum};
use crate::data::{Batch, BatchMut, Codec, Field, Region};
use crate::storage::Location;

/// The backend that every other is measured against: plain files.
pub(crate) const RAW: &str = "raw";

/// Rows per shard, where a format or a workload needs shards and the case names no size.
pub(crate) const DEFAULT_SHARD: u64 = 10_000;

/// A storage format, as one library implements it.
///
/// The harness owns the data, the timer, the final fsync and the verification. A backend only
/// moves bytes, through its library's documented API.
pub trait ArrayBackend: Send + Sync {
    /// The name on the command line and in results: lower-case letters, digits, `-` and `_`.
    fn name(&self) -> &str;

    /// The version of the library as loaded.
    ///
    /// # Errors
    /// [`Error::unavailable`], with what to do about it, if the library is missing.
    fn version(&self) -> Result<String>;

    /// Fetches whatever the backend needs. It runs before any worker starts.
    ///
    /// # Errors
    /// [`Error::unavailable`], with what to do about it.
    fn setup(&self) -> Result<()> {
        Ok(())
    }

    /// Accepts or refuses a layout, and returns the library settings that it would use, for the
    /// record. It runs before [`create`](Self::create) and [`open`](Self::open), and does no I/O.
    ///
    /// The default accepts uncompressed array fields in chunks of whole rows, on a file system, with no options.
    /// A `check` of your own takes over all of those refusals. A kind of layout that a later release
    /// adds reaches your backend only if you opt in to it.
    ///
    /// These keys mean something to the harness:
    ///
    /// | Key | Means |
    /// | --- | --- |
    /// | `note` | A caveat, which reports show beside the figures. In `advise`, it loses a tie |
    /// | `syncs_itself` | What the library syncs even with `--sync buffered` |
    /// | `has_no_chunks` | The chunk has no effect, so `advise` tries only one |
    /// | `standalone_shard_rows` | Reserved for the built-in backends |
    ///
    /// # Errors
    /// [`Error::unsupported`] for what the format cannot store, and [`Error::invalid`] for an
    /// option that it does not know. A backend never ignores a setting.
    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        if let Some(key) = spec.options.keys().next() {
            return Err(text::unknown::<&str>(&format!("{} option", self.name()), key, &[]));
        }
        spec.path()?;
        spec.refuse_codec(|_| false, "it stores bytes as they are")?;
        spec.refuse_shards()?;
        spec.refuse_split_rows()?;
        spec.refuse_bytes_fields()?;
        Ok(BTreeMap::new())
    }

    /// Makes an empty store at [`Spec::path`] or [`Spec::url`].
    ///
    /// # Errors
    /// If the store cannot be made.
    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>>;

    /// Opens the store that was written with the same `spec`.
    ///
    /// # Errors
    /// If the store is missing or damaged.
    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>>;

    /// A few lines of Python that open the store and put its first row's first field in `row`,
    /// for `advise` to print.
    fn python(&self, spec: &Spec) -> Option<String> {
        let _ = spec;
        None
    }
}

/// A store that is being written. It is given exactly [`Spec::rows`] rows, in order.
pub trait Writer {
    /// Hands the next rows to the library before it returns. A writer never merges batches.
    ///
    /// # Errors
    /// If the rows cannot be written.
    fn append(&mut self, batch: &Batch) -> Result<()>;

    /// Flushes and closes. Errors surface here, never in `Drop`.
    ///
    /// # Errors
    /// If the store cannot be completed.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// An open store. It keeps no decoded data from one call to the next, unless an option says so.
pub trait Reader {
    /// Reads consecutive rows of every field.
    ///
    /// # Errors
    /// If the store is damaged.
    fn read(&mut self, rows: Range<u64>, out: &mut BatchMut) -> Result<()>;

    /// Reads rows of every field in request order, repeats included.
    ///
    /// Without it, the harness uses [`read`](Self::read) and records that it did.
    ///
    /// # Errors
    /// If the store is damaged, or [`Error::unsupported`] if it allows no random access.
    fn gather(&mut self, rows: &[u64], out: &mut BatchMut) -> Result<()> {
        let _ = (rows, out);
        Err(Error::new(ErrorKind::NotImplemented, "gather"))
    }

    /// Reads boxes of the first field into the one column of `out`, one after another in C order.
    ///
    /// Without it, the harness reads whole rows, crops them, and records that it did.
    ///
    /// # Errors
    /// If the store is damaged, or [`Error::unsupported`] if it allows no random access.
    fn regions(&mut self, regions: &[Region], out: &mut BatchMut) -> Result<()> {
        let _ = (regions, out);
        Err(Error::new(ErrorKind::NotImplemented, "regions"))
    }
}

named_enum! {
    #[derive(Default)]
    pub(crate) enum Tuning as "tuning" {
        #[default]
        Tuned = "tuned",
        Stock = "stock",
    }
}

/// Everything that a backend is told about one store.
#[derive(Clone, Debug)]
pub struct Spec {
    pub(crate) location: Location,
    pub(crate) fields: Vec<Field>,
    pub(crate) rows: u64,
    /// Where writing starts. It is 0 but for one job's share of a format whose shards stand alone.
    pub(crate) first_row: u64,
    /// Of the first field, rows first.
    pub(crate) chunk: Vec<u64>,
    /// Of the first field, rows first.
    pub(crate) shard: Option<Vec<u64>>,
    pub(crate) codec: Codec,
    pub(crate) threads: usize,
    pub(crate) tuning: Tuning,
    pub(crate) options: BTreeMap<String, String>,
}

impl Spec {
    /// The plainest layout: one uncompressed chunk.
    pub(crate) fn plain(location: &Location, fields: &[Field], rows: u64) -> Self {
        Self {
            location: location.clone(),
            fields: fields.to_vec(),
            rows,
            first_row: 0,
            chunk: fields[0].shape_of(rows),
            shard: None,
            codec: Codec::None,
            threads: 1,
            tuning: Tuning::Tuned,
            options: BTreeMap::new(),
        }
    }

    /// The file or folder that is the store. Nothing is there before it is created.
    ///
    /// # Errors
    /// [`Error::unsupported`] if the store is in a bucket. A backend that needs files passes it on.
    pub fn path(&self) -> Result<&Path> {
        self.location.local().ok_or_else(|| Error::unsupported("it needs a file system, and S3 is none"))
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

    /// The number of rows in the finished store. There is at least one.
    #[must_use]
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The shape of a chunk of `field`, rows first. All fields have the same rows per chunk, and
    /// only the first field's rows are ever split.
    #[must_use]
    pub fn chunk(&self, field: &Field) -> Vec<u64> {
        self.fit(&self.chunk, field)
    }

    /// The shape of a shard of `field`, rows first, if the case asks for shards.
    #[must_use]
    pub fn shard(&self, field: &Field) -> Option<Vec<u64>> {
        self.shard.as_ref().map(|shard| self.fit(shard, field))
    }

    fn fit(&self, shape: &[u64], field: &Field) -> Vec<u64> {
        if *field == self.fields[0] { shape.to_vec() } else { field.shape_of(shape[0]) }
    }

    /// The compression for every field.
    #[must_use]
    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// The most threads that the library may work on. When it is measured, the global pool of
    /// rayon 1 has this size.
    #[must_use]
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Whether the library should run at its best, or else with its default settings.
    #[must_use]
    pub fn tuned(&self) -> bool {
        self.tuning == Tuning::Tuned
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
        self.chunk[1..] != *self.fields[0].shape()
    }

    pub(crate) fn refuse_codec(&self, has: impl Fn(Codec) -> bool, reason: &str) -> Result<()> {
        refuse(self.codec != Codec::None && !has(self.codec), || format!("no {}: {reason}", self.codec.family()))
    }

    pub(crate) fn refuse_shards(&self) -> Result<()> {
        refuse(self.shard.is_some(), || "the format has no shards".into())
    }

    pub(crate) fn refuse_split_rows(&self) -> Result<()> {
        let split_shards = self.shard.as_ref().is_some_and(|shard| shard[1..] != *self.fields[0].shape());
        refuse(self.splits_rows() || split_shards, || "the format cannot split a row".into())
    }

    pub(crate) fn refuse_bytes_fields(&self) -> Result<()> {
        match self.fields.iter().find(|field| field.dtype().is_none()) {
            Some(field) => Err(Error::unsupported(format!("{field} varies in length, and only arrays can be stored"))),
            None => Ok(()),
        }
    }
}

pub(crate) fn refuse(condition: bool, reason: impl FnOnce() -> String) -> Result<()> {
    if condition { Err(Error::unsupported(reason())) } else { Ok(()) }
}
