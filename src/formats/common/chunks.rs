//! Reading and writing chunked arrays so that each chunk is handled once per call.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use super::Medium;
use crate::backend::Spec;
use crate::base::error::Result;
use crate::data::grid::{ChunkRequest, Grid, Run};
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

/// Fills a touch's runs with `extent` of its chunk, which `read` gives, in place where it can.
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

/// One read from an uncompressed chunk, and the runs that it serves.
pub(in crate::formats) struct Span<'a> {
    pub extent: Range<usize>,
    pub request: ChunkRequest<'a>,
}

/// Does `read` for each of the reads that serve `touches` of uncompressed chunks.
pub(in crate::formats) fn each_span(
    medium: Medium,
    requests: Vec<ChunkRequest>,
    read: impl Fn(Span) -> Result<()> + Send + Sync,
) -> Result<()> {
    // Longer runs are cut, to spread over threads or connections, and to stay in the CPU's cache.
    let longest = if medium == Medium::Files { 1 << 20 } else { Medium::REQUEST_SIZE as usize };
    let mut spans: Vec<Span> = Vec::new();
    for ChunkRequest { chunk, mut runs } in requests {
        runs.sort_unstable_by_key(|run| run.offset);
        for Run { offset, out } in runs {
            for (out, offset) in out.chunks_mut(longest).zip((offset..).step_by(longest)) {
                let end = offset + out.len();
                // Reading through a small gap is cheaper than another call.
                let gap = if medium == Medium::Files { (out.len() * 16).min(4096) } else { 32 << 10 };
                match spans.last_mut() {
                    Some(span)
                        if span.request.chunk == chunk
                            && (span.extent.start..=span.extent.end + gap).contains(&offset)
                            && end - span.extent.start <= longest =>
                    {
                        span.extent.end = span.extent.end.max(end);
                        span.request.runs.push(Run { offset, out });
                    }
                    _ => spans.push(Span {
                        extent: offset..end,
                        request: ChunkRequest { chunk, runs: vec![Run { offset, out }] },
                    }),
                }
            }
        }
    }
    // Waking a thread takes about as long as copying this much, where a call counts as 8 kB.
    let cost: usize = spans.iter().map(|span| span.extent.len() + 8192).sum();
    medium.each(spans, cost > 400_000, read)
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
    let limited = matches!(spec.codec, Codec::Lz4 | Codec::BloscLz4(_) | Codec::BloscZstd(_));
    let large = spec.fields.iter().any(|field| grid(spec, field).chunk_size() > LARGEST_BLOCK);
    crate::backend::refuse(limited && large, || format!("{} takes chunks of up to 2 GB", spec.codec.family()))
}
