//! Writing an HDF5 file.

use std::ops::Range;
use std::path::PathBuf;

use hdf5_metno::dataset::{AllocTime, FillTime};
use hdf5_metno::types::VarLenArray;
use hdf5_metno::{Dataset, File};

use super::Config;
use crate::backend::{Spec, Writer};
use crate::base::error::{Context, Result};
use crate::data::grid::Grid;
use crate::data::{Batch, Codec, Column, Field};
use crate::formats::common::{Medium, chunks};
use crate::formats::hdf5::calls::{self, Explained, NumericDataset};
use crate::formats::hdf5::filters;

pub(super) struct Hdf5Writer {
    path: PathBuf,
    file: File,
    targets: Vec<Target>,
    codec: Codec,
    direct_chunks: bool,
    written: u64,
}

enum Target {
    Array(NumericDataset, Grid),
    Bytes(Dataset),
}

fn sizes(extents: &[u64]) -> Vec<usize> {
    extents.iter().map(|&extent| extent as usize).collect()
}

impl Hdf5Writer {
    pub(super) fn create(spec: &Spec, config: &Config) -> Result<Self> {
        let file = config.access(config.write_cache)?.create_excl(spec.path()?).explained().at(&spec.location)?;

        let target = |field: &Field| {
            let mut builder =
                file.new_dataset_builder().chunk(sizes(&spec.chunk(field))).set_filters(&filters::pipeline(spec.codec));
            if !config.fill && field.dtype().is_some() {
                builder = builder.fill_time(FillTime::Never);
                // HDF5 2 loses the address of a dataset's only chunk if it is first written past the cache.
                if spec.codec == Codec::None && spec.chunk(field) == field.shape_of(spec.rows) {
                    builder = builder.alloc_time(Some(AllocTime::Early));
                }
            }
            let builder = builder.obj_track_times(false).empty_as(calls::descriptor(field.dtype()));
            let dataset = builder.shape(sizes(&field.shape_of(spec.rows))).create(field.name()).explained()?;
            Ok(match field.dtype() {
                Some(dtype) => Target::Array(NumericDataset::new(dataset, dtype)?, chunks::grid(spec, field)),
                None => Target::Bytes(dataset),
            })
        };
        let targets = spec.fields.iter().map(target).collect::<Result<_>>().at(&spec.location)?;
        Ok(Self {
            path: spec.path()?.to_owned(),
            file,
            targets,
            codec: spec.codec,
            direct_chunks: config.direct_chunks,
            written: 0,
        })
    }

    fn write_array(&self, numbers: &NumericDataset, grid: &Grid, rows: Range<u64>, column: Column) -> Result<()> {
        let part = |part: &Range<u64>| {
            column.slice((part.start - rows.start) as usize..(part.end - rows.start) as usize).bytes()
        };
        let through_library = |rows: Range<u64>| {
            if rows.is_empty() { Ok(()) } else { numbers.write(&grid.whole(rows.clone()), part(&rows)) }
        };

        let per_chunk = grid.chunk_shape()[0];
        let end = if rows.end == grid.shape()[0] { rows.end } else { rows.end / per_chunk * per_chunk };
        let whole = rows.start.next_multiple_of(per_chunk)..end;
        if !self.direct_chunks || whole.is_empty() {
            return through_library(rows.clone());
        }
        through_library(rows.start..whole.start)?;
        let element = column.field().dtype().map_or(1, crate::data::Dtype::size);
        Medium::Files.each(chunks::cut(grid, whole.clone(), part(&whole)), self.codec != Codec::None, |pieces| {
            let origin: Vec<u64> = grid.bounds(pieces.chunk).iter().map(|range| range.start).collect();
            let chunk = pieces.padded(grid.chunk_size());
            match self.codec {
                Codec::None => numbers.write_chunk(&origin, &chunk),
                codec => numbers.write_chunk(&origin, &filters::encode(codec, element, &chunk)?),
            }
        })?;
        through_library(whole.end..rows.end)
    }
}

impl Writer for Hdf5Writer {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        let rows = self.written..self.written + batch.rows() as u64;
        let columns = self.targets.iter().zip(batch.columns());
        Medium::Files
            .each(columns, self.direct_chunks && self.codec != Codec::None, |(target, column)| match target {
                Target::Array(numbers, grid) => self.write_array(numbers, grid, rows.clone(), *column),
                Target::Bytes(dataset) => {
                    let values: Vec<_> =
                        (0..batch.rows()).map(|row| VarLenArray::from_slice(column.row(row))).collect();
                    dataset.write_slice(&values, rows.start as usize..rows.end as usize).explained()
                }
            })
            .at(&self.path)?;
        self.written = rows.end;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        // Dropping a dataset would flush its cache and swallow the error.
        self.file.flush().explained().at(&self.path)?;
        drop(self.targets);
        self.file.close().explained().at(&self.path)
    }
}
