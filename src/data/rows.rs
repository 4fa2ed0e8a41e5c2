//! Rows that own their bytes, for sources to build up.

use std::ops::Range;

use super::{Batch, Column, Field};
use crate::base::error::Result;

#[derive(Clone, Debug)]
pub(crate) struct Rows {
    fields: Vec<Field>,
    bytes: Vec<Vec<u8>>,
    offsets: Vec<Vec<u64>>,
}

impl Rows {
    pub(crate) fn new(fields: &[Field]) -> Self {
        Self { fields: fields.to_vec(), bytes: vec![Vec::new(); fields.len()], offsets: vec![vec![0]; fields.len()] }
    }

    /// Appends one value of a bytes field, or any number of rows of an array field.
    pub(crate) fn push(&mut self, field: usize, value: &[u8]) {
        self.grow(field, value.len()).copy_from_slice(value);
    }

    /// Appends one row of a field, if `value` can be one.
    pub(crate) fn push_checked(&mut self, field: usize, value: &[u8]) -> Result<()> {
        self.fields[field].admit(value).map(|()| self.push(field, value))
    }

    /// As [`Rows::push`], with zeros for the caller to overwrite.
    pub(crate) fn grow(&mut self, field: usize, size: usize) -> &mut [u8] {
        let bytes = &mut self.bytes[field];
        let start = bytes.len();
        bytes.resize(start + size, 0);
        if self.fields[field].dtype().is_none() {
            self.offsets[field].push(bytes.len() as u64);
        }
        &mut bytes[start..]
    }

    /// Empties an array field, and returns what it held.
    pub(crate) fn take(&mut self, field: usize) -> Vec<u8> {
        std::mem::take(&mut self.bytes[field])
    }

    /// Appends one row of a batch.
    pub(crate) fn push_row(&mut self, batch: &Batch, row: usize) {
        batch.columns().iter().enumerate().for_each(|(field, column)| self.push(field, column.row(row)));
    }

    pub(crate) fn batch(&self) -> Batch<'_> {
        let columns = self.fields.iter().zip(&self.bytes).zip(&self.offsets);
        Batch::new(columns.map(|((field, bytes), offsets)| Column::new(field, bytes, offsets)).collect())
    }
}

/// What a source has to read to get at one row, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// Only that row, as from a file of its own.
    Row,
    /// The chunk or the pages around it.
    Block,
    /// All rows before it, as from a gzip stream or a text.
    Start,
}

/// Rows that can be read on demand.
pub(crate) trait RowSource {
    /// Appends these rows, which rise, to the leading fields of `out`.
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()>;

    /// A box of one field, if the source can read that without the rest of its rows.
    fn read_box(&mut self, _field: usize, _ranges: &[Range<u64>]) -> Option<Result<Vec<u8>>> {
        None
    }

    fn reach(&self) -> Reach {
        Reach::Block
    }

    /// Frees what was kept for the next rows, since those will come from another source.
    fn release(&mut self) {}

    /// The files that it reads, where a list names them.
    fn listed_files(&self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }
}
