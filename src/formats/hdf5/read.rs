//! Reading an HDF5 file.

use std::path::PathBuf;
use std::sync::Arc;

use hdf5_metno::Dataset;
use itertools::Itertools;

use super::Config;
use super::tuning::READ_COST;
use crate::backend::Spec;
use crate::base::error::{Context, Error, Result};
use crate::data::grid::Grid;
use crate::data::{Codec, ColumnMut, Field, Selection};
use crate::formats::common::addressed::{Address, AddressedArray, ChunkIndex, StoreFile};
use crate::formats::common::{Medium, ReadSelection, chunks};
use crate::formats::hdf5::calls::{Explained, InternalThreads, NumericDataset};
use crate::formats::hdf5::{filters, varying};

/// A larger batch would leave the CPU's cache before its rows are put in the request's order.
const LARGEST_UNION: usize = 256 << 10;

pub(super) struct Hdf5Reader {
    path: PathBuf,
    point_selection: bool,
    /// Whether a batch's rows may be one selection.
    has_unions: bool,
    sources: Vec<Source>,
    _threads: Option<InternalThreads>,
}

enum Source {
    /// Read from the file at each chunk's address, outside the library's lock.
    Direct(AddressedArray<Addresses>),
    /// Read with `H5Dread`, through the library's filters and chunk cache.
    Library(Grid, NumericDataset),
    Varying(varying::Column),
}

struct Addresses {
    file: Arc<StoreFile>,
    /// Each chunk's offset, size and codec. The library skips a filter that cannot shrink a chunk.
    chunks: Vec<Option<(u64, u64, Codec)>>,
}

impl Addresses {
    /// One pass over the chunk index. Asking by coordinates would search all of it for each chunk.
    fn of(file: Arc<StoreFile>, dataset: &Dataset, grid: &Grid, codec: Codec) -> Result<Self> {
        if let Some(offset) = dataset.offset() {
            return Ok(Self { file, chunks: vec![Some((offset, grid.chunk_size() as u64, codec))] });
        }
        let mut chunks = vec![None; grid.chunks() as usize];
        let visited = dataset.chunks_visit(|chunk| {
            if let Some(slot) = chunks.get_mut(grid.chunk_at(chunk.offset) as usize) {
                *slot = Some((chunk.addr, chunk.size, if chunk.filter_mask == 0 { codec } else { Codec::None }));
            }
            0
        });
        visited.explained().map(|()| Self { file, chunks })
    }
}

impl ChunkIndex for Addresses {
    fn locate(&self, chunk: u64) -> Result<Option<Address>> {
        let found = self.chunks[chunk as usize].ok_or_else(|| Error::failed(format!("chunk {chunk} is missing")));
        found.and_then(|(offset, size, codec)| self.file.address(offset, size, codec).map(Some))
    }

    fn decode(codec: Codec, encoded: &[u8], chunk: &mut [u8]) -> Result<()> {
        filters::decode(codec, encoded, chunk)
    }
}

