//! Rows of a chunked array, read so that each chunk is decoded once however few of its rows are wanted.

use std::ops::Range;

use crate::base::error::Result;
use crate::data::{Dtype, RowSource, Rows, Spill, boxes};
use crate::formats::foreign::Room;

/// Neighbouring chunks are read in one call, up to about this many bytes.
const READ_SIZE: u64 = 16 << 20;

/// An array that gives any box of itself, in C order.
pub(in crate::formats) trait Boxes {
    fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<u8>>;

    /// As [`RowSource::release`].
    fn release(&mut self) {}
}

/// Reads whole bands, which are all the chunks that share their rows, and holds the last for the next call.
pub(in crate::formats) struct Bands<A> {
    array: A,
    dtype: Dtype,
    shape: Vec<u64>,
    row_size: u64,
    /// The rows that are held together: a band, or a part of one.
    height: u64,
    held: (Range<u64>, Vec<u8>),
    /// Where bands go through a scratch file: the chunk, and the room.
    spills: Option<(Vec<u64>, Room)>,
    /// The first row of the band that is in that file.
    spilt: Option<(u64, Spill)>,
}

impl<A: Boxes> Bands<A> {
    /// `chunk` is the shape of what is decoded as one. A band of many chunks that does not fit in the room goes through a
    /// scratch file if the room allows that. Otherwise it is read in parts, and its chunks are decoded once for each.
    pub(in crate::formats) fn new(array: A, dtype: Dtype, shape: &[u64], chunk: &[u64], room: &Room) -> Self {
        let size = |shape: &[u64]| shape.iter().fold(dtype.size() as u64, |size, &extent| size.saturating_mul(extent));
        let (row_size, band) = (size(&shape[1..]), chunk[0].min(shape[0]));
        let fitting = room.memory.max(size(chunk)) / row_size;
        let spills = (room.spills && band > fitting.max(1)).then(|| (chunk.to_vec(), room.clone()));
        let height = band.min(if spills.is_some() { fitting / 2 } else { fitting }).max(1);
        Self { array, dtype, shape: shape.to_vec(), row_size, height, held: Default::default(), spills, spilt: None }
    }

    /// Some rows around `rows[0]`, with as many of the others as one read should take.
    fn fetch(&mut self, rows: &[u64]) -> Result<(Range<u64>, Vec<u8>)> {
        let (row, height, whole) = (rows[0], self.height, boxes::whole(&self.shape));
        let Some((chunk, room)) = &self.spills else {
            let start = row / height * height;
            let reach = start + (READ_SIZE / self.row_size / height).max(1) * height;
            let last = rows.iter().take_while(|&&other| other < reach).last().unwrap_or(&row);
            let range = start..(last + 1).next_multiple_of(height).min(self.shape[0]);
            let bytes = self.array.read(&boxes::with_rows(&whole, range.clone()));
            return Ok((range.clone(), bytes.map_err(|error| error.about(format!("rows {range:?}")))?));
        };
        let start = row / chunk[0] * chunk[0];
        let band = start..(start + chunk[0]).min(self.shape[0]);
        let spill = if let Some((_, spill)) = self.spilt.take().filter(|(first, _)| *first == start) {
            spill
        } else {
            let shape = boxes::sides(&boxes::with_rows(&whole, band.clone()));
            let spill = Spill::new(&room.scratch, self.dtype, &shape, chunk, room.memory / 2)?;
            for (block, ranges) in spill.blocks().enumerate() {
                crate::sys::interrupt::check()?;
                let bytes = self.array.read(&boxes::with_rows(ranges, band.clone()));
                spill.put_block(block, &bytes.map_err(|error| error.about(format!("rows {band:?}")))?)?;
            }
            self.array.release();
            spill
        };
        let range = row..(row + height).min(band.end);
        let bytes = self.spilt.insert((start, spill)).1.get_rows(range.start - start..range.end - start)?;
        Ok((range, bytes))
    }
}

impl<A: Boxes> RowSource for Bands<A> {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let size = self.row_size as usize;
        for (index, row) in rows.iter().enumerate() {
            if !self.held.0.contains(row) {
                self.held = Default::default();
                self.held = self.fetch(&rows[index..])?;
            }
            out.push(0, &self.held.1[(row - self.held.0.start) as usize * size..][..size]);
        }
        Ok(())
    }

    fn read_box(&mut self, _: usize, ranges: &[Range<u64>]) -> Option<Result<Vec<u8>>> {
        Some(self.array.read(ranges))
    }

    fn release(&mut self) {
        (self.held, self.spilt) = Default::default();
        self.array.release();
    }
}
