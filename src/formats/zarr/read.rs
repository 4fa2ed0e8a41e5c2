//! Reading a Zarr store.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use zarrs::array::chunk_cache::{ChunkCache, ChunkCacheDecodedLruSizeLimit};
use zarrs::array::{Array, ArrayBytes, ArrayPartialDecoderTraits, ArraySubset, CodecOptions};
use zarrs::config::MetadataRetrieveVersion;
use zarrs::storage::byte_range::ByteRange;
use zarrs::storage::{ReadableStorage, ReadableStorageTraits};

use super::{Config, codec_options, metadata};
use crate::backend::Spec;
use crate::base::error::{Context, Error, Result};
use crate::data::grid::Grid;
use crate::data::{Codec, ColumnMut, Field, Selection};
use crate::formats::common::planner::{self, Read};
use crate::formats::common::{Medium, ReadSelection, chunks};
use crate::storage::waiting;

pub(super) struct ZarrReader(Medium, Vec<FieldArray>);

struct FieldArray {
    name: String,
    medium: Medium,
    store: ReadableStorage,
    array: Arc<Array<dyn ReadableStorageTraits>>,
    options: CodecOptions,
    chunks: Grid,
    shards: Option<Shards>,
    /// Whether to ask the store for just the bytes wanted of an uncompressed chunk.
    ranged: bool,
    cache: Option<ChunkCacheDecodedLruSizeLimit>,
}

struct Shards {
    grid: Grid,
    /// Per shard, once it has been touched, a decoder that holds its index and none of its data.
    decoders: Vec<OnceLock<Result<Arc<dyn ArrayPartialDecoderTraits>>>>,
}

impl ZarrReader {
    pub(super) fn open(spec: &Spec, config: &Config) -> Result<Self> {
        let (store, medium): (ReadableStorage, _) = (config.store(spec, false)?.readable(), Medium::of(spec));
        let version = if config.v2 { MetadataRetrieveVersion::V2 } else { MetadataRetrieveVersion::V3 };
        let open = |field: &Field| {
            let place = spec.location.join(field.name());
            let array = Arc::new(Array::open_opt(store.clone(), &format!("/{}", field.name()), &version).at(&place)?);
            let shard = metadata::shard_shape(spec, field);
            let file_shape = array.chunk_shape(&vec![0; array.dimensionality()]).at(&place)?;
            let stored: Vec<u64> = file_shape.iter().map(|extent| extent.get()).collect();
            if array.shape() != field.shape_of(spec.rows)
                || stored != shard.clone().unwrap_or_else(|| spec.chunk(field))
                || array.data_type().fixed_size() != field.dtype().map(crate::data::Dtype::size)
            {
                return Err(Error::failed("the array has another shape, chunk or dtype").about(place));
            }
            Ok(FieldArray {
                name: place.to_string(),
                medium,
                store: store.clone(),
                options: codec_options(spec),
                chunks: chunks::grid(spec, field),
                shards: shard.map(|shape| {
                    let grid = Grid::new(field, spec.rows, shape);
                    Shards { decoders: vec![OnceLock::new(); grid.chunks() as usize], grid }
                }),
                ranged: config.direct_chunks && spec.codec == Codec::None,
                cache: (config.chunk_cache > 0)
                    .then(|| ChunkCacheDecodedLruSizeLimit::new(array.clone(), config.chunk_cache)),
                array,
            })
        };
        Ok(Self(medium, medium.map(&spec.fields, false, open)?))
    }
}

impl FieldArray {
    /// The grid of the files, if the request is best served by decoding them whole.
    fn whole_files(&self, selection: &Selection) -> Option<&Grid> {
        match (&self.shards, selection) {
            (None, _) => Some(&self.chunks),
            (Some(shards), _) if self.cache.is_some() => Some(&shards.grid),
            (Some(shards), Selection::Range(rows)) if rows.end - rows.start >= shards.grid.chunk_shape()[0] => {
                Some(&shards.grid)
            }
            _ => None,
        }
    }

