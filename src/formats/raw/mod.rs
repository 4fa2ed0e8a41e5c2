//! Plain files, written with `write` and read with `pread`: the limit for every format. In a bucket
//! they are plain objects, uploaded in parts and read by range.
//!
//! A bytes field has a second file, `FIELD.ends`, with the `u64` offset at which each row ends.

use std::collections::BTreeMap;
use std::ops::Range;

use super::common::flat::{self, FlatWriter};
use super::common::{CheckedReader, Medium, OWN_VERSION, ReadSelection, chunks, in_order, regions_revision};
use crate::backend::{ArrayBackend, RAW, Reader, Settings, Spec, Writer};
use crate::base::error::{Context, Error, Result};
use crate::data::grid::Grid;
use crate::data::{Batch, ColumnMut, Field, Requests, Selection};
use crate::formats::Format;
use crate::formats::common::planner;
use crate::storage::{Location, RandomAccessFile};

pub(crate) struct Raw;

fn ends_name(field: &Field) -> String {
    format!("{}.ends", field.name())
}

fn ends_path(spec: &Spec, field: &Field) -> Location {
    spec.location.join(ends_name(field))
}

impl ArrayBackend for Raw {
    fn name(&self) -> &'static str {
        RAW
    }

    fn version(&self) -> Result<String> {
        Ok(OWN_VERSION.to_owned())
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        Ok(flat::check(RAW, spec)?.into())
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        let files = FlatWriter::create(spec, |field| (field.name().to_owned(), Vec::new()))?;
        Ok(Box::new(RawWriter { files, ends: vec![Vec::new(); spec.fields.len()], spec: spec.clone() }))
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        let files = spec.fields.iter().map(|field| FieldFile::open(spec, field));
        Ok(CheckedReader::reader(spec, RawReader(Medium::of(spec), files.collect::<Result<_>>()?)))
    }
}

impl Format for Raw {
    fn file_names(&self, fields: &[Field]) -> Option<Vec<String>> {
        let ends = fields.iter().filter(|field| field.dtype().is_none()).map(ends_name);
        Some(fields.iter().map(|field| field.name().to_owned()).chain(ends).collect())
    }

    fn revisions(&self, spec: &Spec, _: &Settings, requests: Option<&Requests>) -> u32 {
        // Release 1 read a bytes field 16 rows at a time, and not as the planner cuts it.
        let reads_bytes = requests.is_some() && spec.fields.iter().any(|field| field.dtype().is_none());
        regions_revision(spec, requests) + u32::from(reads_bytes)
    }
}

struct RawWriter {
    files: FlatWriter,
    ends: Vec<Vec<u64>>,
    spec: Spec,
}

impl Writer for RawWriter {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        for (column, ends) in batch.columns().iter().zip(&mut self.ends) {
            if column.field().dtype().is_none() {
                let start = ends.last().copied().unwrap_or(0);
                ends.extend((1..=batch.rows()).map(|row| start + column.offset(row) as u64));
            }
        }
        self.files.append(batch)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        for (field, ends) in self.spec.fields.iter().zip(&self.ends).filter(|(_, ends)| !ends.is_empty()) {
            let path = ends_path(&self.spec, field);
            path.write(bytemuck::cast_slice(ends)).at(&path)?;
        }
        Box::new(self.files).finish()
    }
}

struct FieldFile {
    file: RandomAccessFile,
    grid: Grid,
    /// For a bytes field, 0 and then where each row ends.
    offsets: Vec<u64>,
}

impl FieldFile {
    fn open(spec: &Spec, field: &Field) -> Result<Self> {
        let path = spec.location.join(field.name());
        let file = path.clone().open().at(&path)?;
        let mut offsets = vec![0];
        let size = if let Some(size) = field.row_size() {
            size as u64 * spec.rows
        } else {
            let path = ends_path(spec, field);
            offsets.extend(path.read().at(&path)?.as_chunks().0.iter().map(|&end| u64::from_le_bytes(end)));
            if offsets.len() as u64 != spec.rows + 1 || !offsets.is_sorted() {
                return Err(Error::failed("the offsets are damaged").about(path));
            }
            offsets[offsets.len() - 1]
        };
        flat::expect_size_of(&file, size).at(&path)?;
        Ok(Self { file, grid: Grid::of_rows(field, spec.rows, spec.rows), offsets })
    }

    fn read_array(&self, medium: Medium, selection: &Selection, out: &mut [u8]) -> Result<()> {
        planner::each_read(medium, self.grid.plan(selection, out), |mut read| {
            let offset = read.extent.start as u64;
            chunks::fill(&mut read.request, &read.extent, |out| {
                self.file.read_exact_at(out, offset).at(&self.file.location)
            })
        })
    }

    fn read_bytes(&self, medium: Medium, selection: &Selection, out: &mut ColumnMut) -> Result<()> {
        let offsets = |rows: Range<u64>| &self.offsets[rows.start as usize..=rows.end as usize];
        let pieces = selection.spans().into_iter().flat_map(|rows| planner::cut_rows(medium, offsets(rows)));
        let reads: Vec<_> = pieces.map(|offsets| (&self.file, offsets)).collect();
        in_order(&reads, |offsets, bytes| {
            let within = |offset: u64| (offset - offsets[0]) as usize;
            offsets.windows(2).try_for_each(|row| out.push(&bytes[within(row[0])..within(row[1])]))
        })
    }
}

struct RawReader(Medium, Vec<FieldFile>);

impl ReadSelection for RawReader {
    fn select(&mut self, selection: &Selection, columns: &mut [ColumnMut]) -> Result<()> {
        let Self(medium, files) = &*self;
        medium.each(files[selection.fields(files.len())].iter().zip(columns), false, |(file, column)| {
            match column.field().dtype() {
                Some(_) => file.read_array(*medium, selection, column.bytes_mut()),
                None => file.read_bytes(*medium, selection, column),
            }
        })
    }
}
