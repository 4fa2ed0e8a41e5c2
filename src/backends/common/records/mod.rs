//! Formats that store one record per row, in a folder of shards.
//!
//! Beside each uncompressed shard lies an index, `0000.idx`, with a line `OFFSET LENGTH` per record.
//! NVIDIA DALI and Python's `tfrecord` use the same form.

mod indexed;
mod stream;
mod write;

use std::ops::Range;

use super::{Medium, Selecting, Settings};
use crate::backend::{Reader, Spec, Writer};
use crate::case::DEFAULT_SHARD;
use crate::codec::Codec;
use crate::data::{Batch, ColumnMut};
use crate::error::{Error, Result};
use crate::location::Location;
use crate::record::{NO_CHUNKS, ROWS_PER_SHARD};

/// How the bytes at the start of a shard's unread part begin.
pub(in crate::backends) enum Framing {
    /// With a record of this size.
    Record(usize),
    /// With something that needs this many bytes to tell.
    Needs(usize),
    /// With the shard's trailer.
    End,
}

pub(in crate::backends) trait RecordFormat: Send + Sync + 'static {
    const EXTENSION: &str;
    /// What follows the last record.
    const TRAILER: &[u8];

    /// Appends the record of the batch's row `index`, which is the dataset's `row`.
    fn encode(&self, batch: &Batch, index: usize, row: u64, out: &mut Vec<u8>) -> Result<()>;

    fn frame(&self, bytes: &[u8]) -> Result<Framing>;

    /// Checks one whole record, and pushes one value to each column.
    fn decode(&self, record: &[u8], columns: &mut [ColumnMut]) -> Result<()>;
}

pub(in crate::backends) fn check(backend: &'static str, spec: &Spec) -> Result<Settings> {
    let settings = Settings::resolve(backend, &[], spec)?;
    spec.refuse_codec(|codec| matches!(codec, Codec::Gzip(_)), "its readers expect gzip or no compression")?;
    spec.refuse_split_rows()?;
    Ok(settings.with(NO_CHUNKS, "true").with(ROWS_PER_SHARD, &Layout::rows_per_shard(spec).to_string()))
}

pub(in crate::backends) fn create<F: RecordFormat>(spec: &Spec, format: F) -> Result<Box<dyn Writer>> {
    Ok(Box::new(write::RecordWriter::create(Layout::new::<F>(spec), format, spec.first_row)?))
}

pub(in crate::backends) fn open<F: RecordFormat>(spec: &Spec, format: F) -> Box<dyn Reader> {
    let layout = Layout::new::<F>(spec);
    match layout.gzip {
        Some(_) => Selecting::reader(spec, stream::GzipReader::new(layout, format)),
        None => Selecting::reader(spec, indexed::IndexedReader::new(layout, format)),
    }
}

/// Which rows are in which file.
struct Layout {
    folder: Location,
    medium: Medium,
    extension: &'static str,
    gzip: Option<u8>,
    rows: u64,
    per_shard: u64,
}

impl Layout {
    fn rows_per_shard(spec: &Spec) -> u64 {
        spec.shard.as_ref().map_or(DEFAULT_SHARD, |shard| shard[0])
    }

    fn new<F: RecordFormat>(spec: &Spec) -> Self {
        Self {
            folder: spec.location.clone(),
            medium: Medium::of(spec),
            extension: F::EXTENSION,
            gzip: if let Codec::Gzip(level) = spec.codec { Some(level) } else { None },
            rows: spec.rows,
            per_shard: Self::rows_per_shard(spec),
        }
    }

    fn shards(&self) -> u64 {
        self.rows.div_ceil(self.per_shard)
    }

    fn rows_of(&self, shard: u64) -> Range<u64> {
        shard * self.per_shard..((shard + 1) * self.per_shard).min(self.rows)
    }

    /// Names have one length, so that they sort in order.
    fn file(&self, shard: u64, extension: &str) -> Location {
        let digits = (self.shards() - 1).to_string().len().max(4);
        self.folder.join(format!("{shard:0digits$}.{extension}"))
    }

    fn path(&self, shard: u64) -> Location {
        let suffix = if self.gzip.is_some() { ".gz" } else { "" };
        self.file(shard, &format!("{}{suffix}", self.extension))
    }

    fn index_path(&self, shard: u64) -> Location {
        self.file(shard, "idx")
    }
}

/// The fields found in one record so far. A dataset has far fewer than 64.
#[derive(Default)]
pub(in crate::backends) struct Seen(u64);

impl Seen {
    pub(in crate::backends) fn once(&mut self, field: usize, columns: &[ColumnMut]) -> Result<()> {
        if self.0 >> field & 1 == 1 {
            return Err(Error::failed(format!("the row has {} twice", columns[field].field())));
        }
        self.0 |= 1 << field;
        Ok(())
    }

    pub(in crate::backends) fn all(&self, columns: &[ColumnMut]) -> Result<()> {
        match columns.get(self.0.trailing_ones() as usize) {
            Some(column) => Err(Error::failed(format!("the row has no {}", column.field()))),
            None => Ok(()),
        }
    }
}