impl Hdf5Reader {
    pub(super) fn open(spec: &Spec, config: &Config) -> Result<Self> {
        let path = spec.path()?.to_owned();
        let open = || StoreFile::open(spec.location.clone(), config.mmap).map(Arc::new).at(&path);
        let file = config.reads_at_addresses.then(open).transpose()?;
        let root = config.access(config.chunk_cache)?.open(&path).explained().at(&path)?;
        let source = |field: &Field| {
            let dataset = root.dataset(field.name()).explained()?;
            let grid = chunks::grid(spec, field);
            let same = |found: &[usize], wanted: &[u64]| found.iter().map(|&n| n as u64).eq(wanted.iter().copied());
            if !same(&dataset.shape(), grid.shape())
                || !dataset.chunk().map_or(spec.layout.contiguous, |chunk| same(&chunk, grid.chunk_shape()))
                || dataset.dtype().and_then(|dtype| dtype.to_descriptor()).explained()? != config.descriptor(field)
            {
                return Err(Error::failed(format!("{} has another shape, chunk or dtype", field.name())));
            }
            Ok(match (field.dtype(), &file) {
                (None, _) => Source::Varying(varying::Column::new(dataset)?),
                (Some(_), Some(file)) => {
                    let addresses = Addresses::of(file.clone(), &dataset, &grid, spec.layout.codec)?;
                    let array = AddressedArray::new(addresses, grid, Medium::Files, config.mmap);
                    Source::Direct(array.compressed(spec.coding(field), config.chunk_cache))
                }
                (Some(_), None) => Source::Library(grid, NumericDataset::new(dataset)?),
            })
        };
        let sources = spec.read_fields().iter().map(source).collect::<Result<_>>().at(&path)?;
        Ok(Self {
            path,
            point_selection: config.point_selection,
            // Mapping a union onto chunks takes the library ten times as long as a read for each row.
            has_unions: config.point_selection && spec.layout.contiguous,
            sources,
            _threads: (config.threads > 1).then(|| InternalThreads::start(config.threads)).transpose()?,
        })
    }

    /// A batch of rows in one call where that is faster, and else one hyperslab per region or run of rows, in file order.
    fn read_through_library(
        &self,
        grid: &Grid,
        numbers: &NumericDataset,
        selection: &Selection,
        out: &mut [u8],
    ) -> Result<()> {
        if let (Selection::Rows(rows), true) = (selection, self.point_selection) {
            let (first, last) = rows.iter().copied().minmax().into_option().unwrap_or_default();
            let span = grid.whole(first..last + 1);
            // Rows that lie close together in one chunk, as labels do, come sooner with what is between them.
            let is_dense = grid.box_size(&span) <= (rows.len() * READ_COST as usize).min(LARGEST_UNION);
            if is_dense && grid.parts(&span).nth(1).is_none() {
                return chunks::with_buffer(grid.box_size(&span), |all| {
                    numbers.read(&span, all).map(|()| pick(all, rows.iter().map(|row| (row - first) as usize), out))
                });
            }
            if grid.shape().len() == 1 {
                return numbers.read_points(rows, out);
            }
            if self.has_unions && out.len() <= LARGEST_UNION {
                let rising = rows.iter().copied().sorted_unstable().dedup().collect_vec();
                let places = rows.iter().map(|row| rising.partition_point(|other| other < row));
                return chunks::with_buffer(out.len() / rows.len() * rising.len(), |all| {
                    let runs = Selection::Rows(&rising).spans();
                    numbers.read_runs(&runs, &grid.shape()[1..], all).map(|()| pick(all, places, out))
                });
            }
        }
        let mut reads = grid.share_out(selection, out);
        reads.sort_by_key(|(ranges, _)| ranges[0].start);
        reads.into_iter().try_for_each(|(ranges, part)| numbers.read(&ranges, part))
    }
}

/// Fills `out` with the rows at these places of `all`.
fn pick(all: &[u8], places: impl ExactSizeIterator<Item = usize>, out: &mut [u8]) {
    let size = out.len() / places.len();
    for (place, out) in places.zip(out.chunks_mut(size.max(1))) {
        out.copy_from_slice(&all[place * size..][..size]);
    }
}

impl ReadSelection for Hdf5Reader {
    fn select(&mut self, selection: &Selection, columns: &mut [ColumnMut]) -> Result<()> {
        let read = |(source, column): (&Source, &mut ColumnMut)| match source {
            Source::Direct(array) => array.read(selection, column.bytes_mut()),
            Source::Library(grid, numbers) => {
                self.read_through_library(grid, numbers, selection, column.bytes_mut()).at(&self.path)
            }
            Source::Varying(values) => {
                selection.spans().into_iter().try_for_each(|rows| values.read(rows, column)).at(&self.path)
            }
        };
        self.sources.iter().zip(columns).try_for_each(read)
    }
}
