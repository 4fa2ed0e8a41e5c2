//! Opening a Zarr store, with the reader that each field's settings call for.

use std::sync::Arc;

use itertools::Itertools;
use zarrs::array::Array;
use zarrs::storage::ReadableStorageTraits;

use super::direct::Files;
use super::per_chunk::PerChunk;
use super::subsets::Subsets;
use super::{Config, metadata};
use crate::backend::Spec;
use crate::base::error::{Context, Error, Result};
use crate::data::{ColumnMut, Dtype, Field, Selection};
use crate::formats::common::addressed::AddressedArray;
use crate::formats::common::{Medium, ReadSelection, chunks, planner};

/// Fewer rows are read sooner than another thread wakes.
const FEWEST_IN_A_SHARE: usize = 16;

pub(super) type OpenArray = Arc<Array<dyn ReadableStorageTraits>>;

pub(super) struct ZarrReader {
    medium: Medium,
    /// Each field's place, for messages, and its reader.
    fields: Vec<(String, FieldReader)>,
}

enum FieldReader {
    Subsets(Subsets),
    PerChunk(PerChunk),
    Direct(AddressedArray<Files>),
}

impl ZarrReader {
    pub(super) fn open(spec: &Spec, config: &Config) -> Result<Self> {
        let (store, medium) = (config.store(spec, false)?.readable(), Medium::of(spec));
        let version = config.version();
        let open = |field: &Field| {
            let place = spec.location.join(field.name());
            let array = Arc::new(Array::open_opt(store.clone(), &format!("/{}", field.name()), &version).at(&place)?);
            let file_shape = array.chunk_shape(&vec![0; array.dimensionality()]).at(&place)?;
            let stored: Vec<u64> = file_shape.iter().map(|extent| extent.get()).collect();
            if array.shape() != field.shape_of(spec.rows)
                || stored != metadata::shard_shape(spec, field).unwrap_or_else(|| spec.chunk(field))
                || array.data_type().fixed_size() != field.dtype().map(Dtype::size)
            {
                return Err(Error::failed("the array has another shape, chunk or dtype").about(place));
            }
            let grid = chunks::grid(spec, field);
            let reader = if config.reads_at_addresses && field.dtype().is_some() {
                let direct = AddressedArray::new(Files::new(array, spec, config, field), grid, medium, config.mmap);
                FieldReader::Direct(direct.compressed(spec.coding(field), config.chunk_cache))
            } else if config.per_chunk || config.chunk_cache > 0 {
                FieldReader::PerChunk(PerChunk::new(array, spec, config, field))
            } else {
                FieldReader::Subsets(Subsets { array, grid, options: config.codec_options(spec) })
            };
            Ok((place.to_string(), reader))
        };
        // Stock calls follow one another, even in a bucket.
        let medium = if config.per_chunk { medium } else { Medium::Files };
        Ok(Self { medium, fields: medium.map(&spec.read_fields(), false, open)? })
    }
}

impl ZarrReader {
    /// Every field's reader with its place, if each [gathers](PerChunk::gathers) this request.
    fn gatherers(&self, selection: &Selection) -> Option<Vec<(&String, &PerChunk)>> {
        let gatherer = |field| match field {
            &(ref place, FieldReader::PerChunk(ref reader)) if reader.gathers(selection) => Some((place, reader)),
            _ => None,
        };
        self.fields.iter().map(gatherer).collect()
    }
}

/// Reads scattered rows on all threads, each of which makes one call for each field and chunk of its share.
fn gather(readers: &[(&String, &PerChunk)], rows: &[u64], columns: &mut [ColumnMut]) -> Result<()> {
    let places = |((_, reader), column): (&(_, &PerChunk), _)| {
        let places = ColumnMut::bytes_mut(column).chunks_mut(reader.row_size());
        rows.iter().copied().zip(places).sorted_unstable_by_key(|(row, _)| *row).collect_vec()
    };
    let mut wanted = readers.iter().zip(columns).map(places).collect_vec();
    let parallel = planner::is_worth_threads(rows.iter().map(|_| readers[0].1.row_size()));
    let share = rows.len().div_ceil(if parallel { rayon::current_num_threads() } else { 1 }).max(FEWEST_IN_A_SHARE);
    let mut shares = wanted.iter_mut().map(|wanted| wanted.chunks_mut(share)).collect_vec();
    // A thread takes its rows of every field, so that none is left with only the small ones.
    let shares = std::iter::from_fn(|| shares.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>());
    Medium::Files.each(shares, parallel, |share| {
        readers.iter().zip(share).try_for_each(|(&(place, reader), wanted)| {
            let per_chunk = reader.rows_per_chunk();
            let mut calls = wanted.chunk_by_mut(|a, b| a.0 / per_chunk == b.0 / per_chunk);
            calls.try_for_each(|wanted| reader.gather(wanted)).context(|| place)
        })
    })
}

impl ReadSelection for ZarrReader {
    fn select(&mut self, selection: &Selection, columns: &mut [ColumnMut]) -> Result<()> {
        if let (Selection::Rows(rows), Some(readers)) = (selection, self.gatherers(selection)) {
            return gather(&readers, rows, columns);
        }
        let (mut in_parts, mut others) = (Vec::new(), Vec::new());
        for ((place, reader), column) in self.fields.iter().zip(columns) {
            match reader {
                FieldReader::PerChunk(reader) if reader.reads_parts(selection) => {
                    in_parts.push((place, reader, reader.plan_parts(selection, column)));
                }
                _ => others.push((place, reader, column)),
            }
        }
        // The calls for all fields share one pass over the threads, so that small fields do not wait their turn.
        let sizes = in_parts.iter().flat_map(|(.., reads)| reads).map(|read| read.extent.len());
        let parallel = planner::is_worth_threads(sizes);
        let calls = in_parts
            .iter_mut()
            .flat_map(|(place, reader, reads)| reader.calls(reads).map(|reads| (*place, *reader, reads)));
        self.medium.each(calls, parallel, |(place, reader, reads)| reader.call(reads).context(|| place))?;
        self.medium.each(others, false, |(place, reader, column)| match reader {
            FieldReader::Subsets(reader) => reader.read(selection, column).context(|| place),
            FieldReader::PerChunk(reader) => reader.read(selection, column).context(|| place),
            FieldReader::Direct(reader) => reader.read(selection, column.bytes_mut()),
        })
    }
}
