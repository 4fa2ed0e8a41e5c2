//! Plain files: the limit for every format. They are written in large blocks, with early writeback, and read with `pread` or through
//! a memory map, whichever is faster for the case. In a bucket they are plain objects, uploaded in parts
//! and read by range.
//!
//! A bytes field has a second file, `FIELD.ends`, with the `u64` offset at which each row ends.

mod blocks;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use self::blocks::BlockWriter;
use super::common::addressed::{Address, AddressedArray, ChunkIndex, StoreFile};
use super::common::flat::{self, FlatWriter};
use super::common::{
    CheckedReader, Medium, OWN_VERSION, Options, READ_METHOD_SETTING, ReadSelection, in_order, read_method_is_open,
};
use crate::backend::{ArrayBackend, Capabilities, RAW, Reader, Settings, Spec, Writer};
use crate::base::error::{Context, Error, Result};
use crate::data::grid::Grid;
use crate::data::{Batch, Codec, ColumnMut, Field, Selection};
use crate::formats::Format;
use crate::formats::common::planner;
use crate::storage::Location;

pub(crate) struct Raw;

fn ends_name(field: &Field) -> String {
    format!("{}.ends", field.name())
}

fn ends_path(spec: &Spec, field: &Field) -> Location {
    spec.location.join(ends_name(field))
}

/// The options, and whether they ask for a memory map.
fn options(spec: &Spec) -> Result<(Options, bool)> {
    let mut options = Options::resolve(RAW, &[READ_METHOD_SETTING], spec)?;
    let mmap = options.settle_read_method(spec, true)?;
    Ok((options, mmap))
}

impl ArrayBackend for Raw {
    fn name(&self) -> &'static str {
        RAW
    }

    fn version(&self) -> Result<String> {
        Ok(OWN_VERSION.to_owned())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            contiguous: true,
            some_fields: true,
            varying_fields: true,
            appends: true,
            s3: true,
            ..Capabilities::default()
        }
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        Ok(Settings { has_alternative: read_method_is_open(spec), ..flat::check(options(spec)?.0, spec)? }.into())
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        spec.location.create_dir().at(&spec.location)?;
        Ok(Box::new(RawWriter { files: writer(spec)?, ends: vec![vec![0]; spec.fields.len()], spec: spec.clone() }))
    }

    fn extend(&self, spec: &Spec, rows: Range<u64>) -> Result<Box<dyn Writer>> {
        if rows.start == 0 {
            return self.create(spec);
        }
        let files = writer(spec)?;
        let end = |field: &Field| match field.dtype() {
            Some(_) => Ok(vec![0]),
            None => Ok(vec![spec.path()?.join(field.name()).metadata().at(&spec.location)?.len()]),
        };
        let ends = spec.fields.iter().map(end).collect::<Result<_>>()?;
        Ok(Box::new(RawWriter { files, ends, spec: Spec { first_row: rows.start, ..spec.clone() } }))
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        let mmap = options(spec)?.1;
        let files = spec.read_fields().into_iter().map(|field| FieldFile::open(spec, &field, mmap));
        Ok(CheckedReader::reader(spec, RawReader(Medium::of(spec), files.collect::<Result<_>>()?)))
    }
}

impl Format for Raw {
    fn file_names(&self, fields: &[Field]) -> Option<Vec<String>> {
        let ends = fields.iter().filter(|field| field.dtype().is_none()).map(ends_name);
        Some(fields.iter().map(|field| field.name().to_owned()).chain(ends).collect())
    }

    fn largest_file(&self, spec: &Spec, _: u64, row_size: u64) -> u64 {
        super::common::largest_field(spec, row_size).saturating_mul(spec.rows)
    }
}

