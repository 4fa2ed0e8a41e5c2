//! Plain files, written with `write` and read with `pread`: the limit for every format.
//!
//! A bytes field has a second file, `FIELD.ends`, with the `u64` offset at which each row ends.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::common::chunks::{self, with_buffer};
use super::common::flat::{self, FlatWriter};
use super::common::{OWN_VERSION, Select, Selecting};
use crate::backend::{ArrayBackend, Reader, Spec, Writer};
use crate::case::LIMIT;
use crate::data::grid::Grid;
use crate::data::{Batch, ColumnMut, Field, Selection};
use crate::error::{Context, Error, Result};

pub(super) struct Raw;

fn ends_path(spec: &Spec, field: &Field) -> PathBuf {
    spec.path.join(format!("{}.ends", field.name()))
}

impl ArrayBackend for Raw {
    fn name(&self) -> &'static str {
        LIMIT
    }

    fn version(&self) -> Result<String> {
        Ok(OWN_VERSION.to_owned())
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        Ok(flat::check(LIMIT, spec)?.into_map())
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        let files = FlatWriter::create(spec, |field| (spec.path.join(field.name()), Vec::new()))?;
        Ok(Box::new(RawWriter { files, ends: vec![Vec::new(); spec.fields.len()], spec: spec.clone() }))
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        let files = spec.fields.iter().map(|field| FieldFile::open(spec, field));
        Ok(Selecting::reader(spec, RawReader(files.collect::<Result<_>>()?)))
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
            fs::write(&path, bytemuck::cast_slice(ends)).at(&path)?;
        }
        Ok(())
    }
}

struct FieldFile {
    path: PathBuf,
    file: File,
    grid: Grid,
    /// For a bytes field, 0 and then where each row ends.
    offsets: Vec<u64>,
}

impl FieldFile {
    fn open(spec: &Spec, field: &Field) -> Result<Self> {
        let path = spec.path.join(field.name());
        let file = File::open(&path).at(&path)?;
        let mut offsets = vec![0];
        let size = if let Some(size) = field.row_size() {
            size as u64 * spec.rows
        } else {
            let path = ends_path(spec, field);
            offsets.extend(fs::read(&path).at(&path)?.as_chunks().0.iter().map(|&end| u64::from_le_bytes(end)));
            if offsets.len() as u64 != spec.rows + 1 || !offsets.is_sorted() {
                return Err(Error::failed("the offsets are damaged").about(path.display()));
            }
            offsets[offsets.len() - 1]
        };
        flat::expect_size(file.metadata().at(&path)?.len(), size).at(&path)?;
        Ok(Self { path, file, grid: Grid::of_rows(field, spec.rows, spec.rows), offsets })
    }

    fn read_array(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        chunks::each_span(self.grid.plan(selection, out), |mut span| {
            let offset = span.extent.start as u64;
            chunks::fill(&mut span.touch, &span.extent, |out| self.file.read_exact_at(out, offset).at(&self.path))
        })
    }

    fn read_bytes(&self, selection: &Selection, out: &mut ColumnMut) -> Result<()> {
        for rows in selection.spans().into_iter().flat_map(|span| crate::data::steps(span, 16)) {
            let offsets = &self.offsets[rows.start as usize..=rows.end as usize];
            let within = |offset: u64| (offset - offsets[0]) as usize;
            with_buffer(within(offsets[offsets.len() - 1]), |buffer| {
                self.file.read_exact_at(buffer, offsets[0]).at(&self.path)?;
                offsets.windows(2).try_for_each(|row| out.push(&buffer[within(row[0])..within(row[1])]))
            })?;
        }
        Ok(())
    }
}

struct RawReader(Vec<FieldFile>);

impl Select for RawReader {
    fn select(&mut self, selection: &Selection, columns: &mut [ColumnMut]) -> Result<()> {
        self.0.iter().zip(columns).try_for_each(|(file, column)| match column.field().dtype() {
            Some(_) => file.read_array(selection, column.bytes_mut()),
            None => file.read_bytes(selection, column),
        })
    }
}
