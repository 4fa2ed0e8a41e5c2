//! Reading a store back, to see that it has what was written.

use std::ops::Range;

use indicatif::ProgressBar;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::backend::{ArrayBackend, Reader, Spec};
use crate::base::error::{Error, Result};
use crate::data::{BatchMut, Column, ColumnMut, Fingerprint, steps};
use crate::measure::store;
use crate::sys::interrupt;

/// Verification reopens its reader after this many bytes, if reopening frees memory that the reader has
/// mapped or spent on an index.
const REOPEN_AFTER: usize = 64 << 20;

/// What is known of a batch once it is written.
struct WrittenBatch {
    rows: Range<u64>,
    /// The size of each field in the batch, in bytes.
    sizes: Vec<usize>,
    fingerprint: [u8; 32],
}

/// What is remembered of a store while it is written.
pub(super) enum Written {
    InOrder(InOrder),
    /// For a backend that gives its rows back in an order of its own.
    InAnyOrder(InAnyOrder),
}

#[derive(Default)]
pub(super) struct InOrder(Vec<WrittenBatch>);

#[derive(Default)]
pub(super) struct InAnyOrder {
    /// The sum of the rows' hashes.
    sum: u128,
    /// The bytes of each field's longest row.
    longest: Vec<usize>,
}

impl InAnyOrder {
    fn add(&mut self, columns: &[Column]) {
        self.longest.resize(columns.len(), 0);
        for row in 0..columns[0].rows() {
            let mut hash = Sha256::new();
            for (column, longest) in columns.iter().zip(&mut self.longest) {
                let value = column.row(row);
                *longest = value.len().max(*longest);
                hash.update(value.len().to_le_bytes());
                hash.update(value);
            }
            self.sum = self.sum.wrapping_add(bytemuck::pod_read_unaligned(&hash.finalize()[..16]));
        }
    }

    fn verify(&self, backend: &dyn ArrayBackend, spec: &Spec, bar: &ProgressBar) -> Result<()> {
        let mut reader = backend.open(spec)?;
        let mut found = Self::default();
        for rows in steps(0..spec.rows, (REOPEN_AFTER / self.longest.iter().sum::<usize>().max(1)).max(1) as u64) {
            let sizes = self.longest.iter().map(|longest| longest * rows.clone().count()).collect_vec();
            read(&mut *reader, spec, rows, &sizes, bar, |columns| found.add(columns))?;
        }
        if found.sum != self.sum {
            return Err(Error::failed("wrong data: Dataset.__iter__ did not give each written row once"));
        }
        Ok(())
    }
}

impl InOrder {
    fn verify(self, backend: &dyn ArrayBackend, spec: &Spec, shard: Option<u64>, bar: &ProgressBar) -> Result<()> {
        let mut reader = backend.open(spec)?;
        let mut bytes_read = 0;
        for WrittenBatch { rows, sizes, fingerprint } in self.0 {
            // Reopen only at the start of a shard, or if the store is memory-mapped. In the middle of a shard, a new
            // reader would have to go through the shard's index or gzip stream again.
            let starts_shard = shard.is_some_and(|shard| rows.start.is_multiple_of(shard));
            if bytes_read > REOPEN_AFTER && (starts_shard || spec.location.local().is_some_and(store::is_mapped)) {
                // Two maps of the store at once might pass a limit on address space.
                drop(reader);
                reader = backend.open(spec)?;
                bytes_read = 0;
            }
            bytes_read += sizes.iter().sum::<usize>();
            let mut found = Fingerprint::new(&spec.fields);
            read(&mut *reader, spec, rows.clone(), &sizes, bar, |columns| found.add(columns))?;
            if found.finish() != fingerprint {
                return Err(Error::failed(format!("wrong data: rows {rows:?} differ from what was written")));
            }
        }
        Ok(())
    }
}

/// Reads `rows` into buffers of these sizes, and shows them to `look`.
fn read(
    reader: &mut dyn Reader,
    spec: &Spec,
    rows: Range<u64>,
    sizes: &[usize],
    bar: &ProgressBar,
    look: impl FnOnce(&[Column]),
) -> Result<()> {
    interrupt::check()?;
    let mut buffers = sizes.iter().map(|&size| vec![0xa5; size]).collect_vec();
    let columns = spec.fields.iter().zip(&mut buffers).map(|(field, buffer)| ColumnMut::new(field, buffer));
    let mut out = BatchMut::new(columns.collect());
    reader.read(rows.clone(), &mut out)?;
    look(&out.columns().iter().map(ColumnMut::as_column).collect_vec());
    bar.inc(rows.end - rows.start);
    Ok(())
}

impl Written {
    pub(super) fn new(keeps_order: bool) -> Self {
        if keeps_order { Self::InOrder(InOrder::default()) } else { Self::InAnyOrder(InAnyOrder::default()) }
    }

    pub(super) fn add(&mut self, spec: &Spec, rows: Range<u64>, columns: &[Column]) {
        match self {
            Self::InOrder(InOrder(batches)) => {
                let mut fingerprint = Fingerprint::new(&spec.fields);
                fingerprint.add(columns);
                let sizes = columns.iter().map(|column| column.bytes().len()).collect();
                batches.push(WrittenBatch { rows, sizes, fingerprint: fingerprint.finish() });
            }
            Self::InAnyOrder(tally) => tally.add(columns),
        }
    }

    /// `shard` is the rows in each shard, where shards stand alone.
    pub(super) fn verify(
        self,
        backend: &dyn ArrayBackend,
        spec: &Spec,
        shard: Option<u64>,
        bar: &ProgressBar,
    ) -> Result<()> {
        match self {
            Self::InOrder(batches) => batches.verify(backend, spec, shard, bar),
            Self::InAnyOrder(tally) => tally.verify(backend, spec, bar),
        }
    }
}