    /// Decodes one piece: a file of the grid `files`, or else a chunk in a shard.
    fn decode(&self, files: Option<&Grid>, number: u64) -> Result<Arc<ArrayBytes<'_>>> {
        let Some(files) = files else {
            return self.decode_in_shard(number, 0..self.chunks.chunk_shape()[0]).map(Arc::new);
        };
        let at = files.coordinates(number);
        let decoded = match &self.cache {
            Some(cache) => cache.retrieve_chunk(&at, &self.options),
            None => self.array.retrieve_chunk_opt(&at, &self.options).map(Arc::new),
        };
        decoded.context(|| format!("chunk {at:?}"))
    }

    /// Decodes some of a chunk's own rows, through its shard's index.
    fn decode_in_shard(&self, chunk: u64, rows: Range<u64>) -> Result<ArrayBytes<'_>> {
        let Shards { grid, decoders } = self.shards.as_ref().ok_or_else(|| Error::failed("the array has no shards"))?;
        let mut start: Vec<u64> = self.chunks.bounds(chunk).iter().map(|range| range.start).collect();
        let shard = grid.chunk_at(&start);
        let place = || format!("shard {:?}", grid.coordinates(shard));
        let decoder = &decoders[shard as usize];
        let load = || self.array.partial_decoder_opt(&grid.coordinates(shard), &self.options).context(place);
        let decoder = decoder.get().unwrap_or_else(|| waiting(|| decoder.get_or_init(load)));
        start.iter_mut().zip(grid.chunk_shape()).for_each(|(start, extent)| *start %= extent);
        let mut shape = self.chunks.chunk_shape().to_vec();
        (start[0], shape[0]) = (start[0] + rows.start, rows.end - rows.start);
        let subset = ArraySubset::new_with_start_shape(start, shape).context(place)?;
        // Chunks are already spread over the threads.
        let options = self.options.with_concurrent_target(1);
        decoder.as_ref().map_err(Clone::clone)?.partial_decode(&subset, &options).context(place)
    }

    fn read_array(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        let files = self.whole_files(selection);
        let unit = files.unwrap_or(&self.chunks);
        if self.ranged && self.cache.is_none() && (self.shards.is_none() || files.is_none()) {
            return planner::each_read(self.medium, unit.plan(selection, out), |read| self.read_extent(read));
        }
        self.medium.each(unit.plan(selection, out), true, |mut request| {
            request.scatter(0, fixed(&*self.decode(files, request.chunk)?, unit.chunk_size())?);
            Ok(())
        })
    }

    fn read_extent(&self, Read { extent, mut request }: Read) -> Result<()> {
        if self.shards.is_some() {
            let row = self.chunks.chunk_size() / self.chunks.chunk_shape()[0] as usize;
            let rows = extent.start / row..extent.end.div_ceil(row);
            let decoded = self.decode_in_shard(request.chunk, rows.start as u64..rows.end as u64)?;
            request.scatter(rows.start * row, fixed(&decoded, rows.len() * row)?);
            return Ok(());
        }
        let at = self.chunks.coordinates(request.chunk);
        let range = ByteRange::FromStart(extent.start as u64, Some(extent.len() as u64));
        match self.store.get_partial(&self.array.chunk_key(&at), range).context(|| format!("chunk {at:?}"))? {
            Some(bytes) => request.scatter(extent.start, &bytes),
            // Zarr reads an absent chunk as the fill value.
            None => request.runs.iter_mut().for_each(|run| run.out.fill(0)),
        }
        Ok(())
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

impl ReadSelection for ZarrReader {
    fn select(&mut self, selection: &Selection, columns: &mut [ColumnMut]) -> Result<()> {
        self.0.each(self.1[selection.fields(self.1.len())].iter().zip(columns), false, |(array, column)| {
            let read = match column.field().dtype() {
                Some(_) => array.read_array(selection, column.bytes_mut()),
                None => array.read_bytes(selection, column),
            };
            read.context(|| &array.name)
        })
    }
}
