//! Reading and writing chunked arrays so that each chunk is handled once per call.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::backend::Spec;
use crate::base::error::Result;
use crate::data::grid::{ChunkRequest, Grid};
use crate::data::{Codec, Field, Selection};

pub(in crate::formats) fn grid(spec: &Spec, field: &Field) -> Grid {
    Grid::new(field, spec.rows, spec.chunk(field))
}

/// Lends `work` this thread's spare buffer, at `size` bytes with any contents.
pub(in crate::formats) fn with_buffer<T>(size: usize, work: impl FnOnce(&mut [u8]) -> T) -> T {
    thread_local! {
        static SPARE: Cell<Vec<Vec<u8>>> = const { Cell::new(Vec::new()) };
    }
    let mut spare = SPARE.take();
    let mut buffer = spare.pop().unwrap_or_default();
    SPARE.set(spare);
    if buffer.len() < size {
        buffer.resize(size, 0);
    }
    let result = work(&mut buffer[..size]);
    let mut spare = SPARE.take();
    spare.push(buffer);
    SPARE.set(spare);
    result
}

/// Fills a request's runs with `extent` of its chunk, which `read` gives, in place where it can.
pub(in crate::formats) fn fill(
    request: &mut ChunkRequest,
    extent: &Range<usize>,
    read: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<()> {
    if let Some(out) = request.in_place(extent) {
        return read(out);
    }
    with_buffer(extent.len(), |buffer| {
        read(buffer)?;
        request.scatter(extent.start, buffer);
        Ok(())
    })
}

/// A chunk's share of a batch: where in the chunk each piece belongs.
pub(in crate::formats) struct ChunkUpdate<'a> {
    pub chunk: u64,
    pieces: Vec<(usize, &'a [u8])>,
}

/// Shares `bytes`, which are whole `rows`, among their chunks.
pub(in crate::formats) fn cut<'a>(grid: &Grid, rows: Range<u64>, mut bytes: &'a [u8]) -> Vec<ChunkUpdate<'a>> {
    let mut chunks = BTreeMap::<u64, Vec<_>>::new();
    grid.runs(&Selection::Range(rows), |chunk, offset, size| {
        let (piece, rest) = bytes.split_at(size);
        bytes = rest;
        chunks.entry(chunk).or_default().push((offset, piece));
    });
    chunks.into_iter().map(|(chunk, pieces)| ChunkUpdate { chunk, pieces }).collect()
}

impl<'a> ChunkUpdate<'a> {
    pub(in crate::formats) fn copy_into(&self, chunk: &mut [u8]) {
        for &(offset, piece) in &self.pieces {
            chunk[offset..][..piece.len()].copy_from_slice(piece);
        }
    }

    /// The chunk of `size` bytes, with zeros where the batch has nothing.
    pub(in crate::formats) fn padded(&self, size: usize) -> Cow<'a, [u8]> {
        match self.pieces[..] {
            [(_, whole)] if whole.len() == size => Cow::Borrowed(whole),
            _ => {
                let mut chunk = vec![0; size];
                self.copy_into(&mut chunk);
                Cow::Owned(chunk)
            }
        }
    }
}

/// The most bytes that LZ4 and Blosc take at once.
const LARGEST_BLOCK: usize = 2_000_000_000;

/// Refuses chunks that the codec cannot take whole.
pub(in crate::formats) fn check_size(spec: &Spec) -> Result<()> {
    let limited = matches!(spec.layout.codec, Codec::Lz4 | Codec::BloscLz4(_) | Codec::BloscZstd(_));
    let large = spec.fields.iter().any(|field| grid(spec, field).chunk_size() > LARGEST_BLOCK);
    crate::backend::refuse(limited && large, || format!("{} takes chunks of up to 2 GB", spec.layout.codec.family()))
}

/// The size of a store whose chunks are all full, also at the edges, and each take whole blocks of `block` bytes.
pub(in crate::formats) fn padded_size(spec: &Spec, row_size: u64, block: u64) -> u64 {
    let of_field = |field: &Field| {
        let grid = grid(spec, field);
        grid.chunks().saturating_mul((field.row_size().map_or(1, |_| grid.chunk_size()) as u64).next_multiple_of(block))
    };
    let varying = row_size.saturating_sub(spec.fields.iter().filter_map(Field::row_size).sum::<usize>() as u64);
    spec.fields.iter().map(of_field).fold(spec.rows.saturating_mul(varying), u64::saturating_add)
}

/// The space that even the smallest file takes on most file systems.
pub(in crate::formats) const FILE_BLOCK: u64 = 4096;
