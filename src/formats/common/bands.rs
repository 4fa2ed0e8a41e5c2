//! Rows of a chunked array, read so that each chunk is decoded once however few of its rows are wanted.

use std::ops::Range;

use crate::base::error::Result;
use crate::data::{RowSource, Rows};

/// Neighbouring chunks are read in one call, up to about this many bytes.
const READ_SIZE: u64 = 16 << 20;

/// An array that gives any range of its rows.
pub(in crate::formats) trait Ranges {
    fn read(&mut self, rows: Range<u64>) -> Result<Vec<u8>>;

    /// As [`RowSource::release`].
    fn release(&mut self);
}

/// Reads whole bands, which are all the chunks that share their rows, and holds the last for the next call.
pub(in crate::formats) struct Bands<A> {
    array: A,
    rows: u64,
    row_size: u64,
    /// The rows in a band.
    height: u64,
    held: (Range<u64>, Vec<u8>),
}

impl<A: Ranges> Bands<A> {
    /// `chunk` is the shape of what is decoded as one. A band of many chunks that is over `memory`
    /// is read in parts, and its chunks are then decoded once for each.
    pub(in crate::formats) fn new(array: A, shape: &[u64], chunk: &[u64], element: u64, memory: u64) -> Self {
        let size = |shape: &[u64]| shape.iter().fold(element, |size, &extent| size.saturating_mul(extent));
        let row_size = size(&shape[1..]);
        let height = chunk[0].min(memory.max(size(chunk)) / row_size).max(1);
        Self { array, rows: shape[0], row_size, height, held: Default::default() }
    }
}

impl<A: Ranges> RowSource for Bands<A> {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let (height, size) = (self.height, self.row_size as usize);
        for (index, row) in rows.iter().enumerate() {
            if !self.held.0.contains(row) {
                let start = row / height * height;
                let reach = start + (READ_SIZE / self.row_size / height).max(1) * height;
                let last = rows[index..].iter().take_while(|&&other| other < reach).last().unwrap_or(row);
                let range = start..(last + 1).next_multiple_of(height).min(self.rows);
                self.held = Default::default();
                let bytes = self.array.read(range.clone()).map_err(|error| error.about(format!("rows {range:?}")))?;
                self.held = (range, bytes);
            }
            out.push(0, &self.held.1[(row - self.held.0.start) as usize * size..][..size]);
        }
        Ok(())
    }

    fn release(&mut self) {
        self.held = Default::default();
        self.array.release();
    }
}
