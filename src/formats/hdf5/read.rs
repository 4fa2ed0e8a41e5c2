//! Reading an HDF5 file.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use hdf5_metno::Dataset;
use hdf5_metno::types::VarLenArray;

use super::Config;
use crate::backend::Spec;
use crate::base::error::{Context, Error, Result};
use crate::data::grid::Grid;
use crate::data::{Codec, ColumnMut, Field, Selection};
use crate::formats::common::chunks::{self, with_buffer};
use crate::formats::common::{Medium, ReadSelection, planner};
use crate::formats::hdf5::calls::{self, Explained, NumericDataset};
use crate::formats::hdf5::filters;

pub(super) struct Hdf5Reader {
    path: PathBuf,
    file: std::fs::File,
    codec: Codec,
    sources: Vec<Source>,
}

enum Source {
    /// Read from the file at each chunk's address, outside the library's lock.
    Direct(Grid, Vec<Option<Address>>),
    /// Read with `H5Dread`, through the library's filters and chunk cache.
    Library(Grid, NumericDataset),
    Bytes(Dataset),
}

#[derive(Clone, Copy)]
struct Address {
    offset: u64,
    size: usize,
    /// False where the library skipped the filter, as it does when Blosc cannot shrink a chunk.
    filtered: bool,
}

/// One pass over the chunk index. Asking by coordinates would search all of it for each chunk.
fn addresses(dataset: &Dataset, grid: &Grid, file_size: u64) -> Result<Vec<Option<Address>>> {
    let mut addresses = vec![None; grid.chunks() as usize];
    let visited = dataset.chunks_visit(|chunk| {
        if let Some(slot) = addresses.get_mut(grid.chunk_at(chunk.offset) as usize)
            && chunk.addr.saturating_add(chunk.size) <= file_size
        {
            *slot = Some(Address { offset: chunk.addr, size: chunk.size as usize, filtered: chunk.filter_mask == 0 });
        }
        0
    });
    visited.explained().map(|()| addresses)
}

impl Hdf5Reader {
    pub(super) fn open(spec: &Spec, config: &Config) -> Result<Self> {
        let path = spec.path()?.to_owned();
        let file = std::fs::File::open(&path).at(&path)?;
        let root = config.access(config.chunk_cache)?.open(&path).explained().at(&path)?;
        let source = |field: &Field| {
            let dataset = root.dataset(field.name()).explained()?;
            let grid = chunks::grid(spec, field);
            let same = |found: &[usize], wanted: &[u64]| found.iter().map(|&n| n as u64).eq(wanted.iter().copied());
            if !same(&dataset.shape(), grid.shape())
                || !same(&dataset.chunk().unwrap_or_default(), grid.chunk_shape())
                || dataset.dtype().and_then(|dtype| dtype.to_descriptor()).explained()?
                    != calls::descriptor(field.dtype())
            {
                return Err(Error::failed(format!("{} has another shape, chunk or dtype", field.name())));
            }
            Ok(match field.dtype() {
                None => Source::Bytes(dataset),
                Some(_) if config.direct_chunks && config.chunk_cache == 0 => {
                    let addresses = addresses(&dataset, &grid, file.metadata()?.len())?;
                    Source::Direct(grid, addresses)
                }
                Some(dtype) => Source::Library(grid, NumericDataset::new(dataset, dtype)?),
            })
        };
        let sources = spec.fields.iter().map(source).collect::<Result<_>>().at(&path)?;
        Ok(Self { path, file, codec: spec.codec, sources })
    }

    fn read_direct(
        &self,
        grid: &Grid,
        addresses: &[Option<Address>],
        selection: &Selection,
        out: &mut [u8],
    ) -> Result<()> {
        let address = |chunk: u64| {
            addresses[chunk as usize]
                .ok_or_else(|| Error::failed(format!("chunk {:?} is missing", grid.coordinates(chunk))))
        };
        let requests = grid.plan(selection, out);
        if self.codec == Codec::None {
            return planner::each_read(Medium::Files, requests, |mut read| {
                let offset = address(read.request.chunk)?.offset + read.extent.start as u64;
                chunks::fill(&mut read.request, &read.extent, |out| Ok(self.file.read_exact_at(out, offset)?))
            });
        }
        Medium::Files.each(requests, true, |mut request| {
            let Address { offset, size, filtered } = address(request.chunk)?;
            with_buffer(size, |encoded| {
                self.file.read_exact_at(encoded, offset)?;
                let codec = if filtered { self.codec } else { Codec::None };
                chunks::fill(&mut request, &(0..grid.chunk_size()), |out| filters::decode(codec, encoded, out))
            })
            .context(|| format!("offset {offset}"))
        })
    }
}

/// One hyperslab per region or run of rows, in file order: large point selections are far slower.
fn read_through_library(
    grid: &Grid,
    numbers: &NumericDataset,
    selection: &Selection,
    mut out: &mut [u8],
) -> Result<()> {
    let boxes: Vec<_> = match selection {
        Selection::Regions(regions) => regions.iter().map(|region| region.ranges().to_vec()).collect(),
        _ => selection.spans().into_iter().map(|rows| grid.whole(rows)).collect(),
    };
    let mut reads = Vec::new();
    for ranges in boxes {
        let part =
            out.split_off_mut(..grid.box_size(&ranges)).ok_or_else(|| Error::failed("the output is too small"))?;
        reads.push((ranges, part));
    }
    reads.sort_by_key(|(ranges, _)| ranges[0].start);
    reads.into_iter().try_for_each(|(ranges, part)| numbers.read(&ranges, part))
}

impl ReadSelection for Hdf5Reader {
    fn select(&mut self, selection: &Selection, columns: &mut [ColumnMut]) -> Result<()> {
        let read = |(source, column): (&Source, &mut ColumnMut)| match source {
            Source::Direct(grid, addresses) => self.read_direct(grid, addresses, selection, column.bytes_mut()),
            Source::Library(grid, numbers) => read_through_library(grid, numbers, selection, column.bytes_mut()),
            Source::Bytes(dataset) => selection.spans().into_iter().try_for_each(|rows| {
                let values = dataset.read_slice_1d::<VarLenArray<u8>, _>(rows.start as usize..rows.end as usize);
                values.explained()?.iter().try_for_each(|value| column.push(value))
            }),
        };
        self.sources[selection.fields(self.sources.len())].iter().zip(columns).try_for_each(read).at(&self.path)
    }
}
