//! Reading as zarrs' guide to optimising reads has it: a request is grouped by chunk, and each chunk is
//! retrieved whole or through a partial decoder, on all threads.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use zarrs::array::chunk_cache::{ChunkCache, ChunkCacheDecodedLruSizeLimit};
use zarrs::array::{ArrayBytes, ArrayPartialDecoderTraits, ArraySubset, CodecOptions, Indexer};

use super::read::OpenArray;
use super::rows::WholeRows;
use super::{Config, metadata, subsets};
use crate::backend::Spec;
use crate::base::error::{Context, Error, Result};
use crate::data::grid::Grid;
use crate::data::{ColumnMut, Field, Selection};
use crate::formats::common::planner::{self, Read};
use crate::formats::common::{Medium, chunks};
use crate::storage::waiting;

/// With more chunks than this, a table of their decoders costs more to make than it saves.
const MOST_DECODERS: u64 = 4096;
/// Smaller chunks of a shard are decoded sooner by one call for the whole shard than by a call for each.
const SMALL_CHUNK: usize = 64 << 10;
/// From this size on, a range of compressed rows costs more to copy than its shards' indexes do to read.
const LONG_RANGE: usize = 1 << 20;
/// The bytes that one call takes from a chunk. zarrs copies them twice, which is quick while they are in the CPU's cache.
const CALL_SIZE: usize = 256 << 10;

type Decoder = Arc<dyn ArrayPartialDecoderTraits>;

pub(super) struct PerChunk {
    array: OpenArray,
    options: CodecOptions,
    medium: Medium,
    chunks: Grid,
    shards: Option<Grid>,
    /// For each file, once it has been touched, a decoder that holds a shard's index and no data.
    /// It is empty where decoders would hold a whole decoded chunk.
    decoders: Vec<OnceLock<Result<Decoder>>>,
    is_plain: bool,
    /// Whether a call may ask for several parts of one file.
    groups_reads: bool,
    cache: Option<ChunkCacheDecodedLruSizeLimit>,
}

impl PerChunk {
    pub(super) fn new(array: OpenArray, spec: &Spec, config: &Config, field: &Field) -> Self {
        let (chunks, medium) = (chunks::grid(spec, field), Medium::of(spec));
        let shards = metadata::shard_shape(spec, field).map(|shape| Grid::new(field, spec.rows, shape));
        let is_plain = spec.is_plain() && field.dtype().is_some();
        let kept = Some(chunks.chunks()).filter(|&count| is_plain && count <= MOST_DECODERS);
        Self {
            decoders: vec![OnceLock::new(); shards.as_ref().map(Grid::chunks).or(kept).unwrap_or(0) as usize],
            // A shard's decoder takes a list element by element, and our own store in a bucket takes it in turn.
            groups_reads: shards.is_none() && !config.direct_chunks,
            cache: (config.chunk_cache > 0)
                .then(|| ChunkCacheDecodedLruSizeLimit::new(array.clone(), config.chunk_cache)),
            options: config.codec_options(spec),
            array,
            medium,
            chunks,
            shards,
            is_plain,
        }
    }