/// The writer of each field's file or object. A file that is there is added to.
fn writer(spec: &Spec) -> Result<Box<dyn Writer>> {
    let Some(folder) = spec.location.local() else {
        return Ok(Box::new(FlatWriter::create(spec, |field| (field.name().to_owned(), Vec::new()))?));
    };
    let open = |field: &Field| {
        let path = folder.join(field.name());
        let file = File::options().append(true).create(true).open(&path);
        let blocks = file.and_then(|file| BlockWriter::new(file, spec.is_durable)).at(&path)?;
        Ok((path, blocks))
    };
    Ok(Box::new(Files(spec.fields.iter().map(open).collect::<Result<_>>()?)))
}

struct Files(Vec<(PathBuf, BlockWriter)>);

impl Writer for Files {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        let mut columns = self.0.iter_mut().zip(batch.columns());
        columns.try_for_each(|((path, file), column)| file.write_all(column.bytes()).at(path))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.0.into_iter().try_for_each(|(path, mut file)| file.flush().at(&path))
    }
}

struct RawWriter {
    files: Box<dyn Writer>,
    /// For each bytes field, where this writer started, and then where each of its rows ends.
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
        for (field, ends) in self.spec.fields.iter().zip(&self.ends).filter(|(_, ends)| ends.len() > 1) {
            let (path, ends) = (ends_path(&self.spec, field), bytemuck::cast_slice(&ends[1..]));
            if self.spec.first_row == 0 { path.write(ends) } else { path.append(ends) }.at(&path)?;
        }
        self.files.finish()
    }
}

/// A file that is all one chunk, of this size.
struct OneChunk(Arc<StoreFile>, u64);

impl ChunkIndex for OneChunk {
    fn locate(&self, _: u64) -> Result<Option<Address>> {
        self.0.address(0, self.1, Codec::None).map(Some)
    }
}

struct FieldFile {
    file: Arc<StoreFile>,
    array: AddressedArray<OneChunk>,
    /// For a bytes field, 0 and then where each row ends.
    offsets: Vec<u64>,
}

impl FieldFile {
    fn open(spec: &Spec, field: &Field, mmap: bool) -> Result<Self> {
        let path = spec.location.join(field.name());
        let file = Arc::new(StoreFile::open(path.clone(), mmap).at(&path)?);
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
        flat::expect_size(file.size.unwrap_or(size), size).at(&path)?;
        let grid = Grid::of_rows(field, spec.rows, spec.rows);
        Ok(Self {
            array: AddressedArray::new(OneChunk(file.clone(), size), grid, Medium::of(spec), mmap),
            file,
            offsets,
        })
    }

    fn read_array(&self, row_size: usize, selection: &Selection, out: &mut [u8]) -> Result<()> {
        match (selection, self.file.mapped()) {
            // Finding a small row's place through the grid would add a fifth to the time of its copy.
            (Selection::Rows(rows), Some(bytes)) if !planner::is_worth_threads([out.len()].into_iter()) => {
                for (&row, out) in rows.iter().zip(out.chunks_mut(row_size.max(1))) {
                    out.copy_from_slice(&bytes[row as usize * row_size..][..row_size]);
                }
                Ok(())
            }
            _ => self.array.read(selection, out),
        }
    }

    fn read_bytes(&self, medium: Medium, selection: &Selection, out: &mut ColumnMut) -> Result<()> {
        let offsets = |rows: Range<u64>| &self.offsets[rows.start as usize..=rows.end as usize];
        if let Some(bytes) = self.file.mapped() {
            let mut rows = selection.spans().into_iter().flat_map(|rows| offsets(rows).windows(2));
            return rows.try_for_each(|row| out.push(&bytes[row[0] as usize..row[1] as usize]));
        }
        let pieces = selection.spans().into_iter().flat_map(|rows| planner::cut_rows(medium, offsets(rows)));
        let reads: Vec<_> = pieces.map(|offsets| (&self.file.file, offsets)).collect();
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
        medium.each(files.iter().zip(columns), false, |(file, column)| match column.field().row_size() {
            Some(size) => file.read_array(size, selection, column.bytes_mut()),
            None => file.read_bytes(*medium, selection, column),
        })
    }
}
