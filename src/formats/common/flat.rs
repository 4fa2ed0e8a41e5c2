//! Stores with one file per field, which holds the rows back to back after any header.

use std::fs::File;
use std::io::{BufWriter, IntoInnerError, Seek, SeekFrom, Write};

use super::{Medium, Options};
use crate::backend::{Settings, Spec, Writer};
use crate::base::error::{Context, Error, Result};
use crate::data::{Batch, Field};
use crate::storage::{Location, RandomAccessFile, Sink};

/// There are no chunks, so their size has no effect.
pub(in crate::formats) fn check(settings: Options, spec: &Spec) -> Result<Settings> {
    spec.refuse_growing_objects()?;
    Ok(Settings { has_no_chunks: true, is_own_code: true, ..settings.into_settings() })
}

/// Batches smaller than this are written together, which is faster. Larger ones go past the buffer.
const BUFFER: usize = 256 << 10;

pub(in crate::formats) struct FlatWriter {
    files: Vec<(Location, BufWriter<Sink>)>,
    medium: Medium,
}

impl FlatWriter {
    /// `file` gives the name of a field's file, and its header.
    pub(in crate::formats) fn create(spec: &Spec, file: impl Fn(&Field) -> (String, Vec<u8>)) -> Result<Self> {
        spec.location.create_dir().at(&spec.location)?;
        let create = |field| {
            let (name, header) = file(field);
            let path = spec.location.join(name);
            let mut file = path.create().at(&path)?;
            file.write_all(&header).at(&path)?;
            // An upload gathers its parts itself.
            Ok((path, BufWriter::with_capacity(if spec.url().is_some() { 0 } else { BUFFER }, file)))
        };
        Ok(Self { files: spec.fields.iter().map(create).collect::<Result<_>>()?, medium: Medium::of(spec) })
    }

    /// Opens the files to go on at their ends, and replaces each header with one of the same length.
    pub(in crate::formats) fn reopen(spec: &Spec, file: impl Fn(&Field) -> (String, Vec<u8>)) -> Result<Self> {
        let open = |field| {
            let (name, header) = file(field);
            let path = spec.location.join(name);
            let mut file = File::options().write(true).open(path.address()).at(&path)?;
            file.write_all(&header).and_then(|()| file.seek(SeekFrom::End(0))).at(&path)?;
            Ok((path, BufWriter::with_capacity(BUFFER, Sink::File(file))))
        };
        Ok(Self { files: spec.fields.iter().map(open).collect::<Result<_>>()?, medium: Medium::Files })
    }
}

impl Writer for FlatWriter {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        let mut columns = self.files.iter_mut().zip(batch.columns());
        columns.try_for_each(|((path, file), column)| file.write_all(column.bytes()).at(path))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.medium.each(self.files, false, |(path, file)| {
            file.into_inner().map_err(IntoInnerError::into_error).and_then(Sink::finish).at(&path)
        })
    }
}

/// Fails unless a file has the size that its contents call for.
pub(in crate::formats) fn expect_size(found: u64, wanted: u64) -> Result<()> {
    if found == wanted {
        return Ok(());
    }
    Err(Error::failed(format!("the file ends at offset {found}, where it should end at {wanted}")))
}

/// As [`expect_size`], where the size is known. An object that is short fails the read that needs its end.
pub(in crate::formats) fn expect_size_of(blob: &RandomAccessFile, wanted: u64) -> Result<()> {
    blob.size()?.map_or(Ok(()), |found| expect_size(found, wanted))
}