    /// The reads of uncompressed parts of chunks that fill `out`.
    pub(super) fn plan_parts<'a>(&self, selection: &Selection, out: &'a mut ColumnMut) -> Vec<Read<'a>> {
        planner::through_a_library(self.medium, self.chunks.plan(selection, out.bytes_mut()))
    }

    /// Whether this is a request of a few small rows, for [`PerChunk::gather`]. Planning them as parts would take a
    /// fifth as long as reading them, and on one thread.
    pub(super) fn gathers(&self, selection: &Selection) -> bool {
        let is_small = |rows: &[u64]| rows.len() * self.row_size() <= CALL_SIZE;
        let has_whole_rows = self.chunks.chunk_shape()[1..] == self.array.shape()[1..]
            && self.groups_reads
            && self.medium == Medium::Files;
        has_whole_rows && self.reads_parts(selection) && matches!(selection, Selection::Rows(rows) if is_small(rows))
    }

    pub(super) fn rows_per_chunk(&self) -> u64 {
        self.chunks.chunk_shape()[0]
    }

    pub(super) fn row_size(&self) -> usize {
        self.chunks.chunk_size() / self.rows_per_chunk() as usize
    }

    /// Reads rising rows of one chunk, each into its place.
    pub(super) fn gather(&self, wanted: &mut [(u64, &mut [u8])]) -> Result<()> {
        let (per_chunk, size) = (self.rows_per_chunk(), self.row_size());
        let (first, last) = (wanted[0].0, wanted[wanted.len() - 1].0);
        let within = |first: u64, last: u64| first % per_chunk..last % per_chunk + 1;
        // Rows that lie close together, as labels do, come sooner in one read with what is between them.
        let span = (last + 1 - first) as usize * size;
        let together = span <= wanted.len() * (size + planner::LIBRARY_READ);
        let runs = if together {
            vec![within(first, last)]
        } else {
            wanted.iter().map(|&(row, _)| within(row, row)).collect()
        };
        let rows = WholeRows { runs, chunk: self.chunks.chunk_shape() };
        self.decode_from(&self.chunks, first / per_chunk, &rows, |decoded| {
            let bytes = fixed(&decoded, if together { span } else { wanted.len() * size })?;
            for (number, (row, out)) in wanted.iter_mut().enumerate() {
                out.copy_from_slice(&bytes[if together { (*row - first) as usize } else { number } * size..][..size]);
            }
            Ok(())
        })
    }

    /// Whether this request is for [`PerChunk::plan_parts`], and not for [`PerChunk::read`].
    pub(super) fn reads_parts(&self, selection: &Selection) -> bool {
        self.is_plain && self.cache.is_none() && (self.shards.is_none() || self.whole_files(selection).is_none())
    }

    pub(super) fn read(&self, selection: &Selection, out: &mut ColumnMut) -> Result<()> {
        if out.field().dtype().is_none() {
            return self.read_bytes(selection, out);
        }
        let (files, out) = (self.whole_files(selection), out.bytes_mut());
        // A call on the array reads the shards' indexes again, but copies each decoded chunk only once.
        if let (Selection::Range(rows), Some(_), None, Medium::Files) =
            (selection, &self.shards, &self.cache, self.medium)
            && (files.is_some() || !self.is_plain && out.len() >= LONG_RANGE)
        {
            return subsets::read_into(&self.array, &self.chunks.whole(rows.clone()), out, &self.options);
        }
        let unit = files.unwrap_or(&self.chunks);
        self.medium.each(unit.plan(selection, out), true, |mut request| {
            request.scatter(0, fixed(&*self.decode(files, request.chunk)?, unit.chunk_size())?);
            Ok(())
        })
    }

    /// The grid of the files, if the request is best served by decoding them whole.
    fn whole_files(&self, selection: &Selection) -> Option<&Grid> {
        let Some(shards) = &self.shards else { return Some(&self.chunks) };
        let covers_shards =
            matches!(selection, Selection::Range(rows) if rows.end - rows.start >= shards.chunk_shape()[0]);
        let calls_are_dear = self.medium == Medium::Objects || self.chunks.chunk_size() < SMALL_CHUNK;
        (self.cache.is_some() || covers_shards && calls_are_dear).then_some(shards)
    }

    /// Decodes one piece: a file of the grid `files`, or else a chunk in a shard.
    fn decode(&self, files: Option<&Grid>, number: u64) -> Result<Arc<ArrayBytes<'static>>> {
        let Some(files) = files else {
            let whole = self.chunks.chunk_shape().iter().map(|&side| 0..side).collect();
            return self.decode_parts(number, vec![whole], |bytes| Ok(Arc::new(bytes.into_owned())));
        };
        let at = files.coordinates(number);
        let decoded = match &self.cache {
            Some(cache) => cache.retrieve_chunk(&at, &self.options),
            None => self.array.retrieve_chunk_opt(&at, &self.options).map(Arc::new),
        };
        decoded.context(|| format!("chunk {at:?}"))
    }

    /// Lends `take` these boxes of a chunk, one after another, from the partial decoder of its file.
    fn decode_parts<T>(
        &self,
        chunk: u64,
        mut boxes: Vec<Vec<Range<u64>>>,
        take: impl FnOnce(ArrayBytes) -> Result<T>,
    ) -> Result<T> {
        let (mut files, mut file) = (&self.chunks, chunk);
        if let Some(shards) = &self.shards {
            let origin: Vec<u64> = self.chunks.bounds(chunk).iter().map(|range| range.start).collect();
            (files, file) = (shards, shards.chunk_at(&origin));
            for ranges in &mut boxes {
                for ((range, start), side) in ranges.iter_mut().zip(&origin).zip(shards.chunk_shape()) {
                    *range = range.start + start % side..range.end + start % side;
                }
            }
        }
        let subsets: Vec<_> = boxes.iter().map(|ranges| ArraySubset::new_with_ranges(ranges)).collect();
        match &subsets[..] {
            [one] => self.decode_from(files, file, one, take),
            _ => self.decode_from(files, file, &subsets, take),
        }
    }

    /// Lends `take` the `wanted` elements of one of the `files`.
    fn decode_from<T>(
        &self,
        files: &Grid,
        file: u64,
        wanted: &dyn Indexer,
        take: impl FnOnce(ArrayBytes) -> Result<T>,
    ) -> Result<T> {
        let place =
            || format!("{} {:?}", if self.shards.is_some() { "shard" } else { "chunk" }, files.coordinates(file));
        let load = || self.array.partial_decoder_opt(&files.coordinates(file), &self.options).context(place);
        let decoder = match self.decoders.get(file as usize) {
            Some(kept) => kept.get().unwrap_or_else(|| waiting(|| kept.get_or_init(load))).clone()?,
            None => load()?,
        };
        // Chunks are already spread over the threads.
        let options = self.options.with_concurrent_target(1);
        take(decoder.partial_decode(wanted, &options).context(place)?)
    }

    /// Puts together the reads that one call of the library serves.
    pub(super) fn calls<'r, 'a>(&self, reads: &'r mut [Read<'a>]) -> impl Iterator<Item = &'r mut [Read<'a>]> {
        let mut size = 0;
        reads.chunk_by_mut(move |a, b| {
            size += a.extent.len();
            let fits = self.medium == Medium::Objects || size + b.extent.len() <= CALL_SIZE;
            let joins = self.groups_reads && a.request.chunk == b.request.chunk && fits;
            size *= usize::from(joins);
            joins
        })
    }

    /// Asks for just the parts of one uncompressed chunk that `reads` need.
    pub(super) fn call(&self, reads: &mut [Read]) -> Result<()> {
        let chunk = reads[0].request.chunk;
        let boxes: Vec<_> = reads.iter().map(|read| self.chunks.box_around(&read.extent)).collect();
        let extents: Vec<_> = boxes.iter().map(|ranges| self.chunks.extent_of(ranges)).collect();
        let total = extents.iter().map(Range::len).sum();
        let mut scatter = |decoded: &ArrayBytes| {
            let mut bytes = fixed(decoded, total)?;
            for (read, extent) in reads.iter_mut().zip(&extents) {
                read.request.scatter(extent.start, bytes.split_off(..extent.len()).unwrap_or_default());
            }
            Ok(())
        };
        if self.shards.is_none() && extents.len() == 1 && total == self.chunks.chunk_size() {
            return scatter(&*self.decode(Some(&self.chunks), chunk)?);
        }
        self.decode_parts(chunk, boxes, |decoded| scatter(&decoded))
    }

    fn read_bytes(&self, selection: &Selection, out: &mut ColumnMut) -> Result<()> {
        let files = self.whole_files(selection);
        let per_unit = files.unwrap_or(&self.chunks).chunk_shape()[0];
        let rows: Vec<u64> = selection.spans().into_iter().flatten().collect();
        let mut wanted = BTreeMap::<u64, Vec<usize>>::new();
        for (position, row) in rows.iter().enumerate() {
            wanted.entry(row / per_unit).or_default().push(position);
        }
        let found = self.medium.map(wanted, true, |(number, positions)| {
            let ArrayBytes::Variable(values) = &*self.decode(files, number)? else {
                return Err(Error::failed("the array does not hold bytes"));
            };
            let value = |position: usize| {
                let bounds = values.offsets().get((rows[position] % per_unit) as usize..)?.get(..2)?;
                Some((position, values.bytes().get(bounds[0]..bounds[1])?.to_vec()))
            };
            positions
                .into_iter()
                .map(value)
                .collect::<Option<Vec<_>>>()
                .ok_or_else(|| Error::failed("a chunk is short"))
        });
        let mut found: Vec<_> = found?.into_iter().flatten().collect();
        found.sort_unstable_by_key(|(position, _)| *position);
        found.iter().try_for_each(|(_, value)| out.push(value))
    }
}

fn fixed<'a>(decoded: &'a ArrayBytes, size: usize) -> Result<&'a [u8]> {
    match decoded {
        ArrayBytes::Fixed(bytes) if bytes.len() == size => Ok(bytes),
        _ => Err(Error::failed("a chunk has the wrong size")),
    }
}
