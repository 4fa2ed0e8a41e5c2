//! Changing between whole rows and narrow columns, for more rows than fit in memory.
//!
//! A band of rows lies in a scratch file as blocks. Each block has all rows of the band, but only a box of the other
//! axes, and is in C order. So a block is one transfer, and any run of rows is one transfer for each block.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::boxes::{self, Boxed};
use super::grid::Grid;
use super::{Dtype, Field};
use crate::base::error::{Context, Result};
use crate::base::text;

pub(crate) struct Spill {
    file: File,
    /// What to say if the file fails.
    problem: String,
    element: usize,
    row: Vec<u64>,
    /// Each block's box in the band, and where it starts in the file.
    blocks: Vec<(Vec<Range<u64>>, u64)>,
}

impl Spill {
    /// For a band of `shape`. Its blocks are whole chunks: as many as fit in `block_size` bytes, and at least one.
    pub(crate) fn new(scratch: &Path, dtype: Dtype, shape: &[u64], chunk: &[u64], block_size: u64) -> Result<Self> {
        let size = |shape: &[u64]| shape.iter().product::<u64>() * dtype.size() as u64;
        let mut block = [&shape[..1], &chunk[1..]].concat();
        for axis in (1..shape.len()).rev() {
            let times = (block_size / size(&block)).clamp(1, shape[axis].div_ceil(block[axis]));
            block[axis] = (block[axis] * times).min(shape[axis]);
        }
        let grid = Grid::new(&Field::array(Field::IMAGE, dtype, &shape[1..]), shape[0], block);
        let place = |end: &mut u64, ranges: Vec<Range<u64>>| {
            let start = std::mem::replace(end, *end + grid.box_size(&ranges) as u64);
            Some((ranges, start))
        };
        let blocks = (0..grid.chunks()).map(|block| grid.bounds(block)).scan(0, place).collect();
        let (room, folder) = (text::bytes(size(shape)), scratch.display());
        let problem =
            format!("changing the chunks' shape needs {room} of room in {folder}; name another folder with --dir");
        let file =
            std::fs::create_dir_all(scratch).and_then(|()| tempfile::tempfile_in(scratch)).context(|| &problem)?;
        Ok(Self { file, problem, element: dtype.size(), row: shape[1..].to_vec(), blocks })
    }

    /// The box of each block, with rows counted from the band's first.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = &[Range<u64>]> {
        self.blocks.iter().map(|(ranges, _)| ranges.as_slice())
    }

    pub(crate) fn put_block(&self, block: usize, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, self.blocks[block].1).context(|| &self.problem)
    }

    pub(crate) fn get_block(&self, block: usize, out: &mut Vec<u8>) -> Result<()> {
        let (ranges, start) = &self.blocks[block];
        out.resize(boxes::elements(ranges) as usize * self.element, 0);
        self.file.read_exact_at(out, *start).context(|| &self.problem)
    }

    /// For each block, the box of `rows` that it has, counted from the first of them, and where that is in the file.
    fn parts(&self, rows: Range<u64>) -> impl Iterator<Item = (Vec<Range<u64>>, u64)> {
        self.blocks.iter().map(move |(ranges, start)| {
            let row_size = boxes::elements(&ranges[1..]) * self.element as u64;
            (boxes::with_rows(ranges, 0..rows.end - rows.start), start + rows.start * row_size)
        })
    }

    fn shape_of(&self, rows: &Range<u64>) -> Vec<u64> {
        [&[rows.end - rows.start], &self.row[..]].concat()
    }

    /// Stores whole rows. `seen` is shown each block's number, and its share of them.
    pub(crate) fn put_rows(&self, rows: Range<u64>, bytes: &[u8], mut seen: impl FnMut(usize, &[u8])) -> Result<()> {
        let (shape, mut part) = (self.shape_of(&rows), Vec::new());
        for (block, (ranges, offset)) in self.parts(rows).enumerate() {
            part.clear();
            Boxed { shape: &shape, ranges: &ranges, element: self.element }.cut(bytes, &mut part);
            seen(block, &part);
            self.file.write_all_at(&part, offset).context(|| &self.problem)?;
        }
        Ok(())
    }

    pub(crate) fn get_rows(&self, rows: Range<u64>) -> Result<Vec<u8>> {
        let (shape, mut part) = (self.shape_of(&rows), Vec::new());
        let mut bytes = vec![0; shape.iter().product::<u64>() as usize * self.element];
        for (ranges, offset) in self.parts(rows) {
            part.resize(boxes::elements(&ranges) as usize * self.element, 0);
            self.file.read_exact_at(&mut part, offset).context(|| &self.problem)?;
            Boxed { shape: &shape, ranges: &ranges, element: self.element }.paste(&part, &mut bytes);
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;
    use crate::data::steps;

    proptest! {
        #![proptest_config(crate::base::testing::seeded(64))]

        #[test]
        fn rows_come_out_as_blocks_and_blocks_as_rows(
            axes in prop::collection::vec((1_u64..7, 1_u64..7), 1..5),
            block_size in 1_u64..600,
            step in 1_u64..5,
        ) {
            let (shape, chunk): (Vec<_>, Vec<_>) = axes.into_iter().map(|(extent, side)| (extent, side.min(extent))).unzip();
            let all = (0..shape.iter().product::<u64>() as u16).collect_vec();
            let (folder, per_row) = (tempfile::tempdir().unwrap(), all.len() / shape[0] as usize);
            let [there, back] = [(); 2].map(|()| Spill::new(folder.path(), Dtype::U16, &shape, &chunk, block_size).unwrap());
            let bytes = |rows: &Range<u64>| bytemuck::cast_slice(&all[rows.start as usize * per_row..rows.end as usize * per_row]);
            for rows in steps(0..shape[0], step) {
                there.put_rows(rows.clone(), bytes(&rows), |_, _| {}).unwrap();
            }
            let mut found = Vec::new();
            for (block, ranges) in there.blocks().enumerate() {
                let number = |index: Vec<u64>| index.iter().zip(&shape).fold(0, |number, (at, extent)| number * extent + at) as u16;
                let wanted = ranges.iter().cloned().multi_cartesian_product().map(number).collect_vec();
                there.get_block(block, &mut found).unwrap();
                prop_assert_eq!(&found[..], bytemuck::cast_slice::<u16, u8>(&wanted));
                prop_assert!(ranges.iter().zip(&chunk).all(|(range, side)| range.start % side == 0));
                prop_assert!(found.len() as u64 <= block_size.max(2 * shape[0] * chunk[1..].iter().product::<u64>()));
                back.put_block(block, &found).unwrap();
            }
            for rows in steps(0..shape[0], step + 1) {
                prop_assert_eq!(&back.get_rows(rows.clone()).unwrap()[..], bytes(&rows));
            }
        }
    }
}
